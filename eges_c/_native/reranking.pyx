"""The learned ranker's loops: choose candidates, describe them, and score them with a small network.

    score = formula + popularity + output . (relu(hidden x), linear x)

A network is the features' ranges, the rows of `hidden` followed by `linear`, and `output`. Each feature in x
is first clamped to its range. Callers check every shape and row number.
"""

cimport cython
from libc.math cimport INFINITY, expf, logf, sqrtf
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from eges_c._native.best cimport Best, Word, offer, replace_worst, row_of, score_of
from eges_c._native.partner cimport AFTER, BEFORE, DIRECT, LATELY, widened
from eges_c._native.prefetch cimport prefetch
from eges_c._native.random cimport random_unit
from eges_c._native.simd cimport PAD, blend, clamp, dot, dots, dots4, exps, signed_logs, weighted_sums

ctypedef Py_ssize_t size

include "scratch.pxi"
include "conditions.pxi"
include "candidates.pxi"
include "features.pxi"

cdef enum:
    STRIP = 64  # candidates scored together
    PRODUCTS = N_FEATURES + 4  # `dots` writes past a row's end

FEATURES, PADDING = N_FEATURES, PAD
ROWS = {  # what an explanation needs to know of a table of features
    "formula": FORMULA,
    "vectors": slice(FORMULA, OVERLAP),
    "overlap": slice(OVERLAP, LIKENESS),
    "likeness": slice(LIKENESS, REPEAT_RATE),
    "repeat rate": REPEAT_RATE,
    "own": slice(RECENCY, POPULARITY),
    "popularity": slice(POPULARITY, VOTES),
    "votes": slice(VOTES, CONTEXT),
    "last share": VOTES + LAST * N_VOTES + SHARE,
    "last overlap": OVERLAP + LAST,
    "last likeness": LIKENESS + LAST,
}


@cython.final
cdef class Layers:
    """A network's values for some candidates at a time."""

    cdef:
        list memory
        const float[:, ::1] ranges, weights
        const float[::1] output
        size n_hidden, width
        float** inputs
        float** units  # the hidden ones, then the linear term
        float* scores
        float* products

    def __init__(self, network, size width):
        self.ranges, self.weights, self.output = network
        self.memory, self.n_hidden, self.width = [], self.weights.shape[0] - 1, width
        self.inputs = scratch_vectors(self.memory, N_FEATURES, width)
        self.units = scratch_vectors(self.memory, self.n_hidden + 2, width)
        self.scores = self.units[self.n_hidden + 1]
        self.products = <float*>scratch(self.memory, (self.n_hidden + 1) * PRODUCTS * sizeof(float))

    cdef void forward(self, const float* features, size n) noexcept nogil:
        """Set `scores` for the first n columns, a multiple of PAD."""
        cdef size row, n_units = self.n_hidden + 1
        for row in range(N_FEATURES):
            clamp(self.inputs[row], features + row * self.width, self.ranges[0, row], self.ranges[1, row], n)
        weighted_sums(
            self.units, n_units, False, self.inputs, N_FEATURES, &self.weights[0, 0], N_FEATURES, 1, n
        )
        for row in range(self.n_hidden):
            clamp(self.units[row], self.units[row], 0, INFINITY, n)
        weighted_sums(&self.scores, 1, False, self.units, n_units, &self.output[0], 0, 1, n)

    cdef float softmax_loss(self, const float* offsets) noexcept nogil:
        """Return the loss where the first candidate is the right one, and turn `scores` into its gradient."""
        cdef size column
        cdef float top = -INFINITY, total = 0, margin
        cdef float* scores = self.scores
        for column in range(self.width):
            scores[column] += offsets[column]
            top = max(top, scores[column])
        for column in range(self.width):
            scores[column] -= top
        margin = scores[0]
        exps(scores, self.width, scores)
        for column in range(self.width):
            total += scores[column]
        for column in range(self.width):
            scores[column] = scores[column] / total if scores[column] > <float>1e-12 else 0  # no subnormals
        scores[0] -= 1
        return logf(total) - margin

    cdef void backward(self, float importance, float[:, ::1] to_weights, float[::1] to_output) noexcept nogil:
        """Add the gradients, given that by the scores. The units are used up."""
        cdef size row, column
        cdef float outgoing
        cdef float* unit
        cdef float* errors = self.scores
        for row in range(self.n_hidden):
            unit, outgoing = self.units[row], self.output[row]
            to_output[row] += importance * dot(unit, errors, self.width)
            for column in range(self.width):
                unit[column] = errors[column] * (outgoing if unit[column] > 0 else 0)
        memcpy(self.units[self.n_hidden], errors, self.width * sizeof(float))
        dots(self.units, self.n_hidden + 1, self.inputs, N_FEATURES, self.width, self.products, PRODUCTS)
        for row in range(self.n_hidden + 1):
            for column in range(N_FEATURES):
                to_weights[row, column] += importance * self.products[row * PRODUCTS + column]


