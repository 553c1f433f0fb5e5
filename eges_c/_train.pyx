"""Skip-gram with negative sampling over attention-weighted bags of rows.

Item v has its own row W0 and a row Ws for each side field s. With logits a_v:

    alpha = softmax(a_v)        over the fields that v has; a list's k rows get alpha_s / k each
    H_v   = sum_s alpha_s Ws
    L     = -[y log sigmoid(x) + (1 - y) log(1 - sigmoid(x))]

Each objective below has its own score x, and so its own E = dL/dH_v, written with g = sigmoid(x) - y.
Under all of them, dL/dWs = alpha_s E and dL/da_s = alpha_s (Ws - H_v) . E.

A step covers a tile of consecutive events: gather each H once, score every pair, scatter each E once.
The loops trust the rows and offsets that they are given: `Weights` and `KernelConfig` build them.
"""

cimport cython
from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from eges_c._native.prefetch cimport prefetch, prefetch_to_write
from eges_c._native.random cimport random_below, random_unit
from eges_c._native.simd cimport (
    PAD, blend, dot, dots, exps, logistic, paired_dots, rescale, run_sums, weighted_sums
)

ctypedef Py_ssize_t size

ROW_PADDING = PAD

# Included, and not imported, so that the compiler can inline them.
include "_native/scratch.pxi"
include "_native/private_rows.pxi"
include "_native/bags.pxi"
include "_native/prefetcher.pxi"
include "_native/sampler.pxi"
include "_native/tile.pxi"


