"""Popularity that fades by the clock."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from eges_c._util.arrays import Doubles, Floats, Rows, rows_or_zeros
from eges_c._util.storage import Arrays, checked, whole_record
from eges_c.counts.events import PRESENT, TimedLog
from eges_c.data.corpus import Sequences
from eges_c.data.vocabulary import Vocabulary
from eges_c.tuning import Reranking


@dataclass(frozen=True)
class Clock:
    """A model's sense of time, in seconds."""

    real: bool  # or else it only counts events
    now: float
    tick: float  # between two events, on average
    half_lives: tuple[float, ...]  # slow, medium and fast

    @classmethod
    def of(cls, log: TimedLog, tuning: Reranking) -> "Clock":
        """Half-lives suit the part of a long log that the ranker is fitted on."""
        shares = np.multiply(tuning.half_life_shares, log.time_share(tuning.most_events))
        now, (first, *marks) = log.present(), log.quantiles([1 - PRESENT, *(1 - shares)])
        span = max(now - first, 1)
        # In a log of dates, the newest events may all be from one day.
        half_lives = np.maximum(now - np.array(marks), span * shares / 10)
        return cls(log.real, now, span / log.corpus.n_tokens, tuple(half_lives.tolist()))

    def read(self, corpus: Sequences, items: Vocabulary) -> TimedLog:
        """Place a later log on this clock."""
        return TimedLog(corpus, items, self.real, self.now, self.tick)

    def after(self, log: TimedLog) -> "Clock":
        return replace(self, now=max(self.now, log.present()))

    def freshness(self, times: Doubles | float, half_life: float) -> Floats:
        return np.asarray(np.exp2(np.clip((times - self.now) / half_life, -60, 0)), np.float32)


@dataclass(frozen=True)
class Trends:
    """Each item's events: all of them, and then faded by each of the clock's half-lives."""

    clock: Clock
    counts: Floats

    @classmethod
    def empty(cls, clock: Clock, n_items: int) -> "Trends":
        return cls(clock, np.zeros((n_items, 4), np.float32))

    def take(self, rows: Rows) -> "Trends":
        """Return the trends of these items, where -1 is a new one."""
        return Trends(self.clock, rows_or_zeros(self.counts, rows))

    def with_log(self, log: TimedLog) -> "Trends":
        clock = self.clock.after(log)
        half_lives = [np.inf, *clock.half_lives]
        counts = self.counts * np.array([clock.freshness(self.clock.now, life) for life in half_lives], float)
        for events in log.blocks():
            for column, life in zip(counts.T, half_lives, strict=True):
                column += np.bincount(
                    events.items, events.weights * clock.freshness(events.times, life), len(column)
                )
        return Trends(clock, counts.astype(np.float32))

    def totals(self) -> Doubles:
        return np.asarray(self.counts.sum(0, dtype=float))

    def trending(self) -> Floats:
        """Return each item's recent events: the medium count, with the fast one at the same total weight."""
        medium, fast = self.counts[:, 2], self.counts[:, 3]
        return np.asarray((medium + fast * (medium.sum() / max(fast.sum(), 1e-9))) / 2, np.float32)

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        return asdict(self.clock), {"counts": self.counts}

    @classmethod
    def from_arrays(cls, meta: dict[str, Any], arrays: Arrays, n_items: int) -> "Trends":
        clock = whole_record(Clock, meta)
        return cls(clock, checked(arrays, "counts", np.float32, n_items, 4))
