"""Names for the array types that cross module borders, and the smallest tools for them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Rows = NDArray[np.int32]
Offsets = NDArray[np.int64]
Mask = NDArray[np.bool_]

CACHE_LINE = 64  # bytes


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def spans(count: int, size: int) -> Iterator[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def pieces(array: NDArray[Any], size: int) -> Iterator[NDArray[Any]]:
    return (array[span] for span in spans(len(array), size))


def freeze(*arrays: NDArray[Any]) -> None:
    for array in arrays:
        array.setflags(write=False)


def aligned_zeros(n_bytes: int) -> NDArray[np.uint8]:
    """Return zeros that start a cache line, and share none with other data."""
    spare = np.zeros(n_bytes + 4 * CACHE_LINE, np.uint8)
    return spare[-spare.ctypes.data % CACHE_LINE :][:n_bytes]


def unit(vectors: NDArray[Any]) -> NDArray[Any]:
    """Scale vectors (the last axis) to length 1; zero stays zero."""
    if vectors.ndim == 1:
        norms: Any = math.sqrt(vectors.dot(vectors)) or 1
    else:
        norms = np.sqrt((vectors[:, None] @ vectors[:, :, None])[:, 0])  # the same bits as one by one
        norms[norms == 0] = 1
    scaled: NDArray[Any] = vectors / norms
    return scaled


def rows_or_zeros(array: NDArray[Any], rows: Rows) -> NDArray[Any]:
    """Return `array[rows]`, with zeros where a row is -1."""
    if not len(array):
        return np.zeros((len(rows), *array.shape[1:]), array.dtype)
    taken = array.take(rows, axis=0)
    taken[rows < 0] = 0
    return taken


def scrambled(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash as SplitMix64 does. Models store such hashes, so this never changes."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        numbers ^= numbers >> np.uint64(shift)
        numbers *= np.uint64(factor)
    return numbers
