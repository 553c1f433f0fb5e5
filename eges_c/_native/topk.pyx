"""Exact top-k search. Callers check every shape and row number.

A listed score always comes from `dots4` and `finish`, so its bits do not depend on the path that found it.
"""

cimport cython
from libc.math cimport INFINITY, expf, fabsf, logf, sqrt, sqrtf
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memset

from eges_c._native.best cimport Best, Word, offer, replace_worst, row_of, score_of
from eges_c._native.simd cimport (
    CAN_SCREEN, PANEL, add_exps, byte_dots4, dots4, lowest_bit, next_above, screen4
)

include "conditions.pxi"

cdef enum:
    STRIP = 256  # rows handled together
    NORM = 32000  # of a quantised vector, so that no dot product overflows
    TWIN_SLOTS = 8192

STRIP_ROWS = STRIP
PANEL_QUERIES = PANEL
SCREENS = CAN_SCREEN


cdef struct Strip:
    int32_t row[STRIP]
    const float* vector[STRIP]
    float scale[STRIP]
    float bias[STRIP]
    float squares[STRIP]
    int count  # later places repeat the last row


cdef struct Twins:  # identical rows, as cold items with the same attributes are
    uint32_t fingerprint
    int32_t count
    const float* vector
    float scale, bias


cdef inline float finish(float dot, float scale, float bias) noexcept nogil:
    return dot * scale + bias


cdef void* allocate(size_t size) except NULL:
    cdef void* memory = calloc(size + 1, 1)
    if memory == NULL:
        raise MemoryError()
    return memory


