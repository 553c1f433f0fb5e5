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
from eges_c._native.simd cimport PAD, blend, dot, dots, exps, logistic, rescale, weighted_sums

ctypedef Py_ssize_t size

ROW_PADDING = PAD

# Included, and not imported, so that the compiler can inline them.
include "_native/scratch.pxi"
include "_native/private_rows.pxi"
include "_native/prefetcher.pxi"
include "_native/sampler.pxi"
include "_native/tile.pxi"


@cython.final
cdef class Bags:
    """A few weighted bags of rows at a time: add them, `gather` their sums H, and step along each E.

    Every E points downhill.
    """

    cdef:
        list memory
        ThreadView view
        size width, accumulator, logits  # columns of a row
        size first_value, n_fields, largest
        bint attends
        const float* field_logits
        const int64_t[::1] offsets  # item i has the values codes[offsets[i]:offsets[i + 1]]
        const int32_t[::1] codes
        const int32_t[::1] field_of
        float own_dropout, value_dropout
        uint64_t state
        size count
        size* starts  # bag b has the members from starts[b] to starts[b + 1]
        # For each member:
        float** rows
        int32_t* fields  # counted from 1, as 0 is the item's own row
        float* weights  # in the sum; until `gather`, the logit
        float* shares  # of its field's weight, or in a window, of the step
        float* products

    def __init__(self, weights, held, ThreadView view=None):
        self.view = view or ThreadView(weights.table)
        self.width, self.accumulator, self.logits, _ = weights.layout
        self.first_value, self.n_fields = weights.first_value, len(weights.side.fields)
        self.attends, self.field_of = weights.attends, weights.side.field_of
        self.field_logits = self.view.row(len(weights.table) - 1) + self.logits
        self.offsets, self.codes = held
        self.largest = 1 + held.lengths.max(initial=0)

    cdef reserve(self, size n_bags, size n_members):
        cdef size member, room = n_bags * n_members + PAD
        self.memory = []
        self.starts = <size*>scratch(self.memory, (n_bags + 1) * sizeof(size))
        self.rows = <float**>scratch(self.memory, room * sizeof(float*))
        self.fields = <int32_t*>scratch(self.memory, room * sizeof(int32_t))
        self.weights = <float*>scratch(self.memory, room * sizeof(float))
        self.shares = <float*>scratch(self.memory, room * sizeof(float))
        self.products = <float*>scratch(self.memory, room * sizeof(float))
        for member in range(room):
            self.rows[member] = self.view.shared  # `dots` reads a little past a bag's end

    cdef inline void add_item(self, size item, size own) noexcept nogil:
        """Add a bag of an item's values and its own row, unless `own` is -1."""
        cdef size member = self.starts[self.count]
        self.rows[member], self.fields[member], self.shares[member] = self.view.row(max(own, 0)), 0, 1
        if self.n_fields:
            member = self.add_values(item, member, own >= 0)
        else:
            self.weights[member] = 1
            member += 1
        self.count += 1
        self.starts[self.count] = member

    cdef inline size add_values(self, size item, size first, bint has_own) noexcept nogil:
        cdef size at = self.offsets[item], stop = self.offsets[item + 1], run, field, member
        cdef const float* logits = self.rows[first] + self.logits
        cdef float logit, share, top, value_dropout = self.value_dropout
        if self.own_dropout and at < stop and random_unit(&self.state) < self.own_dropout:
            has_own, value_dropout = False, 0  # trained as the cold item that it once was
        top = self.weights[first] = (logits[0] if self.attends else 0) if has_own else -1e30
        member = first + has_own
        while at < stop:
            field, run = self.field_of[self.codes[at]], at + 1
            while run < stop and self.field_of[self.codes[run]] == field:
                run += 1
            field += 1
            logit = self.field_logits[field] + (logits[field] if has_own else 0) if self.attends else 0
            top, share = max(top, logit), <float>1 / (run - at)
            while at < run:
                self.rows[member] = self.view.row(self.first_value + self.codes[at])
                self.fields[member], self.weights[member], self.shares[member] = field, logit, share
                # A value that is dropped is overwritten by the next.
                member += not value_dropout or random_unit(&self.state) >= value_dropout
                at += 1
        for at in range(first, member):
            self.weights[at] -= top  # so that no exponential overflows
        return member

    cdef inline void add_window(
        self, const int32_t* items, size start, size centre, size stop, bint mean
    ) noexcept nogil:
        """Add a bag of the items around a centre. Such bags have no fields."""
        cdef size at, member = self.starts[self.count]
        cdef float part = <float>1 / (stop - start - 1)
        for at in range(start, stop):
            self.rows[member] = self.view.row(items[at])
            # As in word2vec, each row of a mean takes the whole step, and the rows of a sum share it.
            self.weights[member], self.shares[member] = part if mean else 1, 1 if mean else part
            member += at != centre
        self.count += 1
        self.starts[self.count] = member

    cdef inline void softmax(self) noexcept nogil:
        cdef size bag, member
        cdef float total
        exps(self.weights, self.starts[self.count], self.weights)
        for bag in range(self.count):
            total = 0
            for member in range(self.starts[bag], self.starts[bag + 1]):
                self.weights[member] *= self.shares[member]
                total += self.weights[member]
            total = 1 / total
            for member in range(self.starts[bag], self.starts[bag + 1]):
                self.weights[member] *= total

    cdef void gather(self, float** rooms, float** H) noexcept nogil:
        """Point each bag's H at its sum, which is written to its room, or else at its only row."""
        cdef size bag, first, n
        if self.n_fields:
            self.softmax()
        for bag in range(self.count):
            first, n = self.starts[bag], self.starts[bag + 1] - self.starts[bag]
            H[bag] = self.rows[first] if n == 1 else rooms[bag]
            if n != 1:
                weighted_sums(H + bag, 1, False, self.rows + first, n, self.weights + first, 0, 1, self.width)

    cdef void step_logits(self, float** E, float rate) noexcept nogil:
        cdef size bag, member, first, stop
        cdef float along_H
        cdef float* logits
        if not self.attends:
            return
        for bag in range(self.count):
            first, stop = self.starts[bag], self.starts[bag + 1]
            if stop - first == 1 or self.fields[first] != 0:  # nothing to weigh, or no row for logits
                continue
            dots(E + bag, 1, self.rows + first, stop - first, self.width, self.products + first, 0)
            along_H, logits = 0, self.rows[first] + self.logits
            for member in range(first, stop):
                along_H += self.weights[member] * self.products[member]
            for member in range(first, stop):
                logits[self.fields[member]] += rate * self.weights[member] * (self.products[member] - along_H)

    cdef void scatter(self, float** E, const float* steps) noexcept nogil:
        """Move each member's row by its step times its bag's E."""
        cdef size bag, member
        for bag in range(self.count):
            for member in range(self.starts[bag], self.starts[bag + 1]):
                blend(self.rows[member], 1, self.rows[member], steps[member], E[bag], self.width)

    cdef void scatter_by_adagrad(self, float** E, float rate) noexcept nogil:
        """Each row has one accumulator, of its gradients' mean squares."""
        cdef size bag, member
        cdef float mean_square
        cdef float* accumulator
        for bag in range(self.count):
            mean_square = dot(E[bag], E[bag], self.width) / self.width
            for member in range(self.starts[bag], self.starts[bag + 1]):
                accumulator = self.rows[member] + self.accumulator
                accumulator[0] += self.weights[member] * self.weights[member] * mean_square
                self.products[member] = accumulator[0]
        for member in range(self.starts[self.count]):
            self.weights[member] *= rate / sqrtf(self.products[member])
        self.scatter(E, self.weights)

    def aggregate(self, const int32_t[::1] own, size start, size stop, float[:, ::1] out, float[::1] norms):
        """Write H and |H| for some items, given each item's own row or -1."""
        cdef size item
        cdef float* H
        self.reserve(1, self.largest)
        cdef float** room = scratch_vectors(self.memory, 1, self.width)
        with nogil:
            for item in range(start, stop):
                self.count = 0
                self.add_item(item, own[item])
                self.gather(room, &H)
                memcpy(&out[item, 0], H, out.shape[1] * sizeof(float))
                norms[item] = sqrtf(dot(H, H, self.width))

    def attention(self, size item, size own):
        """Return the weight of the own row, then of each field."""
        cdef size member
        self.reserve(1, self.largest)
        self.count = 0
        self.add_item(item, own)
        if self.n_fields:
            self.softmax()
        alpha = [0.0] * (1 + self.n_fields)
        for member in range(self.starts[1]):
            alpha[self.fields[member]] += self.weights[member]
        return alpha


