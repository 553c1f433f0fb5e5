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
        size first_value
        float** queue
        size count, done, quota

    def __init__(self, ThreadView view, held, size first_value, size n_rows):
        self.memory, self.view, self.first_value = [], view, first_value
        self.offsets, self.codes = held
        self.queue = <float**>scratch(self.memory, n_rows * sizeof(float*))

    cdef inline void clear(self) noexcept nogil:
        self.count = self.done = 0

    cdef inline void add(self, size index) noexcept nogil:
        # Ask for one line of each row at once: address translations overlap only when they come together.
        self.queue[self.count] = self.view.row(index)
        prefetch_to_write(self.queue[self.count])
        self.count += 1

    cdef void add_rows(self, size first_row, const int32_t* items, size n) noexcept nogil:
        cdef size at
        for at in range(n):
            self.add(first_row + items[at])

    cdef void add_bags(self, const int32_t* items, size n) noexcept nogil:
        """Queue the rows of n items. The items of the two tiles after theirs follow in the same array."""
        cdef size at, place
        self.add_rows(0, items, n)
        if not self.codes.shape[0]:
            return
        for at in range(n):
            prefetch(&self.offsets[items[2 * n + at]])
            prefetch(&self.codes[self.offsets[items[n + at]]])
            for place in range(self.offsets[items[at]], self.offsets[items[at] + 1]):
                self.add(self.first_value + self.codes[place])

    cdef inline void spread_over(self, size n_calls) noexcept nogil:
        self.quota = (self.count + n_calls - 1) // n_calls

    cdef inline void advance(self) noexcept nogil:
        cdef size at, line, stop = min(self.done + self.quota, self.count)
        for at in range(self.done, stop):
            for line in range(1, self.view.stride // LINE):
                prefetch_to_write(self.queue[at] + line * LINE)
        self.done = stop
