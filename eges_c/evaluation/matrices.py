"""The few operations on sparse matrices that the baselines are made of."""

from typing import Any

import numpy as np
from scipy import sparse

from eges_c._util.arrays import Offsets

Sparse = Any  # a SciPy CSR array of float32


def summed(values: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> Sparse:
    """Add up the values by row and column."""
    values = np.broadcast_to(np.asarray(values, np.float32), len(rows))
    return sparse.csr_array((values, (np.asarray(rows, np.int32), np.asarray(columns, np.int32))), shape)


def empty(*shape: int) -> Sparse:
    return sparse.csr_array(shape, dtype=np.float32)


def identity(size: int) -> Sparse:
    return summed(1, np.arange(size), np.arange(size), (size, size))


def scaled(matrix: Sparse, factors: Any) -> Sparse:
    """Return the matrix with each row multiplied by its factor."""
    product = matrix.copy()
    product.data *= np.repeat(factors.astype(np.float32), np.diff(matrix.indptr))
    product.eliminate_zeros()
    return product


def shares(matrix: Sparse) -> Sparse:
    """Return the matrix with rows that sum to 1."""
    return scaled(matrix, 1 / np.maximum(matrix.sum(axis=1), 1e-30))


def order_keys(matrix: Sparse) -> Offsets:
    """Return integers that order positive entries by value, and equal ones by falling column."""
    keys = matrix.data.view(np.int32).astype(np.int64)
    keys <<= 32
    keys |= ~matrix.indices.astype(np.uint32)
    return np.asarray(keys)


def strongest(matrix: Sparse, count: int) -> Sparse:
    """Drop all but the largest entries of each row, in place."""
    keys = order_keys(matrix)
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        span = slice(*matrix.indptr[row : row + 2])
        matrix.data[span][keys[span].argpartition(-count)[:-count]] = 0
    matrix.eliminate_zeros()
    return matrix
