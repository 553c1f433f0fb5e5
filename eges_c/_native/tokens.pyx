"""Passes over tokens that NumPy could make only with copies of them."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t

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
