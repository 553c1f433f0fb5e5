# A large table does not fit in the cache. So the next tile's rows are requested, a few at a time, while this
# tile's products run. Nothing here changes a result.

cdef enum:
    LINE = 16  # floats in a cache line
    LOOKAHEAD = 3  # tiles: finding a value's row takes two loads, which each need a tile to arrive


@cython.final
cdef class Prefetcher:
    cdef:
        list memory
        ThreadView view
        const int64_t[::1] offsets  # item i has the values codes[offsets[i]:offsets[i + 1]]
        const int32_t[::1] codes
        float** queue
        size count, done, quota

    def __init__(self, ThreadView view, held):
        self.view = view
        self.offsets, self.codes = held

    cdef reserve(self, size n_rows):
        self.memory = []
        self.queue = scratch_pointers(self.memory, n_rows, NULL)

    cdef inline void clear(self) noexcept nogil:
        self.count = self.done = 0

    cdef inline void add(self, float** rows, size n) noexcept nogil:
        # Ask for one line of each row at once: address translations overlap only when they come together.
        cdef size at
        for at in range(n):
            self.queue[self.count + at] = rows[at]
            prefetch_to_write(rows[at])
        self.count += n

    cdef void add_rows(self, size first_row, const int32_t* items, size n) noexcept nogil:
        cdef size at
        cdef float* row
        for at in range(n):
            row = self.view.row(first_row + items[at])
            self.add(&row, 1)

    cdef void find_values(self, const int32_t* items, size n) noexcept nogil:
        """Request the codes of n items, and the offsets of the n after them."""
        cdef size at
        if not self.codes.shape[0]:
            return
        for at in range(n):
            prefetch(&self.offsets[items[n + at]])
            prefetch(&self.offsets[items[n + at] + 1])
            # Even a few codes often lie across two lines.
            prefetch(&self.codes[self.offsets[items[at]]])
            prefetch(&self.codes[self.offsets[items[at] + 1]] - 1)

    cdef inline void spread_over(self, size n_calls) noexcept nogil:
        self.quota = (self.count + n_calls - 1) // n_calls

    cdef inline void advance(self) noexcept nogil:
        cdef size at, line, stop = min(self.done + self.quota, self.count)
        for at in range(self.done, stop):
            for line in range(1, self.view.stride // LINE):
                prefetch_to_write(self.queue[at] + line * LINE)
        self.done = stop
