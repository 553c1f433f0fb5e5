"""Alias tables (Walker 1977, built by Vose's method): a weighted draw in constant time."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t


cdef int fill_table(
    const double* weights, int32_t size, float* accept, int32_t* alias, double* shares, int32_t* stacks
) except -1:
    cdef double largest = 0, total = 0
    cdef int32_t i, donor, n_light = 0, first_heavy = size  # the two stacks grow towards each other
    for i in range(size):
        if not 0 <= weights[i] < INFINITY:
            raise ValueError(f"weights must be finite and not negative, but one is {weights[i]}")
        largest = max(largest, weights[i])
    if size and not largest:
        raise ValueError("cannot draw from weights that are all zero")
    for i in range(size):
        shares[i] = weights[i] / largest  # so that the sum cannot overflow
        total += shares[i]
    for i in range(size):
        shares[i] *= size / total
        accept[i], alias[i] = 1, i
        if shares[i] < 1:
            stacks[n_light] = i
            n_light += 1
        else:
            first_heavy -= 1
            stacks[first_heavy] = i
    while n_light and first_heavy < size:
        i, donor = stacks[n_light - 1], stacks[first_heavy]
        accept[i], alias[i] = <float>shares[i], donor
        shares[donor] -= 1 - shares[i]
        if shares[donor] < 1:
            stacks[n_light - 1] = donor
            first_heavy += 1
        else:
            n_light -= 1
    return 0


def build_alias(const double[::1] weights, const int64_t[::1] offsets):
    """Return `accept` and `alias`, one table for each segment of `weights`.

    To draw, pick a place i in the segment uniformly. Keep it if a number in [0, 1) is below accept[i];
    otherwise take alias[i], which counts from the segment's start.
    """
    sizes = np.diff(offsets)
    if not len(offsets) or offsets[0] or sizes.sum() != len(weights) or sizes.min(initial=0) < 0:
        raise ValueError("offsets must rise from 0 to the number of weights")
    tables = np.empty(len(weights), np.float32), np.empty(len(weights), np.int32)
    cdef int32_t longest = sizes.max(initial=0)
    cdef float[::1] accept = tables[0]
    cdef int32_t[::1] alias = tables[1], stacks = np.empty(longest, np.int32)
    cdef double[::1] shares = np.empty(longest)
    cdef int64_t segment, start, size
    for segment in range(offsets.shape[0] - 1):
        PyErr_CheckSignals()
        start, size = offsets[segment], offsets[segment + 1] - offsets[segment]
        fill_table(&weights[start], size, &accept[start], &alias[start], &shares[0], &stacks[0])
    return tables
