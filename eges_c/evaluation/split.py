"""Part a corpus into what is trained on and what must be predicted."""

from dataclasses import dataclass, replace

import numpy as np

from eges_c._util.arrays import Doubles, Mask, Offsets, Rows
from eges_c._util.checks import one_of
from eges_c._util.ragged import Ragged, owners_of
from eges_c.data.corpus import Corpus, Sequences
from eges_c.graph.item_graph import ItemGraph
from eges_c.graph.walks import Walks

HISTORY = 100  # the last events that a case remembers
CASES_A_SESSION = 10  # on average at most, so that no crawler decides the result
RECENT_SHARE = 0.1  # of the training events, for recent popularity
BLOCK = 10_000  # histories gathered at once


@dataclass(frozen=True)
class Cases:
    """Case i must predict `targets[i]` after history i, which is never empty."""

    histories: Ragged
    targets: Rows
    sessions: Offsets  # cases from one session are not independent

    def __len__(self) -> int:
        return len(self.targets)

    def renumbered(self, rows: Rows) -> "Cases":
        return Cases(self.histories.renumbered(rows), rows[self.targets], self.sessions)

    def where(self, wanted: Mask) -> "Cases":
        return Cases(self.histories.take(np.flatnonzero(wanted)), self.targets[wanted], self.sessions[wanted])


@dataclass(frozen=True)
class Split:
    """`cases` and `recent` are in rows of the whole corpus's vocabulary."""

    train: Corpus
    cases: Cases
    description: str
    recent: Doubles | None = None  # each item's events shortly before the cut


@dataclass(frozen=True)
class Splitter:
    test_share: float
    max_cases: int
    exclude_seen: bool
    rng: np.random.Generator

    def split(self, corpus: Corpus, how: str) -> Split:
        one_of("split", how, ("auto", "time", "last"))
        times = getattr(corpus, "times", None)
        timed = times is not None and times.min() < times.max()
        if how == "time" and not timed:
            raise ValueError("split='time' needs events at different real times, from read_events")
        if isinstance(corpus, Walks):
            return self._by_edges(corpus)
        assert isinstance(corpus, Sequences)
        return self._by_time(corpus, np.asarray(times)) if timed and how != "last" else self._by_last(corpus)

    def _by_time(self, corpus: Sequences, times: Offsets) -> Split:
        shares = (1 - self.test_share) * np.array([1 - RECENT_SHARE, 1])
        lately, cut = np.quantile(times, shares, method="higher")
        if cut == times.min():  # events at one moment stay on one side
            cut = times[times > cut].min()
        held = times >= cut
        recent = np.bincount(corpus.tokens[(times >= lately) & ~held], minlength=len(corpus.vocabulary))
        moment = str(np.datetime64(int(cut), "us").astype("datetime64[s]")).replace("T", " ")
        split = self._hold_out(corpus, held, f"by time: events from {moment} UTC on are held out")
        return replace(split, recent=recent.astype(float))

    def _by_last(self, corpus: Sequences) -> Split:
        # A session of two has no pair left without its last event, so most of those stay whole.
        lengths = np.diff(corpus.offsets)
        cut = (lengths > 2) | ((lengths == 2) & (self.rng.random(len(lengths)) < self.test_share))
        held = np.zeros(corpus.n_tokens, np.bool_)
        held[corpus.offsets[1:][cut] - 1] = True
        return self._hold_out(corpus, held, "leave-last-out: the last event of each session is held out")

    def _hold_out(self, corpus: Sequences, held: Mask, description: str) -> Split:
        tokens, places = np.asarray(corpus.tokens), np.flatnonzero(held)
        offsets = corpus.offsets - places.searchsorted(corpus.offsets)
        train = Sequences(corpus.vocabulary, tokens[~held], offsets[np.diff(offsets, prepend=-1) > 0])
        sessions = corpus.offsets.searchsorted(places, "right") - 1
        starts = np.maximum(corpus.offsets[sessions], places - HISTORY)
        drawn = self._draw(sessions, places > starts, tokens, starts, places, tokens[places])
        histories = Ragged.slices(tokens, starts[drawn], places[drawn])
        return Split(train, Cases(histories, tokens[places[drawn]], sessions[drawn]), description)

    def _by_edges(self, walks: Walks) -> Split:
        """Walks repeat their edges, so hold out edges, both ways at once, and walk what is left."""
        graph, keys = walks.adjacency, np.array(list(walks.vocabulary), object)
        sources, targets = owners_of(graph.offsets).astype(np.int64), graph.targets
        links, link_of = np.unique(link_keys(sources, targets), return_inverse=True)
        held = (self.rng.random(len(links)) < self.test_share)[link_of] & (sources != targets)
        kept = ~held
        rest = ItemGraph.from_edges(
            zip(keys[sources[kept]], keys[targets[kept]], graph.weights[kept], strict=True)
        )
        train = rest.walks(walks.num_walks, walks.walk_length, walks.p, walks.q, walks.seed)
        # A history is the items that the source is known to lead to, and then the source.
        ends = sources[kept].searchsorted(np.arange(len(keys)), "right")
        tokens = np.insert(targets[kept], ends, np.arange(len(keys)))
        bounds = np.append(0, ends + np.arange(len(keys)) + 1)
        sources, targets = sources[held], targets[held]
        stops = bounds[sources + 1]
        starts = np.maximum(bounds[sources], stops - HISTORY)
        drawn = self._draw(sources, stops > starts, tokens, starts, stops, targets)
        cases = Cases(Ragged.slices(tokens, starts[drawn], stops[drawn]), targets[drawn], sources[drawn])
        return Split(train, cases, f"by edges: {self.test_share:.0%} of the graph's links are held out")

    def _draw(
        self, sessions: Offsets, usable: Mask, tokens: Rows, starts: Offsets, stops: Offsets, targets: Rows
    ) -> Offsets:
        """Choose among the possible cases, whose histories are `tokens[starts[i]:stops[i]]`."""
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
        return drawn[: self.max_cases]


def link_keys(one: Rows | Offsets, other: Rows | Offsets) -> Offsets:
    """Return one integer for each pair of rows, whichever comes first."""
    keys: Offsets = np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other)
    return keys
