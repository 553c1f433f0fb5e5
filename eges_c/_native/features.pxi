# The numbers that describe a candidate, given a history. A saved network depends on each one's exact meaning.

cdef enum:  # the rows of a table of features, which has a column for each candidate
    ONE
    FORMULA  # the score under ranking="vectors", without its popularity
    SIMILARITY  # by vectors, to each view of the history
    OVERLAP = SIMILARITY + N_VIEWS  # of attributes with each view, rare values counting more
    LIKENESS = OVERLAP + N_VIEWS  # the cosine of sketches with each view, averaged over the vector fields
    REPEAT_RATE = LIKENESS + N_VIEWS  # the share of the item's events that repeat it
    RECENCY  # 1 / (1 + its age in the history), or 0 if it is new
    # Each of the rest is a count x that enters as ln(1 + x).
    OWN
    POPULARITY = OWN + N_VIEWS  # all events, then those faded by each half-life
    COMPANY = POPULARITY + 4  # its recent pairs for each recent event: low if shoppers take it alone
    VOTES = COMPANY + 1
    CONTEXT = VOTES + N_VIEWS * N_VOTES  # the last item's events; the length; events an item; the idle time
    N_FEATURES = CONTEXT + 4

cdef enum:
    TASTE = N_VIEWS  # the queries are the views, the formula's taste, and then its proposers


@cython.final
cdef class Likeness:
    """Compares the sketches of a candidate and of a history."""

    cdef:
        list memory
        size n_fields, width
        const int8_t** tables
        const float[::1] weights
        float* views  # for each field and view, the mean of the history's sketches at unit length
        float* sketch

    def __init__(self, list tables, const float[::1] weights):
        cdef const int8_t[:, ::1] table
        self.memory, self.n_fields, self.weights = [tables], len(tables), weights
        self.tables = <const int8_t**>scratch(self.memory, self.n_fields * sizeof(int8_t*))
        for field, table in enumerate(tables):
            self.tables[field], self.width = &table[0, 0], table.shape[1]
        self.views = <float*>scratch(self.memory, self.n_fields * N_VIEWS * self.width * sizeof(float))
        self.sketch = <float*>scratch(self.memory, self.width * sizeof(float))

    cdef inline float load(self, size field, size item) noexcept nogil:
        """Put the item's sketch in `sketch`, and return what scales it to unit length."""
        cdef size at
        cdef const int8_t* numbers = self.tables[field] + item * self.width
        cdef float* sketch = self.sketch
        for at in range(self.width):
            sketch[at] = numbers[at]
        return 1 / sqrtf(dot(sketch, sketch, self.width) + <float>1e-6)

    cdef void prepare(self, Shortlist history) noexcept nogil:
        cdef size field, voter, view
        cdef float scale, share
        cdef float* mean
        memset(self.views, 0, self.n_fields * N_VIEWS * self.width * sizeof(float))
        for field in range(self.n_fields):
            for voter in range(history.n_voters):
                scale = self.weights[field] * self.load(field, history.touched[voter].item)
                for view in range(N_VIEWS):
                    mean = self.views + (field * N_VIEWS + view) * self.width
                    share = history.touched[voter].own[view] / history.total[view]
                    blend(mean, 1, mean, scale * share, self.sketch, self.width)

    cdef inline void compare(self, size item, float* out, size stride) noexcept nogil:
        cdef size field, view
        cdef float scale
        for view in range(N_VIEWS):
            out[view * stride] = 0
        for field in range(self.n_fields):
            scale = self.load(field, item)
            for view in range(N_VIEWS):
                out[view * stride] += scale * dot(
                    self.views + (field * N_VIEWS + view) * self.width, self.sketch, self.width
                )


