"""Move rows between shards and working sets, and merge what several workers did to one row.

Where k workers changed a row by d_1 .. d_k, the row moves by their sum times

    min(1 / boost, OVERSHOOT sum |d_i|^2 / |sum d_i|^2)

Changes that have nothing in common add up. Changes that all say the same are one lesson learned k times,
and count little more than once. That is right where each worker took the row to its optimum, but slows a row
that is still on its way. So under plain SGD the workers step `boost` times as far: an optimum stays where
it is, while a row on its way gets further, and the first term undoes the boost for the rest.

Under Adagrad each worker stepped as if the accumulator G grew by its own share g / k alone. A path's length
goes with sqrt(G + g) - sqrt(G), which gives a second factor

    (sqrt(G) + sqrt(G + g / k)) / (sqrt(G) + sqrt(G + g))

Logits take their row's factors, and accumulators add up.

The loops trust their input: distributed/ builds it.
"""

import numpy as np

from libc.math cimport sqrtf
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from eges_c._native.prefetch cimport prefetch
from eges_c._native.simd cimport blend, dot, lowest_bit

cdef extern from * nogil:
    int popcount "__builtin_popcountll"(uint64_t)

ctypedef Py_ssize_t size

cdef enum:
    AHEAD = 6  # rows that are asked for before they are needed

cdef float OVERSHOOT = 1.5  # at 2, a row that every worker takes to its optimum would swing for ever


cdef struct Cursor:  # through the rows that one worker sent back
    const int64_t* row
    const int64_t* stop
    const int64_t* place
    const float* table


cdef inline void fetch(const float* row, size stride) noexcept nogil:
    cdef size line
    for line in range(stride // 16):
        prefetch(row + 16 * line)


def renumber(const int32_t[::1] numbers, size bound):
    """Return the distinct numbers, ascending, and each number's place among them. A -1 stays -1.

    One bit for each number below `bound` takes the place of a sort.
    """
    cdef size at, word, count = 0
    cdef uint64_t bits
    cdef uint64_t[::1] present = np.zeros(bound // 64 + 1, np.uint64)
    cdef int32_t[::1] before = np.empty(len(present), np.int32)
    cdef int32_t[::1] distinct = np.empty(min(len(numbers), bound), np.int32)
    cdef int32_t[::1] places = np.full(len(numbers), -1, np.int32)
    with nogil:
        for at in range(numbers.shape[0]):
            if numbers[at] >= 0:
                present[numbers[at] >> 6] |= <uint64_t>1 << (numbers[at] & 63)
        for word in range(present.shape[0]):
            before[word], bits = count, present[word]
            while bits:
                distinct[count] = 64 * word + lowest_bit(bits)
                bits &= bits - 1
                count += 1
        for at in range(numbers.shape[0]):
            if numbers[at] >= 0:
                word, bits = numbers[at] >> 6, (<uint64_t>1 << (numbers[at] & 63)) - 1
                places[at] = before[word] + popcount(present[word] & bits)
    return np.asarray(distinct)[:count], np.asarray(places)


def copy_rows(
    float[:, ::1] to, const int64_t[::1] places, const float[:, ::1] table, const int64_t[::1] rows
):
    """to[places] = table[rows]"""
    cdef size at, stride = table.shape[1]
    with nogil:
        for at in range(rows.shape[0]):
            if at + AHEAD < rows.shape[0]:
                fetch(&table[rows[at + AHEAD], 0], stride)
                fetch(&to[places[at + AHEAD], 0], stride)
            memcpy(&to[places[at], 0], &table[rows[at], 0], stride * sizeof(float))


def merge(float[:, ::1] shard, list parts, size width, bint adagrad, float boost):
    """Each part is (rows, table, places): a worker made table[places] of the shard's ascending rows."""
    cdef size at, k, n = len(parts), stride = shard.shape[1]
    cdef int64_t row
    cdef const int64_t[::1] rows, places
    cdef const float[:, ::1] table
    cdef float[:, ::1] room = np.empty((2, stride), np.float32)
    cdef uint64_t[::1] memory = np.empty(n * (sizeof(Cursor) + sizeof(float*)) // 8, np.uint64)
    cdef Cursor* cursors = <Cursor*>&memory[0]
    cdef const float** versions = <const float**>(cursors + n)
    cdef Cursor* cursor
    for at in range(n):
        rows, table, places = parts[at]
        cursors[at] = Cursor(&rows[0], &rows[0] + len(rows), &places[0], &table[0, 0])
    with nogil:
        while True:
            row, k = INT64_MAX, 0
            for at in range(n):
                if cursors[at].row != cursors[at].stop:
                    row = min(row, cursors[at].row[0])
            if row == INT64_MAX:
                break
            for at in range(n):
                cursor = cursors + at
                if cursor.row == cursor.stop or cursor.row[0] != row:
                    continue
                if cursor.stop - cursor.row > AHEAD:
                    fetch(&shard[cursor.row[AHEAD], 0], stride)
                    fetch(cursor.table + cursor.place[AHEAD] * stride, stride)
                versions[k] = cursor.table + cursor.place[0] * stride
                cursor.row, cursor.place, k = cursor.row + 1, cursor.place + 1, k + 1
            if k == 1 and boost == 1:
                memcpy(&shard[row, 0], versions[0], stride * sizeof(float))
            else:
                combine(&shard[row, 0], versions, k, &room[0, 0], width, stride, adagrad, boost)


cdef inline void combine(
    float* row, const float** versions, size n, float* room, size width, size stride,
    bint adagrad, float boost,
) noexcept nogil:
    """Move a row by the rule above. `room` is for two rows."""
    cdef size at, k = 0
    cdef float square, squares = 0, factor, G = 0, g = 0
    cdef float* total = room
    cdef float* change = room + stride
    memset(total, 0, stride * sizeof(float))
    for at in range(n):
        blend(change, 1, versions[at], -1, row, stride)
        blend(total, 1, total, 1, change, stride)
        square = dot(change, change, width)
        squares, k = squares + square, k + (square > 0)
    if not k:
        return
    factor = min(1 / boost, OVERSHOOT * squares / (dot(total, total, width) + 1e-30))
    if adagrad:
        G, g = row[width], total[width]
        factor *= (sqrtf(G) + sqrtf(G + g / k)) / (sqrtf(G) + sqrtf(G + g))
    blend(row, 1, row, factor, total, stride)
    if adagrad:
        row[width] = G + g