@cython.final
cdef class Candidates:
    """The rows to search: those in `allowed`, or all."""

    cdef const float[:, :] vectors
    cdef const float[::1] scale, bias
    cdef const int32_t[::1] allowed
    cdef bint normalize, scaled, biased, filtered
    cdef int dims

    def __init__(
        self, const float[:, :] vectors, const float[::1] scale, const float[::1] bias, bint normalize,
        const int32_t[::1] allowed,
    ):
        self.vectors, self.normalize = vectors, normalize
        self.dims = self.vectors.shape[1]
        self.scale, self.bias, self.allowed = scale, bias, allowed
        self.scaled, self.biased, self.filtered = scale is not None, bias is not None, allowed is not None

    cdef void fill(self, Strip* strip, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const char* base = <const char*>&self.vectors[0, 0]
        cdef Py_ssize_t stride = self.vectors.strides[0]
        cdef int32_t i, first = start, last = stop - 1
        strip.count = min(STRIP, stop - start)
        for i in range(STRIP):
            strip.row[i], strip.scale[i], strip.bias[i] = first + min(i, last - first), 1, 0
        if self.filtered:
            for i in range(STRIP):
                strip.row[i] = self.allowed[strip.row[i]]
        for i in range(STRIP):
            strip.vector[i] = <const float*>(base + strip.row[i] * stride)
        if self.scaled:
            for i in range(STRIP):
                strip.scale[i] = self.scale[strip.row[i]]
        if self.biased:
            for i in range(STRIP):
                strip.bias[i] = self.bias[strip.row[i]]

    cdef void multiply(self, Strip* strip, const float* queries, Py_ssize_t count, float* out,
                       bint squares) noexcept nogil:
        """Write STRIP dot products for each query, and fold the rows' norms into their scales if asked."""
        # Four distant streams of memory arrive almost twice as fast as four neighbouring rows.
        cdef Py_ssize_t r, q, dims = self.dims, gap = (strip.count + 3) // 4
        for r in range(gap):
            if squares:
                dots4(queries, 1, strip.vector + r, gap, dims, out + r, STRIP, strip.squares + r)
            q = squares
            while q + 3 <= count:
                dots4(queries + q * dims, 3, strip.vector + r, gap, dims, out + q * STRIP + r, STRIP, NULL)
                q += 3
            if q + 2 == count:
                dots4(queries + q * dims, 2, strip.vector + r, gap, dims, out + q * STRIP + r, STRIP, NULL)
            elif q + 1 == count:
                dots4(queries + q * dims, 1, strip.vector + r, gap, dims, out + q * STRIP + r, STRIP, NULL)
        if self.normalize:
            for r in range(strip.count):
                strip.scale[r] = self.scaled_by_norm(strip.scale[r], strip.squares[r])

    cdef inline float scaled_by_norm(self, float scale, float squares) noexcept nogil:
        return scale / sqrtf(squares + <float>(squares == 0)) if self.normalize else scale

    cdef void score(self, Strip* strip, const float* queries, Py_ssize_t count, float* out) noexcept nogil:
        """Write STRIP scores for each query; places past the strip's end get -inf."""
        cdef Py_ssize_t q, r
        self.multiply(strip, queries, count, out, self.normalize)
        for q in range(count):
            for r in range(strip.count):
                out[q * STRIP + r] = finish(out[q * STRIP + r], strip.scale[r], strip.bias[r])
            for r in range(strip.count, STRIP):
                out[q * STRIP + r] = -INFINITY

    def tabulate(self, const float[:, ::1] queries, Py_ssize_t start, Py_ssize_t stop,
                 float[:, :, ::1] scores):
        """Fill scores [strip, query, STRIP], from a strip's start."""
        cdef Strip strip
        cdef Py_ssize_t t
        with nogil:
            for t in range(start // STRIP, (stop + STRIP - 1) // STRIP):
                self.fill(&strip, t * STRIP, stop)
                self.score(&strip, &queries[0, 0], queries.shape[0], &scores[t, 0, 0])


cdef float quantise(const float* vector, int dims, float squares, float scale, int16_t* out) noexcept nogil:
    """Round scale * vector to integers, and return what one is worth; infinity if no bound would hold."""
    cdef float factor = NORM / sqrtf(squares), step = fabsf(scale) / factor
    cdef int i
    if not (1e-24 < squares < 1e30 and 1e-18 < step < 1e12):
        memset(out, 0, dims * sizeof(int16_t))
        return INFINITY
    if scale < 0:
        factor = -factor
    for i in range(dims):
        out[i] = <int32_t>(vector[i] * factor + <float>32768.5) - 32768
    return step


def round_rows(const float[:, :] vectors, bint normalize, int8_t[:, ::1] out, float[::1] steps):
    """Round each row to bytes, and write what one is worth: infinity if no bound would hold."""
    cdef Py_ssize_t row, i, dims = vectors.shape[1]
    cdef const float* four[4]
    cdef const uint32_t* words
    cdef float squares[4]
    cdef float factor
    cdef int8_t* rounded
    cdef Word largest
    with nogil:
        for row in range(vectors.shape[0]):
            four[0] = four[1] = four[2] = four[3] = &vectors[row, 0]
            dots4(four[0], 1, four, 1, dims, squares, 0, NULL)
            words, rounded, largest.bits, steps[row] = <const uint32_t*>four[0], &out[row, 0], 0, INFINITY
            if not 1e-24 < squares[0] < 1e30:
                continue
            for i in range(dims):  # the compiler vectorises this for integers only
                largest.bits = max(largest.bits, words[i] & 0x7FFFFFFFU)
            factor = 127 / largest.number
            for i in range(dims):
                rounded[i] = <int32_t>((<const float*>words)[i] * factor + <float>128.5) - 128
            steps[row] = 1 / (factor * sqrtf(squares[0]) if normalize else factor)


cdef int count_twins(Twins* table, Strip* strip, int r, int dims, Py_ssize_t limit) noexcept nogil:
    """Return a lower bound on the number of earlier rows that equal this one in every respect."""
    cdef Word digest
    digest.number = strip.vector[r][0] + strip.vector[r][dims // 2] * strip.squares[r] + strip.bias[r]
    cdef uint32_t fingerprint = digest.bits * 0x9E3779B1U
    cdef Twins* seen = table + (fingerprint >> 16) % TWIN_SLOTS
    if (seen.count and seen.fingerprint == fingerprint and seen.scale == strip.scale[r]
            and seen.bias == strip.bias[r]
            and memcmp(seen.vector, strip.vector[r], dims * sizeof(float)) == 0):
        seen.count += 1
        return seen.count - 1
    if seen.count < limit:
        seen[0] = Twins(fingerprint, 1, strip.vector[r], strip.scale[r], strip.bias[r])
    return 0


cdef class TopLists:
    """The best rows so far of `count` consecutive queries, of which the first has the number `first`."""

    cdef Best* best
    cdef uint64_t* heaps
    cdef float* floors
    cdef Py_ssize_t first, count, k, most_excluded
    cdef const int32_t[::1] excluded
    cdef Sieve sieve

    def __init__(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t k, excluded, conditions):
        cdef const int64_t[::1] offsets
        cdef Py_ssize_t q
        self.first, self.count, self.k = first, count, k
        self.best = <Best*>allocate(count * sizeof(Best))
        self.heaps = <uint64_t*>allocate(count * (k + 1) * sizeof(uint64_t))
        self.floors = <float*>allocate((count + PANEL) * sizeof(float))
        for q in range(count):
            self.best[q] = Best(self.heaps + q * (k + 1), k, NULL, 0)
            self.best[q].heap[k] = <uint64_t>-1
            self.floors[q] = -INFINITY
        if conditions is not None:
            self.sieve = Sieve(conditions)
        if excluded is not None:
            offsets, self.excluded = excluded
            for q in range(count):
                self.best[q].excluded = &self.excluded[offsets[first + q]]
                self.best[q].n_excluded = offsets[first + q + 1] - offsets[first + q]
                self.most_excluded = max(self.most_excluded, self.best[q].n_excluded)

    def __dealloc__(self):
        free(self.best)
        free(self.heaps)
        free(self.floors)

    cdef inline void consider(self, Py_ssize_t q, float score, int32_t row) noexcept nogil:
        if self.sieve is None or (score >= self.floors[q] and self.sieve.passes(self.first + q, row)):
            self.floors[q] = offer(self.best + q, score, row)

    def scan(self, Candidates candidates, const float[:, ::1] queries, Py_ssize_t start, Py_ssize_t stop):
        """Offer every row's score to every list."""
        cdef Strip strip
        cdef Py_ssize_t q, r
        cdef float* scores = <float*>allocate(self.count * STRIP * sizeof(float))
        with nogil:
            while start < stop:
                candidates.fill(&strip, start, stop)
                candidates.score(&strip, &queries[self.first, 0], self.count, scores)
                for q in range(self.count):
                    r = next_above(scores + q * STRIP, 0, STRIP, self.floors[q])
                    while r < STRIP:
                        self.consider(q, scores[q * STRIP + r], strip.row[r])
                        r = next_above(scores + q * STRIP, r + 1, STRIP, self.floors[q])
                start += STRIP
        free(scores)

    def skim(self, Candidates candidates, const float[:, ::1] queries, const int8_t[:, ::1] rounded,
             const float[::1] steps, Py_ssize_t start, Py_ssize_t stop):
        """Give the result of `scan` for one query, but read only the rows that their bytes cannot rule out.

        Rounding moves each number by at most 0.51. The slack covers that for the row and for the query, and
        then the rounding of the float sums.
        """
        cdef Py_ssize_t r, dims = candidates.dims, width = rounded.shape[1]
        cdef const float* query = &queries[self.first, 0]
        cdef int16_t* whole = <int16_t*>allocate(width * sizeof(int16_t))
        cdef const int8_t* rows[STRIP]
        cdef const float* four[4]
        cdef float bounds[STRIP]
        cdef float dots[4]
        cdef float squares[4]
        cdef float query_step, scale, bound
        cdef float slack = 65 * dims + 2e-7 * NORM * 127 * sqrt(dims) * (dims + 16)
        cdef Strip strip
        with nogil:
            four[0] = four[1] = four[2] = four[3] = query
            dots4(query, 1, four, 1, dims, squares, 0, NULL)
            query_step = quantise(query, dims, squares[0], 1, whole)
            for r in range(dims):
                slack += <float>0.51 * (fabsf(whole[r]) + 1)
            while start < stop:
                candidates.fill(&strip, start, stop)
                for r in range(STRIP):
                    rows[r] = &rounded[strip.row[r], 0]
                for r in range(0, STRIP, 4):
                    byte_dots4(whole, rows + r, width, bounds + r)
                for r in range(STRIP):
                    scale = strip.scale[r] * steps[strip.row[r]] * query_step
                    bound = finish(bounds[r], scale, strip.bias[r]) + fabsf(slack * scale)
                    bounds[r] = bound + <float>1e-6 * fabsf(bound) if bound == bound else INFINITY
                r = next_above(bounds, 0, strip.count, self.floors[0])
                while r < strip.count:
                    four[0] = four[1] = four[2] = four[3] = strip.vector[r]
                    dots4(query, 1, four, 1, dims, dots, 0, squares)
                    scale = candidates.scaled_by_norm(strip.scale[r], squares[0])
                    self.consider(0, finish(dots[0], scale, strip.bias[r]), strip.row[r])
                    r = next_above(bounds, r + 1, strip.count, self.floors[0])
                start += STRIP
        free(whole)

    def screen(self, Candidates candidates, const float[:, ::1] queries, Py_ssize_t start, Py_ssize_t stop):
        """Give the result of `scan`, but score only the pairs that a cheap upper bound cannot rule out.

        Rounding moves a vector of length NORM by at most 0.51 sqrt(d), which the slack's first term covers
        for both vectors; the second covers the rounding of the float sums.
        """
        cdef int dims = candidates.dims, pairs = (dims + 1) // 2, kept, r, i
        cdef int32_t slack = <int32_t>(NORM * 1.1 * sqrt(dims) + 2e-7 * NORM * NORM * (dims + 16))
        cdef Py_ssize_t q, panel, padded = self.count + PANEL, limit = self.k + self.most_excluded
        cdef Twins* twins = <Twins*>allocate(
            TWIN_SLOTS * sizeof(Twins) + 4 * ((padded + STRIP) * pairs + padded) + 64
        )
        cdef int32_t* panels = <int32_t*>((<size_t>(twins + TWIN_SLOTS) + 63) & ~<size_t>63)
        cdef int32_t* rows = panels + padded * pairs
        cdef float* query_step = <float*>(rows + STRIP * pairs)
        cdef const float* block = &queries[self.first, 0]
        cdef const float* four[4]
        cdef float row_step[STRIP]
        cdef float dots[STRIP]
        cdef uint64_t hits[4]
        cdef Strip strip
        if self.sieve is not None:  # twins may differ in their values
            limit = stop
        with nogil:
            for q in range(self.count):
                four[0] = four[1] = four[2] = four[3] = block + q * dims
                dots4(four[0], 1, four, 1, dims, dots, 0, NULL)
                query_step[q] = quantise(four[0], dims, dots[0], 1, <int16_t*>rows)
                for i in range(pairs):
                    panels[(q - q % PANEL) * pairs + i * PANEL + q % PANEL] = rows[i]
            while start < stop:
                candidates.fill(&strip, start, stop)
                candidates.multiply(&strip, block, 1, dots, True)
                kept = 0
                for r in range(strip.count):
                    # Ties go to the lower row, so no list has room for a row with this many twins before it.
                    if strip.bias[r] == -INFINITY or count_twins(twins, &strip, r, dims, limit) >= limit:
                        continue
                    row_step[kept] = quantise(strip.vector[r], dims, strip.squares[r], strip.scale[r],
                                              <int16_t*>(rows + kept * pairs))
                    strip.row[kept], strip.vector[kept] = strip.row[r], strip.vector[r]
                    strip.scale[kept], strip.bias[kept] = strip.scale[r], strip.bias[r]
                    kept += 1
                for r in range(kept, STRIP):
                    row_step[r] = 0
                for panel in range((self.count + PANEL - 1) // PANEL):
                    q = panel * PANEL
                    for r in range(0, kept, 4):
                        if screen4(rows + r * pairs, panels + q * pairs, pairs, slack, row_step + r,
                                   strip.bias + r, query_step + q, self.floors + q, hits):
                            for i in range(min(4, kept - r)):
                                if hits[i]:
                                    self.rescore(&strip, r + i, block, dims, q, hits[i])
                start += STRIP
        free(twins)

    cdef void rescore(self, Strip* strip, int r, const float* block, int dims, Py_ssize_t first,
                      uint64_t hits) noexcept nogil:
        """Offer one row to the queries of a panel whose bits are set."""
        cdef Py_ssize_t chosen[64]
        cdef const float* four[4]
        cdef float dots[4]
        cdef Py_ssize_t i, j, q, count = 0
        hits &= (<uint64_t>1 << min(PANEL, self.count - first)) - 1
        while hits:
            chosen[count] = first + lowest_bit(hits)
            count, hits = count + 1, hits & hits - 1
        for i in range(0, count, 4):
            for j in range(4):
                four[j] = block + chosen[min(i + j, count - 1)] * dims
            dots4(strip.vector[r], 1, four, 1, dims, dots, 0, NULL)
            for j in range(min(4, count - i)):
                q = chosen[i + j]
                dots[j] = finish(dots[j], strip.scale[r], strip.bias[r])
                self.consider(q, dots[j], strip.row[r])

    def mix(self, Candidates candidates, const float[:, ::1] queries, const float[::1] shifts,
            const int64_t[::1] groups, Py_ssize_t start, Py_ssize_t stop):
        """Offer list g every row's log sum e^(score + shift), over the queries of group g."""
        cdef Py_ssize_t g, q, r, begin, end, base = groups[self.first]
        cdef Py_ssize_t n_queries = groups[self.first + self.count] - base
        cdef float* scores = <float*>allocate(n_queries * STRIP * sizeof(float))
        cdef float shares[STRIP]
        cdef float floor, score
        cdef Strip strip
        with nogil:
            while start < stop and n_queries:
                candidates.fill(&strip, start, stop)
                candidates.score(&strip, &queries[base, 0], n_queries, scores)
                for g in range(self.count):
                    begin, end = groups[self.first + g] - base, groups[self.first + g + 1] - base
                    # A mixture beats the floor only if its terms, as shares of e^floor, add up to 1.
                    floor = self.floors[g] - <float>1e-3 * (1 + fabsf(self.floors[g]))
                    memset(shares, 0, sizeof(shares))
                    for q in range(begin, end):
                        add_exps(scores + q * STRIP, shifts[base + q] - floor, STRIP, shares)
                    r = next_above(shares, 0, STRIP, 0.9999)
                    while r < strip.count:
                        score = mixture(
                            scores + begin * STRIP + r, &shifts[base + begin], end - begin, self.floors[g]
                        )
                        self.consider(g, score, strip.row[r])
                        r = next_above(shares, r + 1, STRIP, 0.9999)
                start += STRIP
        free(scores)

    def drain(self, list parts, int32_t[:, ::1] rows, float[:, ::1] scores):
        """Take in the same queries' lists for other rows, and write the result best first."""
        cdef Py_ssize_t q, i
        cdef uint64_t* heap
        cdef TopLists part
        for part in parts:
            for q in range(self.count):
                for i in range(self.k):
                    if part.best[q].heap[i] > self.best[q].heap[0]:
                        replace_worst(self.best[q].heap, self.k, part.best[q].heap[i])
        for q in range(self.count):
            heap = self.best[q].heap
            for i in range(self.k - 1, -1, -1):
                rows[self.first + q, i], scores[self.first + q, i] = row_of(heap[0]), score_of(heap[0])
                replace_worst(heap, i, heap[i])


cdef float mixture(const float* scores, const float* shifts, Py_ssize_t count, float floor) noexcept nogil:
    """Return log sum e^(score + shift), or -inf where a glance shows that it is below the floor."""
    cdef float top = -INFINITY, total = 0
    cdef Py_ssize_t q
    for q in range(count):
        top = max(top, scores[q * STRIP] + shifts[q])
    if top + logf(count) < floor:
        return -INFINITY
    for q in range(count):
        total += expf(scores[q * STRIP] + shifts[q] - top)
    return top + logf(total)
