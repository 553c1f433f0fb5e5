"""Fill and average rows of the weights, outside training."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from eges_c._native.random cimport random_bits

import numpy as np

ctypedef Py_ssize_t size


def randomise(float[:, ::1] table, size start, size stop, size n_columns, float bound, uint64_t seed):
    """Make the first columns of some rows uniform in +-bound, as a function of the seed and the row."""
    cdef size row, column
    cdef uint64_t state, bits
    cdef float unit = bound / 32768
    with nogil:
        for row in range(start, stop):
            state = seed + row
            state = random_bits(&state)
            for column in range(0, n_columns & ~3, 4):
                bits = random_bits(&state)
                table[row, column] = unit * <short>bits
                table[row, column + 1] = unit * <short>(bits >> 16)
                table[row, column + 2] = unit * <short>(bits >> 32)
                table[row, column + 3] = unit * <short>(bits >> 48)
            for column in range(n_columns & ~3, n_columns):
                table[row, column] = unit * <short>random_bits(&state)


def mean_rows(const float[:, ::1] table, const int64_t[::1] offsets, const int32_t[::1] rows, size width):
    """Return the mean of the table's rows[offsets[i]:offsets[i + 1]] for each i, or zero for none."""
    cdef size i, at, column
    cdef float share
    cdef float[:, ::1] means = np.zeros((offsets.shape[0] - 1, width), np.float32)
    with nogil:
        for i in range(means.shape[0]):
            for at in range(offsets[i], offsets[i + 1]):
                share = <float>1 / (offsets[i + 1] - offsets[i])
                for column in range(width):
                    means[i, column] += share * table[rows[at], column]
    return np.asarray(means)