cdef class Objective:
    """One thread's training: it walks a chunk tile by tile, and a subclass takes each step."""

    cdef:
        list memory
        ThreadView view
        Prefetcher prefetcher
        Sampler sampler
        Tile tile, coming
        Bags bags
        size width, capacity
        const float[::1] by_distance
        float negative_share  # each negative of the pool stands for so many of a pair's
        float** rooms
        float** E
        double loss, mass

    def __init__(self, weights, config):
        cdef float[:, ::1] table = weights.table  # refuses one that is read-only
        pool, held = config.shape.pool, weights.side.held
        self.view, self.width = ThreadView(table, config.private, config.due), weights.layout.width
        self.bags = Bags(weights, held, self.view)
        self.bags.own_dropout, self.bags.value_dropout = config.loss.own_dropout, config.loss.value_dropout
        self.prefetcher = Prefetcher(self.view, held)
        self.sampler = Sampler(config, weights.settings.shrink_windows)
        self.tile = Tile(self.prefetcher, self.width, pool)
        self.coming = Tile(self.prefetcher, self.width, pool)
        self.by_distance, self.negative_share = config.by_distance, config.negative / pool

    cdef reserve(self, size n_targets, size span):
        """Make room for a tile with so many targets, whose windows each span so many positions."""
        self.memory = []
        self.rooms = scratch_vectors(self.memory, n_targets, self.width)
        self.E = scratch_vectors(self.memory, n_targets, self.width)
        self.bags.reserve(n_targets, self.bags.largest)
        self.prefetcher.reserve(n_targets * (1 + self.bags.largest))

    def train(self, chunk, float start_rate, float end_rate, uint64_t seed, uint64_t first_draw):
        """Train on one chunk. Return its summed loss, and the summed weight of its positive pairs."""
        cdef const int32_t[::1] tokens = chunk.tokens
        cdef const float[::1] strengths = chunk.strengths
        cdef const int64_t[::1] offsets = chunk.offsets
        cdef size index, span, first = chunk.first, last = chunk.last
        if tokens.shape[0] >= self.capacity:
            self.capacity = 2 * tokens.shape[0] + 1
            span = min(2 * self.sampler.window, self.capacity)
            self.sampler.reserve(self.capacity)
            self.tile.reserve(self.sampler.centres, span)
            self.reserve(self.sampler.pool + self.sampler.centres + span, span)
        with nogil:
            self.sampler.subsample(tokens, strengths, offsets, first, last, &seed)
            self.sampler.draw(first_draw, &seed)
            self.view.synchronise(0)
            self.bags.state, self.loss, self.mass = seed, 0, 0
            self.prepare(0)
            for index in range(self.sampler.n_tiles):
                self.tile.move_to(self.sampler, index)
                self.bags.turn()
                self.prepare(index + 1)
                self.prefetcher.spread_over(self.tile.n_advances())
                self.step(start_rate + (end_rate - start_rate) * index / self.sampler.n_tiles)
                self.view.synchronise(index + 1)
            self.view.synchronise(0)
        return self.loss, self.mass

    cdef inline void prepare(self, size index) noexcept nogil:
        self.prefetcher.clear()
        if index < self.sampler.n_tiles:
            self.coming.move_to(self.sampler, index)
            self.announce()

    cdef void announce(self) noexcept nogil:
        """Add the bags of the coming tile, and tell the prefetcher all rows that it will use."""

    cdef inline void add_items(self, const int32_t* items, size n, size a_tile) noexcept nogil:
        """Those of later tiles follow in the same array, so many for each."""
        cdef size first = self.bags.coming.count
        self.prefetcher.find_values(items + n, a_tile)
        self.bags.add_items(items, items, n)
        self.prefetcher.add(self.bags.coming.rows + first, self.bags.coming.count - first)

    cdef void step(self, float rate) noexcept nogil:
        """Take one gradient step for the tile."""

    cdef float clash(self, size centre, size other) noexcept nogil:
        """Return the weight of the centre's pairs for which the item at `other` is no true negative."""

    cdef inline float pair_weight(self, size centre, size other) noexcept nogil:
        cdef const float* strengths = self.sampler.strengths
        return self.by_distance[max(centre - other, other - centre)] * strengths[centre] * strengths[other]

    cdef inline void weigh_pool(self, size centre, float mass) noexcept nogil:
        """Give the pool the weight that the negatives of a centre's pairs would have, negated."""
        cdef size column
        cdef float* steps = self.tile.steps + self.tile.pool_place(centre, 0)
        cdef float weight = -mass * self.negative_share
        for column in range(self.tile.pool):
            steps[column] = weight

    cdef void spare_clashes(self) noexcept nogil:
        """As word2vec does, let no pair take its own target for a negative."""
        cdef size column, other, centre, low = self.tile.low, high = self.tile.high
        cdef const int32_t* items = self.tile.items
        cdef int32_t negative, found
        cdef float* step
        for column in range(self.tile.pool):
            negative, found = self.tile.negatives[column], 0
            for other in range((high - low + PAD - 1) & -PAD):  # clashes are rare; whole vectors are quick
                found |= items[low + other] == negative
            if not found:
                continue
            for other in range(low, high):
                if items[other] != negative:
                    continue
                for centre in range(
                    max(self.tile.window_start(other), self.tile.start),
                    min(self.tile.window_stop(other), self.tile.stop),
                ):
                    step = self.tile.steps + self.tile.pool_place(centre, column)
                    step[0] = min(step[0] + self.clash(centre, other) * self.negative_share, 0)


