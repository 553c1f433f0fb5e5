"""Merge what several workers did to their copies of one table.

Where k workers changed a row by d_1 .. d_k, the row moves by their sum times

    min(1, OVERSHOOT sum |d_i|^2 / |sum d_i|^2)

Changes that have nothing in common add up. Changes that all say the same are one lesson learned k times,
and count little more than once. Under Adagrad each worker also stepped as if the accumulator G grew by
its own share g / k alone. A path's length goes with sqrt(G + g) - sqrt(G), which gives the second factor

    (sqrt(G) + sqrt(G + g / k)) / (sqrt(G) + sqrt(G + g))

Logits take their row's factors, and accumulators add up.

The loops trust their input: distributed/replica.py builds it.
"""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy

from eges_c._native.prefetch cimport prefetch
from eges_c._native.simd cimport blend, dot, rescale

ctypedef Py_ssize_t size

cdef float OVERSHOOT = 1.5  # at 2, a row that every worker takes to its optimum would swing for ever


cdef inline void fetch(const float* row, size stride) noexcept nogil:
    cdef size line
    for line in range(stride // 16):
        prefetch(row + 16 * line)


def find_changes(
    const float[:, ::1] table, const float[:, ::1] base, size first, size step,
    int32_t[::1] rows, float[:, ::1] deltas,
):
    """List which of the rows first, first + step, ... differ, and by how much. Return how many do."""
    cdef size row = first, count = 0, stride = table.shape[1]
    with nogil:
        while row < table.shape[0]:
            if row + 4 * step < table.shape[0]:
                fetch(&table[row + 4 * step, 0], stride)
                fetch(&base[row + 4 * step, 0], stride)
            if memcmp(&table[row, 0], &base[row, 0], stride * sizeof(float)):
                blend(&deltas[count, 0], 1, &table[row, 0], -1, &base[row, 0], stride)
                rows[count] = row
                count += 1
            row += step
    return count


def add_changes(
    float[:, ::1] sums, float[::1] squares, int32_t[::1] counts,
    const int32_t[::1] places, const float[:, ::1] deltas, size width,
):
    """Add one worker's changes at these places. A sum whose count is 0 may hold anything."""
    cdef size at, place, stride = sums.shape[1]
    with nogil:
        for at in range(places.shape[0]):
            place = places[at]
            if counts[place]:
                blend(&sums[place, 0], 1, &sums[place, 0], 1, &deltas[at, 0], stride)
            else:
                memcpy(&sums[place, 0], &deltas[at, 0], stride * sizeof(float))
            squares[place] += dot(&deltas[at, 0], &deltas[at, 0], width)
            counts[place] += 1


def damp(
    float[:, ::1] sums, const float[::1] squares, const int32_t[::1] counts,
    const float[::1] accumulators, size width,
):
    """Scale each sum by the factors above. `accumulators` is None under plain SGD."""
    cdef size at
    cdef float factor, G, g = 0
    cdef bint adagrad = accumulators is not None
    with nogil:
        for at in range(counts.shape[0]):
            if counts[at] == 1:
                continue
            factor = min(1, OVERSHOOT * squares[at] / (dot(&sums[at, 0], &sums[at, 0], width) + 1e-30))
            if adagrad:
                G, g = accumulators[at], sums[at, width]
                factor *= (sqrtf(G) + sqrtf(G + g / counts[at])) / (sqrtf(G) + sqrtf(G + g))
            rescale(&sums[at, 0], factor, &sums[at, 0], sums.shape[1])
            if adagrad:
                sums[at, width] = g


def apply_changes(
    float[:, ::1] table, float[:, ::1] base, const int32_t[::1] rows, const float[:, ::1] deltas
):
    """Set table[rows] and base[rows] to base[rows] + deltas."""
    cdef size at, row, stride = table.shape[1]
    with nogil:
        for at in range(rows.shape[0]):
            if at + 4 < rows.shape[0]:
                fetch(&table[rows[at + 4], 0], stride)
                fetch(&base[rows[at + 4], 0], stride)
            row = rows[at]
            blend(&base[row, 0], 1, &base[row, 0], 1, &deltas[at, 0], stride)
            memcpy(&table[row, 0], &base[row, 0], stride * sizeof(float))
