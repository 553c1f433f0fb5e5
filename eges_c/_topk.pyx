"""Exact top-k search. Callers check every shape and row number.

A listed score always comes from `dots4` and `finish`, so its bits do not depend on the path that found it.
"""

from libc.math cimport INFINITY, expf, fabsf, logf, sqrt, sqrtf
from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memset

from eges_c._best cimport Best, Word, offer, replace_worst, row_of, score_of
from eges_c._simd cimport CAN_SCREEN, add_exps, dots4, next_above, screen4x24

cdef enum:
    TILE = 256  # rows handled together
    PANEL = 24
    NORM = 32000  # of a quantised vector, so that no dot product overflows
    TWIN_SLOTS = 8192

TILE_ROWS = TILE
PANEL_QUERIES = PANEL
SCREENS = CAN_SCREEN


cdef struct Tile:
    int32_t row[TILE]
    const float* vector[TILE]
    float scale[TILE]
    float bias[TILE]
    float squares[TILE]
    int count  # later places repeat the last row


cdef struct Twins:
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


cdef class Catalogue:
    """The rows to search: those in `allowed`, or all."""

    cdef const float[:, :] vectors
    cdef const float[::1] scale, bias
    cdef const int32_t[::1] allowed
    cdef bint normalize, scaled, biased, filtered
    cdef int dims

    def __init__(self, vectors, scale, bias, bint normalize, allowed):
        self.vectors, self.normalize = vectors, normalize
        self.dims = self.vectors.shape[1]
        self.scale, self.bias, self.allowed = scale, bias, allowed
        self.scaled, self.biased, self.filtered = scale is not None, bias is not None, allowed is not None

    cdef void fill(self, Tile* tile, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const char* base = <const char*>&self.vectors[0, 0]
        cdef Py_ssize_t stride = self.vectors.strides[0]
        cdef int32_t i, first = start, last = stop - 1
        tile.count = min(TILE, stop - start)
        for i in range(TILE):
            tile.row[i], tile.scale[i], tile.bias[i] = first + min(i, last - first), 1, 0
        for i in range(TILE * self.filtered):
            tile.row[i] = self.allowed[tile.row[i]]
        for i in range(TILE):
            tile.vector[i] = <const float*>(base + tile.row[i] * stride)
        for i in range(TILE * self.scaled):
            tile.scale[i] = self.scale[tile.row[i]]
        for i in range(TILE * self.biased):
            tile.bias[i] = self.bias[tile.row[i]]

    cdef void multiply(self, Tile* tile, const float* queries, Py_ssize_t count, float* out,
                       bint squares) noexcept nogil:
        """Write TILE dot products for each query, and fold the rows' norms into their scales if asked."""
        # Four distant streams of memory arrive almost twice as fast as four neighbouring rows.
        cdef Py_ssize_t r, q, dims = self.dims, gap = (tile.count + 3) // 4
        for r in range(gap):
            if squares:
                dots4(queries, 1, tile.vector + r, gap, dims, out + r, TILE, tile.squares + r)
            q = squares
            while q + 3 <= count:
                dots4(queries + q * dims, 3, tile.vector + r, gap, dims, out + q * TILE + r, TILE, NULL)
                q += 3
            if q + 2 == count:
                dots4(queries + q * dims, 2, tile.vector + r, gap, dims, out + q * TILE + r, TILE, NULL)
            elif q + 1 == count:
                dots4(queries + q * dims, 1, tile.vector + r, gap, dims, out + q * TILE + r, TILE, NULL)
        for r in range(tile.count * self.normalize):
            tile.scale[r] /= sqrtf(tile.squares[r] + <float>(tile.squares[r] == 0))

    cdef void score(self, Tile* tile, const float* queries, Py_ssize_t count, float* out) noexcept nogil:
        """Write TILE scores for each query; places past the tile's end get -inf."""
        cdef Py_ssize_t q, r
        self.multiply(tile, queries, count, out, self.normalize)
        for q in range(count):
            for r in range(tile.count):
                out[q * TILE + r] = finish(out[q * TILE + r], tile.scale[r], tile.bias[r])
            for r in range(tile.count, TILE):
                out[q * TILE + r] = -INFINITY

    def tabulate(self, const float[:, ::1] queries, Py_ssize_t start, Py_ssize_t stop,
                 float[:, :, ::1] scores):
        """Fill scores [tile, query, TILE], from a tile's start."""
        cdef Tile tile
        cdef Py_ssize_t t
        with nogil:
            for t in range(start // TILE, (stop + TILE - 1) // TILE):
                self.fill(&tile, t * TILE, stop)
                self.score(&tile, &queries[0, 0], queries.shape[0], &scores[t, 0, 0])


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


cdef int count_twins(Twins* table, Tile* tile, int r, int dims, Py_ssize_t limit) noexcept nogil:
    """Return a lower bound on the number of earlier rows that equal this one in every respect."""
    cdef Word digest
    digest.number = tile.vector[r][0] + tile.vector[r][dims // 2] * tile.squares[r] + tile.bias[r]
    cdef uint32_t fingerprint = digest.bits * 0x9E3779B1U
    cdef Twins* seen = table + (fingerprint >> 16) % TWIN_SLOTS
    if (seen.count and seen.fingerprint == fingerprint and seen.scale == tile.scale[r]
            and seen.bias == tile.bias[r] and memcmp(seen.vector, tile.vector[r], dims * sizeof(float)) == 0):
        seen.count += 1
        return seen.count - 1
    if seen.count < limit:
        seen[0] = Twins(fingerprint, 1, tile.vector[r], tile.scale[r], tile.bias[r])
    return 0


cdef class Lists:
    """The best rows so far of `count` consecutive queries, of which the first has the number `first`."""

    cdef Best* best
    cdef uint64_t* heaps
    cdef float* floors
    cdef Py_ssize_t first, count, k, most_excluded
    cdef const int32_t[::1] excluded

    def __init__(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t k, excluded):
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

    def scan(self, Catalogue catalogue, const float[:, ::1] queries, Py_ssize_t start, Py_ssize_t stop):
        """Offer every row's score to every list."""
        cdef Tile tile
        cdef Py_ssize_t q, r
        cdef float* scores = <float*>allocate(self.count * TILE * sizeof(float))
        with nogil:
            while start < stop:
                catalogue.fill(&tile, start, stop)
                catalogue.score(&tile, &queries[self.first, 0], self.count, scores)
                for q in range(self.count):
                    r = next_above(scores + q * TILE, 0, TILE, self.floors[q])
                    while r < TILE:
                        self.floors[q] = offer(self.best + q, scores[q * TILE + r], tile.row[r])
                        r = next_above(scores + q * TILE, r + 1, TILE, self.floors[q])
                start += TILE
        free(scores)

    def screen(self, Catalogue catalogue, const float[:, ::1] queries, Py_ssize_t start, Py_ssize_t stop):
        """Give the result of `scan`, but score only the pairs that a cheap upper bound cannot rule out.

        Rounding moves a vector of length NORM by at most 0.51 sqrt(d), which the slack's first term covers
        for both vectors; the second covers the rounding of the float sums.
        """
        cdef int dims = catalogue.dims, pairs = (dims + 1) // 2, kept, r, i
        cdef int32_t slack = <int32_t>(NORM * 1.1 * sqrt(dims) + 2e-7 * NORM * NORM * (dims + 16))
        cdef Py_ssize_t q, panel, padded = self.count + PANEL, limit = self.k + self.most_excluded
        cdef Twins* twins = <Twins*>allocate(
            TWIN_SLOTS * sizeof(Twins) + 4 * ((padded + TILE) * pairs + padded) + 64
        )
        cdef int32_t* panels = <int32_t*>((<size_t>(twins + TWIN_SLOTS) + 63) & ~<size_t>63)
        cdef int32_t* rows = panels + padded * pairs
        cdef float* query_step = <float*>(rows + TILE * pairs)
        cdef const float* block = &queries[self.first, 0]
        cdef const float* four[4]
        cdef float row_step[TILE]
        cdef float dots[TILE]
        cdef int hits[4]
        cdef Tile tile
        with nogil:
            for q in range(self.count):
                four[0] = four[1] = four[2] = four[3] = block + q * dims
                dots4(four[0], 1, four, 1, dims, dots, 0, NULL)
                query_step[q] = quantise(four[0], dims, dots[0], 1, <int16_t*>rows)
                for i in range(pairs):
                    panels[(q - q % PANEL) * pairs + i * PANEL + q % PANEL] = rows[i]
            while start < stop:
                catalogue.fill(&tile, start, stop)
                catalogue.multiply(&tile, block, 1, dots, True)
                kept = 0
                for r in range(tile.count):
                    # Ties go to the lower row, so no list has room for a row with this many twins before it.
                    if tile.bias[r] == -INFINITY or count_twins(twins, &tile, r, dims, limit) >= limit:
                        continue
                    row_step[kept] = quantise(tile.vector[r], dims, tile.squares[r], tile.scale[r],
                                              <int16_t*>(rows + kept * pairs))
                    tile.row[kept], tile.vector[kept] = tile.row[r], tile.vector[r]
                    tile.scale[kept], tile.bias[kept] = tile.scale[r], tile.bias[r]
                    kept += 1
                for r in range(kept, TILE):
                    row_step[r] = 0
                for panel in range((self.count + PANEL - 1) // PANEL):
                    q = panel * PANEL
                    for r in range(0, kept, 4):
                        if screen4x24(rows + r * pairs, panels + q * pairs, pairs, slack, row_step + r,
                                      tile.bias + r, query_step + q, self.floors + q, hits):
                            for i in range(min(4, kept - r)):
                                if hits[i]:
                                    self.rescore(&tile, r + i, block, dims, q, hits[i])
                start += TILE
        free(twins)

    cdef void rescore(self, Tile* tile, int r, const float* block, int dims, Py_ssize_t first,
                      int hits) noexcept nogil:
        """Offer one row to the queries of a panel whose bits are set."""
        cdef Py_ssize_t chosen[PANEL + 1]
        cdef const float* four[4]
        cdef float dots[4]
        cdef Py_ssize_t i, j, q, count = 0
        for i in range(min(PANEL, self.count - first)):
            chosen[count] = first + i
            count += hits >> i & 1
        for i in range(0, count, 4):
            for j in range(4):
                four[j] = block + chosen[min(i + j, count - 1)] * dims
            dots4(tile.vector[r], 1, four, 1, dims, dots, 0, NULL)
            for j in range(min(4, count - i)):
                q = chosen[i + j]
                dots[j] = finish(dots[j], tile.scale[r], tile.bias[r])
                self.floors[q] = offer(self.best + q, dots[j], tile.row[r])

    def mix(self, Catalogue catalogue, const float[:, ::1] queries, const float[::1] shifts,
            const int64_t[::1] groups, Py_ssize_t start, Py_ssize_t stop):
        """Offer list g every row's log sum e^(score + shift), over the queries of group g."""
        cdef Py_ssize_t g, q, r, begin, end, base = groups[self.first]
        cdef Py_ssize_t n_queries = groups[self.first + self.count] - base
        cdef float* scores = <float*>allocate(n_queries * TILE * sizeof(float))
        cdef float shares[TILE]
        cdef float floor, score
        cdef Tile tile
        with nogil:
            while start < stop and n_queries:
                catalogue.fill(&tile, start, stop)
                catalogue.score(&tile, &queries[base, 0], n_queries, scores)
                for g in range(self.count):
                    begin, end = groups[self.first + g] - base, groups[self.first + g + 1] - base
                    # A mixture beats the floor only if its terms, as shares of e^floor, add up to 1.
                    floor = self.floors[g] - <float>1e-3 * (1 + fabsf(self.floors[g]))
                    memset(shares, 0, sizeof(shares))
                    for q in range(begin, end):
                        add_exps(scores + q * TILE, shifts[base + q] - floor, TILE, shares)
                    r = next_above(shares, 0, TILE, 0.9999)
                    while r < tile.count:
                        score = mixture(
                            scores + begin * TILE + r, &shifts[base + begin], end - begin, self.floors[g]
                        )
                        self.floors[g] = offer(self.best + g, score, tile.row[r])
                        r = next_above(shares, r + 1, TILE, 0.9999)
                start += TILE
        free(scores)

    def drain(self, list parts, int32_t[:, ::1] rows, float[:, ::1] scores):
        """Take in the same queries' lists for other rows, and write the result best first."""
        cdef Py_ssize_t q, i
        cdef uint64_t* heap
        cdef Lists part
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
        top = max(top, scores[q * TILE] + shifts[q])
    if top + logf(count) < floor:
        return -INFINITY
    for q in range(count):
        total += expf(scores[q * TILE] + shifts[q] - top)
    return top + logf(total)
