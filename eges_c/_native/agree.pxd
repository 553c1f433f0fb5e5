# The test behind the `same` and `different` filters.

from libc.stdint cimport int32_t, int64_t


cdef inline bint agree(const int32_t* codes, const int64_t* one, const int64_t* other, const int32_t* fields,
                       int n_same) noexcept nogil:
    """Tell whether two runs of ascending codes meet in `n_same` fields, and in none that is marked -1."""
    cdef int64_t i = one[0], j = other[0]
    cdef int32_t met = 0, last = -1, mine, theirs
    while i < one[1] and j < other[1]:
        mine, theirs = codes[i], codes[j]
        if mine == theirs:
            if fields[mine] < 0:
                return False
            met += fields[mine] != last
            last = fields[mine]
        i += mine <= theirs
        j += theirs <= mine
    return met == n_same
