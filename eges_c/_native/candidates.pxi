# The first stage for one history: the items that it touches, and which of them are candidates.

cdef enum:  # three ways to weigh a history's events
    LAST  # only the latest step
    FADED
    PLAIN
    N_VIEWS

cdef enum:  # what an item's entry in the partner table says for the partner
    SHARE  # of all that follows the item
    RECENT_SHARE
    SEEN_AFTER  # the count, levelled off at 1
    SEEN_BEFORE
    DIRECT_WEIGHT
    N_VOTES

cdef struct Touched:
    int32_t item
    int32_t rank  # its best place in a list that proposed it, or 0 if it is no candidate
    float age  # of its latest event in the history
    float own[N_VIEWS]  # its own weight in the history
    float votes[N_VIEWS][N_VOTES]


cdef inline int32_t n_above(const int32_t* numbers, size n, int32_t floor) noexcept nogil:
    cdef size at
    cdef int32_t count = 0
    for at in range(n):
        count += numbers[at] > floor
    return count


@cython.final
cdef class Shortlist:
    cdef:
        list memory
        const int64_t[::1] offsets
        const int32_t[::1] partners, trending
        const uint16_t[:, ::1] values
        const float[:, ::1] totals
        size n_proposed, most_voters, most_own
        float log_fade
        const int32_t[:, ::1] stand_ins  # for each history whose last item is cold, warm items like it; or -1
        const float[:, ::1] stand_in_shares
        # The rules.
        const uint8_t[::1] allowed
        bint exclude_seen
        Sieve sieve
        size number  # of the history in its batch
        # The history. Its distinct items are touched first, the latest one first.
        size n_events, n_own, n_voters
        float idle  # the age of its latest event
        float total[N_VIEWS]
        int32_t* places  # for each item, its place in `touched` plus 1, or 0
        Touched* touched
        size n_touched
        Touched** candidates
        size n_candidates
        int32_t* merits

    def __init__(self, reranker, stand_ins, size capacity, scope):
        self.stand_ins, self.stand_in_shares = stand_ins
        table, tuning = reranker.partners, reranker.tuning
        self.offsets, self.partners, self.values = table.offsets, table.partners, table.values
        self.totals, self.trending = table.totals, reranker.trending
        self.n_proposed, self.most_voters, self.most_own = tuning.proposed, tuning.voters, tuning.own
        self.log_fade, self.allowed, self.exclude_seen = logf(tuning.fade), scope.allowed, scope.exclude_seen
        self.sieve = None if scope.conditions is None else Sieve(scope.conditions)
        self.memory = []
        self.places = <int32_t*>scratch(self.memory, self.totals.shape[0] * sizeof(int32_t))
        self.touched = <Touched*>scratch(self.memory, capacity * sizeof(Touched))
        self.candidates = <Touched**>scratch(self.memory, capacity * sizeof(Touched*))
        self.merits = <int32_t*>scratch(self.memory, capacity * sizeof(int32_t))

    cdef inline Touched* touch(self, int32_t item) noexcept nogil:
        if not self.places[item]:
            memset(self.touched + self.n_touched, 0, sizeof(Touched))
            self.touched[self.n_touched].item = item
            self.n_touched += 1
            self.places[item] = self.n_touched
        return self.touched + self.places[item] - 1

    cdef void read(
        self, const int32_t* items, const float* ages, const float* weights, size n
    ) noexcept nogil:
        """Start on a history of n events, oldest first."""
        cdef size at, view
        cdef float amounts[N_VIEWS]
        cdef Touched* one
        for at in range(self.n_touched):
            self.places[self.touched[at].item] = 0
        self.n_touched, self.n_events, self.idle = 0, n, ages[n - 1]
        memset(self.total, 0, sizeof(self.total))
        for at in range(n - 1, -1, -1):
            one = self.touch(items[at])
            if not one.own[PLAIN]:
                one.age = ages[at] - self.idle
            amounts[LAST] = weights[at] * (ages[at] == self.idle)
            amounts[FADED] = weights[at] * expf(max(self.log_fade * (ages[at] - self.idle), -30))
            amounts[PLAIN] = weights[at]
            for view in range(N_VIEWS):
                one.own[view] += amounts[view]
                self.total[view] += amounts[view]
        self.n_own, self.n_voters = self.n_touched, min(self.n_touched, self.most_voters)

    cdef void count_votes(self) noexcept nogil:
        cdef size at, item
        for at in range(self.n_voters):
            self.vote(self.touched + at, self.touched[at].item, 1)
        for at in range(self.stand_ins.shape[1]):
            item = self.stand_ins[self.number, at]
            if item >= 0:
                self.vote(self.touched, item, self.stand_in_shares[self.number, at])

    cdef void vote(self, Touched* voter, size item, float share) noexcept nogil:
        """Give some of a voter's weight to the partners of an item: its own, or those of a stand-in."""
        cdef size entry, view, kind
        cdef float after, before, one = 1, third = 1.0 / 3  # a literal would make the loop compute in doubles
        cdef float per_share = 1 / (self.totals[item, AFTER] + self.totals[item, BEFORE] / 3 + 2)
        cdef float per_recent_share = 1 / (self.totals[item, LATELY] + 1)
        cdef float weights[N_VIEWS]
        cdef float votes[N_VOTES]
        cdef Touched* partner
        for view in range(N_VIEWS):  # between a sum and a mean, so that lengths stay comparable
            weights[view] = share * voter.own[view] / sqrtf(self.total[view])
        for entry in range(self.offsets[item], self.offsets[item + 1]):
            after, before = widened(self.values[entry, AFTER]), widened(self.values[entry, BEFORE])
            votes[SHARE] = (after + before * third) * per_share
            votes[RECENT_SHARE] = widened(self.values[entry, LATELY]) * per_recent_share
            votes[SEEN_AFTER], votes[SEEN_BEFORE] = after / (after + one), before / (before + one)
            votes[DIRECT_WEIGHT] = widened(self.values[entry, DIRECT])
            partner = self.touch(self.partners[entry])
            for view in range(N_VIEWS):
                for kind in range(N_VOTES):
                    partner.votes[view][kind] += weights[view] * votes[kind]

    cdef inline bint passes(self, Touched* one) noexcept nogil:
        if not self.allowed[one.item] or (self.exclude_seen and one < self.touched + self.n_own):
            return False
        return self.sieve is None or self.sieve.passes(self.number, one.item)

    cdef inline void propose(self, Touched* one, int32_t rank) noexcept nogil:
        if one.rank:
            one.rank = min(one.rank, rank)
        elif self.passes(one):
            one.rank, self.candidates[self.n_candidates] = rank, one
            self.n_candidates += 1

    cdef void propose_partners(self) noexcept nogil:
        """Propose the best-voted. Counting has no branch to mispredict, and so beats a heap or a sort."""
        cdef size at, view, bit, ties, n = self.n_touched - self.n_own, kept = 0
        cdef int32_t floor = 0
        cdef int32_t* merits = self.merits  # floats that are not negative order as their bits do
        cdef Touched* partners = self.touched + self.n_own
        cdef Word merit
        for at in range(n):
            merit.number = 0
            for view in range(FADED, N_VIEWS):
                merit.number += partners[at].votes[view][SHARE] + partners[at].votes[view][RECENT_SHARE]
            merits[at] = merit.bits if self.passes(partners + at) else -1
        if n > self.n_proposed:
            for bit in range(30, -1, -1):
                floor |= (n_above(merits, n, (floor | 1 << bit) - 1) >= self.n_proposed) << bit
        ties = self.n_proposed - n_above(merits, n, floor)
        for at in range(n):
            ties -= merits[at] == floor
            self.candidates[kept], merits[kept] = partners + at, merits[at]
            kept += (merits[at] > floor) | (merits[at] == floor) & (ties >= 0)
        for at in range(kept):
            self.candidates[at].rank = (  # a tie goes to the earlier
                1 + n_above(merits, at, merits[at] - 1) + n_above(merits + at, kept - at, merits[at])
            )
        self.n_candidates = kept

    cdef void choose(self, const int32_t* nearest, size n_nearest) noexcept nogil:
        """Take the best-voted partners, the history itself, the nearest by vectors, and what is trending."""
        cdef size at
        self.count_votes()
        self.propose_partners()
        for at in range(self.n_own):
            if at >= self.most_own and self.n_candidates >= n_nearest:  # older ones only fill a short list
                break
            self.propose(self.touched + at, at + 1)
        for at in range(n_nearest):
            if nearest[at] >= 0:
                self.propose(self.touch(nearest[at]), at + 1)
        for at in range(self.trending.shape[0]):
            self.propose(self.touch(self.trending[at]), 3 * (at + 1))