cdef class Dot(Objective):
    """x = H_v . Z_u, with a context row Z for each item. E = sum g Z_u and dL/dZ_u = g H_v, by plain SGD."""

    cdef:
        size first_context
        float most_pairs
        float** Z

    def __init__(self, weights, config):
        super().__init__(weights, config)
        self.first_context, self.most_pairs = weights.first_context, config.shape.most_pairs

    cdef reserve(self, size n_targets, size span):
        Objective.reserve(self, n_targets, span)
        self.Z = scratch_vectors(self.memory, n_targets, self.width)

    cdef void announce(self) noexcept nogil:
        cdef size start = self.coming.start
        self.add_items(self.coming.items + start, self.coming.stop - start, self.sampler.centres)
        self.announce_contexts()

    cdef inline void announce_contexts(self) noexcept nogil:
        cdef size start = self.coming.start
        self.prefetcher.add_rows(self.first_context, self.coming.items + start, self.coming.high - start)
        self.prefetcher.add_rows(self.first_context, self.coming.negatives, self.coming.pool)

    cdef void step(self, float rate) noexcept nogil:
        cdef size centre, other
        cdef float mass, total = 0, heaviest = self.most_pairs
        cdef float* steps
        self.tile.lay_out(self.tile.reach, self.tile.reach)
        for centre in range(self.tile.start, self.tile.stop):
            mass, steps = 0, self.tile.steps + self.tile.band_place(centre, 0)
            for other in range(self.tile.band_first(centre), self.tile.band_stop(centre)):
                steps[other] = self.pair_weight(centre, other)
                mass += steps[other]
            self.weigh_pool(centre, mass)
            total, heaviest = total + mass, max(heaviest, mass)
        self.mass += total
        # A centre steps for all of its pairs at once, which is safe only for so many.
        self.step_contexts(self.bags.gather(self.rooms), rate * (self.most_pairs / heaviest))
        self.bags.step_logits(self.E, 1)
        self.bags.scatter(self.E, self.bags.weights)

    cdef void step_contexts(self, float** H, float rate) noexcept nogil:
        """Score the bags against the contexts, and move those. Each bag's E is left, times the rate."""
        cdef size at
        for at in range(self.tile.pool):
            self.Z[at] = self.view.row(self.first_context + self.tile.negatives[at])
        for at in range(self.tile.origin, self.tile.end):
            self.Z[self.tile.target_place(at)] = self.view.row(self.first_context + self.tile.items[at])
        self.spare_clashes()
        self.loss += self.tile.score(H, self.Z, 1, 0, rate)
        self.tile.send_to_sources(self.Z, self.E)  # before Z changes
        self.tile.send_to_pool(H, self.Z, True)
        self.tile.send_to_band(H, self.Z)

    cdef float clash(self, size centre, size other) noexcept nogil:
        return self.pair_weight(centre, other)


@cython.final
cdef class Cbow(Dot):
    """`Dot` with one pair for each centre: H is the mean or sum of its window's rows, and Z is its own."""

    cdef bint mean

    def __init__(self, weights, config):
        super().__init__(weights, config)
        self.mean = weights.settings.cbow == "mean"

    cdef reserve(self, size n_targets, size span):
        Dot.reserve(self, n_targets, span)
        self.bags.reserve(self.sampler.centres, span)

    cdef void announce(self) noexcept nogil:
        cdef size centre, start = self.coming.start
        for centre in range(start, self.coming.stop):
            self.bags.add_window(
                self.coming.items, self.coming.window_start(centre), centre, self.coming.window_stop(centre)
            )
        self.prefetcher.add_rows(0, self.coming.items + start, self.coming.high - start)
        self.announce_contexts()

    cdef void step(self, float rate) noexcept nogil:
        cdef size centre
        cdef const float* parts = self.bags.members.shares
        cdef const float* wholes = self.bags.weights
        self.bags.weigh_evenly()
        self.tile.lay_out(0, 0)
        for centre in range(self.tile.start, self.tile.stop):
            self.tile.steps[self.tile.band_place(centre, centre)] = 1
            self.weigh_pool(centre, 1)
        self.mass += self.bags.members.n_bags
        # As in word2vec, each row of a mean takes the whole step, and the rows of a sum share it.
        self.step_contexts(self.bags.sums(self.rooms, parts if self.mean else wholes), rate)
        self.bags.scatter(self.E, wholes if self.mean else parts)

    cdef float clash(self, size centre, size other) noexcept nogil:
        return centre == other


