"""Count which items occur near which, and learn which of those links are direct."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from eges_c._native.best cimport Best, offer, row_of
from eges_c._native.partner cimport AFTER, BEFORE, DIRECT, LATELY, N_VALUES, narrowed, widened

ctypedef Py_ssize_t size


cdef class Counter:
    """Adds a block of events to a table, one item at a time, so that only one item's sums are ever whole."""

    cdef:
        const int32_t[::1] items, steps
        const float[::1] strengths, freshness, damping
        size window, reach
        float[:, ::1] sums
        int32_t[::1] met  # the items whose sums are in use
        size n_met

    def __init__(self, items, steps, strengths, freshness, damping, size window, size reach):
        """A pair of events counts the product of their strengths, over the steps between them."""
        self.items, self.steps, self.strengths, self.freshness = items, steps, strengths, freshness
        self.damping, self.window, self.reach = damping, window, reach
        self.sums = np.zeros((len(damping), N_VALUES), np.float32)
        self.met = np.empty(len(damping) + 1, np.int32)

    cdef inline float* sums_of(self, int32_t partner) noexcept nogil:
        """The caller must make AFTER or BEFORE positive."""
        cdef float* sums = &self.sums[partner, 0]
        self.met[self.n_met] = partner
        self.n_met += sums[AFTER] + sums[BEFORE] == 0
        return sums

    cdef void count_side(self, size here, size direction) noexcept nogil:
        cdef size there = here, gap
        cdef float weight
        cdef float* sums
        for _ in range(min(self.reach, here if direction < 0 else self.items.shape[0] - 1 - here)):
            there += direction
            gap = direction * (self.steps[there] - self.steps[here])
            if gap > self.window:
                break
            weight = self.strengths[here] * self.strengths[there] / max(gap, 1)
            if self.items[there] == self.items[here] or weight < 1e-20:
                continue
            sums = self.sums_of(self.items[there])
            if gap == 0:  # in a set, each item comes both before and after the others
                sums[AFTER] += weight
                sums[BEFORE] += weight
                sums[LATELY] += 2 * weight * self.freshness[here]
            else:
                sums[AFTER if direction > 0 else BEFORE] += weight
                sums[LATELY] += weight * self.freshness[max(here, there)]

    def merge(self, occurrences, older, float fade, newer, float[:, ::1] totals, size first, size stop):
        """Fill some items' lists in `newer` with the strongest of their old and counted partners.

        Places that stay empty get the partner -1. `totals` gains what was counted, kept or not.
        """
        cdef const int64_t[::1] starts = occurrences.offsets
        cdef const int64_t[::1] old_offsets = older.offsets, offsets = newer.offsets
        cdef const int32_t[::1] places = occurrences.values, old_partners = older.partners
        cdef const uint16_t[:, ::1] old_values = older.values
        cdef int32_t[::1] partners = newer.partners
        cdef uint16_t[:, ::1] values = newer.values
        cdef uint64_t[::1] heap = np.empty(np.diff(offsets[first : stop + 1]).max() + 1, np.uint64)
        cdef size item, at, value, room
        cdef float* sums
        cdef Best best
        with nogil:
            for item in range(first, stop):
                self.n_met = 0
                for at in range(starts[item], starts[item + 1]):
                    self.count_side(places[at], -1)
                    self.count_side(places[at], 1)
                for at in range(self.n_met):
                    for value in range(DIRECT):
                        totals[item, value] += self.sums[self.met[at], value]
                for at in range(old_offsets[item], old_offsets[item + 1]):
                    sums = self.sums_of(old_partners[at])
                    for value in range(N_VALUES):
                        sums[value] += widened(old_values[at, value]) * (fade if value == LATELY else 1)
                room = offsets[item + 1] - offsets[item]
                memset(&heap[0], 0, room * sizeof(uint64_t))
                heap[room] = <uint64_t>-1
                best = Best(&heap[0], room, NULL, 0)
                for at in range(self.n_met):
                    offer(&best, self.merit(self.met[at]), self.met[at])
                for at in range(room):
                    partners[offsets[item] + at] = row_of(heap[at])
                    if heap[at]:
                        for value in range(N_VALUES):
                            values[offsets[item] + at, value] = narrowed(self.sums[row_of(heap[at]), value])
                for at in range(self.n_met):
                    memset(&self.sums[self.met[at], 0], 0, N_VALUES * sizeof(float))

    cdef inline float merit(self, int32_t partner) noexcept nogil:
        cdef const float* sums = &self.sums[partner, 0]
        return (sums[AFTER] + sums[BEFORE] / 2 + 2 * sums[LATELY]) * self.damping[partner]