cdef class Objective:
    """One thread's training: it walks a chunk tile by tile, and a subclass takes each step."""

    cdef:
        list memory
        ThreadView view
        Prefetcher prefetcher
        Sampler sampler
        Tile tile
        Bags bags
        size width, capacity
        const float[::1] by_distance
        float negative_share  # each negative of the pool stands for so many of a pair's
        float** rooms
        float** H
        float** E
        double loss, mass

    def __init__(self, weights, config):
        cdef float[:, ::1] table = weights.table  # refuses one that is read-only
        centres, pool, held = config.shape.centres, config.shape.pool, weights.side.held
        self.view, self.width = ThreadView(table, config.private, config.due), weights.layout.width
        self.bags = Bags(weights, held, self.view)
        self.bags.own_dropout, self.bags.value_dropout = config.loss.own_dropout, config.loss.value_dropout
        n_rows = (centres + pool) * (1 + self.bags.largest)
        self.prefetcher = Prefetcher(self.view, held, weights.first_value, n_rows)
        self.sampler = Sampler(config, weights.settings.shrink_windows)
        self.tile = Tile(self.prefetcher, self.width, pool)
        self.by_distance, self.negative_share = config.by_distance, config.negative / pool

    cdef reserve(self, size n_targets, size span):
        """Make room for a tile with so many targets, whose windows each span so many positions."""
        self.memory = []
        self.rooms = scratch_vectors(self.memory, n_targets, self.width)
        self.H = scratch_vectors(self.memory, n_targets, self.width)
        self.E = scratch_vectors(self.memory, n_targets, self.width)
        self.bags.reserve(n_targets, self.bags.largest)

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
            for index in range(self.sampler.n_tiles):
                self.tile.move_to(self.sampler, index)
                self.prefetcher.clear()
                self.announce(self.tile.items + self.tile.high, self.tile.negatives + self.tile.pool)
                self.prefetcher.spread_over(self.tile.n_advances())
                self.bags.count = 0
                self.step(start_rate + (end_rate - start_rate) * index / self.sampler.n_tiles)
                self.view.synchronise(index + 1)
            self.view.synchronise(0)
        return self.loss, self.mass

    cdef void announce(self, const int32_t* items, const int32_t* negatives) noexcept nogil:
        """Tell the prefetcher which rows the next tile will use, given its items and negatives."""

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

    cdef void announce(self, const int32_t* items, const int32_t* negatives) noexcept nogil:
        self.prefetcher.add_bags(items, self.sampler.centres)
        self.prefetcher.add_rows(self.first_context, items, self.sampler.centres)
        self.prefetcher.add_rows(self.first_context, negatives, self.sampler.pool)

    cdef void step(self, float rate) noexcept nogil:
        cdef size centre, other
        cdef float mass, total = 0, heaviest = self.most_pairs
        cdef float* steps
        self.tile.lay_out(self.tile.reach, self.tile.reach)
        for centre in range(self.tile.start, self.tile.stop):
            self.bags.add_item(self.tile.items[centre], self.tile.items[centre])
            mass, steps = 0, self.tile.steps + self.tile.band_place(centre, 0)
            for other in range(self.tile.band_first(centre), self.tile.band_stop(centre)):
                steps[other] = self.pair_weight(centre, other)
                mass += steps[other]
            self.weigh_pool(centre, mass)
            total, heaviest = total + mass, max(heaviest, mass)
        self.mass += total
        # A centre steps for all of its pairs at once, which is safe only for so many.
        self.step_contexts(rate * (self.most_pairs / heaviest))
        self.bags.step_logits(self.E, 1)
        self.bags.scatter(self.E, self.bags.weights)

    cdef void step_contexts(self, float rate) noexcept nogil:
        """Score the bags against the contexts, and move those. Each bag's E is left, times the rate."""
        cdef size at
        for at in range(self.tile.pool):
            self.Z[at] = self.view.row(self.first_context + self.tile.negatives[at])
        for at in range(self.tile.origin, self.tile.end):
            self.Z[self.tile.target_place(at)] = self.view.row(self.first_context + self.tile.items[at])
        self.bags.gather(self.rooms, self.H)
        self.spare_clashes()
        self.loss += self.tile.score(self.H, self.Z, 1, 0, rate)
        self.tile.send_to_sources(self.Z, self.E)  # before Z changes
        self.tile.send_to_pool(self.H, self.Z, True)
        self.tile.send_to_band(self.H, self.Z)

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

    cdef void step(self, float rate) noexcept nogil:
        cdef size centre, start, stop
        self.tile.lay_out(0, 0)
        for centre in range(self.tile.start, self.tile.stop):
            start, stop = self.tile.window_start(centre), self.tile.window_stop(centre)
            self.bags.add_window(self.tile.items, start, centre, stop, self.mean)
            self.tile.steps[self.tile.band_place(centre, centre)] = 1
            self.weigh_pool(centre, 1)
        self.mass += self.bags.count
        self.step_contexts(rate)
        self.bags.scatter(self.E, self.bags.shares)

    cdef float clash(self, size centre, size other) noexcept nogil:
        return centre == other


