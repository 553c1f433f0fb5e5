# Threads share the weights without locks. A row that all of them write would bounce between their caches,
# so each thread trains on private copies of the busiest rows, and synchronises those every few tiles.

cdef enum:
    SLOTS = 2048  # a row's copy can only be in the slot of its index modulo this

PRIVATE_SLOTS = SLOTS


@cython.final
cdef class ThreadView:
    """The weights as one thread sees them."""

    cdef:
        list memory
        const float[:, ::1] table
        float* shared
        size stride
        const int64_t[::1] private  # the rows that are copied, busiest first
        const int64_t[::1] due  # the first due[k] of them are synchronised every 2^k tiles
        int64_t holders[SLOTS]  # the row in each slot, or -1
        float* copies[SLOTS]  # each is followed by its state when it was last synchronised

    def __init__(
        self, const float[:, ::1] table, const int64_t[::1] private=None, const int64_t[::1] due=None
    ):
        cdef size at, n_private = 0 if private is None else private.shape[0]
        self.memory, self.table, self.private, self.due = [], table, private, due
        self.shared, self.stride = <float*>&table[0, 0], table.shape[1]
        cdef float* room = <float*>scratch(self.memory, 2 * n_private * self.stride * sizeof(float))
        memset(self.holders, -1, sizeof(self.holders))
        for at in range(n_private):
            self.holders[private[at] % SLOTS] = private[at]
            self.copies[private[at] % SLOTS] = room + 2 * at * self.stride

    cdef inline float* row(self, size index) noexcept nogil:
        cdef float* choices[2]  # a branch here would be unpredictable
        choices[0], choices[1] = self.shared + index * self.stride, self.copies[index & (SLOTS - 1)]
        return choices[self.holders[index & (SLOTS - 1)] == index]

    cdef void synchronise(self, size tiles_done) noexcept nogil:
        """Add this thread's changes to the rows that are due, and take the others'. At 0, all are due."""
        cdef size at, column, level = 0
        cdef float* shared
        cdef float* copy
        while level + 1 < self.due.shape[0] and not tiles_done >> level & 1:
            level += 1
        for at in range(self.due[level]):
            shared, copy = self.shared + self.private[at] * self.stride, self.row(self.private[at])
            for column in range(self.stride):
                shared[column] += copy[column] - copy[self.stride + column]
            memcpy(copy, shared, self.stride * sizeof(float))
            memcpy(copy + self.stride, copy, self.stride * sizeof(float))