@cython.final
cdef class Describer:
    cdef:
        list memory
        Shortlist history
        const float[:, :] sources, targets
        const float[::1] trust, target_scale, repeat_rates, rarity, proposer_weights, taste_weights
        const float[:, ::1] popularity
        const int64_t[::1] offsets
        const int32_t[::1] codes
        float popularity_scale[4]
        float vote_scale[N_VOTES]
        float context[4]
        float proposer_share, taste_share
        size dims, n_learned, n_proposers
        bint unit_length
        float* queries
        float* source
        float* products  # of each query with four candidates
        float* holdings  # each value's weight in each view
        Likeness likeness

    def __init__(self, reranker, Shortlist history):
        scorer, tuning, scoring = reranker.scorer, reranker.tuning, reranker.scorer.scoring
        self.history, self.sources, self.trust = history, scorer.vectors, scorer.trust
        self.targets, self.target_scale = scorer.index.vectors, scorer.index.scale
        self.dims, self.n_learned = self.sources.shape[1], scorer.n_learned
        self.unit_length = scorer.index.normalize
        self.proposer_weights, self.taste_weights = scorer.proposer_weights, scorer.taste_weights
        self.proposer_share, self.taste_share = scoring.proposer_share, scoring.taste_share
        self.popularity, self.popularity_scale = reranker.popularity, reranker.popularity_scale
        self.repeat_rates, self.rarity = reranker.repeat_rates, reranker.rarity
        self.offsets, self.codes = reranker.held
        self.likeness = Likeness(reranker.sketches, reranker.sketch_weights)
        self.vote_scale = [tuning.share_scale] * 2 + [tuning.count_scale] * 2 + [tuning.direct_scale]
        n_queries, self.memory = TASTE + 1 + scoring.proposers + 2, []  # products are taken in threes
        self.queries = <float*>scratch(self.memory, (n_queries + 1) * self.dims * sizeof(float))
        self.source = self.queries + <size>n_queries * self.dims
        self.products = <float*>scratch(self.memory, 4 * n_queries * sizeof(float))
        self.holdings = <float*>scratch(self.memory, N_VIEWS * self.rarity.shape[0] * sizeof(float))

    cdef inline float load_source(self, size item) noexcept nogil:
        """Put the item's learned coordinates in `source`, and return what scales them to its query."""
        cdef const float* four[4]
        cdef float squares[4]
        memcpy(self.source, &self.sources[item, 0], self.n_learned * sizeof(float))
        if not self.unit_length:
            return self.trust[item]
        four[0] = four[1] = four[2] = four[3] = self.source
        dots4(self.source, 1, four, 1, self.dims, squares, 0, NULL)
        return self.trust[item] / sqrtf(squares[0]) if squares[0] else 0

    cdef inline void add_source(self, size query, float weight) noexcept nogil:
        cdef size at
        cdef float* out = self.queries + query * self.dims
        cdef const float* source = self.source
        for at in range(self.dims):
            out[at] += weight * source[at]

    cdef void average_views(self) noexcept nogil:
        cdef size voter, view
        cdef float scale
        cdef Touched* one
        memset(self.queries, 0, N_VIEWS * self.dims * sizeof(float))
        for voter in range(self.history.n_voters):
            one = self.history.touched + voter
            scale = self.load_source(one.item)
            for view in range(N_VIEWS):
                if one.own[view] > 1e-4 * self.history.total[view]:
                    self.add_source(view, scale * one.own[view] / self.history.total[view])

    cdef void prepare(self, const int32_t* items, size n) noexcept nogil:
        """Work out what all candidates of the history that was just read share. `release` must follow."""
        cdef size age, n_tasted = min(n, self.taste_weights.shape[0])
        cdef float scale, total = 0
        self.average_views()
        self.n_proposers = min(n, self.proposer_weights.shape[0])
        memset(self.queries + TASTE * self.dims, 0, (1 + self.n_proposers) * self.dims * sizeof(float))
        for age in range(n_tasted):
            total += self.taste_weights[age]
        for age in range(n_tasted):
            scale = self.load_source(items[n - 1 - age])
            self.add_source(TASTE, scale * self.taste_weights[age] / total)
            if age < self.n_proposers:
                self.add_source(TASTE + 1 + age, scale)
        self.hold_values()
        self.likeness.prepare(self.history)
        self.context[0] = self.popularity[items[n - 1], 0] * self.popularity_scale[0]
        self.context[1], self.context[2] = n, <float>n / self.history.n_own
        self.context[3] = self.history.idle

    cdef void hold_values(self) noexcept nogil:
        cdef size voter, at, view
        cdef float weight, inverse_norm
        cdef float* holding
        cdef Touched* one
        for voter in range(self.history.n_voters):
            one = self.history.touched + voter
            inverse_norm = self.inverse_value_norm(one.item)
            for at in range(self.offsets[one.item], self.offsets[one.item + 1]):
                weight = self.rarity[self.codes[at]] * inverse_norm
                holding = self.holdings + N_VIEWS * self.codes[at]
                for view in range(N_VIEWS):
                    holding[view] += weight * one.own[view] / self.history.total[view]

    cdef void release(self) noexcept nogil:
        cdef size voter, at, item
        for voter in range(self.history.n_voters):
            item = self.history.touched[voter].item
            for at in range(self.offsets[item], self.offsets[item + 1]):
                memset(self.holdings + N_VIEWS * self.codes[at], 0, N_VIEWS * sizeof(float))

    cdef inline float inverse_value_norm(self, size item) noexcept nogil:
        cdef size at
        cdef float total = 1e-6
        for at in range(self.offsets[item], self.offsets[item + 1]):
            total += self.rarity[self.codes[at]]
        return 1 / sqrtf(total)

    cdef void describe(self, Touched** candidates, size n, float* out, size stride) noexcept nogil:
        """Fill n columns of a table whose rows are `stride` apart, a multiple of PAD."""
        cdef size column, row
        for column in range((n + 3) // 4):
            self.compare_vectors(candidates + 4 * column, min(4, n - 4 * column), out + 4 * column, stride)
        for column in range(n):
            self.compare_values(candidates[column].item, out + column, stride)
            self.likeness.compare(candidates[column].item, out + LIKENESS * stride + column, stride)
            self.look_up(candidates[column], out + column, stride)
        for row in range(4):
            for column in range(n):
                out[(CONTEXT + row) * stride + column] = self.context[row]
        for row in range(OWN, N_FEATURES):
            signed_logs(out + row * stride, n)

    cdef void compare_vectors(self, Touched** candidates, size n, float* out, size stride) noexcept nogil:
        cdef size column, query, view, dims = self.dims
        cdef const float* four[4]
        cdef float squares[4]
        cdef float scale
        for column in range(4):
            four[column] = &self.targets[candidates[min(column, n - 1)].item, 0]
        dots4(self.queries, 3, four, 1, self.dims, self.products, 4, squares)
        if self.history.n_events > 1:
            for query in range(3, TASTE + 1 + self.n_proposers, 3):
                dots4(self.queries + query * dims, 3, four, 1, dims, self.products + 4 * query, 4, NULL)
        for column in range(n):
            scale = 1
            if self.unit_length and squares[column]:
                scale = self.target_scale[candidates[column].item] / sqrtf(squares[column])
            for view in range(N_VIEWS):
                out[(SIMILARITY + view) * stride + column] = scale * self.products[4 * view + column]
            out[FORMULA * stride + column] = self.formula(self.products + column, scale)

    cdef inline float formula(self, const float* products, float scale) noexcept nogil:
        cdef size age
        cdef const float* proposals = products + 4 * (TASTE + 1)
        cdef float top = -INFINITY, total = 0, share = self.proposer_share * scale
        if self.history.n_events == 1:
            return scale * products[4 * LAST]
        for age in range(self.n_proposers):
            top = max(top, share * proposals[4 * age])
        for age in range(self.n_proposers):
            total += self.proposer_weights[age] * expf(share * proposals[4 * age] - top)
        return top + logf(total) + self.taste_share * scale * products[4 * TASTE]

    cdef inline void compare_values(self, size item, float* out, size stride) noexcept nogil:
        """Write the root of the cosine between the item's values and each view's."""
        cdef size at, view
        cdef float sums[N_VIEWS]
        cdef float inverse_norm = self.inverse_value_norm(item)
        memset(sums, 0, sizeof(sums))
        for at in range(self.offsets[item], self.offsets[item + 1]):
            for view in range(N_VIEWS):
                sums[view] += self.holdings[N_VIEWS * self.codes[at] + view]
        for view in range(N_VIEWS):
            out[(OVERLAP + view) * stride] = sqrtf(sums[view] * inverse_norm)

    cdef inline void look_up(self, Touched* one, float* out, size stride) noexcept nogil:
        cdef size view, kind
        out[ONE * stride] = 1
        out[REPEAT_RATE * stride] = self.repeat_rates[one.item]
        out[RECENCY * stride] = (one.own[PLAIN] > 0) / (1 + one.age)
        for kind in range(4):
            out[(POPULARITY + kind) * stride] = self.popularity[one.item, kind] * self.popularity_scale[kind]
        out[COMPANY * stride] = (
            (self.history.totals[one.item, LATELY] + 1) / (self.popularity[one.item, 1] + 1)
        )
        for view in range(N_VIEWS):
            out[(OWN + view) * stride] = 4 * one.own[view]
            for kind in range(N_VOTES):
                out[(VOTES + view * N_VOTES + kind) * stride] = one.votes[view][kind] * self.vote_scale[kind]
