"""Passes over tokens that NumPy could make only with copies of them."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from eges_c._native.random cimport random_below

cdef enum:
    SIGNAL_MASK = 0xFFFF


def tally(const int32_t[::1] tokens, double[::1] counts, int32_t[::1] arrivals, int64_t n_seen):
    """Add to `counts`, and list rows as they first appear after the `n_seen` so far. Return the new total."""
    cdef int64_t i
    for i in range(tokens.shape[0]):
        if not i & SIGNAL_MASK:
            PyErr_CheckSignals()
        if not counts[tokens[i]]:
            arrivals[n_seen] = tokens[i]
            n_seen += 1
        counts[tokens[i]] += 1
    return n_seen


def mark_paired(
    const int32_t[::1] tokens, const int64_t[::1] offsets, const uint8_t[::1] keep, uint8_t[::1] paired
):
    """Mark the kept rows that share a sequence with a different kept row."""
    cdef int64_t sequence, i
    cdef int32_t first
    for sequence in range(offsets.shape[0] - 1):
        first = -1
        for i in range(offsets[sequence], offsets[sequence + 1]):
            if not i & SIGNAL_MASK:
                PyErr_CheckSignals()
            if keep[tokens[i]]:
                if first < 0:
                    first = tokens[i]
                elif tokens[i] != first:
                    paired[first] = paired[tokens[i]] = True


def claim_places(const int32_t[::1] keys, int64_t[::1] cursors):
    """Return the place of each key in a counting sort, advancing the keys' cursors."""
    result = np.empty(keys.shape[0], np.int64)
    cdef int64_t[::1] places = result
    cdef Py_ssize_t i
    for i in range(keys.shape[0]):
        places[i] = cursors[keys[i]]
        cursors[keys[i]] += 1
    return result


def shuffle_sets(const int64_t[::1] times, const int64_t[::1] offsets, uint64_t seed):
    """Return an order of the events in which each sequence's runs of equal times are shuffled."""
    result = np.empty(times.shape[0], np.int64)
    cdef int64_t[::1] order = result
    cdef int64_t sequence, at, first = 0, other
    with nogil:
        for sequence in range(offsets.shape[0] - 1):
            for at in range(offsets[sequence], offsets[sequence + 1]):
                if at == offsets[sequence] or times[at] != times[at - 1]:
                    first = at
                other = first + random_below(&seed, at - first + 1)
                order[at] = order[other]
                order[other] = at
    return result
