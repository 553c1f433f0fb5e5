# Conditions on a listed item's values, which differ from query to query. `Conditions` in search.py has them.


@cython.final
cdef class Sieve:
    cdef:
        const int64_t[::1] offsets, wanted_offsets, banned_offsets
        const int32_t[::1] codes, wanted, banned, field_of, n_fields

    def __init__(self, conditions):
        self.offsets, self.codes = conditions.held
        self.wanted_offsets, self.wanted = conditions.wanted
        self.banned_offsets, self.banned = conditions.banned
        self.field_of, self.n_fields = conditions.field_of, conditions.n_fields

    cdef inline bint passes(self, Py_ssize_t query, Py_ssize_t row) noexcept nogil:
        return (
            self.fields_met(row, self.wanted, self.wanted_offsets[query], self.wanted_offsets[query + 1])
            == self.n_fields[query]
            and not self.fields_met(
                row, self.banned, self.banned_offsets[query], self.banned_offsets[query + 1]
            )
        )

    cdef inline int fields_met(
        self, Py_ssize_t row, const int32_t[::1] others, int64_t other, int64_t stop
    ) noexcept nogil:
        """Count the fields in which the row has one of `others[other:stop]`. Both lists ascend."""
        cdef int64_t at = self.offsets[row]
        cdef int32_t met = 0, last = -1, mine, theirs
        while at < self.offsets[row + 1] and other < stop:
            mine, theirs = self.codes[at], others[other]
            if mine == theirs:
                met += self.field_of[mine] != last
                last = self.field_of[mine]
            at += mine <= theirs
            other += theirs <= mine
        return met