def apply_network(network, const float[:, ::1] features, float[::1] out):
    """Write the network's score for each column of a table, whose width is a multiple of PAD."""
    cdef Layers layers = Layers(network, features.shape[1])
    layers.forward(&features[0, 0], layers.width)
    memcpy(&out[0], layers.scores, out.shape[0] * sizeof(float))


def add_gradient(
    network, const float[:, :, ::1] cases, const float[::1] importance, const int64_t[::1] batch,
    float[:, ::1] to_weights, float[::1] to_output,
):
    """Add up the gradients of some of the cases that `Batch.sample` wrote, and return their loss."""
    cdef size at, case, line, n_lines = cases.shape[1] * cases.shape[2] // PAD
    cdef const float* coming
    cdef double loss = 0
    cdef Layers layers = Layers(network, cases.shape[2])
    with nogil:
        for at in range(batch.shape[0]):
            case, coming = batch[at], &cases[batch[min(at + 1, batch.shape[0] - 1)], 0, 0]
            for line in range(n_lines):  # the cases are drawn from far more than the cache holds
                prefetch(coming + line * PAD)
            layers.forward(&cases[case, 0, 0], layers.width)
            loss += importance[case] * layers.softmax_loss(&cases[case, N_FEATURES, 0])
            layers.backward(importance[case], to_weights, to_output)
    return loss


