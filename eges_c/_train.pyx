"""Skip-gram with negative sampling over attention-weighted bags of rows.

Item v has its own row W0 and a row Ws for each side field s. With logits a_v:

    alpha = softmax(a_v)        over the fields that v has; a list's k rows get alpha_s / k each
    H_v   = sum_s alpha_s Ws
    L     = -[y log sigmoid(x) + (1 - y) log(1 - sigmoid(x))]

With E = dL/dH_v, dL/dWs = alpha_s E and dL/da_s = alpha_s (Ws - H_v) . E. With g = sigmoid(x) - y:

    dot       x = H_v . Z_u              E = sum g Z_u, dL/dZ_u = g H_v             plain SGD
    cosine    x = tau h_v . h_u + b      E = (D - (D . h_v) h_v) / |H_v|            row-wise Adagrad
              where h = H / |H| and D = sum g tau h_u

CBOW is `dot` with H the mean of the window's rows. A step covers a tile of consecutive tokens that
share a pool of negatives: gather each H once, score every pair, scatter each E once.

The loops trust their input: weights.py and trainer.py build it.
"""

cimport cython
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from eges_c._random cimport random_below, random_bits, random_unit
from eges_c._simd cimport PAD, blend, dot, dots, exps, logistic, prefetch, rescale, weighted_sum

import numpy as np

ctypedef Py_ssize_t size

cdef enum:
    LINE = 16  # floats in a cache line
    ACCUMULATOR = 0  # after a row's vector come its Adagrad accumulator and its logits
    LOGITS = 1

ROW_PADDING = PAD


cdef void* address(list owner, array):
    """Return where a contiguous array starts, and keep it alive."""
    owner.append(array)
    return <void*><size_t>array.ctypes.data


cdef void* scratch(list owner, size n_bytes):
    """Return zeroed memory that shares no cache line with other threads' data."""
    return <void*>((<size_t>address(owner, np.zeros(n_bytes + 256, np.uint8)) + 63) & ~<size_t>63)


def randomise(float[:, ::1] table, size start, size stop, size n_columns, float bound, uint64_t seed):
    """Make the first columns of some rows uniform in +-bound, as a function of the seed and the row."""
    cdef size row, column
    cdef uint64_t state, bits
    cdef float unit = bound / 32768
    with nogil:
        for row in range(start, stop):
            state = seed + row
            state = random_bits(&state)
            for column in range(0, n_columns & ~3, 4):
                bits = random_bits(&state)
                table[row, column] = unit * <short>bits
                table[row, column + 1] = unit * <short>(bits >> 16)
                table[row, column + 2] = unit * <short>(bits >> 32)
                table[row, column + 3] = unit * <short>(bits >> 48)
            for column in range(n_columns & ~3, n_columns):
                table[row, column] = unit * <short>random_bits(&state)


def mean_rows(const float[:, ::1] table, const int64_t[::1] offsets, const int32_t[::1] rows, size width):
    """Return the mean of the table's rows[offsets[i]:offsets[i + 1]] for each i, or zero for none."""
    cdef size i, at
    cdef float share
    cdef float[:, ::1] means = np.zeros((offsets.shape[0] - 1, width), np.float32)
    with nogil:
        for i in range(means.shape[0]):
            for at in range(offsets[i], offsets[i + 1]):
                share = <float>1 / (offsets[i + 1] - offsets[i])
                blend(&means[i, 0], 1, &means[i, 0], share, &table[rows[at], 0], width)
    return np.asarray(means)


