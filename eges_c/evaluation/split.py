"""Part a corpus into what is trained on and what must be predicted."""

from dataclasses import dataclass

import numpy as np

from eges_c._native.tokens import shuffle_sets
from eges_c._util.arrays import Mask, Offsets, Rows
from eges_c._util.checks import one_of
from eges_c._util.ragged import Ragged, owners_of
from eges_c.counts.events import bounds
from eges_c.data.corpus import Corpus, Sequences
from eges_c.evaluation.cases import Cases
from eges_c.graph.item_graph import ItemGraph
from eges_c.graph.walks import Walks

HISTORY = 100  # the last events that a case remembers
CASES_A_SESSION = 10  # on average at most, so that no crawler decides the result
BLOCK = 10_000  # histories gathered at once


@dataclass(frozen=True)
class Split:
    """`cases` are in rows of the whole corpus's vocabulary."""

    train: Corpus
    cases: Cases
    description: str


@dataclass(frozen=True)
class Splitter:
    test_share: float
    max_cases: int
    exclude_seen: bool
    rng: np.random.Generator

    def split(self, corpus: Corpus, how: str) -> Split:
        """Make cases of single events."""
        one_of("split", how, ("auto", "time", "last"))
        times = _real_times(corpus)
        if how == "time" and times is None:
            raise ValueError("split='time' needs events at different real times, from read_events")
        if isinstance(corpus, Walks):
            return self._by_edges(corpus)
        assert isinstance(corpus, Sequences)
        timelines = self._timelines(corpus)
        held, description = self._lasts(timelines) if times is None or how == "last" else self._latest(times)
        return Split(corpus.keep(~held), self._next_cases(corpus, timelines, held), description)

    def every_event(self, corpus: Sequences) -> Cases:
        """Make cases from all over a log that is not trained on."""
        return self._next_cases(corpus, self._timelines(corpus), np.ones(corpus.n_tokens, np.bool_))

    def split_users(self, corpus: Corpus, how: str) -> Split:
        """Make a case of each user who has events on both sides of a moment."""
        if how not in ("auto", "time"):
            raise ValueError(f"task='user' splits by time, so split must be 'auto' or 'time', not {how!r}")
        if not isinstance(corpus, Sequences) or corpus.users is None:
            raise ValueError(
                "task='user' needs a log with a user column, as read_events(..., user=...) gives"
            )
        if (times := _real_times(corpus)) is None:
            raise ValueError("task='user' needs events at different real times, from read_events")
        held, description = self._latest(times)
        users = corpus.users.rows.astype(np.int64).repeat(np.diff(corpus.offsets))
        returning = np.isin(users, users[held & (users >= 0)])
        past = np.flatnonzero(returning & ~held)
        past = past[np.lexsort((times[past], users[past]))]
        later = np.flatnonzero(held & np.isin(users, users[past]))
        wanted = np.unique(users[later] << 32 | corpus.tokens[later])
        if self.exclude_seen:
            wanted = np.setdiff1d(wanted, users[past] << 32 | corpus.tokens[past])
        each = np.arange(len(corpus.users.ids) + 1)
        histories = Ragged(users[past].searchsorted(each), np.asarray(corpus.tokens[past]))
        targets = Ragged((wanted >> 32).searchsorted(each), wanted.astype(np.int32))
        drawn = self.rng.permutation(np.flatnonzero(targets.lengths))[: self.max_cases]
        return Split(
            corpus.keep(~held), Cases(histories.take(drawn), targets.take(drawn), drawn), description
        )

    def _timelines(self, corpus: Sequences) -> Ragged:
        """List the places of each session's events, or of each user's where only pauses part the sessions."""
        owners, users = np.arange(len(corpus)), corpus.users
        if users is not None and users.cut:
            owners = np.where(users.rows < 0, len(users.ids) + owners, users.rows)
        order = owners.argsort(kind="stable")
        offsets, places = Ragged.ranges(corpus.offsets[order], corpus.offsets[order + 1])
        if corpus.unordered and corpus.times is not None:
            places = shuffle_sets(corpus.times, corpus.offsets, int(self.rng.integers(1 << 62)))[places]
        return Ragged(offsets[bounds(owners[order])], places)

    def _latest(self, times: Offsets) -> tuple[Mask, str]:
        cut = np.quantile(times, 1 - self.test_share, method="higher")
        if cut == times.min():  # events at one moment stay on one side
            cut = times[times > cut].min()
        moment = str(np.datetime64(int(cut), "us").astype("datetime64[s]")).replace("T", " ")
        return times >= cut, f"by time: events from {moment} UTC on are held out"

    def _lasts(self, timelines: Ragged) -> tuple[Mask, str]:
        # A session of two has no pair left without its last event, so most of those stay whole.
        lengths = timelines.lengths
        cut = (lengths > 2) | ((lengths == 2) & (self.rng.random(len(lengths)) < self.test_share))
        held = np.zeros(len(timelines.values), np.bool_)
        held[timelines.values[timelines.offsets[1:][cut] - 1]] = True
        return held, "leave-last-out: the last event of each session is held out"

    def _next_cases(self, corpus: Sequences, timelines: Ragged, held: Mask) -> Cases:
        tokens, stops = np.asarray(corpus.tokens[timelines.values]), np.flatnonzero(held[timelines.values])
        owners = timelines.offsets.searchsorted(stops, "right") - 1
        starts = np.maximum(timelines.offsets[owners], stops - HISTORY)
        return self._draw(owners, tokens, starts, stops, tokens[stops])

    def _by_edges(self, walks: Walks) -> Split:
        """Walks repeat their edges, so hold out edges, both ways at once, and walk what is left."""
        graph, keys = walks.adjacency, np.array(list(walks.vocabulary), object)
        sources, targets = owners_of(graph.offsets).astype(np.int64), graph.targets
        links, link_of = np.unique(
            np.minimum(sources, targets) << 32 | np.maximum(sources, targets), return_inverse=True
        )
        held = (self.rng.random(len(links)) < self.test_share)[link_of] & (sources != targets)
        kept = ~held
        rest = ItemGraph.from_edges(
            zip(keys[sources[kept]], keys[targets[kept]], graph.weights[kept], strict=True)
        )
        train = rest.walks(walks.num_walks, walks.walk_length, walks.p, walks.q, walks.seed)
        # A history is the items that the source is known to lead to, and then the source.
        ends = sources[kept].searchsorted(np.arange(len(keys)), "right")
        tokens = np.insert(targets[kept], ends, np.arange(len(keys)))
        offsets = np.append(0, ends + np.arange(len(keys)) + 1)
        sources, targets = sources[held], targets[held]
        stops = offsets[sources + 1]
        starts = np.maximum(offsets[sources], stops - HISTORY)
        cases = self._draw(sources, tokens, starts, stops, targets)
        return Split(train, cases, f"by edges: {self.test_share:.0%} of the graph's links are held out")

    def _draw(self, sessions: Offsets, tokens: Rows, starts: Offsets, stops: Offsets, targets: Rows) -> Cases:
        """Choose among the possible cases, whose histories are `tokens[starts[i]:stops[i]]`."""
        usable = stops > starts
        session_cases = np.bincount(sessions, usable)[sessions]
        order = self.rng.permutation(
            np.flatnonzero(usable & (self.rng.random(len(session_cases)) * session_cases < CASES_A_SESSION))
        )
        drawn = order[:0]
        for first in range(0, len(order), BLOCK):
            some = order[first : first + BLOCK]
            if self.exclude_seen:  # no method may list a repeat, so none could hit it
                seen = Ragged.slices(tokens, starts[some], stops[some])
                repeats = seen.values == targets[some][seen.owners]
                some = some[~np.logical_or.reduceat(repeats, seen.offsets[:-1])]
            if len(drawn := np.append(drawn, some)) >= self.max_cases:
                break
        drawn = drawn[: self.max_cases]
        histories = Ragged.slices(tokens, starts[drawn], stops[drawn])
        return Cases(histories, Ragged.singles(targets[drawn]), sessions[drawn])


def _real_times(corpus: Corpus) -> Offsets | None:
    times = corpus.times if isinstance(corpus, Sequences) else None
    return times if times is not None and times.min() < times.max() else None
