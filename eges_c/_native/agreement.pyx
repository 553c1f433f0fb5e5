"""Count how often pairs of items have the same side values."""

from libc.stdint cimport int32_t, int64_t


def count_agreement(
    const int64_t[::1] offsets,
    const int32_t[::1] codes,
    const int64_t[::1] field_starts,
    const int32_t[::1] one,
    const int32_t[::1] other,
    double[::1] shared,
    double[::1] pairs,
):
    """For each field, count the pairs of different items that both have it, and add up the share of the
    first item's values that the second has too."""
    cdef Py_ssize_t pair, field, at, to, start, other_start, stop, other_stop, common
    with nogil:
        for pair in range(one.shape[0]):
            if one[pair] == other[pair]:
                continue
            at, stop = offsets[one[pair]], offsets[one[pair] + 1]
            to, other_stop = offsets[other[pair]], offsets[other[pair] + 1]
            for field in range(shared.shape[0]):
                start, other_start, common = at, to, 0
                while at < stop and codes[at] < field_starts[field + 1]:
                    while to < other_stop and codes[to] < codes[at]:
                        to += 1
                    common += to < other_stop and codes[to] == codes[at]
                    at += 1
                while to < other_stop and codes[to] < field_starts[field + 1]:
                    to += 1
                if at > start and to > other_start:
                    shared[field] += <double>common / (at - start)
                    pairs[field] += 1
