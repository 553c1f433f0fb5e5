"""Fill lists greedily, with at most so many items of one value."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

ctypedef Py_ssize_t size


def extend(
    int32_t[:, ::1] rows, float[:, ::1] scores, int32_t[::1] lengths, size longest,
    const int64_t[::1] lists, const int32_t[:, ::1] found, const float[:, ::1] found_scores,
    const int64_t[::1] offsets, const int32_t[::1] codes, const int32_t[::1] caps,
):
    """Add `found[i]` in order to the list `lists[i]`, until it has `longest` items.

    Row r has the values `codes[offsets[r]:offsets[r + 1]]`, and value v may be listed `caps[v]` times.
    """
    cdef size at, one, place, row, code
    cdef bint fits
    cdef int32_t[::1] counts = np.zeros(caps.shape[0], np.int32)
    cdef unsigned char[::1] listed = np.zeros(offsets.shape[0], np.uint8)
    with nogil:
        for at in range(lists.shape[0]):
            one = lists[at]
            for place in range(lengths[one]):
                mark(rows[one, place], 1, offsets, codes, counts, listed)
            for place in range(found.shape[1]):
                row = found[at, place]
                if row < 0 or lengths[one] >= longest:
                    break
                fits = not listed[row]
                for code in range(offsets[row], offsets[row + 1]):
                    fits &= counts[codes[code]] < caps[codes[code]]
                if fits:
                    mark(row, 1, offsets, codes, counts, listed)
                    rows[one, lengths[one]], scores[one, lengths[one]] = row, found_scores[at, place]
                    lengths[one] += 1
            for place in range(lengths[one]):
                mark(rows[one, place], -1, offsets, codes, counts, listed)


cdef inline void mark(
    size row, int change, const int64_t[::1] offsets, const int32_t[::1] codes, int32_t[::1] counts,
    unsigned char[::1] listed,
) noexcept nogil:
    cdef size at
    listed[row] += change
    for at in range(offsets[row], offsets[row + 1]):
        counts[codes[at]] += change
