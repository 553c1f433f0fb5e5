"""Random walks on a CSR graph. Many walks advance in turn, so that their cache misses overlap.

node2vec (Grover and Leskovec 2016) multiplies an edge's weight by 1/p if it leads back to the previous node,
by 1 if it leads to one of that node's targets, and by 1/q otherwise. Here a first-order step is proposed,
and kept with a probability in proportion to that bias, so no table is needed for pairs of edges.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memmove

from eges_c._native.prefetch cimport prefetch
from eges_c._native.random cimport random_below, random_bits, random_unit

cdef enum:
    LANES = 64
    SLOTS = 3  # of a hash table, for each edge

cdef struct Choice:  # an alias table's entry, with both outcomes beside it for one cache miss
    float accept
    int32_t target
    int32_t alias

cdef struct Slot:  # of a node's hash table of its edges
    int32_t target  # -1 if the slot is empty
    float share  # of the node's weight

cdef struct Graph:
    const int64_t* offsets
    const int32_t* targets
    const double* weights
    const double* totals
    const Choice* choices  # NULL where all weights are equal
    const Slot* slots  # NULL in a first-order walk
    double back, away  # the biases 1/p and 1/q
    double ceiling  # the greatest bias, but for `back`

cdef struct Lane:
    uint64_t random
    int64_t walk, edge, refusals
    int32_t* path
    int32_t length, node, proposed


cdef inline double random_double(uint64_t* state) noexcept nogil:
    return <int64_t>(random_bits(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline uint64_t stream(uint64_t seed, uint64_t number) noexcept nogil:
    cdef uint64_t state = random_bits(&seed) + number
    return random_bits(&state)


cdef inline int32_t shuffled(uint64_t place, uint64_t size, int bits, uint64_t key) noexcept nogil:
    """Permute range(size) with no table: repeat a bijection on `bits` bits until it lands in range."""
    cdef uint64_t state
    while True:
        state = key
        for _ in range(3):
            place = (place * 0x9E3779B97F4A7C15ULL + random_bits(&state)) & ((1ULL << bits) - 1)
            place ^= place >> (bits // 2 + 1)
        if place < size:
            return <int32_t>place


cdef inline int64_t first_slot(const int64_t* offsets, int32_t source, int32_t target) noexcept nogil:
    cdef uint64_t n_slots = SLOTS * (offsets[source + 1] - offsets[source])
    return SLOTS * offsets[source] + ((<uint32_t>target * 0x9E3779B1U) * n_slots >> 32)


cdef inline int64_t find_slot(
    const int64_t* offsets, const Slot* slots, int32_t source, int32_t target
) noexcept nogil:
    """Return where the target is among the source's slots, or the empty one where it would be."""
    cdef int64_t at = first_slot(offsets, source, target)
    while (slots[at].target != target) & (slots[at].target >= 0):
        at = at + 1 if at + 1 < SLOTS * offsets[source + 1] else SLOTS * offsets[source]
    return at


def hash_edges(adjacency):
    """Return a hash table of each node's edges, which finds one with a single cache miss."""
    cdef const int64_t[::1] offsets = adjacency.offsets
    cdef const int32_t[::1] targets = adjacency.targets
    cdef const double[::1] weights = adjacency.weights, totals = adjacency.totals
    cdef int64_t source, edge, at
    table = np.zeros(SLOTS * targets.shape[0], [("target", np.int32), ("share", np.float32)])
    table["target"] = -1
    cdef Slot[::1] slots = table
    with nogil:
        for source in range(totals.shape[0]):
            for edge in range(offsets[source], offsets[source + 1]):
                at = find_slot(&offsets[0], &slots[0], source, targets[edge])
                slots[at] = Slot(targets[edge], weights[edge] / totals[source])
    return table


cdef inline int64_t degree_of(const Graph* graph, int32_t node) noexcept nogil:
    return graph.offsets[node + 1] - graph.offsets[node]


cdef inline double bias(const Graph* graph, int32_t previous, int32_t target) noexcept nogil:
    cdef double[3] biases = [graph.away, 1, graph.back]  # a branch here would be unpredictable
    cdef int near = graph.slots[find_slot(graph.offsets, graph.slots, previous, target)].target >= 0
    return biases[2 if target == previous else near]


cdef int32_t step_exactly(const Graph* graph, Lane* lane, int32_t previous) noexcept nogil:
    cdef double total = 0, weight
    cdef int32_t chosen = -1
    cdef int64_t edge
    for edge in range(graph.offsets[lane.node], graph.offsets[lane.node + 1]):
        weight = graph.weights[edge] / graph.totals[lane.node] * bias(graph, previous, graph.targets[edge])
        total += weight
        if chosen < 0 or random_double(&lane.random) * total < weight:
            chosen = graph.targets[edge]
    return chosen


