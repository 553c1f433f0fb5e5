"""Fill, add and multiply rows of the weights, outside training. Widths are multiples of PAD."""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint64_t

from eges_c._native.prefetch cimport prefetch
from eges_c._native.random cimport random_bits
from eges_c._native.simd cimport PAD, blend, dot, rescale, weighted_sums

ctypedef Py_ssize_t size

include "scratch.pxi"

cdef enum:
    STRIP = 48  # rows that are added at a time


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


def add_rows(const float[:, ::1] table, lists, const float[::1] weights, float[:, :] out):
    """Add to each row of `out` the weighted sum of the table's rows in its list."""
    cdef const int64_t[::1] offsets = lists.offsets
    cdef const int32_t[::1] rows = lists.values
    cdef size i, at, k, n, width = out.shape[1]
    cdef float* some[STRIP]
    cdef float* total
    with nogil:
        for i in range(out.shape[0]):
            total, at = &out[i, 0], offsets[i]
            while at < offsets[i + 1]:
                n = min(STRIP, offsets[i + 1] - at)
                for k in range(n):
                    some[k] = <float*>&table[rows[at + k], 0]
                    prefetch(&table[rows[min(at + n + k, rows.shape[0] - 1)], 0])
                weighted_sums(&total, 1, True, some, n, &weights[at], 0, 1, width)
                at += n


def normalise(float[:, :] vectors):
    """Scale each row to length 1. A row of zeros stays."""
    cdef size i, width = vectors.shape[1]
    cdef float* row
    with nogil:
        for i in range(vectors.shape[0]):
            row = &vectors[i, 0]
            rescale(row, 1 / sqrtf(dot(row, row, width) + <float>1e-30), row, width)


def orthonormalise(float[:, ::1] rows):
    """Run Gram-Schmidt on rows that are linearly independent."""
    cdef size i, earlier, width = rows.shape[1]
    cdef float* row
    with nogil:
        for i in range(rows.shape[0]):
            row = &rows[i, 0]
            for earlier in range(i):
                blend(row, 1, row, -dot(row, &rows[earlier, 0], width), &rows[earlier, 0], width)
            rescale(row, 1 / sqrtf(dot(row, row, width)), row, width)


def multiply(const float[:, :] left, const float[:, ::1] right, float[:, :] out):
    """Set `out` to `left @ right`. Unlike NumPy's, it keeps to the calling thread."""
    cdef list memory = []
    cdef size at, n_out = out.shape[0], n_rows = right.shape[0]
    cdef size out_step = left.strides[0] // 4, step = left.strides[1] // 4
    cdef float** sums = scratch_pointers(memory, n_out, NULL)
    cdef float** rows = scratch_pointers(memory, n_rows, NULL)
    with nogil:
        for at in range(n_out):
            sums[at] = &out[at, 0]
        for at in range(n_rows):
            rows[at] = <float*>&right[at, 0]
        weighted_sums(sums, n_out, False, rows, n_rows, &left[0, 0], out_step, step, out.shape[1])
