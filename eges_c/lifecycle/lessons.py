"""Turn held-out events into the cases that the ranker's networks learn from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._util.arrays import Mask, Offsets
from eges_c._util.ragged import Ragged, packed
from eges_c.counts.events import Events, bounds, changes
from eges_c.counts.trends import Clock
from eges_c.ranking.histories import Histories
from eges_c.ranking.reranker import Lesson
from eges_c.tuning import Reranking

HISTORY = 200  # the most events before a case's target


class NextLessons:
    """A case is a held event, after the earlier events of its timeline. Masks of `rivals` run over items."""

    def __init__(self, events: Events, held: Mask, tuning: Reranking, rng: np.random.Generator) -> None:
        self._events, self._tuning, self._rng = events, tuning, rng
        firsts = changes(events.timelines)
        self._stops = np.flatnonzero(held & ~firsts)
        self._firsts = np.flatnonzero(firsts)[(firsts.cumsum() - 1)[self._stops]]

    def usual(self, rivals: Mask) -> list[Lesson]:
        """Further cases have only their history's last item, which is what the export asks."""
        possible = rivals[self._events.items[self._stops]]
        starts, stops = self._drawn(possible, self._tuning.most_cases)
        _, cut = self._drawn(possible & (self._stops - self._firsts > 1), self._tuning.one_item_cases)
        long = stops - starts > 1
        return [
            self._lesson(starts[long], stops[long], rivals),
            self._short(np.append(stops[~long], cut), rivals),
        ]

    def after(self, cold: Mask, rivals: Mask) -> Lesson:
        """Each history is a single cold item."""
        items = self._events.items
        possible = cold[items[self._stops - 1]] & rivals[items[self._stops]]
        return self._short(self._drawn(possible, self._tuning.cold_cases)[1], rivals)

    def among(self, cold: Mask) -> Lesson:
        """Only cold items compete, as they do for a list's new slots."""
        return self._lesson(
            *self._drawn(cold[self._events.items[self._stops]], self._tuning.cold_cases), cold
        )

    def _drawn(self, possible: Mask, most: int) -> tuple[Offsets, Offsets]:
        firsts, stops = self._firsts[possible], self._stops[possible]
        chosen = _thinned(firsts, most, self._tuning, self._rng)
        return np.maximum(firsts[chosen], stops[chosen] - HISTORY), stops[chosen]

    def _lesson(self, starts: Offsets, stops: Offsets, rivals: Mask) -> Lesson:
        items = self._events.items
        histories = Histories(Ragged.slices(items, starts, stops))
        return Lesson(histories, Ragged.singles(items[stops]), self._events.weights[stops], rivals)

    def _short(self, stops: Offsets, rivals: Mask) -> Lesson:
        """Cases after one and the same item share a history, and so the search for its candidates."""
        items = self._events.items
        stops = stops[items[stops - 1].argsort(kind="stable")]
        offsets = bounds(items[stops - 1])
        histories = Histories(Ragged.singles(items[stops[offsets[:-1]] - 1]))
        return Lesson(histories, Ragged(offsets, items[stops]), self._events.weights[stops], rivals)


def user_lesson(
    events: Events, cut: float, warm: Mask, clock: Clock, tuning: Reranking, rng: np.random.Generator
) -> Lesson:
    """Make cases of the distinct items that each user has from `cut` on, after all that came before."""
    past, later = events.take(events.times < cut), events.take((events.times >= cut) & warm[events.items])
    later = later.take(np.isin(later.users, past.users))
    distinct = np.unique(packed(later.users, later.items), return_index=True)[1]
    later = later.take(np.sort(distinct[_thinned(later.users[distinct], tuning.most_cases, tuning, rng)]))
    histories = Histories.of_users(
        past.take(np.isin(past.users, later.users)), clock.real, cut, clock, tuning
    )
    return Lesson(histories, Ragged(bounds(later.users), later.items), later.weights, warm)


def _thinned(owners: NDArray[Any], most: int, tuning: Reranking, rng: np.random.Generator) -> Offsets:
    """Choose among possible cases, so that no one history decides the fit, and its time is bounded."""
    chosen = np.flatnonzero(rng.random(len(owners)) * np.bincount(owners)[owners] < tuning.cases_a_history)
    return np.sort(rng.permutation(chosen)[:most])