cdef inline int32_t second_order(const Graph* graph, Lane* lane) noexcept nogil:
    """Return the next node, or -1 to ask for another proposal."""
    cdef int32_t previous = lane.path[lane.length - 2]
    cdef int64_t degree = degree_of(graph, lane.node)
    cdef int32_t outcomes[3]
    cdef double dart, surplus = 0
    if degree == 1:
        return lane.proposed
    if lane.refusals > degree + 4:  # extreme biases must not cost more than looking at every edge
        return step_exactly(graph, lane, previous)
    # The way back gets its bias above the ceiling as an outcome of its own, so a small p wastes no draws.
    if graph.back > graph.ceiling:
        surplus = graph.slots[find_slot(graph.offsets, graph.slots, lane.node, previous)].share
        surplus *= graph.back - graph.ceiling
    dart = random_double(&lane.random) * (graph.ceiling + surplus)
    outcomes[0], outcomes[1], outcomes[2] = lane.proposed, -1, previous
    return outcomes[
        <int>(dart >= min(bias(graph, previous, lane.proposed), graph.ceiling)) + <int>(dart >= graph.ceiling)
    ]


cdef inline void pick_edge(const Graph* graph, Lane* lane) noexcept nogil:
    lane.edge = graph.offsets[lane.node] + random_below(&lane.random, <uint32_t>degree_of(graph, lane.node))
    if graph.choices:
        prefetch(&graph.choices[lane.edge].accept)
        prefetch(&graph.choices[lane.edge].alias)  # which may be in the next cache line
    else:
        prefetch(graph.targets + lane.edge)


cdef inline void propose(const Graph* graph, Lane* lane, bint biased) noexcept nogil:
    cdef const Choice* choice
    cdef int32_t node
    if graph.choices:
        choice = graph.choices + lane.edge
        node = choice.alias + (choice.target - choice.alias) * (random_unit(&lane.random) < choice.accept)
    else:
        node = graph.targets[lane.edge]
    lane.proposed = node
    prefetch(graph.offsets + node)
    prefetch(graph.offsets + node + 1)
    if biased and lane.length > 1:
        prefetch(graph.slots + first_slot(graph.offsets, lane.path[lane.length - 2], node))
        if graph.back > graph.ceiling:
            prefetch(graph.slots + first_slot(graph.offsets, lane.node, lane.path[lane.length - 2]))


cdef inline void advance(const Graph* graph, Lane* lane, bint biased) noexcept nogil:
    cdef int32_t node = second_order(graph, lane) if biased and lane.length > 1 else lane.proposed
    lane.path[lane.length] = node  # a refusal's -1 is overwritten by the next try
    lane.length += node >= 0
    lane.node, lane.refusals = lane.path[lane.length - 1], (lane.refusals + 1) * (node < 0)


cdef void run_lanes(
    const Graph* graph, int32_t* paths, int64_t first, int64_t count, int32_t length, uint64_t seed,
    int64_t* lengths,
) noexcept nogil:
    """Continue each path from its first node. A lane whose walk ends takes up the next."""
    cdef Lane[LANES] lanes
    cdef bint biased = graph.slots != NULL
    cdef int64_t started = 0
    cdef int32_t* path
    cdef int i, n_live = 0
    while n_live or started < count:
        while n_live < LANES and started < count:
            path = paths + started * length
            lanes[n_live] = Lane(stream(seed, first + started), started, 0, 0, path, 1, path[0], path[0])
            prefetch(graph.offsets + paths[min(started + LANES, count - 1) * length])
            n_live, started = n_live + 1, started + 1
        i = 0
        while i < n_live:
            if lanes[i].length < length and degree_of(graph, lanes[i].node):
                pick_edge(graph, &lanes[i])
                i += 1
            else:
                lengths[lanes[i].walk] = lanes[i].length
                n_live -= 1
                lanes[i] = lanes[n_live]
        for i in range(n_live):
            propose(graph, &lanes[i], biased)
        for i in range(n_live):
            advance(graph, &lanes[i], biased)


def walk(adjacency, int64_t first, int64_t count, int32_t length, double p, double q, uint64_t seed):
    """Return the tokens and offsets of `count` walks, each a pure function of the seed and its number.

    Walks are numbered in rounds, and a round starts once from every node, in an order of its own.
    """
    cdef const int64_t[::1] offsets = adjacency.offsets
    cdef const int32_t[::1] targets = adjacency.targets
    cdef const double[::1] weights = adjacency.weights, totals = adjacency.totals
    cdef const Choice[::1] choices = adjacency.choices
    cdef Graph graph = Graph(
        &offsets[0], &targets[0], &weights[0], &totals[0], NULL, NULL, 1 / p, 1 / q, max(1, 1 / q)
    )
    cdef const Slot[::1] slots
    if (p != 1 or q != 1) and targets.shape[0]:
        slots = adjacency.slots
        graph.slots = &slots[0]
    if choices.shape[0]:
        graph.choices = &choices[0]
    result = np.empty(count * length, np.int32), np.zeros(count + 1, np.int64)
    cdef int32_t[::1] tokens = result[0]
    cdef int64_t[::1] ends = result[1]
    cdef int64_t n_nodes = totals.shape[0], number, i
    cdef int bits = (len(adjacency.totals) - 1).bit_length()
    with nogil:
        for i in range(count):
            number = first + i
            tokens[i * length] = shuffled(number % n_nodes, n_nodes, bits, stream(~seed, number // n_nodes))
        run_lanes(&graph, &tokens[0], first, count, length, seed, &ends[1])
        for i in range(count):  # close the gaps that dead ends left
            if ends[i] != i * length:
                memmove(&tokens[ends[i]], &tokens[i * length], ends[i + 1] * sizeof(int32_t))
            ends[i + 1] += ends[i]
    return result[0][:ends[count]], result[1]
