"""Histories as the ranker reads them: items with an age and a weight."""

from typing import NamedTuple

import numpy as np

from eges_c._util.arrays import Floats, Offsets
from eges_c._util.ragged import Ragged
from eges_c.counts.events import Events, bounds, changes
from eges_c.counts.trends import Clock
from eges_c.tuning import Reranking


class Histories(NamedTuple):
    """Each history is oldest first. An age is in steps, and events of one age are a set."""

    items: Ragged
    ages: Floats | None = None  # by default, each event is a step of its own
    weights: Floats | None = None

    def spelled_out(self) -> tuple[Ragged, Floats, Floats]:
        items, ages, weights = self
        if ages is None or weights is None:
            places = items.offsets[1:].repeat(items.lengths) - np.arange(1, len(items.values) + 1)
            ages, weights = places.astype(np.float32), np.ones(len(places), np.float32)
        return items, ages, weights

    @classmethod
    def of_users(
        cls, events: Events, timed: bool, now: float, clock: Clock, tuning: Reranking
    ) -> "Histories":
        """Take the result of `Events.by_user`. Ages follow real times, or else count sessions."""
        items = Ragged(bounds(events.users), events.items)
        if timed:
            ages = np.maximum(now - events.times, 0) / (tuning.user_step * clock.half_lives[0])
        else:
            sessions = changes(events.sessions).cumsum()
            ages = sessions[items.offsets[1:] - 1].repeat(items.lengths) - sessions
        return cls(items, ages.astype(np.float32), events.weights)

    def take(self, which: Offsets) -> "Histories":
        starts, stops = self.items.offsets[which], self.items.offsets[which + 1]
        offsets, places = Ragged.ranges(starts, stops)
        ages, weights = (None if column is None else column[places] for column in (self.ages, self.weights))
        return Histories(Ragged(offsets, self.items.values[places]), ages, weights)
