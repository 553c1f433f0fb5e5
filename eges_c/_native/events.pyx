"""Put events in order: a counting sort by owner, then a sort by time within each owner."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t

from eges_c._native.prefetch cimport prefetch

cdef enum:
    AHEAD = 16
    SHORT = 96  # up to here, insertion beats a call to NumPy


def scatter(
    const int32_t[::1] owners, const int32_t[::1] items, const int64_t[::1] moments,
    int64_t[::1] cursors, int32_t[::1] tokens, int64_t[::1] times,
):
    """Write each item and moment at its owner's cursor, and advance that. `times` may be empty."""
    cdef int64_t i, place, n = owners.shape[0]
    cdef bint timed = times.shape[0] > 0
    for i in range(n):
        if i + 2 * AHEAD < n:
            prefetch(&cursors[owners[i + 2 * AHEAD]])
            place = cursors[owners[i + AHEAD]]
            prefetch(&tokens[place])
            if timed:
                prefetch(&times[place])
        place = cursors[owners[i]]
        cursors[owners[i]] += 1
        tokens[place] = items[i]
        if timed:
            times[place] = moments[i]


def sort_by_time(const int64_t[::1] offsets, int32_t[::1] tokens, int64_t[::1] times):
    """Sort each group in place. Ties keep their order."""
    cdef int64_t group, start, stop, i, place, moment
    cdef int32_t token
    all_tokens, all_times = np.asarray(tokens), np.asarray(times)
    for group in range(offsets.shape[0] - 1):
        start, stop = offsets[group], offsets[group + 1]
        if stop - start > SHORT or not group % 1024:
            PyErr_CheckSignals()
        if stop - start > SHORT:
            order = np.argsort(all_times[start:stop], kind="stable")
            all_tokens[start:stop] = all_tokens[start:stop][order]
            all_times[start:stop] = all_times[start:stop][order]
            continue
        for i in range(start + 1, stop):
            token, moment, place = tokens[i], times[i], i
            while place > start and times[place - 1] > moment:
                tokens[place], times[place] = tokens[place - 1], times[place - 1]
                place -= 1
            tokens[place], times[place] = token, moment