@cython.final
cdef class Batch:
    """One thread's work on a batch of histories, none of them empty."""

    cdef:
        list memory
        Shortlist shortlist
        Describer describer
        const int64_t[::1] offsets
        const int32_t[::1] items
        const float[::1] ages, weights, bias

    def __init__(self, reranker, histories, stand_ins, size capacity, scope):
        # `capacity` bounds how many items one history can touch.
        self.memory, self.bias = [], reranker.scorer.bias
        self.shortlist = Shortlist(reranker, stand_ins, capacity, scope)
        self.describer = Describer(reranker, self.shortlist)
        (self.offsets, self.items), self.ages, self.weights = histories

    cdef void read(self, size history) noexcept nogil:
        cdef size start = self.offsets[history], n = self.offsets[history + 1] - start
        self.shortlist.number = history
        self.shortlist.read(&self.items[start], &self.ages[start], &self.weights[start], n)

    cdef void enter(self, size history, const int32_t[:, ::1] nearest) noexcept nogil:
        self.read(history)
        self.shortlist.choose(&nearest[history, 0], nearest.shape[1])
        self.describer.prepare(&self.items[self.offsets[history]], self.shortlist.n_events)

    def average(self, size first, size stop, const float[::1] mix, float[:, ::1] out):
        """Add to each history's row of `out` its views' mean queries, in these proportions."""
        cdef size history, view, at
        with nogil:
            for history in range(first, stop):
                self.read(history)
                self.describer.average_views()
                for view in range(N_VIEWS):
                    for at in range(out.shape[1]):
                        out[history, at] += mix[view] * self.describer.queries[view * out.shape[1] + at]

    def rank(
        self, size first, size stop, const int32_t[:, ::1] nearest, network,
        int32_t[:, ::1] rows, float[:, ::1] scores,
    ):
        """Write each history's best candidates. A short list ends in -1."""
        cdef size history, start, n, at, item, k = rows.shape[1]
        cdef Layers layers = Layers(network, STRIP)
        cdef float* features = <float*>scratch(self.memory, N_FEATURES * STRIP * sizeof(float))
        cdef const float* formula = features + FORMULA * STRIP
        cdef Best best = Best(<uint64_t*>scratch(self.memory, (k + 1) * sizeof(uint64_t)), k, NULL, 0)
        with nogil:
            for history in range(first, stop):
                self.enter(history, nearest)
                memset(best.heap, 0, k * sizeof(uint64_t))
                best.heap[k], start = <uint64_t>-1, 0
                while start < self.shortlist.n_candidates:
                    n = min(STRIP, self.shortlist.n_candidates - start)
                    self.describer.describe(self.shortlist.candidates + start, n, features, STRIP)
                    layers.forward(features, (n + PAD - 1) & -PAD)
                    for at in range(n):
                        item = self.shortlist.candidates[start + at].item
                        offer(&best, formula[at] + self.bias[item] + layers.scores[at], item)
                    start += n
                self.describer.release()
                for at in range(k - 1, -1, -1):
                    rows[history, at], scores[history, at] = row_of(best.heap[0]), score_of(best.heap[0])
                    replace_worst(best.heap, at, best.heap[at])

    def describe(self, size first, size stop, const int32_t[::1] items, float[:, :, ::1] tables):
        """Write each history's table of features for these items, be they candidates or not."""
        cdef size history, at, place, n = items.shape[0]
        cdef Touched* untouched = <Touched*>scratch(self.memory, n * sizeof(Touched))
        cdef Touched** chosen = <Touched**>scratch(self.memory, n * sizeof(Touched*))
        with nogil:
            for history in range(first, stop):
                self.read(history)
                self.shortlist.count_votes()
                self.describer.prepare(&self.items[self.offsets[history]], self.shortlist.n_events)
                for at in range(n):
                    untouched[at].item, place = items[at], self.shortlist.places[items[at]]
                    chosen[at] = self.shortlist.touched + place - 1 if place else untouched + at
                self.describer.describe(chosen, n, &tables[history, 0, 0], tables.shape[2])
                self.describer.release()

    def candidates(self, size history, const int32_t[:, ::1] nearest):
        self.enter(history, nearest)
        self.describer.release()
        return [self.shortlist.candidates[at].item for at in range(self.shortlist.n_candidates)]

    def sample(
        self, size first, size stop, const int32_t[:, ::1] nearest, const int64_t[::1] target_offsets,
        const int32_t[::1] targets, float[:, :, ::1] cases, uint8_t[::1] written,
    ):
        """Write a case for each target that is a candidate: its features, then those of some rivals.

        A case's last row is what is added to the network's scores. For a rival that had the chance p to be
        drawn it includes -ln p, so that the softmax over the sample stands for the one over all candidates.
        """
        cdef size history, case, at, n, width = cases.shape[2]
        cdef Touched** drawn = <Touched**>scratch(self.memory, width * sizeof(Touched*))
        cdef Touched* one
        cdef float sure, base
        cdef uint64_t state
        with nogil:
            for history in range(first, stop):
                self.enter(history, nearest)
                sure = self.sure_rank(width - 6)
                for case in range(target_offsets[history], target_offsets[history + 1]):
                    at = self.shortlist.places[targets[case]]
                    if not at or not self.shortlist.touched[at - 1].rank:
                        continue
                    drawn[0], n, state, written[case] = self.shortlist.touched + at - 1, 1, case, True
                    for at in range(self.shortlist.n_candidates):
                        one = self.shortlist.candidates[at]
                        if n < width and one != drawn[0] and random_unit(&state) * one.rank < sure:
                            drawn[n] = one
                            n += 1
                    self.describer.describe(drawn, n, &cases[case, 0, 0], width)
                    for at in range(n):
                        base = cases[case, FORMULA, at] + self.bias[drawn[at].item]
                        cases[case, N_FEATURES, at] = base + logf(max(drawn[at].rank / sure, 1))
                    for at in range(n, width):
                        cases[case, N_FEATURES, at] = -1e9
                self.describer.release()

    cdef float sure_rank(self, size wanted) noexcept nogil:
        """Return the r that draws about so many candidates, if each has the chance min(1, r / its rank)."""
        cdef size at
        cdef float sure = 8, expected
        for _ in range(4):
            expected = 1e-3
            for at in range(self.shortlist.n_candidates):
                expected += min(sure / self.shortlist.candidates[at].rank, 1)
            sure *= wanted / expected
        return sure
