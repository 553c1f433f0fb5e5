# Everything that is drawn for a chunk before it trains: the tokens that stay, the windows and the negatives.

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio


@cython.final
cdef class Sampler:
    cdef:
        list memory
        const int32_t[::1] item_of  # each token's item, or -1
        const float[::1] keep  # each token's chance to survive subsampling, or None
        const float[::1] accept  # with `alias`, the alias table of negatives
        const int32_t[::1] alias
        size window, centres, pool
        bint shrinks
        # The items that stay, and for each the bounds of its sequence. Those from `first` to `last` train.
        int32_t* items
        float* strengths
        int32_t* begins
        int32_t* ends
        size first, last, n_tiles
        int32_t* reaches  # each tile's window
        int32_t* negatives  # each tile's pool

    def __init__(self, config, bint shrinks):
        self.item_of, self.keep = config.item_of, config.keep
        self.accept, self.alias = config.accept, config.alias
        self.window, self.shrinks = len(config.by_distance) - 1, shrinks
        self.centres, self.pool = config.shape.centres, config.shape.pool

    cdef reserve(self, size n_tokens):
        cdef size n_tiles = n_tokens // self.centres + 1 + LOOKAHEAD
        self.memory = []
        self.items = <int32_t*>scratch(self.memory, (n_tiles * self.centres + PAD) * sizeof(int32_t))
        self.strengths = <float*>scratch(self.memory, n_tokens * sizeof(float))
        self.begins = <int32_t*>scratch(self.memory, n_tokens * sizeof(int32_t))
        self.ends = <int32_t*>scratch(self.memory, n_tokens * sizeof(int32_t))
        self.reaches = <int32_t*>scratch(self.memory, n_tiles * sizeof(int32_t))
        self.negatives = <int32_t*>scratch(self.memory, n_tiles * self.pool * sizeof(int32_t))

    cdef void subsample(
        self, const int32_t[::1] tokens, const float[::1] strengths, const int64_t[::1] offsets,
        size first, size last, uint64_t* state,
    ) noexcept nogil:
        """Keep the tokens that train, in the sequences that keep a pair."""
        cdef size sequence, at, begin, n = 0
        cdef int32_t item
        cdef bint kept, subsamples = self.keep is not None, weighted = strengths is not None
        self.first = self.last = 0
        for sequence in range(offsets.shape[0] - 1):
            begin = n
            for at in range(offsets[sequence], offsets[sequence + 1]):
                item = self.item_of[tokens[at]]
                self.items[n], kept = max(item, 0), item >= 0
                self.strengths[n] = strengths[at] if weighted else 1
                if subsamples:
                    kept &= random_unit(state) < self.keep[tokens[at]]
                n += kept
                if at < first:
                    self.first = n
                if at < last:
                    self.last = n
            if n - begin < 2:
                n = begin
                self.first, self.last = min(self.first, n), min(self.last, n)
            for at in range(begin, n):
                self.begins[at], self.ends[at] = begin, n
        self.n_tiles = (self.last - self.first + self.centres - 1) // self.centres

    cdef void draw(self, uint64_t first_draw, uint64_t* state) noexcept nogil:
        """Draw for all tiles at once, so that the cache misses overlap.

        Negatives follow the golden-ratio sequence through the alias table. An item then comes up at even
        intervals, not in random bunches, which matters because each draw is felt by a whole tile.
        """
        cdef size at
        cdef uint64_t point
        cdef int32_t item, other
        for at in range(self.n_tiles):
            self.reaches[at] = 1 + random_below(state, self.window) if self.shrinks else self.window
        for at in range(self.n_tiles * self.pool):
            # The point's whole part picks a place in the table, and its fraction one of its two items.
            point = ((first_draw + at) * GOLDEN >> 32) * self.accept.shape[0]
            item, other = point >> 32, self.alias[point >> 32]
            self.negatives[at] = item if <uint32_t>point < self.accept[item] * 4294967296.0 else other
