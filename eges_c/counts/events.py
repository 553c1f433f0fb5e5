"""A log as flat columns with a time for every event, a block at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._util.arrays import Doubles, Floats, Mask, Offsets, Rows
from eges_c._util.lazy import lazy
from eges_c._util.ragged import Ragged, offsets_of, packed, runs
from eges_c.data.corpus import Owners, Sequences
from eges_c.data.vocabulary import Vocabulary

BLOCK = 1 << 21  # events
SAMPLE = 1 << 17  # events that quantiles and shares are taken from
VISIT_REPEATS = 0.05  # the share of events
PRESENT = 0.999  # the share of a log's events before its present: a few stray dates must not move that
YEAR = 365 * 86400


@dataclass(frozen=True)
class Events:
    """Events in order within each timeline: a session, or all of a user's if only pauses part them."""

    items: Rows
    times: Doubles  # seconds
    weights: Floats  # 1 on average
    sessions: Offsets
    timelines: Offsets
    users: Rows  # -1 where unknown
    unordered: bool  # a session's events with one time are a set

    def __len__(self) -> int:
        return len(self.items)

    def take(self, which: Mask | Offsets) -> "Events":
        columns: dict[str, Any] = {
            name: column[which] for name, column in vars(self).items() if np.ndim(column)
        }
        return replace(self, **columns)

    def by_user(self) -> "Events":
        """Return the known users' events, sorted by user and time."""
        known = np.flatnonzero(self.users >= 0)
        return self.take(known[np.lexsort((self.times[known], self.users[known]))])

    def steps(self) -> Mask:
        """Mark the events that begin a step: each one, or the first of each set."""
        return (
            changes(self.sessions) | changes(self.times) if self.unordered else np.ones(len(self), np.bool_)
        )

    def as_sequences(self, vocabulary: Vocabulary, users: Owners | None) -> Sequences:
        """`users` are those of the corpus that the events came from."""
        offsets, times = bounds(self.sessions), np.rint(self.times * 1e6).astype(np.int64)
        columns: dict[str, Any] = {"times": times, "unordered": self.unordered, "weights": self.weights}
        users = users and users._replace(rows=self.users[offsets[:-1]])
        return Sequences(vocabulary, self.items, offsets, users=users, **columns)


def changes(column: NDArray[Any]) -> Mask:
    """Mark the first of each run of equal values."""
    return np.append(True, column[1:] != column[:-1])[: len(column)]


def bounds(column: NDArray[Any]) -> Offsets:
    """Return the offsets of the runs of equal values."""
    return np.append(np.flatnonzero(changes(column)), len(column))


