"""Top-k selection under a rule that differs from query to query. Callers check every shape and row."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t

from eges_c._native.agree cimport agree
from eges_c._native.best cimport Best, offer, replace_worst, row_of, score_of


def best_agreeing(tables, const int32_t[::1] items, Py_ssize_t k, const int64_t[::1] offsets,
                  const int32_t[::1] codes, const int32_t[::1] fields, int n_same):
    """Return each item's k best other rows that agree with it, from (rows [c], scores [m, c]) tables."""
    cdef Py_ssize_t m = items.shape[0], q, i
    cdef uint64_t[:, ::1] heaps = np.zeros((m, k + 1), np.uint64)
    cdef const int32_t[::1] rows
    cdef const float[:, :] scores
    cdef Best best
    cdef float floor
    heaps[:, k] = <uint64_t>-1
    for rows, scores in tables:
        with nogil:
            for q in range(m):
                best, floor = Best(&heaps[q, 0], k, &items[q], 1), score_of(heaps[q, 0])
                for i in range(rows.shape[0]):
                    if scores[q, i] > floor and agree(&codes[0], &offsets[items[q]], &offsets[rows[i]],
                                                      &fields[0], n_same):
                        floor = offer(&best, scores[q, i], rows[i])
    result = np.empty((m, k), np.int32), np.empty((m, k), np.float32)
    cdef int32_t[:, ::1] best_rows = result[0]
    cdef float[:, ::1] best_scores = result[1]
    with nogil:
        for q in range(m):
            for i in range(k - 1, -1, -1):
                best_rows[q, i], best_scores[q, i] = row_of(heaps[q, 0]), score_of(heaps[q, 0])
                replace_worst(&heaps[q, 0], i, heaps[q, i])
    return result