@cython.final
cdef class Cosine(Objective):
    """x = tau h_v . h_u + b, where h = H / |H| at both ends. The steps are Adagrad's.

    With D = sum g tau h_u, E = (D - (D . h_v) h_v) / |H_v|: the part of D that turns h.
    """

    cdef:
        float tau, bias, logit_rate
        size logit_period
        float* inverse_norms
        float* along_h

    def __init__(self, weights, config):
        super().__init__(weights, config)
        self.tau, self.bias, self.logit_rate = config.loss.slope, config.loss.bias, config.loss.logit_rate
        self.logit_period = config.loss.logit_period

    cdef reserve(self, size n_targets, size span):
        Objective.reserve(self, n_targets, span)
        self.inverse_norms = <float*>scratch(self.memory, n_targets * sizeof(float))
        self.along_h = <float*>scratch(self.memory, n_targets * sizeof(float))

    cdef void announce(self) noexcept nogil:
        cdef size start = self.coming.start
        self.add_items(self.coming.negatives, self.coming.pool, self.coming.pool)
        self.add_items(self.coming.items + start, self.coming.high - start, self.sampler.centres)

    cdef void step(self, float rate) noexcept nogil:
        cdef size at, pool = self.tile.pool
        cdef float** h = self.rooms  # one for each target; the centres' follow the pool's
        cdef float** D = self.E
        # cos(a, b) = cos(b, a), so each pair is scored once, from its earlier position.
        self.tile.lay_out(-1, self.tile.reach)
        self.normalise(self.bags.gather(self.rooms), h)
        self.weigh_pairs()
        self.spare_clashes()
        self.loss += self.tile.score(h + pool, h, self.tau, self.bias, self.tau)
        self.tile.send_to_sources(h, D + pool)
        self.tile.send_to_pool(h + pool, D, False)
        for at in range(self.tile.stop, self.tile.end):  # these positions are targets only
            memset(D[self.tile.target_place(at)], 0, self.width * sizeof(float))
        self.tile.send_to_band(h + pool, D)
        self.project(D, h)
        if self.tile.index % self.logit_period == 0:
            self.bags.step_logits(self.E, self.logit_period * self.logit_rate * rate)
        self.bags.scatter_by_adagrad(self.E, rate)

    cdef void normalise(self, float** H, float** h) noexcept nogil:
        cdef size bag, n_bags = self.bags.members.n_bags, width = self.width
        paired_dots(H, H, n_bags, width, self.inverse_norms)
        for bag in range(n_bags):
            self.inverse_norms[bag] = 1 / sqrtf(self.inverse_norms[bag] + <float>1e-20)
        for bag in range(n_bags):
            rescale(h[bag], self.inverse_norms[bag], H[bag], width)

    cdef void project(self, float** D, float** h) noexcept nogil:
        """Turn each D into E."""
        cdef size bag, n_bags = self.bags.members.n_bags, width = self.width
        cdef float inverse
        paired_dots(D, h, n_bags, width, self.along_h)
        for bag in range(n_bags):
            inverse = self.inverse_norms[bag]
            blend(D[bag], inverse, D[bag], -inverse * self.along_h[bag], h[bag], width)

    cdef void weigh_pairs(self) noexcept nogil:
        cdef size centre, other
        cdef float weight, mass, total = 0
        cdef float* steps
        for centre in range(self.tile.start, self.tile.stop):
            mass, steps = 0, self.tile.steps + self.tile.band_place(centre, 0)
            for other in range(self.tile.band_first(centre), self.tile.band_stop(centre)):
                weight = self.distinct_weight(centre, other)
                steps[other] = 2 * weight  # for both directions
                mass += weight
            # Earlier positions score their pairs with this centre, but its negatives for them are its own.
            for other in range(self.tile.window_start(centre), centre):
                mass += self.distinct_weight(centre, other)
            self.weigh_pool(centre, mass)
            total += mass
        self.mass += total

    cdef inline float distinct_weight(self, size centre, size other) noexcept nogil:
        if self.tile.items[centre] == self.tile.items[other]:  # a cosine of 1 teaches nothing
            return 0
        return self.pair_weight(centre, other)

    cdef float clash(self, size centre, size other) noexcept nogil:
        return INFINITY if centre == other else self.distinct_weight(centre, other)  # no item repels itself
