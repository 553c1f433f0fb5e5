"""Put events in order: a counting sort by owner, then a sort by time within each owner.

`times` and `weights` are empty where a log has none.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from eges_c._native.prefetch cimport prefetch
from eges_c._native.random cimport random_bits

ctypedef fused column:
    int32_t
    int64_t
    float

cdef enum:
    AHEAD = 16
    SHORT = 96  # up to here, insertion beats a call to NumPy


def id_keys(const uint8_t[::1] text, const int64_t[::1] offsets):
    """Return a number for each id that depends on its text alone, in any process.

    Ids of up to 7 bytes sort by length and then by text, as numbers do. Longer ones follow, by a hash.
    """
    cdef uint64_t[::1] keys = np.empty(offsets.shape[0] - 1, np.uint64)
    cdef int64_t row, i, size
    cdef uint64_t key
    for row in range(keys.shape[0]):
        key = size = offsets[row + 1] - offsets[row]
        for i in range(offsets[row], offsets[row + 1]):
            key = key << 8 | text[i] if size < 8 else (random_bits(&key) ^ text[i]) | 1ULL << 63
        keys[row] = key
    return np.asarray(keys)


def scatter(const int32_t[::1] owners, const column[::1] values, int64_t[::1] cursors, column[::1] target):
    """Write each value at its owner's cursor, and advance that."""
    cdef int64_t i, n = owners.shape[0]
    with nogil:
        for i in range(n):
            if i + 2 * AHEAD < n:
                prefetch(&cursors[owners[i + 2 * AHEAD]])
                prefetch(&target[cursors[owners[i + AHEAD]]])
            target[cursors[owners[i]]] = values[i]
            cursors[owners[i]] += 1


cdef int sort_long(int64_t size, int32_t* tokens, int64_t* keys, float* weights) except -1 with gil:
    PyErr_CheckSignals()
    arrays = [np.asarray(<int64_t[:size]>keys), np.asarray(<int32_t[:size]>tokens)]
    if weights:
        arrays.append(np.asarray(<float[:size]>weights))
    order = np.argsort(arrays[0], kind="stable")
    for array in arrays:
        array[:] = array[order]
    return 0


cdef inline int sort_run(
    int64_t start, int64_t stop, int32_t* tokens, int64_t* keys, float* weights
) except -1 nogil:
    """Sort by key, keeping the order of equal ones. `weights` may be NULL."""
    cdef int64_t i, place, key
    cdef int32_t token
    if stop - start > SHORT:
        return sort_long(stop - start, tokens + start, keys + start, weights + start if weights else NULL)
    for i in range(start + 1, stop):
        token, key, place = tokens[i], keys[i], i
        while place > start and keys[place - 1] > key:
            tokens[place], keys[place] = tokens[place - 1], keys[place - 1]
            if weights:
                weights[place - 1], weights[place] = weights[place], weights[place - 1]
            place -= 1
        tokens[place], keys[place] = token, key
    return 0


def sort_by_time(const int64_t[::1] offsets, int32_t[::1] tokens, int64_t[::1] times, float[::1] weights):
    """Sort each group in place. Ties keep their order."""
    cdef float* amounts = &weights[0] if weights.shape[0] else NULL
    cdef int64_t group
    with nogil:
        for group in range(offsets.shape[0] - 1):
            sort_run(offsets[group], offsets[group + 1], &tokens[0], &times[0], amounts)


def shuffle_ties(
    const int64_t[::1] offsets, int32_t[::1] tokens, int64_t[::1] times, float[::1] weights,
    const uint64_t[::1] keys,
):
    """Order the events of one group and time by a hash of that time and the item's key, then by weight.

    Sorting by id would make the same items neighbours in every basket.
    """
    cdef float* amounts = &weights[0] if weights.shape[0] else NULL
    cdef int64_t group, start, stop, moment, i
    cdef uint64_t salt, state
    for group in range(offsets.shape[0] - 1):
        stop = offsets[group]
        while stop < offsets[group + 1]:
            start, moment = stop, times[stop]
            while stop < offsets[group + 1] and times[stop] == moment:
                stop += 1
            if stop - start == 1:
                continue
            # The tie's times are all alike, so their place can hold the sort keys meanwhile.
            if amounts:
                for i in range(start, stop):
                    times[i] = (<int32_t*>amounts)[i]
                sort_run(start, stop, &tokens[0], &times[0], amounts)
            state = moment
            salt = random_bits(&state)
            for i in range(start, stop):
                state = salt ^ keys[tokens[i]]
                times[i] = <int64_t>random_bits(&state)
            sort_run(start, stop, &tokens[0], &times[0], amounts)
            times[start:stop] = moment


def gather(
    const column[::1] values, const int64_t[::1] offsets, const int64_t[::1] order, column[::1] target
):
    """Copy the groups that `order` lists to `target`, end to end."""
    cdef int64_t i, source, place = 0, n = order.shape[0]
    with nogil:
        for i in range(n):
            if i + 2 * AHEAD < n:
                prefetch(&offsets[order[i + 2 * AHEAD]])
                prefetch(&values[offsets[order[i + AHEAD]]])
            for source in range(offsets[order[i]], offsets[order[i] + 1]):
                target[place] = values[source]
                place += 1
