"""A log as the matrices that the baselines and the link test count with."""

from collections.abc import Iterator

import numpy as np

from eges_c._util.arrays import Doubles, Mask
from eges_c._util.ragged import owners_of
from eges_c.counts.events import PRESENT, Events, TimedLog, bounds, changes
from eges_c.data.corpus import Corpus, Sequences
from eges_c.data.vocabulary import Vocabulary
from eges_c.evaluation.matrices import Sparse, empty, scaled, summed

WALKED = 1 << 24  # tokens that stand for a graph's walks, which only repeat its edges
LARGEST_STEP = 64  # a larger set counts as several steps, so that its cost is linear
LARGEST_SESSION = 200  # the last events that stand for a longer one, for the same reason
SAMPLE = 1 << 21  # events whose sessions are compared as wholes


class Past:
    """Items are rows of `items`. A `memory` is a half-life: the span of that newest share of the events."""

    def __init__(self, corpus: Corpus, items: Vocabulary) -> None:
        if not isinstance(corpus, Sequences):
            corpus = Sequences(corpus.vocabulary, *corpus.chunk(0, WALKED, 0, 0)[:2])
        self.log, self.n_items = TimedLog.first(corpus, items), len(items)

    def popularity(self, memory: float) -> Doubles:
        counts = np.zeros(self.n_items)
        for events, weights in self._weighted(memory):
            counts += np.bincount(events.items, weights, self.n_items)
        return counts

    def meetings(
        self, needed: Mask, window: int, backward: float, memory: float | None = None
    ) -> Iterator[Sparse]:
        """Yield, by blocks of the log, how often each item comes within `window` steps of each needed one.

        A meeting counts 1 / distance, times `backward` if the needed item came later. The items of a set
        share one step's weight, and meet each other in both directions.
        """
        for events, weights in self._weighted(memory):
            begins = events.steps()
            places = np.arange(len(events)) - np.flatnonzero(begins)[begins.cumsum() - 1]
            begins = places % LARGEST_STEP == 0
            steps, timelines = begins.cumsum() - 1, events.timelines[begins]
            sizes, n_steps = np.bincount(steps), len(timelines)
            holds = summed(np.sqrt(weights / sizes[steps]), steps, events.items, (n_steps, self.n_items))
            follows = empty(n_steps, n_steps)
            for distance in range(1, window + 1):
                earlier = np.flatnonzero(timelines[:-distance] == timelines[distance:])
                follows += summed(1 / distance, earlier, earlier + distance, follows.shape)
            held_in = scaled(holds.T.tocsr(), needed)
            together = held_in @ scaled(holds, (1 + backward) * (sizes > 1))
            together.data[together.indices == owners_of(together.indptr)] = 0
            yield together + held_in @ (follows + np.float32(backward) * follows.T) @ holds

    def sessions(self, memory: float) -> tuple[Sparse, Doubles]:
        """Return which items each of the newer sessions holds, and how fresh it is."""
        events = self.log.miniature(SAMPLE)
        offsets = bounds(events.timelines)
        sessions = changes(events.timelines).cumsum() - 1
        late = offsets[sessions + 1] - np.arange(len(events)) <= LARGEST_SESSION
        holds = summed(1, sessions[late], events.items[late], (len(offsets) - 1, self.n_items))
        return holds.sign(), self._freshness(events.times[offsets[1:] - 1], memory)

    def users(self, n_users: int, memory: float) -> Sparse:
        """Return each user's events of each item."""
        counts = empty(n_users, self.n_items)
        for events, weights in self._weighted(memory):
            known = events.users >= 0
            counts += summed(weights[known], events.users[known], events.items[known], counts.shape)
        return counts

    def _weighted(self, memory: float | None) -> Iterator[tuple[Events, Doubles]]:
        for events in self.log.blocks():
            fresh = np.ones(len(events)) if memory is None else self._freshness(events.times, memory)
            yield events, events.weights * fresh

    def _freshness(self, times: Doubles, memory: float) -> Doubles:
        since, now = self.log.quantiles([1 - memory, PRESENT])
        return np.asarray(np.exp2(np.clip((times - now) / max(now - since, 1), -20, 0)))
