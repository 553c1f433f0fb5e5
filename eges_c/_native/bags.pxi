# The side information's part of the kernel: each H is gathered from its rows by attention, and each E goes
# back to those rows and their logits. _train.pyx has the equations.

cdef enum:
    AGGREGATED = 32  # bags at a time, outside training

cdef struct Members:  # the rows of some bags, bag after bag
    size n_bags, count
    float** logits  # for each bag, those of its own row, or zeros if it has none
    float** rows
    int32_t* bags
    int32_t* fields  # counted from 1, as 0 is the item's own row
    float* shares  # of its field's weight, or in a window, of the mean


@cython.final
cdef class Bags:
    """A few weighted bags of rows at a time: add them, `gather` their sums H, and step along each E.

    Bags are added one `turn` ahead of their use, so that their rows have time to arrive from memory. The
    loops go over all members at once, since one over a bag's few would end at unpredictable times.
    Every E points downhill.
    """

    cdef:
        list memory
        ThreadView view
        size width, accumulator, logits  # columns of a row
        size first_value, n_fields, largest
        bint attends
        const float* field_logits
        float* no_logits
        const int64_t[::1] offsets  # item i has the values codes[offsets[i]:offsets[i + 1]]
        const int32_t[::1] codes
        const int64_t[::1] field_starts  # each field's first code, and then the end of the last
        float own_dropout, value_dropout, per_column
        uint64_t state
        Members coming, members
        float* by_bag
        # For each member:
        float* weights  # in the sum
        float* products
        float** vectors  # its bag's H or E

    def __init__(self, weights, held, ThreadView view=None):
        self.view = view or ThreadView(weights.table)
        self.width, self.accumulator, self.logits, _ = weights.layout
        self.first_value, self.n_fields = weights.first_value, len(weights.side.fields)
        self.attends, self.per_column = weights.attends, 1 / <float>weights.settings.vector_size
        self.field_starts = weights.side.field_of.searchsorted(np.arange(self.n_fields + 1, dtype=np.int32))
        self.field_logits = self.view.row(len(weights.table) - 1) + self.logits
        self.offsets, self.codes = held
        self.largest = 1 + held.lengths.max(initial=0)

    cdef reserve(self, size n_bags, size n_members):
        cdef size room = n_bags * n_members + PAD
        self.memory = []
        self.coming, self.members = self.no_members(room), self.no_members(room)
        self.no_logits = <float*>scratch(self.memory, (1 + self.n_fields) * sizeof(float))
        self.by_bag = <float*>scratch(self.memory, room * sizeof(float))
        self.weights = <float*>scratch(self.memory, room * sizeof(float))
        self.products = <float*>scratch(self.memory, room * sizeof(float))
        self.vectors = scratch_pointers(self.memory, room, self.view.shared)

    cdef Members no_members(self, size room) except *:
        return Members(
            n_bags=0,
            count=0,
            logits=scratch_pointers(self.memory, room, NULL),
            rows=scratch_pointers(self.memory, room, self.view.shared),
            bags=<int32_t*>scratch(self.memory, room * sizeof(int32_t)),
            fields=<int32_t*>scratch(self.memory, room * sizeof(int32_t)),
            shares=<float*>scratch(self.memory, room * sizeof(float)),
        )

    cdef inline void turn(self) noexcept nogil:
        """Take up the bags that were added since the last turn."""
        self.members, self.coming = self.coming, self.members
        self.coming.n_bags = self.coming.count = 0

    cdef void add_items(self, const int32_t* items, const int32_t* own, size n) noexcept nogil:
        """Add for each item a bag of its values and its own row, unless that is -1."""
        cdef Members new = self.coming
        cdef uint64_t state = self.state
        cdef size bag, at, stop, run, field
        cdef float share, value_dropout
        cdef bint has_own
        for bag in range(n):
            has_own, value_dropout, at, stop, field = own[bag] >= 0, self.value_dropout, 0, 0, 0
            if self.n_fields:
                at, stop = self.offsets[items[bag]], self.offsets[items[bag] + 1]
            if self.own_dropout and at < stop and random_unit(&state) < self.own_dropout:
                has_own, value_dropout = False, 0  # trained as the cold item that it once was
            put(&new, self.view.row(max(own[bag], 0)), 0, 1, has_own)
            new.logits[new.n_bags] = new.rows[new.count - 1] + self.logits if has_own else self.no_logits
            while at < stop:
                field, run = field + 1, at
                while run < stop and self.codes[run] < self.field_starts[field]:
                    run += 1
                share = <float>1 / max(run - at, 1)
                while at < run:
                    put(
                        &new, self.view.row(self.first_value + self.codes[at]), field, share,
                        not value_dropout or random_unit(&state) >= value_dropout,
                    )
                    at += 1
            new.n_bags += 1
        self.coming, self.state = new, state

    cdef inline void add_window(
        self, const int32_t* items, size start, size centre, size stop
    ) noexcept nogil:
        """Add a bag of the items around a centre. Such bags have no fields."""
        cdef size at
        cdef float share = <float>1 / (stop - start - 1)
        for at in range(start, stop):
            put(&self.coming, self.view.row(items[at]), 0, share, at != centre)
        self.coming.n_bags += 1

    cdef void softmax(self) noexcept nogil:
        cdef Members all = self.members
        cdef size at
        cdef float* weights = self.weights
        cdef float* by_bag = self.by_bag
        for at in range(all.n_bags):
            by_bag[at] = -INFINITY
        for at in range(all.count):
            weights[at] = 0
            if self.attends:
                weights[at] = self.field_logits[all.fields[at]] + all.logits[all.bags[at]][all.fields[at]]
            by_bag[all.bags[at]] = max(by_bag[all.bags[at]], weights[at])
        for at in range(all.count):
            weights[at] -= by_bag[all.bags[at]]  # so that no exponential overflows
        exps(weights, all.count, weights)
        memset(by_bag, 0, all.n_bags * sizeof(float))
        for at in range(all.count):
            weights[at] *= all.shares[at]
            by_bag[all.bags[at]] += weights[at]
        for at in range(all.count):
            weights[at] /= by_bag[all.bags[at]]

    cdef inline float** by_member(self, float** vectors) noexcept nogil:
        cdef size at
        for at in range(self.members.count):
            self.vectors[at] = vectors[self.members.bags[at]]
        return self.vectors

    cdef inline void weigh_evenly(self) noexcept nogil:
        cdef size at
        for at in range(self.members.count):
            self.weights[at] = 1

    cdef float** gather(self, float** rooms) noexcept nogil:
        """Return each item's H: a sum in its room, or without fields its row itself."""
        if not self.n_fields:
            self.weigh_evenly()
            return self.members.rows
        self.softmax()
        return self.sums(rooms, self.weights)

    cdef float** sums(self, float** rooms, const float* weights) noexcept nogil:
        run_sums(self.by_member(rooms), self.members.rows, weights, self.members.count, self.width)
        return rooms

    cdef void step_logits(self, float** E, float rate) noexcept nogil:
        cdef Members all = self.members
        cdef size at
        cdef float* along_H = self.by_bag
        if not self.attends:
            return
        paired_dots(all.rows, self.by_member(E), all.count, self.width, self.products)
        memset(along_H, 0, all.n_bags * sizeof(float))
        for at in range(all.count):
            along_H[all.bags[at]] += self.weights[at] * self.products[at]
        for at in range(all.count):
            all.logits[all.bags[at]][all.fields[at]] += (
                rate * self.weights[at] * (self.products[at] - along_H[all.bags[at]])
            )
        memset(self.no_logits, 0, (1 + self.n_fields) * sizeof(float))

    cdef void scatter(self, float** E, const float* steps) noexcept nogil:
        """Move each member's row by its step times its bag's E."""
        cdef Members all = self.members
        cdef size at, width = self.width
        for at in range(all.count):
            blend(all.rows[at], 1, all.rows[at], steps[at], E[all.bags[at]], width)

    cdef void scatter_by_adagrad(self, float** E, float rate) noexcept nogil:
        """Each row has one accumulator, of its gradients' mean squares."""
        cdef Members all = self.members
        cdef size at
        cdef float per_column = self.per_column
        cdef float* squares = self.by_bag
        cdef float* accumulator
        paired_dots(E, E, all.n_bags, self.width, squares)
        for at in range(all.count):
            accumulator = all.rows[at] + self.accumulator
            accumulator[0] += self.weights[at] * self.weights[at] * squares[all.bags[at]] * per_column
            self.products[at] = accumulator[0]
        for at in range(all.count):
            self.weights[at] *= rate / sqrtf(self.products[at])
        self.scatter(E, self.weights)

    def aggregate(self, const int32_t[::1] own, size start, size stop, float[:, ::1] out, float[::1] norms):
        """Write H and |H| for some items, given each item's own row or -1. No bag may be empty."""
        cdef size at, n
        cdef int32_t items[AGGREGATED]
        cdef float** H
        self.reserve(AGGREGATED, self.largest)
        cdef float** rooms = scratch_vectors(self.memory, AGGREGATED, self.width)
        with nogil:
            while start < stop:
                n = min(AGGREGATED, stop - start)
                for at in range(n):
                    items[at] = start + at
                self.add_items(items, &own[start], n)
                self.turn()
                H = self.gather(rooms)
                for at in range(n):
                    memcpy(&out[start + at, 0], H[at], out.shape[1] * sizeof(float))
                    norms[start + at] = sqrtf(dot(H[at], H[at], self.width))
                start += n

    def attention(self, int32_t item, int32_t own):
        """Return the weight of the own row, then of each field."""
        cdef size at
        self.reserve(1, self.largest)
        self.add_items(&item, &own, 1)
        self.turn()
        self.softmax()
        alpha = [0.0] * (1 + self.n_fields)
        for at in range(self.members.count):
            alpha[self.members.fields[at]] += self.weights[at]
        return alpha


cdef inline void put(Members* members, float* row, int32_t field, float share, bint stays) noexcept nogil:
    """Add a member to the last bag. One that does not stay is overwritten by the next."""
    cdef size at = members.count
    members.rows[at], members.fields[at], members.shares[at] = row, field, share
    members.bags[at] = members.n_bags
    members.count += stays
