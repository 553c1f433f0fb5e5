# A tile is a run of consecutive centres that take one step together. docs/architecture.md has a picture.
#
# Each centre has a source vector. The targets are a pool of negatives, which all centres share, and then the
# positions near the centres. So pairs come in two blocks: a full one against the pool, and a band against the
# positions. `scores` and `steps` hold first the pool's block and then the band, a row for each centre.

cdef enum:
    GROUP = 3  # centres or targets that the primitives take at once
    # A group is scored against all that its members' bands span, rounded up to fours. So many zeros between
    # two rows of the band keep one member's surplus from landing on the next one's pairs.
    GAP = GROUP - 1 + 3


cdef inline size n_groups(size count) noexcept nogil:
    return (count + GROUP - 1) // GROUP


@cython.final
cdef class Tile:
    cdef:
        list memory
        Prefetcher prefetcher
        size width, pool
        const int32_t* items
        const int32_t* begins
        const int32_t* ends
        const int32_t* negatives
        size index  # in the chunk
        size start, stop, reach  # the centres' positions, and how far their windows go
        size low, high  # the positions that the windows cover
        size behind, ahead  # how far the band goes from each centre
        size origin, end  # the positions that the band covers
        size band_start, band_step
        float* scores
        float* steps  # first each pair's weight, negated for a negative; after `score`, its step

    def __init__(self, Prefetcher prefetcher, size width, size pool):
        self.prefetcher, self.width, self.pool = prefetcher, width, pool

    cdef reserve(self, size n_centres, size span):
        cdef size n_pairs = n_centres * (self.pool + 2 * span + 1 + GAP) + 4 * PAD
        self.memory = []
        self.scores = <float*>scratch(self.memory, n_pairs * sizeof(float))
        self.steps = <float*>scratch(self.memory, n_pairs * sizeof(float))

    cdef void move_to(self, Sampler sampler, size index) noexcept nogil:
        self.items, self.begins, self.ends = sampler.items, sampler.begins, sampler.ends
        self.index, self.start = index, sampler.first + index * sampler.centres
        self.stop = min(self.start + sampler.centres, sampler.last)
        self.reach, self.negatives = sampler.reaches[index], sampler.negatives + index * self.pool
        self.low, self.high = self.window_start(self.start), self.window_stop(self.stop - 1)
        self.reach = min(self.reach, self.high - self.low)

    cdef void lay_out(self, size behind, size ahead) noexcept nogil:
        """Make the band run from `behind` before each centre to `ahead` after it, with no pair weighted."""
        self.behind, self.ahead, self.band_step = behind, ahead, behind + ahead + GAP
        self.origin, self.end = min(self.band_first(self.start), self.start), self.band_stop(self.stop - 1)
        self.band_start = self.pool_place(self.stop, 0) + GAP + behind - self.start * (self.band_step + 1)
        memset(self.steps, 0, (self.n_places() + PAD) * sizeof(float))

    cdef inline size window_start(self, size centre) noexcept nogil:
        return max(centre - self.reach, self.begins[centre])

    cdef inline size window_stop(self, size centre) noexcept nogil:
        return min(centre + self.reach + 1, self.ends[centre])

    cdef inline size band_first(self, size centre) noexcept nogil:
        return max(centre - self.behind, self.begins[centre])

    cdef inline size band_stop(self, size centre) noexcept nogil:
        return min(centre + self.ahead + 1, self.ends[centre])

    cdef inline size band_place(self, size centre, size other) noexcept nogil:
        return self.band_start + centre * self.band_step + other

    cdef inline size pool_place(self, size centre, size column) noexcept nogil:
        return (centre - self.start) * self.pool + column

    cdef inline size target_place(self, size position) noexcept nogil:
        return self.pool + position - self.origin

    cdef inline size n_places(self) noexcept nogil:
        return self.band_place(self.stop, self.stop - self.behind)

    cdef float score(
        self, float** sources, float** targets, float slope, float bias, float rate
    ) noexcept nogil:
        """Turn each pair's weight into -rate g, where x = slope * source . target + bias. Return the loss."""
        cdef size group, centre, n, first, stop, pool = self.pool
        for group in range(n_groups(self.stop - self.start)):
            centre = self.start + group * GROUP
            n = min(GROUP, self.stop - centre)
            first, stop = self.band_first(centre), self.band_stop(centre + n - 1)
            self.prefetcher.advance()
            dots(sources, n, targets, pool, self.width, self.scores + self.pool_place(centre, 0), pool)
            self.prefetcher.advance()
            dots(
                sources, n, targets + self.target_place(first), stop - first, self.width,
                self.scores + self.band_place(centre, first), self.band_step,
            )
            sources += GROUP
        return logistic(self.scores, self.steps, self.n_places(), slope, bias, rate)

    cdef void send_to_sources(self, float** targets, float** out) noexcept nogil:
        """Set each centre's `out` to the sum of its pairs' steps times their targets."""
        cdef size group, centre, n, first, stop, pool = self.pool
        for group in range(n_groups(self.stop - self.start)):
            centre = self.start + group * GROUP
            n = min(GROUP, self.stop - centre)
            first, stop = self.band_first(centre), self.band_stop(centre + n - 1)
            self.prefetcher.advance()
            weighted_sums(
                out, n, False, targets, pool, self.steps + self.pool_place(centre, 0), pool, 1, self.width
            )
            self.prefetcher.advance()
            weighted_sums(
                out, n, True, targets + self.target_place(first), stop - first,
                self.steps + self.band_place(centre, first), self.band_step, 1, self.width,
            )
            out += GROUP

    cdef void send_to_pool(self, float** sources, float** out, bint add) noexcept nogil:
        """Give each negative's `out` the sum of its pairs' steps times their sources."""
        cdef size group, column
        for group in range(n_groups(self.pool)):
            column = group * GROUP
            self.prefetcher.advance()
            weighted_sums(
                out + column, min(GROUP, self.pool - column), add, sources, self.stop - self.start,
                self.steps + column, 1, self.pool, self.width,
            )

    cdef void send_to_band(self, float** sources, float** out) noexcept nogil:
        """Add to each position's `out` the sum of its pairs' steps times their sources."""
        cdef size group, other, n, first, stop
        for group in range(n_groups(self.end - self.origin)):
            other = self.origin + group * GROUP
            n = min(GROUP, self.end - other)
            first = max(other - self.ahead, self.begins[other], self.start)
            stop = min(other + n + self.behind, self.ends[other + n - 1], self.stop)
            self.prefetcher.advance()
            weighted_sums(
                out + self.target_place(other), n, True, sources + first - self.start, stop - first,
                self.steps + self.band_place(first, other), 1, self.band_step, self.width,
            )

    cdef inline size n_advances(self) noexcept nogil:
        """Return how often the four products above let the prefetcher advance, at least."""
        return 5 * n_groups(self.stop - self.start) + n_groups(self.pool)
