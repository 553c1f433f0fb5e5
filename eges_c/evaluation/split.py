"""Part a corpus into what is trained on and what must be predicted."""

from dataclasses import dataclass, replace

import numpy as np

from eges_c._util.arrays import Doubles, Mask, Offsets, Rows
from eges_c.data.corpus import Corpus, Sequences
from eges_c.graph.item_graph import ItemGraph
from eges_c.graph.walks import Walks

HISTORY = 100  # the last events that a case remembers
CASES_A_SESSION = 10  # on average at most, so that no crawler decides the result
RECENT_SHARE = 0.1  # of the training events, for recent popularity
BLOCK = 10_000  # histories gathered at once


@dataclass(frozen=True)
class Cases:
    """Case i must predict `targets[i]` after `seen[offsets[i]:offsets[i + 1]]`, which is never empty."""

    offsets: Offsets
    seen: Rows
    targets: Rows
    sessions: Offsets  # cases from one session are not independent

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def owners(self) -> Offsets:
        """The case of each entry of `seen`."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def renumbered(self, rows: Rows) -> "Cases":
        return replace(self, seen=rows[self.seen], targets=rows[self.targets])

    def where(self, wanted: Mask) -> "Cases":
        offsets = np.append(0, np.diff(self.offsets)[wanted].cumsum())
        return Cases(offsets, self.seen[wanted[self.owners]], self.targets[wanted], self.sessions[wanted])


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
        if how not in ("auto", "time", "last"):
            raise ValueError(f"split must be 'auto', 'time' or 'last', not {how!r}")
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
        split = self._holding(corpus, held, f"by time: events from {moment} UTC on are held out")
        return replace(split, recent=recent.astype(float))

    def _by_last(self, corpus: Sequences) -> Split:
        # A session of two has no pair left without its last event, so most of those stay whole.
        lengths = np.diff(corpus.offsets)
        cut = (lengths > 2) | ((lengths == 2) & (self.rng.random(len(lengths)) < self.test_share))
        held = np.zeros(corpus.n_tokens, np.bool_)
        held[corpus.offsets[1:][cut] - 1] = True
        return self._holding(corpus, held, "leave-last-out: the last event of each session is held out")

    def _holding(self, corpus: Sequences, held: Mask, description: str) -> Split:
        tokens, places = np.asarray(corpus.tokens), np.flatnonzero(held)
        offsets = corpus.offsets - places.searchsorted(corpus.offsets)
        train = Sequences(corpus.vocabulary, tokens[~held], offsets[np.diff(offsets, prepend=-1) > 0])
        sessions = corpus.offsets.searchsorted(places, "right") - 1
        starts = np.maximum(corpus.offsets[sessions], places - HISTORY)
        drawn = self._draw(sessions, places > starts, tokens, starts, places, tokens[places])
        offsets, seen = gather(tokens, starts[drawn], places[drawn])
        return Split(train, Cases(offsets, seen, tokens[places[drawn]], sessions[drawn]), description)

    def _by_edges(self, walks: Walks) -> Split:
        """Walks repeat their edges, so hold out edges, both ways at once, and walk what is left."""
        graph, keys = walks.adjacency, np.array(list(walks.vocabulary), object)
        sources, targets = np.repeat(np.arange(len(keys)), np.diff(graph.offsets)), graph.targets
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
        cases = Cases(*gather(tokens, starts[drawn], stops[drawn]), targets[drawn], sources[drawn])
        return Split(train, cases, f"by edges: {self.test_share:.0%} of the graph's links are held out")

    def _draw(
        self, sessions: Offsets, usable: Mask, tokens: Rows, starts: Offsets, stops: Offsets, targets: Rows
    ) -> Offsets:
        """Choose among the possible cases, whose histories are `tokens[starts[i]:stops[i]]`."""
        crowd = np.bincount(sessions, usable)[sessions]
        order = self.rng.permutation(
            np.flatnonzero(usable & (self.rng.random(len(crowd)) * crowd < CASES_A_SESSION))
        )
        drawn = order[:0]
        for first in range(0, len(order), BLOCK):
            some = order[first : first + BLOCK]
            if self.exclude_seen:  # no method may list a repeat, so none could hit it
                offsets, seen = gather(tokens, starts[some], stops[some])
                repeats = seen == np.repeat(targets[some], np.diff(offsets))
                some = some[~np.logical_or.reduceat(repeats, offsets[:-1])]
            if len(drawn := np.append(drawn, some)) >= self.max_cases:
                break
        return drawn[: self.max_cases]


def gather(tokens: Rows, starts: Offsets, stops: Offsets) -> tuple[Offsets, Rows]:
    """Return the slices `tokens[starts[i]:stops[i]]`, joined, and the offsets of each."""
    offsets = np.append(0, (stops - starts).cumsum())
    return offsets, tokens[np.repeat(starts - offsets[:-1], stops - starts) + np.arange(offsets[-1])]


def link_keys(one: Rows | Offsets, other: Rows | Offsets) -> Offsets:
    """Return one integer for each pair of rows, whichever comes first."""
    keys: Offsets = np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other)
    return keys
