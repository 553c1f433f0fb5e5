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
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from eges_c._random cimport random_below, random_unit
from eges_c._simd cimport (
    PAD, blend, dot, dots, exps, logistic, prefetch, prefetch_to_write, rescale, weighted_sums,
)

import numpy as np

ctypedef Py_ssize_t size

cdef enum:
    LINE = 16  # floats in a cache line
    ACCUMULATOR = 0  # after a row's vector come its Adagrad accumulator and its logits
    LOGITS = 1
    GROUP = 3  # centres or targets that the primitives take at once
    GAP = GROUP - 1 + 3  # how far a group's common span, in fours, can pass one member's band
    PLACES = 2048  # for private copies; a row can only be at its index modulo this

cdef float TINY = 1e-20
cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio

ROW_PADDING = PAD
PRIVATE_PLACES = PLACES


cdef void* address(list owner, array):
    """Return where a contiguous array starts, and keep it alive."""
    owner.append(array)
    return <void*><size_t>array.ctypes.data


cdef void* scratch(list owner, size n_bytes):
    """Return zeroed memory that shares no cache line with other threads' data."""
    return <void*>((<size_t>address(owner, np.zeros(n_bytes + 256, np.uint8)) + 63) & ~<size_t>63)


@cython.final
cdef class Table:
    """One thread's view of the weights. Threads would fight over the busiest rows, so each has private
    copies of those, and trades its changes for the others' every few tiles."""

    cdef:
        list arrays
        float* shared
        size stride
        const int64_t* private  # the busiest first
        const int64_t* due  # the first due[k] of them are traded every 2^k tiles
        size n_levels
        int64_t holders[PLACES]
        float* copies[PLACES]  # each is followed by its state at the last trade

    def __init__(self, table, private=np.empty(0, np.int64), due=np.zeros(1, np.int64)):
        cdef size at
        self.arrays, self.stride, self.n_levels = [], table.shape[1], len(due)
        self.shared = <float*>address(self.arrays, table)
        self.private, self.due = <int64_t*>address(self.arrays, private), <int64_t*>address(self.arrays, due)
        cdef float* room = <float*>scratch(self.arrays, 2 * len(private) * self.stride * sizeof(float))
        memset(self.holders, -1, sizeof(self.holders))
        for at in range(len(private)):
            self.holders[self.private[at] % PLACES] = self.private[at]
            self.copies[self.private[at] % PLACES] = room + 2 * at * self.stride

    cdef inline float* row(self, size index) noexcept nogil:
        cdef float* choices[2]  # a branch here would be unpredictable
        choices[0], choices[1] = self.shared + index * self.stride, self.copies[index & (PLACES - 1)]
        return choices[self.holders[index & (PLACES - 1)] == index]

    cdef inline void touch(self, size index) noexcept nogil:
        prefetch_to_write(self.row(index))

    cdef inline void fetch(self, size index) noexcept nogil:
        cdef size line
        cdef float* row = self.row(index)
        for line in range(self.stride // LINE):
            prefetch_to_write(row + line * LINE)

    cdef void trade(self, size tiles_done) noexcept nogil:
        """Trade the rows that are due, or for 0 all of them."""
        cdef size at, column, level = 0
        cdef float* shared
        cdef float* copy
        while level + 1 < self.n_levels and not tiles_done >> level & 1:
            level += 1
        for at in range(self.due[level]):
            shared, copy = self.shared + self.private[at] * self.stride, self.row(self.private[at])
            for column in range(self.stride):
                shared[column] += copy[column] - copy[self.stride + column]
            memcpy(copy, shared, self.stride * sizeof(float))
            memcpy(copy + self.stride, copy, self.stride * sizeof(float))


@cython.final
cdef class Bags:
    """A few weighted bags of rows at a time: `add` them, `weigh` all, then `gather` and `scatter` each."""

    cdef:
        list arrays
        Table table
        size width, first_value, n_fields, largest
        bint attends, adagrad, windows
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

    def __init__(self, weights, members, Table table=None):
        self.arrays, self.table, self.width = [], table or Table(weights.table), weights.width
        self.first_value, self.n_fields = weights.first_value, len(weights.side.fields)
        self.attends, self.adagrad = weights.attends, weights.settings.cosine
        self.field_logits = self.table.row(len(weights.table) - 1) + self.width + LOGITS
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
            self.rows[member] = self.table.shared  # `dots` reads a little past a bag's end

    cdef inline void fetch_item(self, size item) noexcept nogil:
        """Start loading an item. `fetch_codes` and `fetch_values` follow, each once the last has arrived."""
        self.table.fetch(item)
        if self.n_fields:
            prefetch(self.offsets + item)

    cdef inline void fetch_codes(self, size item) noexcept nogil:
        if self.n_fields:
            prefetch(self.codes + self.offsets[item])

    cdef inline void touch_values(self, size item) noexcept nogil:
        cdef size at
        if self.n_fields:
            for at in range(self.offsets[item], self.offsets[item + 1]):
                self.table.touch(self.first_value + self.codes[at])

    cdef inline void fetch_values(self, size item) noexcept nogil:
        cdef size at
        if self.n_fields:
            for at in range(self.offsets[item], self.offsets[item + 1]):
                self.table.fetch(self.first_value + self.codes[at])

    cdef inline void add_item(self, size item, size own) noexcept nogil:
        """Add an item's own row, unless `own` is -1, and its values. Until `weigh`, weights are logits."""
        cdef size member = self.starts[self.count]
        self.rows[member], self.fields[member], self.shares[member] = self.table.row(max(own, 0)), 0, 1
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
                self.rows[member] = self.table.row(self.first_value + self.codes[at])
                self.fields[member], self.weights[member], self.shares[member] = field, logit, share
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
        cdef float part = <float>1 / (stop - start - 1)
        for at in range(start, stop):
            self.rows[member] = self.table.row(items[at])
            # As in word2vec, each row of a mean takes the whole step, and the rows of a sum share it.
            self.weights[member], self.shares[member] = part if mean else 1, 1 if mean else part
            member += at != centre
        self.count += 1
        self.starts[self.count] = member

    cdef inline float* gather(self, size bag, float* room) noexcept nogil:
        """Return H, which is either in `room` or a bag's only row."""
        cdef size first = self.starts[bag], n = self.starts[bag + 1] - first
        if n == 1:
            return self.rows[first]
        weighted_sums(&room, 1, False, self.rows + first, n, self.weights + first, 0, 1, self.width)
        return room

    cdef void scatter(self, float** E, float rate) noexcept nogil:
        """Step all rows and logits. Each E points downhill, and without Adagrad includes the rate."""
        cdef size bag, member, width = self.width
        cdef float power
        cdef float* steps = self.shares if self.windows else self.weights
        cdef float* accumulator
        for bag in range(self.count if self.attends else 0):
            if self.starts[bag + 1] - self.starts[bag] > 1 and self.fields[self.starts[bag]] == 0:
                self.step_logits(bag, E[bag], self.logit_rate * rate if self.adagrad else 1)
        if self.adagrad:
            for bag in range(self.count):
                power = dot(E[bag], E[bag], width) / width
                for member in range(self.starts[bag], self.starts[bag + 1]):
                    accumulator = self.rows[member] + width + ACCUMULATOR
                    accumulator[0] += steps[member] * steps[member] * power
                    self.products[member] = accumulator[0]
            for member in range(self.starts[self.count]):
                steps[member] *= rate / sqrtf(self.products[member])
        for bag in range(self.count):
            for member in range(self.starts[bag], self.starts[bag + 1]):
                blend(self.rows[member], 1, self.rows[member], steps[member], E[bag], width)

    cdef inline void step_logits(self, size bag, float* E, float rate) noexcept nogil:
        cdef size member, first = self.starts[bag], stop = self.starts[bag + 1]
        cdef float along_H = 0
        cdef float* logits = self.rows[first] + self.width + LOGITS
        dots(&E, 1, self.rows + first, stop - first, self.width, self.products + first, 0)
        for member in range(first, stop):
            along_H += self.weights[member] * self.products[member]
        for member in range(first, stop):
            logits[self.fields[member]] += rate * self.weights[member] * (self.products[member] - along_H)

    def aggregate(self, const int32_t[::1] own, size start, size stop, float[:, ::1] out, float[::1] norms):
        """Write H and |H| for some items, given each item's own row or -1."""
        cdef size item
        cdef float* H
        cdef float* room = <float*>scratch(self.arrays, self.width * sizeof(float))
        self.reserve(1, self.largest)
        with nogil:
            for item in range(start, stop):
                self.count = 0
                self.add_item(item, own[item])
                self.weigh()
                H = self.gather(0, room)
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
        Table table
        Bags bags
        size width, first_context, window, tile, pool, n_items
        bint cosine, cbow, cbow_mean, shrinks
        float slope, bias, negative_share, most_pairs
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
        # The tile: its centres run from a to b, and their windows from low to high.
        size a, b, low, high, reach
        const int32_t* negatives
        float* inverse_norms
        float* radial
        float** rooms
        float** vectors  # each bag's H, or under cosine its h
        float** gradients
        float** sources  # each centre's vector
        float** targets  # the pool, then the positions from `origin` on
        float** sinks  # where each target's gradient goes
        size origin, first_source
        # Each centre has a row of scores against the pool. After all of those, it has a row of the band,
        # against the positions from `behind` before it to `ahead` after it. Steps are laid out alike.
        size behind, ahead, band_start, band_step
        float* scores
        float* steps
        double loss, mass

    def __init__(self, weights, task):
        self.arrays = []
        self.table = Table(weights.table, task.private, task.due)
        self.bags = Bags(weights, weights.members, self.table)
        self.bags.own_dropout, self.bags.value_dropout = task.own_dropout, task.value_dropout
        self.bags.logit_rate, self.bags.windows = task.logit_rate, task.cbow
        self.width, self.first_context = weights.width, weights.first_context
        self.cosine, self.cbow, self.cbow_mean = weights.settings.cosine, task.cbow, task.cbow_mean
        self.window, self.shrinks = len(task.by_distance) - 1, task.shrink_windows
        self.tile, self.pool, self.n_items = task.tile, task.pool, len(task.accept)
        self.slope, self.bias, self.negative_share = task.slope, task.bias, task.negative / task.pool
        self.most_pairs = task.most_pairs
        self.by_distance = <float*>address(self.arrays, task.by_distance)
        self.item_of = <int32_t*>address(self.arrays, task.item_of)
        self.keep = NULL if task.keep is None else <float*>address(self.arrays, task.keep)
        self.accept = <float*>address(self.arrays, task.accept)
        self.alias = <int32_t*>address(self.arrays, task.alias)

    cdef reserve(self, size capacity):
        """Make room for chunks of this many tokens."""
        cdef size span = min(2 * self.window, capacity)
        cdef size slots = self.tile + span + self.pool
        cdef size edges = self.tile * (self.pool + 2 * span + 1 + GAP) + 4 * PAD
        cdef size n_bags = slots if self.cosine else self.tile, n_tiles = capacity // self.tile + 2
        self.capacity = capacity
        self.bags.reserve(n_bags, span if self.cbow else self.bags.largest)
        # Fetching looks a tile past the end.
        self.items = <int32_t*>scratch(self.arrays, (capacity + 2 * slots + PAD) * sizeof(int32_t))
        self.begins = <int32_t*>scratch(self.arrays, capacity * sizeof(int32_t))
        self.ends = <int32_t*>scratch(self.arrays, capacity * sizeof(int32_t))
        self.reaches = <int32_t*>scratch(self.arrays, n_tiles * sizeof(int32_t))
        self.pools = <int32_t*>scratch(self.arrays, n_tiles * self.pool * sizeof(int32_t))
        self.inverse_norms = <float*>scratch(self.arrays, n_bags * sizeof(float))
        self.scores = <float*>scratch(self.arrays, edges * sizeof(float))
        self.steps = <float*>scratch(self.arrays, edges * sizeof(float))
        self.radial = <float*>scratch(self.arrays, n_bags * sizeof(float))
        self.rooms, self.gradients = self.new_rows(n_bags), self.new_rows(n_bags)
        self.vectors = self.new_rows(n_bags)
        self.first_source = self.pool if self.cosine else 0
        self.sources = self.vectors + self.first_source
        self.targets = self.vectors if self.cosine else self.new_rows(slots)
        self.sinks = self.gradients if self.cosine else self.targets

    cdef float** new_rows(self, size count):
        """Return some rows, and a few more because `dots` reads past a list's end."""
        cdef size at
        cdef float** rows = <float**>scratch(self.arrays, (count + PAD) * sizeof(float*))
        cdef float* room = <float*>scratch(self.arrays, (count + PAD) * self.width * sizeof(float))
        for at in range(count + PAD):
            rows[at] = room + at * self.width
        return rows

    def train(self, chunk, float start_rate, float end_rate, uint64_t seed, uint64_t first_draw):
        """Train on one chunk. Return its summed loss, and the summed weight of its positive pairs."""
        cdef const int32_t[::1] tokens = chunk.tokens
        cdef const int64_t[::1] offsets = chunk.offsets
        cdef size index, n_tiles, first = chunk.first, last = chunk.last
        if tokens.shape[0] >= self.capacity:
            self.reserve(2 * tokens.shape[0] + 1)
        with nogil:
            self.subsample(tokens, offsets, first, last, &seed)
            n_tiles = (self.last - self.first + self.tile - 1) // self.tile
            self.draw(n_tiles, first_draw, &seed)
            self.table.trade(0)
            self.bags.state, self.loss, self.mass = seed, 0, 0
            for index in range(n_tiles):
                self.a = self.first + index * self.tile
                self.b = min(self.a + self.tile, self.last)
                self.reach, self.negatives = self.reaches[index], self.pools + index * self.pool
                self.low, self.high = self.window_start(self.a), self.window_stop(self.b - 1)
                self.reach = min(self.reach, self.high - self.low)
                self.step(start_rate + (end_rate - start_rate) * index / n_tiles)
                self.table.trade(index + 1)
            self.table.trade(0)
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

    cdef void draw(self, size n_tiles, uint64_t first_draw, uint64_t* state) noexcept nogil:
        """Draw for all tiles at once, so that the cache misses overlap.

        Negatives follow the golden-ratio sequence through the alias table. An item then comes up at even
        intervals, not in random bunches, which matters because each draw is felt by a whole tile.
        """
        cdef size at
        cdef uint64_t point
        cdef int32_t item, other
        for at in range(n_tiles):
            self.reaches[at] = 1 + random_below(state, self.window) if self.shrinks else self.window
        for at in range(n_tiles * self.pool):
            point = ((first_draw + at) * GOLDEN >> 32) * self.n_items
            item, other = point >> 32, self.alias[point >> 32]
            self.pools[at] = item if <uint32_t>point < self.accept[item] * 4294967296.0 else other

    cdef inline size window_start(self, size centre) noexcept nogil:
        return max(centre - self.reach, self.begins[centre])

    cdef inline size window_stop(self, size centre) noexcept nogil:
        return min(centre + self.reach + 1, self.ends[centre])

    cdef inline size band_first(self, size centre) noexcept nogil:
        """Return the first position that a centre scores. A cosine's earlier end scores it for both."""
        return max(centre - self.behind, self.begins[centre])

    cdef inline size band_stop(self, size centre) noexcept nogil:
        return min(centre + self.ahead + 1, self.ends[centre])

    cdef inline size band_place(self, size centre, size other) noexcept nogil:
        return self.band_start + centre * self.band_step + other

    cdef void step(self, float rate) noexcept nogil:
        self.behind = 0 if self.cbow else -1 if self.cosine else self.reach
        self.ahead = 0 if self.cbow else self.reach
        self.origin = self.a if self.cosine or self.cbow else self.low
        self.band_step = self.behind + self.ahead + GAP
        self.band_start = (self.b - self.a) * self.pool + GAP + self.behind - self.a * (self.band_step + 1)
        self.gather()
        self.touch_next()
        rate *= self.weigh_pairs()
        self.spare_contexts()
        self.score(rate)
        self.send_to_centres()
        self.send_to_targets()
        self.scatter(rate)

    cdef void gather(self) noexcept nogil:
        cdef size at, item
        self.bags.count = 0
        for at in range(self.pool + self.band_stop(self.b - 1) - self.origin):
            item = self.negatives[at] if at < self.pool else self.items[self.origin + at - self.pool]
            if self.cosine:
                self.bags.add_item(item, item)
            else:
                self.targets[at] = self.table.row(self.first_context + item)
        for at in range(self.a, self.a if self.cosine else self.b):
            if self.cbow:
                self.bags.add_window(
                    self.items, self.window_start(at), at, self.window_stop(at), self.cbow_mean
                )
            else:
                self.bags.add_item(self.items[at], self.items[at])
        self.bags.weigh()
        for at in range(self.bags.count):
            self.vectors[at] = self.bags.gather(at, self.rooms[at])
        if self.cosine:
            for at in range(self.bags.count):
                self.inverse_norms[at] = dot(self.vectors[at], self.vectors[at], self.width)
            for at in range(self.bags.count):
                self.inverse_norms[at] = 1 / sqrtf(self.inverse_norms[at] + TINY)
            for at in range(self.bags.count):
                rescale(self.rooms[at], self.inverse_norms[at], self.vectors[at], self.width)
                self.vectors[at] = self.rooms[at]

    cdef inline float pair_weight(self, size centre, size other) noexcept nogil:
        if self.cbow:
            return centre == other
        if self.cosine and self.items[centre] == self.items[other]:
            return 0
        return self.by_distance[max(centre - other, other - centre)]

    cdef float weigh_pairs(self) noexcept nogil:
        """Give each positive pair its weight, and each negative its share of its centre's pairs, negated.

        Returns the share of the rate that is safe: a centre steps for all of its pairs at once.
        """
        cdef size centre, other, pool = self.pool, b = self.b
        cdef float weight, mass, total = 0, heaviest = self.most_pairs, ends = 2 if self.cosine else 1
        cdef float* steps
        memset(self.steps, 0, (self.band_place(b, b - self.behind) + PAD) * sizeof(float))
        for centre in range(self.a, b):
            mass, steps = 0, self.steps + self.band_place(centre, 0)
            for other in range(self.band_first(centre), self.band_stop(centre)):
                weight = self.pair_weight(centre, other)
                steps[other] = ends * weight
                mass += weight
            for other in range(self.window_start(centre) if self.cosine else centre, centre):
                mass += self.pair_weight(centre, other)
            weight, steps = -mass * self.negative_share, self.steps + (centre - self.a) * pool
            for other in range(pool):
                steps[other] = weight
            total, heaviest = total + mass, max(heaviest, mass)
        self.mass += total
        return self.most_pairs / heaviest

    cdef void spare_contexts(self) noexcept nogil:
        """Take back the weight of negatives that are a pair's own context, or an item against itself."""
        cdef size column, other, centre, first, stop
        cdef int32_t negative, clashes
        cdef float* step
        for column in range(self.pool):
            negative, clashes = self.negatives[column], 0
            for other in range((self.high - self.low + PAD - 1) & -PAD):  # whole vectors are quicker
                clashes |= self.items[self.low + other] == negative
            for other in range(self.low, self.high if clashes else 0):
                if self.items[other] != negative:
                    continue
                first, stop = max(self.window_start(other), self.a), min(self.window_stop(other), self.b)
                for centre in range(first, stop):
                    step = &self.steps[(centre - self.a) * self.pool + column]
                    step[0] = min(step[0] + self.pair_weight(centre, other) * self.negative_share, 0)
                    if self.cosine and centre == other:
                        step[0] = 0

    # The loops below also start loading the next tile, a little at a time, so that arithmetic hides the wait.

    cdef void touch_next(self) noexcept nogil:
        """Ask for one line of each row first: address translations overlap only when they come together."""
        cdef size at, item
        for at in range(-self.pool, self.tile):
            item = self.negatives[2 * self.pool + at] if at < 0 else self.items[self.high + at]
            self.table.touch(item)
            if not self.cosine:
                self.table.touch(self.first_context + item)

    cdef void score(self, float rate) noexcept nogil:
        """Turn each pair's weight into its step: -g times the rate, or under Adagrad -g tau."""
        cdef size at = 0, n, first, stop, pool = self.pool
        while at < self.b - self.a:
            n = min(GROUP, self.b - self.a - at)
            first, stop = self.band_first(self.a + at), self.band_stop(self.a + at + n - 1)
            self.bags.fetch_item(self.items[self.high + at])
            dots(self.sources + at, n, self.targets, pool, self.width, self.scores + at * pool, pool)
            self.bags.fetch_item(self.items[self.high + at + 1])
            dots(
                self.sources + at, n, self.targets + pool + first - self.origin, stop - first, self.width,
                self.scores + self.band_place(self.a + at, first), self.band_step,
            )
            self.bags.fetch_item(self.items[self.high + at + 2])
            at += GROUP
        self.loss += logistic(
            self.scores, self.steps, self.band_place(self.b, self.b - self.behind),
            self.slope, self.bias, self.slope if self.cosine else rate,
        )

    cdef inline void fetch_second(self, size at) noexcept nogil:
        self.bags.fetch_codes(self.items[self.high + at])
        if not self.cosine:
            self.table.fetch(self.first_context + self.items[self.high + at])
        elif at < self.pool:
            self.bags.fetch_item(self.negatives[self.pool + at])

    cdef void send_to_centres(self) noexcept nogil:
        """This comes first, because under `dot` the targets change in place."""
        cdef size at = 0, n, first, stop, pool = self.pool
        cdef float** gradients = self.gradients + self.first_source
        while at < self.b - self.a:
            n = min(GROUP, self.b - self.a - at)
            first, stop = self.band_first(self.a + at), self.band_stop(self.a + at + n - 1)
            self.fetch_second(at)
            weighted_sums(
                gradients + at, n, False, self.targets, pool, self.steps + at * pool, pool, 1, self.width
            )
            self.fetch_second(at + 1)
            weighted_sums(
                gradients + at, n, True, self.targets + pool + first - self.origin, stop - first,
                self.steps + self.band_place(self.a + at, first), self.band_step, 1, self.width,
            )
            self.fetch_second(at + 2)
            at += GROUP

    cdef void send_to_targets(self) noexcept nogil:
        cdef size at, other = self.origin, n, first, stop, pool = self.pool, end = self.band_stop(self.b - 1)
        for at in range(pool):
            if self.cosine:
                self.bags.fetch_codes(self.negatives[pool + at])
            else:
                self.table.fetch(self.first_context + self.negatives[pool + at])
            if at % GROUP == 0:
                weighted_sums(
                    self.sinks + at, min(GROUP, pool - at), not self.cosine, self.sources, self.b - self.a,
                    self.steps + at, 1, pool, self.width,
                )
        for at in range(self.b, end if self.cosine else 0):
            memset(self.sinks[pool + at - self.origin], 0, self.width * sizeof(float))
        for at in range(self.tile):
            self.bags.touch_values(self.items[self.high + at])
        while other < end:
            n = min(GROUP, end - other)
            first = max(other - self.ahead, self.begins[other], self.a)
            stop = min(other + n + self.behind, self.ends[other + n - 1], self.b)
            for at in range(GROUP):
                self.bags.fetch_values(self.items[self.high + other - self.origin + at])
            weighted_sums(
                self.sinks + pool + other - self.origin, n, True, self.sources + first - self.a, stop - first,
                self.steps + self.band_place(first, other), 1, self.band_step, self.width,
            )
            other += GROUP

    cdef void scatter(self, float rate) noexcept nogil:
        cdef size bag
        cdef float inverse
        cdef float* D
        if self.cosine:
            for bag in range(self.bags.count):
                self.radial[bag] = dot(self.gradients[bag], self.vectors[bag], self.width)
            for bag in range(self.bags.count):
                if bag < self.pool:
                    self.bags.fetch_values(self.negatives[self.pool + bag])
                D, inverse = self.gradients[bag], self.inverse_norms[bag]
                blend(D, inverse, D, -inverse * self.radial[bag], self.vectors[bag], self.width)
        self.bags.scatter(self.gradients, rate)