@cython.final
cdef class Cosine(Objective):
    """x = tau h_v . h_u + b, where h = H / |H| at both ends. The steps are Adagrad's.

    With D = sum g tau h_u, E = (D - (D . h_v) h_v) / |H_v|: the part of D that turns h.
    """

    cdef:
        float tau, bias, logit_rate
        float* inverse_norms
        float* along_h

    def __init__(self, weights, config):
        super().__init__(weights, config)
        self.tau, self.bias, self.logit_rate = config.loss.slope, config.loss.bias, config.loss.logit_rate

    cdef reserve(self, size n_targets, size span):
        Objective.reserve(self, n_targets, span)
        self.inverse_norms = <float*>scratch(self.memory, n_targets * sizeof(float))
        self.along_h = <float*>scratch(self.memory, n_targets * sizeof(float))

    cdef void announce(self, const int32_t* items, const int32_t* negatives) noexcept nogil:
        self.prefetcher.add_bags(items, self.sampler.centres)
        self.prefetcher.add_bags(negatives, self.sampler.pool)

    cdef void step(self, float rate) noexcept nogil:
        cdef size at, pool = self.tile.pool
        cdef float** h = self.rooms  # one for each target; the centres' follow the pool's
        cdef float** D = self.E
        # cos(a, b) = cos(b, a), so each pair is scored once, from its earlier position.
        self.tile.lay_out(-1, self.tile.reach)
        for at in range(pool):
            self.bags.add_item(self.tile.negatives[at], self.tile.negatives[at])
        for at in range(self.tile.origin, self.tile.end):
            self.bags.add_item(self.tile.items[at], self.tile.items[at])
        self.bags.gather(self.rooms, self.H)
        self.normalise(h)
        self.weigh_pairs()
        self.spare_clashes()
        self.loss += self.tile.score(h + pool, h, self.tau, self.bias, self.tau)
        self.tile.send_to_sources(h, D + pool)
        self.tile.send_to_pool(h + pool, D, False)
        for at in range(self.tile.stop, self.tile.end):  # these positions are targets only
            memset(D[self.tile.target_place(at)], 0, self.width * sizeof(float))
        self.tile.send_to_band(h + pool, D)
        self.project(D, h)
        self.bags.step_logits(self.E, self.logit_rate * rate)
        self.bags.scatter_by_adagrad(self.E, rate)

    # The next two go over the bags in several passes, so that one bag's sums need not wait for another's.

    cdef void normalise(self, float** h) noexcept nogil:
        cdef size bag
        for bag in range(self.bags.count):
            self.inverse_norms[bag] = dot(self.H[bag], self.H[bag], self.width)
        for bag in range(self.bags.count):
            self.inverse_norms[bag] = 1 / sqrtf(self.inverse_norms[bag] + <float>1e-20)
        for bag in range(self.bags.count):
            rescale(h[bag], self.inverse_norms[bag], self.H[bag], self.width)

    cdef void project(self, float** D, float** h) noexcept nogil:
        """Turn each D into E."""
        cdef size bag
        cdef float inverse
        for bag in range(self.bags.count):
            self.along_h[bag] = dot(D[bag], h[bag], self.width)
        for bag in range(self.bags.count):
            inverse = self.inverse_norms[bag]
            blend(D[bag], inverse, D[bag], -inverse * self.along_h[bag], h[bag], self.width)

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