class TimedLog:
    """Gives a corpus's events, with their items as rows of `items`. Events of other items are left out.

    Without real times, the events follow `start` at one every `tick` seconds, in an order that is guessed.
    Sequences in which items often recur are visits, and came one after the other. Others are people's
    histories, which all end at present: so do users' rows of sessions, where the log has those.
    """

    def __init__(
        self, corpus: Sequences, items: Vocabulary, real: bool, start: float = 0, tick: float = 1
    ) -> None:
        self.corpus, self._rows, self._start, self._tick = corpus, items.rows(corpus.vocabulary), start, tick
        self.real, self._lengths = real and corpus.times is not None, np.diff(corpus.offsets)
        self._users = np.full(len(corpus), -1, np.int32) if corpus.users is None else corpus.users.rows
        # A session's owner is the last session of its user, so that later owners are newer on the whole.
        sessions, last = np.arange(len(corpus)), np.zeros(self._users.max(initial=-1) + 2, np.int64)
        np.maximum.at(last, self._users, sessions)
        self._owners = np.where(self._users < 0, sessions, last[self._users])
        self._order = self._owners.argsort(kind="stable")
        self._firsts = bounds(self._owners[self._order])
        self.by_sessions = not self.real and len(corpus) >= 2 * (len(self._firsts) - 1)
        # For histories: how many events are fewer than 0, 1, ... steps from the end of theirs.
        self._later: Offsets | None = None
        if self.by_sessions:
            self._to_end = np.empty(len(corpus), np.int64)
            self._to_end[self._order] = self._firsts[1:].repeat(np.diff(self._firsts)) - 1 - sessions
            self._later = offsets_of(np.bincount(self._to_end, self._lengths))
        elif not self.real and _repeat_share(corpus) < VISIT_REPEATS:
            self._later = offsets_of(np.bincount(self._lengths)[:0:-1].cumsum()[::-1])

    @classmethod
    def first(cls, corpus: Sequences, items: Vocabulary) -> "TimedLog":
        """Take the corpus's own times, unless they are all one."""
        return cls(corpus, items, corpus.times is not None and corpus.times.min() < corpus.times.max())

    def quantiles(self, shares: Iterable[float]) -> list[float]:
        """Return the times before which these shares of the events lie."""
        times = self._sampled_times
        return [float(times[math.ceil(share * (len(times) - 1))]) for share in shares]

    @lazy
    def _sampled_times(self) -> Doubles:
        n_tokens = self.corpus.n_tokens
        places = (
            np.arange(n_tokens)
            if n_tokens < SAMPLE
            else np.sort(_scattered(np.arange(SAMPLE)) * n_tokens).astype(int)
        )
        sessions = self.corpus.offsets.searchsorted(places, "right") - 1
        return np.sort(self._times(places, sessions))

    def present(self) -> float:
        """Return the time of the newest events, less any that are far beyond the bulk of the log."""
        early, *late = self.quantiles([0.1, *np.linspace(0.9, PRESENT, 100)])
        return max(time for time in late if time - late[0] <= max(late[0] - early, YEAR))

    def blocks(self, size: int = 0) -> Iterator[Events]:
        """Yield whole owners, about `size` events at a time, or BLOCK if that is more."""
        if self.corpus.n_tokens <= BLOCK:
            yield self._whole
            return
        for owners in runs(offsets_of(self._lengths[self._order])[self._firsts], max(size, BLOCK)):
            yield self._events(self._order[self._firsts[owners.start] : self._firsts[owners.stop]])

    def time_share(self, n_events: int) -> float:
        """Return the share of the log's time, counted in events, that a `miniature` spans."""
        return min(n_events / self.corpus.n_tokens, 1) if self._later is None else 1

    def miniature(self, n_events: int) -> Events:
        """Return about so many events that stand for the log: the newest, or a sample of whole histories."""
        share = n_events / self.corpus.n_tokens
        if share >= 1:
            return self._whole
        if self._later is not None:
            return self._events(self._order[_scattered(self._owners[self._order] ** 2) < share])
        [since], lasts = self.quantiles([1 - share]), self.corpus.offsets[self._order + 1] - 1
        events = self._events(self._order[self._times(lasts, self._order) >= since])
        return events.take(events.times >= since)

    @lazy
    def _whole(self) -> Events:
        """Kept, since a short log is read several times."""
        return self._events(self._order)

    def _events(self, sessions: Offsets) -> Events:
        corpus = self.corpus
        places = Ragged.ranges(corpus.offsets[sessions], corpus.offsets[sessions + 1]).values
        each, items = sessions.repeat(self._lengths[sessions]), self._rows[corpus.tokens[places]]
        timelines = self._owners[each] if corpus.users is not None and corpus.users.cut else each
        times, weights = self._times(places, each), corpus.relative_weights(places)
        events = Events(
            items, times, weights, each, timelines, self._users[each], corpus.unordered and self.real
        )
        return events if items.min(initial=0) >= 0 else events.take(items >= 0)

    def _times(self, places: NDArray[Any], sessions: Offsets) -> Doubles:
        corpus = self.corpus
        if self.real and corpus.times is not None:
            return np.asarray(corpus.times[places] / 1e6)
        if self._later is None:
            return np.asarray(self._start + self._tick * (places + 1.0))
        to_end = self._to_end[sessions] if self.by_sessions else corpus.offsets[sessions + 1] - 1 - places
        later = self._later[to_end] + _scattered(self._owners[sessions]) * np.diff(self._later)[to_end]
        return np.asarray(self._start + self._tick * (corpus.n_tokens - later))


def _scattered(numbers: Offsets) -> Doubles:
    """Spread integers evenly over [0, 1), by the golden ratio."""
    return np.asarray((numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)) / 2**53)


def _repeat_share(corpus: Sequences) -> float:
    """Return the share of events that repeat an item of their sequence, among evenly spread sequences."""
    chosen = np.arange(0, len(corpus), corpus.n_tokens // SAMPLE + 1)
    starts = corpus.offsets[chosen]
    some = Ragged.slices(corpus.tokens, starts, np.minimum(corpus.offsets[chosen + 1], starts + SAMPLE))
    pairs = np.sort(packed(some.owners, some.values))
    return 1 - np.count_nonzero(changes(pairs)) / max(len(pairs), 1)