def copy_lists(table, const int32_t[::1] rows, const int32_t[::1] renumbered, to):
    """Give `to` the lists of these rows, where -1 has none, and return how many entries that makes.

    Partners are renumbered, and left out if they are -1 before or after.
    """
    cdef const int64_t[::1] old_offsets = table.offsets
    cdef const int32_t[::1] old_partners = table.partners
    cdef const uint16_t[:, ::1] old_values = table.values
    cdef int64_t[::1] offsets = to.offsets
    cdef int32_t[::1] partners = to.partners
    cdef uint16_t[:, ::1] values = to.values
    cdef size at, entry, n = 0
    with nogil:
        for at in range(rows.shape[0]):
            if rows[at] >= 0:
                for entry in range(old_offsets[rows[at]], old_offsets[rows[at] + 1]):
                    if old_partners[entry] >= 0 and renumbered[old_partners[entry]] >= 0:
                        partners[n] = renumbered[old_partners[entry]]
                        memcpy(&values[n, 0], &old_values[entry, 0], N_VALUES * sizeof(uint16_t))
                        n += 1
            offsets[at + 1] = n
    return n


cdef struct Residual:
    float error  # whether the item is a member, less the prediction
    float rate  # the sum over the steps toward it


def step_direct(
    const int64_t[::1] set_offsets, const int32_t[::1] members, const int64_t[::1] offsets,
    const int32_t[::1] partners, float[::1] weights, const float[::1] rates, float[:, ::1] state,
):
    """Take a least-squares step for each set of distinct items: its members should predict each other.

    The model says that u is in a set by the sum of `weights` from the members to u. This is SLIM (Ning and
    Karypis 2011) by SGD, on only the pairs that the table holds.

    `state` is room for each item's `Residual`, and is zeros before and after.
    """
    cdef Residual* residuals = <Residual*>&state[0, 0]
    cdef Residual partner
    cdef size one, at, entry, item
    cdef float rate
    with nogil:
        for one in range(set_offsets.shape[0] - 1):
            if set_offsets[one + 1] - set_offsets[one] < 2:
                continue
            for at in range(set_offsets[one], set_offsets[one + 1]):
                item, rate = members[at], rates[members[at]]
                residuals[item].error += 1
                for entry in range(offsets[item], offsets[item + 1]):
                    partner = residuals[partners[entry]]
                    residuals[partners[entry]] = Residual(partner.error - weights[entry], partner.rate + rate)
            for at in range(set_offsets[one], set_offsets[one + 1]):
                item, rate = members[at], rates[members[at]]
                for entry in range(offsets[item], offsets[item + 1]):
                    # However many members step toward one partner, together they do not overshoot.
                    partner = residuals[partners[entry]]
                    weights[entry] += rate * partner.error / (<float>1 + partner.rate)
            for at in range(set_offsets[one], set_offsets[one + 1]):
                item = members[at]
                residuals[item] = Residual(0, 0)
                for entry in range(offsets[item], offsets[item + 1]):
                    residuals[partners[entry]] = Residual(0, 0)


def read_direct(const uint16_t[:, ::1] values, float[::1] weights):
    cdef size entry
    for entry in range(values.shape[0]):
        weights[entry] = widened(values[entry, DIRECT])


def write_direct(uint16_t[:, ::1] values, const float[::1] weights):
    cdef size entry
    for entry in range(values.shape[0]):
        values[entry, DIRECT] = narrowed(weights[entry])
