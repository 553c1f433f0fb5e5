"""The items that most often occur near each item, in a table that is linear in the catalogue."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from eges_c._native.partners import Counter, copy_lists, read_direct, step_direct, write_direct
from eges_c._util.arrays import Floats, Offsets, Rows, inserted, rows_or_zeros, spans
from eges_c._util.disk_arrays import large_zeros
from eges_c._util.ragged import Ragged, are_offsets, offsets_of, packed, runs
from eges_c._util.storage import Arrays, checked
from eges_c._util.threads import run_jobs
from eges_c.counts.events import Events, TimedLog, bounds, changes
from eges_c.counts.trends import Clock, Trends
from eges_c.tuning import Reranking

JOB = 1 << 14  # events whose items one thread counts at a time
LATELY = 2  # the column of `values` and `totals` that fades


@dataclass(frozen=True)
class PartnerTable:
    """Item i has `partners[offsets[i]:offsets[i + 1]]`. _native/partner.pxd explains their `values`."""

    offsets: Offsets
    partners: Rows
    values: NDArray[np.uint16]
    totals: Floats  # for each item, the three counts summed over all that it met, kept or not
    repeats: Floats  # for each item, its events that repeat it within a timeline
    on_disk: bool = False  # whether the entries that this table makes lie in temporary files

    @classmethod
    def empty(cls, n_items: int, on_disk: bool = False) -> "PartnerTable":
        return cls._blank(np.zeros(n_items, np.int64), on_disk)

    @classmethod
    def _blank(cls, sizes: Offsets, on_disk: bool) -> "PartnerTable":
        offsets, n_items = offsets_of(sizes), len(sizes)
        partners = large_zeros((offsets[-1],), np.int32, on_disk)
        values = large_zeros((offsets[-1], 4), np.uint16, on_disk)
        columns = np.zeros((n_items, 3), np.float32), np.zeros(n_items, np.float32)
        return cls(offsets, partners, values, *columns, on_disk)

    def take(self, rows: Rows) -> "PartnerTable":
        """Return the table for these items, where -1 is a new one. Others are no partners any more."""
        renumbered = np.full(len(self.repeats) + 1, -1, np.int32)
        renumbered[rows] = np.arange(len(rows))
        taken = self._blank(np.append(np.diff(self.offsets), 0)[rows], self.on_disk)
        size = copy_lists(self, rows, renumbered, taken)
        return replace(
            taken,
            partners=taken.partners[:size],
            values=taken.values[:size],
            totals=rows_or_zeros(self.totals, rows),
            repeats=rows_or_zeros(self.repeats, rows),
        )

    def inserted(self, at: int, count: int) -> "PartnerTable":
        """Put so many new items before row `at`."""
        new, partners = self.empty(count), self.partners
        if at < len(self.repeats) and partners.max(initial=-1) >= at:
            partners = partners + np.int32(count) * (partners >= at)
        offsets = Ragged(self.offsets, partners).inserted(at, Ragged(new.offsets, new.partners)).offsets
        columns = inserted(self.totals, at, new.totals), inserted(self.repeats, at, new.repeats)
        return PartnerTable(offsets, partners, self.values, *columns, self.on_disk)

    def met(self) -> Floats:
        """Return how often each entry's two items met, in either order."""
        met = large_zeros(self.partners.shape, np.float32, self.on_disk)
        for span in spans(len(met), 4 * JOB):
            met[span] = widened(self.values[span, 0]) + widened(self.values[span, 1])
        return met

    def with_log(
        self, log: TimedLog, before: Clock, trends: Trends, tuning: Reranking, workers: int
    ) -> "PartnerTable":
        """Add a log that `trends` already includes. `before` is the clock as this table knew it."""
        clock, events = trends.clock, trends.counts[:, 0]
        roots = np.sqrt(events, dtype=float)
        wanted = roots * (tuning.partners * np.count_nonzero(roots) / max(roots.sum(), 1e-9))
        sizes = np.clip(wanted, tuning.least_partners, tuning.most_partners).astype(np.int64) * (roots > 0)
        damping = (events + 5) ** np.float32(-tuning.partner_damping)
        table, fade = self, float(clock.freshness(before.now, clock.half_lives[0]))
        # A merge passes over the whole table, so blocks grow with the catalogue, unless memory is short.
        blocks = log.blocks(len(events) * (1 if self.on_disk else 8))
        block = next(blocks, None)
        while block is not None:
            following = next(blocks, None)
            room = sizes if following is None else 2 * sizes  # a weak partner may yet grow strong
            table = table._merged(block, clock, fade, room, damping, tuning, workers)
            table = table.take(np.arange(len(room), dtype=np.int32))  # which closes the empty places
            block, fade = following, 1
        rates = tuning.direct_rate / np.sqrt(20 + np.minimum(events, 2000) / 2)  # as Adagrad's would end
        table._fit_direct(log, rates.astype(np.float32), workers)
        return table

    def _merged(
        self,
        events: Events,
        clock: Clock,
        fade: float,
        room: Offsets,
        damping: Floats,
        tuning: Reranking,
        workers: int,
    ) -> "PartnerTable":
        begins = events.steps()
        steps = np.cumsum(begins + (tuning.window + 1) * changes(events.timelines), dtype=np.int32)
        sizes = np.diff(np.append(np.flatnonzero(begins), len(events)))
        # All items of a set together count as one step's.
        strengths = np.sqrt(
            events.weights / np.minimum(sizes, 2 * tuning.reach).repeat(sizes), dtype=np.float32
        )
        freshness = clock.freshness(events.times, clock.half_lives[0])
        occurrences = Ragged.singles(events.items).inverted(len(room))
        merged = self._blank(room, self.on_disk)
        merged.totals[:] = self.totals
        merged.totals[:, LATELY] *= fade
        again = occurrences.values[
            ~(changes(events.timelines[occurrences.values]) | changes(occurrences.owners))
        ]
        merged.repeats[:] = self.repeats + np.bincount(events.items[again], events.weights[again], len(room))
        jobs = list(runs(occurrences.offsets + self.offsets // 8, JOB))
        counters = [
            Counter(events.items, steps, strengths, freshness, damping, tuning.window, tuning.reach)
            for _ in jobs[:workers]
        ]

        def merge(worker: int, items: slice) -> None:
            counters[worker].merge(occurrences, self, fade, merged, merged.totals, items.start, items.stop)

        run_jobs(merge, jobs, len(counters))
        return merged

    def _fit_direct(self, log: TimedLog, rates: Floats, workers: int) -> None:
        """Counts credit an item for all that its companions bring. These weights credit only its own part."""
        weights = large_zeros(self.partners.shape, np.float32, self.on_disk)
        read_direct(self.values, weights)
        states = np.zeros((workers, len(rates), 2), np.float32)

        def step(worker: int, sets: Ragged) -> None:
            step_direct(*sets, self.offsets, self.partners, weights, rates, states[worker])

        for sets in _item_sets(log):
            run_jobs(step, map(sets.part, runs(sets.offsets, JOB // 2)), workers)
        write_direct(self.values, weights)

    def to_arrays(self) -> Arrays:
        return {name: array for name, array in vars(self).items() if name != "on_disk"}

    @classmethod
    def from_arrays(cls, arrays: Arrays, n_items: int) -> "PartnerTable":
        """Check all that the native loops trust."""
        offsets, size = checked(arrays, "offsets", np.int64, n_items + 1), len(arrays["partners"])
        partners = checked(arrays, "partners", np.int32, size)
        values = checked(arrays, "values", np.uint16, size, 4)
        if not are_offsets(offsets, n_items, size) or partners.view(np.uint32).max(initial=0) >= max(
            n_items, 1
        ):
            raise ValueError("the stored partners do not match the items")
        totals = checked(arrays, "totals", np.float32, n_items, 3)
        repeats = checked(arrays, "repeats", np.float32, n_items)
        return cls(offsets, partners, values, totals, repeats)


def widened(values: NDArray[np.uint16]) -> Floats:
    """Return some of a table's `values`, which are bfloat16, as floats."""
    return (values.astype(np.uint32) << 16).view(np.float32)


def _item_sets(log: TimedLog) -> Iterator[Ragged]:
    """Yield each timeline's distinct items, those that end earlier first."""
    for events in log.blocks():
        offsets = bounds(events.timelines)
        turns = events.times[offsets[1:] - 1].argsort(kind="stable").argsort()
        yield Ragged.grouped([packed(turns.repeat(np.diff(offsets)), events.items)], len(turns))
