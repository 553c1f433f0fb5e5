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
    ages: Floats
    weights: Floats

    @classmethod
    def in_order(cls, items: Ragged) -> "Histories":
        """Give each event a step of its own."""
        ages = items.offsets[1:].repeat(items.lengths) - np.arange(1, len(items.values) + 1)
        return cls(items, ages.astype(np.float32), np.ones(len(ages), np.float32))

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
        return Histories(Ragged(offsets, self.items.values[places]), self.ages[places], self.weights[places])