@cython.final
cdef class Bags:
    """A few weighted bags of rows at a time: `add` them, `weigh` all, then `gather` and `scatter` each."""

    cdef:
        list arrays
        float* table
        size stride, width, first_value, n_fields, largest
        bint attends, adagrad
        float* field_logits
        const int64_t* offsets  # item i has the values codes[offsets[i]:offsets[i + 1]]
        const int32_t* codes
        const int32_t* field_of  # counted from 1, as 0 is the item's own row
        float own_dropout, value_dropout, logit_rate
        uint64_t state
        size count
        size* starts  # bag b has the members from starts[b] to starts[b + 1]
        float** rows
        int32_t* fields
        float* weights
        float* shares
        float* products

    def __init__(self, weights, members):
        self.arrays = []
        self.table = <float*>address(self.arrays, weights.table)
        self.stride, self.width = weights.table.shape[1], weights.width
        self.first_value, self.n_fields = weights.first_value, len(weights.side.fields)
        self.attends, self.adagrad = weights.attends, weights.settings.cosine
        self.field_logits = self.row(len(weights.table) - 1) + self.width + LOGITS
        self.offsets = <int64_t*>address(self.arrays, members.offsets)
        self.codes = <int32_t*>address(self.arrays, members.codes)
        self.field_of = <int32_t*>address(self.arrays, weights.field_of)
        self.largest = 1 + members.longest

    cdef reserve(self, size n_bags, size n_members):
        cdef size member, room = n_bags * n_members + PAD
        self.starts = <size*>scratch(self.arrays, (n_bags + 1) * sizeof(size))
        self.rows = <float**>scratch(self.arrays, room * sizeof(float*))
        self.fields = <int32_t*>scratch(self.arrays, room * sizeof(int32_t))
        self.weights = <float*>scratch(self.arrays, room * sizeof(float))
        self.shares = <float*>scratch(self.arrays, room * sizeof(float))
        self.products = <float*>scratch(self.arrays, room * sizeof(float))
        for member in range(room):
            self.rows[member] = self.table  # `dots` reads a little past a bag's end

    cdef inline float* row(self, size index) noexcept nogil:
        return self.table + index * self.stride

    cdef inline void fetch(self, size index) noexcept nogil:
        cdef size line
        cdef float* row = self.row(index)
        for line in range(self.stride // LINE):
            prefetch(row + line * LINE)

    cdef inline void fetch_codes(self, size item) noexcept nogil:
        if self.n_fields:
            prefetch(self.codes + self.offsets[item])

    cdef inline void fetch_values(self, size item) noexcept nogil:
        cdef size at
        if self.n_fields:
            for at in range(self.offsets[item], self.offsets[item + 1]):
                self.fetch(self.first_value + self.codes[at])

    cdef inline void add_item(self, size item, size own) noexcept nogil:
        """Add an item's own row, unless `own` is -1, and its values. Until `weigh`, weights are logits."""
        cdef size member = self.starts[self.count]
        self.rows[member], self.fields[member], self.shares[member] = self.row(max(own, 0)), 0, 1
        if self.n_fields:
            member = self.add_values(item, member, own >= 0)
        else:
            self.weights[member] = 1
            member += 1
        self.count += 1
        self.starts[self.count] = member

    cdef inline size add_values(self, size item, size first, bint has_own) noexcept nogil:
        cdef size at = self.offsets[item], stop = self.offsets[item + 1], run, field, member
        cdef const float* logits = self.rows[first] + self.width + LOGITS
        cdef float logit, share, top, value_dropout = self.value_dropout
        if self.own_dropout and at < stop and random_unit(&self.state) < self.own_dropout:
            has_own, value_dropout = False, 0  # trained as the cold item that it once was
        top = self.weights[first] = (logits[0] if self.attends else 0) if has_own else -1e30
        member = first + has_own
        while at < stop:
            field, run = self.field_of[self.codes[at]], at + 1
            while run < stop and self.field_of[self.codes[run]] == field:
                run += 1
            logit = self.field_logits[field] + (logits[field] if has_own else 0) if self.attends else 0
            top, share = max(top, logit), <float>1 / (run - at)
            while at < run:
                self.rows[member], self.fields[member] = self.row(self.first_value + self.codes[at]), field
                self.weights[member], self.shares[member] = logit, share
                member += not value_dropout or random_unit(&self.state) >= value_dropout
                at += 1
        for at in range(first, member):
            self.weights[at] -= top
        return member

    cdef inline void weigh(self) noexcept nogil:
        """Turn the logits of all bags into softmax weights."""
        cdef size bag, member
        cdef float total
        if not self.n_fields:
            return
        exps(self.weights, self.starts[self.count], self.weights)
        for bag in range(self.count):
            total = 0
            for member in range(self.starts[bag], self.starts[bag + 1]):
                self.weights[member] *= self.shares[member]
                total += self.weights[member]
            total = 1 / total
            for member in range(self.starts[bag], self.starts[bag + 1]):
                self.weights[member] *= total

    cdef inline void add_window(
        self, const int32_t* items, size start, size centre, size stop, bint mean
    ) noexcept nogil:
        cdef size at, member = self.starts[self.count]
        cdef float weight = <float>1 / max(stop - start - 1, 1) if mean else 1
        for at in range(start, stop):
            if at != centre:
                self.rows[member], self.weights[member] = self.row(items[at]), weight
                member += 1
        self.count += 1
        self.starts[self.count] = member

    cdef inline void gather(self, size bag, float* H) noexcept nogil:
        cdef size first = self.starts[bag], n = self.starts[bag + 1] - first
        weighted_sum(H, NULL, self.rows + first, self.weights + first, 1, n, self.width)

    cdef inline void scatter(self, size bag, const float* E, float rate) noexcept nogil:
        """Step a bag's rows and logits; E points downhill."""
        cdef size member, first = self.starts[bag], stop = self.starts[bag + 1]
        cdef float step, power = dot(E, E, self.width) / self.width if self.adagrad else 0
        cdef float* row
        if self.attends and stop - first > 1 and self.fields[first] == 0:
            self.step_logits(first, stop, E, rate * self.logit_rate)
        for member in range(first, stop):
            row, step = self.rows[member], self.weights[member]
            if self.adagrad:
                row[self.width + ACCUMULATOR] += step * step * power
                step /= sqrtf(row[self.width + ACCUMULATOR])
            blend(row, 1, row, rate * step, E, self.width)

    cdef inline void step_logits(self, size first, size stop, const float* E, float rate) noexcept nogil:
        cdef size member
        cdef float along_H = 0
        cdef float* logits = self.rows[first] + self.width + LOGITS
        cdef float* products = self.products + first
        dots(E, self.rows + first, stop - first, self.width, products)
        for member in range(first, stop):
            along_H += self.weights[member] * self.products[member]
        for member in range(first, stop):
            logits[self.fields[member]] += rate * self.weights[member] * (self.products[member] - along_H)

    def aggregate(self, const int32_t[::1] own, size start, size stop, float[:, ::1] out, float[::1] norms):
        """Write H and |H| for some items, given each item's own row or -1."""
        cdef size item
        cdef float* H = <float*>scratch(self.arrays, self.width * sizeof(float))
        self.reserve(1, self.largest)
        with nogil:
            for item in range(start, stop):
                self.count = 0
                self.add_item(item, own[item])
                self.weigh()
                self.gather(0, H)
                memcpy(&out[item, 0], H, out.shape[1] * sizeof(float))
                norms[item] = sqrtf(dot(H, H, self.width))

    def attention(self, size item, size own):
        """Return the weight of the own row, then of each field."""
        cdef size member
        self.reserve(1, self.largest)
        self.count = 0
        self.add_item(item, own)
        self.weigh()
        alpha = [0.0] * (1 + self.n_fields)
        for member in range(self.starts[1]):
            alpha[self.fields[member]] += self.weights[member]
        return alpha


@cython.final
cdef class Worker:
    """One thread's training state."""

    cdef:
        list arrays
        Bags bags
        size width, first_context, window, tile, pool, n_items
        bint cosine, cbow, cbow_mean, shrinks
        float slope, bias, negative_share
        const float* by_distance
        const int32_t* item_of  # each token's item, or -1
        const float* keep  # each token's chance to survive subsampling, or NULL
        const float* accept  # the alias table of negatives
        const int32_t* alias
        # The chunk after subsampling, with the bounds of each position's sequence.
        size capacity, first, last
        int32_t* items
        int32_t* begins
        int32_t* ends
        int32_t* reaches  # each tile's window
        int32_t* pools  # each tile's negatives
        # The tile. A centre's `degree` edges lead to the pool, then to its window.
        size a, b, low, high, reach, degree, origin, n_targets, first_source
        const int32_t* negatives
        float* vectors
        float* gradients
        float* inverse_norms
        float** targets
        float** sinks  # where each target's gradient goes
        float** partners
        float** sources
        float** senders
        size* n_edges
        size* n_senders
        size* sender_edges
        float* scores
        float* steps
        float* sender_steps
        double loss, mass

    def __init__(self, weights, task):
        self.arrays = []
        self.bags = Bags(weights, weights.members)
        self.bags.own_dropout, self.bags.value_dropout = task.own_dropout, task.value_dropout
        self.bags.logit_rate = task.logit_rate
        self.width, self.first_context = weights.width, weights.first_context
        self.cosine, self.cbow, self.cbow_mean = weights.settings.cosine, task.cbow, task.cbow_mean
        self.window, self.shrinks = len(task.by_distance) - 1, task.shrink_windows
        self.tile, self.pool, self.n_items = task.tile, task.pool, len(task.accept)
        self.slope, self.bias, self.negative_share = task.slope, task.bias, task.negative / task.pool
        self.by_distance = <float*>address(self.arrays, task.by_distance)
        self.item_of = <int32_t*>address(self.arrays, task.item_of)
        self.keep = NULL if task.keep is None else <float*>address(self.arrays, task.keep)
        self.accept = <float*>address(self.arrays, task.accept)
        self.alias = <int32_t*>address(self.arrays, task.alias)

    cdef reserve(self, size capacity):
        """Make room for chunks of this many tokens."""
        cdef size edge, span = min(2 * self.window, capacity)
        cdef size slots = self.tile + span + self.pool, edges = self.tile * (self.pool + span + 1) + PAD
        cdef size n_bags = slots if self.cosine else self.tile, n_tiles = capacity // self.tile + 2
        self.capacity = capacity
        self.bags.reserve(n_bags, span if self.cbow else self.bags.largest)
        # Fetching looks a tile past the end.
        self.items = <int32_t*>scratch(self.arrays, (capacity + 2 * slots) * sizeof(int32_t))
        self.begins = <int32_t*>scratch(self.arrays, capacity * sizeof(int32_t))
        self.ends = <int32_t*>scratch(self.arrays, capacity * sizeof(int32_t))
        self.reaches = <int32_t*>scratch(self.arrays, n_tiles * sizeof(int32_t))
        self.pools = <int32_t*>scratch(self.arrays, n_tiles * self.pool * sizeof(int32_t))
        self.vectors = <float*>scratch(self.arrays, n_bags * self.width * sizeof(float))
        self.gradients = <float*>scratch(self.arrays, n_bags * self.width * sizeof(float))
        self.inverse_norms = <float*>scratch(self.arrays, n_bags * sizeof(float))
        self.targets = <float**>scratch(self.arrays, slots * sizeof(float*))
        self.sinks = <float**>scratch(self.arrays, slots * sizeof(float*))
        self.partners = <float**>scratch(self.arrays, edges * sizeof(float*))
        self.sources = <float**>scratch(self.arrays, self.tile * sizeof(float*))
        self.senders = <float**>scratch(self.arrays, slots * self.tile * sizeof(float*))
        self.sender_edges = <size*>scratch(self.arrays, slots * self.tile * sizeof(size))
        self.n_senders = <size*>scratch(self.arrays, slots * sizeof(size))
        self.n_edges = <size*>scratch(self.arrays, self.tile * sizeof(size))
        self.scores = <float*>scratch(self.arrays, edges * sizeof(float))
        self.steps = <float*>scratch(self.arrays, edges * sizeof(float))
        self.sender_steps = <float*>scratch(self.arrays, self.tile * sizeof(float))
        for edge in range(edges):
            self.partners[edge] = self.vectors  # `dots` reads a little past a list's end
        self.first_source = self.pool if self.cosine else 0
        for edge in range(self.tile):
            self.sources[edge] = self.vector(self.first_source + edge)

    def train(self, chunk, float start_rate, float end_rate, uint64_t seed):
        """Train on one chunk. Return its summed loss, and the summed weight of its positive pairs."""
        cdef const int32_t[::1] tokens = chunk.tokens
        cdef const int64_t[::1] offsets = chunk.offsets
        cdef size index, n_tiles, first = chunk.first, last = chunk.last
        if tokens.shape[0] >= self.capacity:
            self.reserve(2 * tokens.shape[0] + 1)
        with nogil:
            self.subsample(tokens, offsets, first, last, &seed)
            n_tiles = (self.last - self.first + self.tile - 1) // self.tile
            self.draw(n_tiles, &seed)
            self.bags.state, self.loss, self.mass = seed, 0, 0
            for index in range(n_tiles):
                self.a = self.first + index * self.tile
                self.b = min(self.a + self.tile, self.last)
                self.reach, self.negatives = self.reaches[index], self.pools + index * self.pool
                self.low, self.high = self.window_start(self.a), self.window_stop(self.b - 1)
                self.step(start_rate + (end_rate - start_rate) * index / n_tiles)
        return self.loss, self.mass

    cdef void subsample(
        self, const int32_t[::1] tokens, const int64_t[::1] offsets, size first, size last, uint64_t* state
    ) noexcept nogil:
        """Keep the tokens that train, in the sequences that keep a pair."""
        cdef size sequence, at, begin, n = 0
        cdef int32_t item
        cdef bint kept
        self.first = self.last = 0
        for sequence in range(offsets.shape[0] - 1):
            begin = n
            for at in range(offsets[sequence], offsets[sequence + 1]):
                item = self.item_of[tokens[at]]
                self.items[n], kept = max(item, 0), item >= 0
                if self.keep:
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

    cdef void draw(self, size n_tiles, uint64_t* state) noexcept nogil:
        """Draw for all tiles at once, so that the cache misses overlap."""
        cdef size at
        cdef int32_t item, other
        for at in range(n_tiles):
            self.reaches[at] = 1 + random_below(state, self.window) if self.shrinks else self.window
        for at in range(n_tiles * self.pool):
            item = random_below(state, self.n_items)
            other = self.alias[item]
            self.pools[at] = item if random_unit(state) < self.accept[item] else other

    cdef inline size window_start(self, size centre) noexcept nogil:
        return max(centre - self.reach, self.begins[centre])

    cdef inline size window_stop(self, size centre) noexcept nogil:
        return min(centre + self.reach + 1, self.ends[centre])

    cdef void step(self, float rate) noexcept nogil:
        self.gather()
        self.link()
        self.spare_contexts()
        self.score(rate)
        self.send_back()
        self.scatter(rate)

    cdef inline void gather(self) noexcept nogil:
        """Compute the tile's vectors. The targets are the pool, then the positions from `origin` on."""
        cdef size at, bag, item
        cdef float* H
        self.origin = self.a if self.cosine or self.cbow else self.low
        self.n_targets = self.pool + (self.b if self.cbow else self.high) - self.origin
        self.bags.count = 0
        for at in range(self.n_targets):
            item = self.negatives[at] if at < self.pool else self.items[self.origin + at - self.pool]
            self.n_senders[at] = 0
            if self.cosine:
                self.bags.add_item(item, item)
                self.targets[at], self.sinks[at] = self.vector(at), self.gradient(at)
            else:
                self.targets[at] = self.sinks[at] = self.bags.row(self.first_context + item)
        if not self.cosine:
            for at in range(self.a, self.b):
                if self.cbow:
                    self.bags.add_window(
                        self.items, self.window_start(at), at, self.window_stop(at), self.cbow_mean
                    )
                else:
                    self.bags.add_item(self.items[at], self.items[at])
        self.bags.weigh()
        for bag in range(self.bags.count):
            self.bags.gather(bag, self.vector(bag))
        if self.cosine:
            for bag in range(self.bags.count):
                H = self.vector(bag)
                self.inverse_norms[bag] = 1 / sqrtf(dot(H, H, self.width) + <float>1e-20)
            for bag in range(self.bags.count):
                rescale(self.vector(bag), self.inverse_norms[bag], self.width)

    cdef inline float pair_weight(self, size centre, size other) noexcept nogil:
        if self.cbow:
            return centre == other
        if self.cosine and self.items[centre] == self.items[other]:
            return 0
        return self.by_distance[max(centre - other, other - centre)]

    cdef inline void link(self) noexcept nogil:
        """List each centre's edges and their weights, and each target's senders."""
        cdef size centre, other, at, edge, target, start, stop, pool = self.pool
        cdef float weight, mass
        cdef float* steps
        cdef float** partners
        self.degree = pool + (1 if self.cbow else min(self.reach << (not self.cosine), self.high - self.low))
        memset(self.steps, 0, (self.tile * self.degree + PAD) * sizeof(float))
        for at in range(self.b - self.a):
            centre, edge, mass = self.a + at, pool, 0
            steps, partners = self.steps + at * self.degree, self.partners + at * self.degree
            start = centre if self.cbow else self.window_start(centre)
            stop = centre + 1 if self.cbow else self.window_stop(centre)
            for other in range(start, stop):
                weight = self.pair_weight(centre, other)
                mass += weight
                # A cosine is symmetric, so its earlier end scores it for both.
                if weight == 0 or (self.cosine and other < centre):
                    continue
                target = pool + other - self.origin
                steps[edge], partners[edge] = weight * (1 + self.cosine), self.targets[target]
                self.senders[target * self.tile + self.n_senders[target]] = self.sources[at]
                self.sender_edges[target * self.tile + self.n_senders[target]] = at * self.degree + edge
                self.n_senders[target] += 1
                edge += 1
            for other in range(pool):
                steps[other], partners[other] = -mass * self.negative_share, self.targets[other]
            self.n_edges[at] = edge
            self.mass += mass

    cdef inline void spare_contexts(self) noexcept nogil:
        """Take back the weight of negatives that are a pair's own context, or an item against itself."""
        cdef size column, other, centre
        cdef int clashes
        cdef float* step
        for column in range(self.pool):
            clashes = 0
            for other in range(self.low, self.high):
                clashes |= self.items[other] == self.negatives[column]
            for other in range(self.low, self.high if clashes else 0):
                if self.items[other] != self.negatives[column]:
                    continue
                for centre in range(max(self.window_start(other), self.a), min(self.window_stop(other), self.b)):
                    step = &self.steps[(centre - self.a) * self.degree + column]
                    step[0] = min(step[0] + self.pair_weight(centre, other) * self.negative_share, 0)
                    if self.cosine and centre == other:
                        step[0] = 0

    cdef inline void score(self, float rate) noexcept nogil:
        """Turn each edge's weight into its step: -g times the rate, or under Adagrad -g tau."""
        cdef size at, edge, n_edges = (self.b - self.a) * self.degree
        for at in range(self.b - self.a):
            self.fetch_item(self.items[self.high + at])
            edge = at * self.degree
            dots(self.sources[at], self.partners + edge, self.n_edges[at], self.width, self.scores + edge)
        self.loss += logistic(
            self.scores, self.steps, n_edges, self.slope, self.bias, self.slope if self.cosine else rate
        )

    cdef inline void send_back(self) noexcept nogil:
        """Sum the steps along the edges, to the centres first: under `dot`, targets change in place."""
        cdef size at, edge, target, n, n_centres = self.b - self.a
        cdef float* base
        for at in range(n_centres):
            if at < self.pool:
                self.fetch_item(self.negatives[self.pool + at])
            self.bags.fetch_codes(self.items[self.high + at])
            edge = at * self.degree
            weighted_sum(
                self.gradient(self.first_source + at), NULL,
                self.partners + edge, self.steps + edge, 1, self.n_edges[at], self.width,
            )
        for target in range(self.pool):
            self.bags.fetch_codes(self.negatives[self.pool + target])
            base = NULL if self.cosine else self.sinks[target]
            weighted_sum(
                self.sinks[target], base, self.sources, self.steps + target, self.degree, n_centres, self.width
            )
        for target in range(self.pool, self.n_targets):
            self.bags.fetch_values(self.items[self.high + target - self.pool])
            n = self.n_senders[target]
            for at in range(n):
                self.sender_steps[at] = self.steps[self.sender_edges[target * self.tile + at]]
            base = NULL if self.cosine and target >= self.pool + n_centres else self.sinks[target]
            weighted_sum(
                self.sinks[target], base, self.senders + target * self.tile, self.sender_steps, 1, n, self.width
            )

    cdef inline void scatter(self, float rate) noexcept nogil:
        cdef size bag, n
        cdef float inverse
        cdef float* D
        if self.cosine:
            for bag in range(self.bags.count):
                if bag < self.pool:
                    self.bags.fetch_values(self.negatives[self.pool + bag])
                D, inverse = self.gradient(bag), self.inverse_norms[bag]
                blend(D, inverse, D, -inverse * dot(D, self.vector(bag), self.width), self.vector(bag), self.width)
        else:
            rate = 1  # it is in the steps already
        for bag in range(self.bags.count):
            if self.cbow:
                # As in word2vec, each row of a mean takes the whole step, and the rows of a sum share it.
                n = self.bags.starts[bag + 1] - self.bags.starts[bag]
                rate = n if self.cbow_mean else <float>1 / n
            self.bags.scatter(bag, self.gradient(bag), rate)

    cdef inline void fetch_item(self, size item) noexcept nogil:
        """Start loading what the next tile needs. Calls are spread over the arithmetic, which hides them."""
        self.bags.fetch(item)
        if not self.cosine:
            self.bags.fetch(self.first_context + item)
        if self.bags.n_fields:
            prefetch(self.bags.offsets + item)

    cdef inline float* vector(self, size bag) noexcept nogil:
        return self.vectors + bag * self.width

    cdef inline float* gradient(self, size bag) noexcept nogil:
        return self.gradients + bag * self.width
