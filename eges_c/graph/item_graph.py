"""The item graph: which item follows which, and how often."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eges_c import defaults
from eges_c._util.arrays import Doubles, Rows, spans
from eges_c.data.corpus import Corpus, count_rows, rank_rows
from eges_c.data.files import source_name
from eges_c.data.log_marks import edge_marks
from eges_c.data.provenance import Lineage, Provenance, Reading
from eges_c.data.sentences import Sentences, as_corpus
from eges_c.data.vocabulary import Key, Vocabulary
from eges_c.graph.adjacency import BLOCK, Adjacency, Edges
from eges_c.graph.edges import as_edges
from eges_c.graph.origin import origin_of
from eges_c.graph.walks import Walks
from eges_c.settings import Settings


class ItemGraph:
    """A directed, weighted graph of items. Make one with `from_sessions` or `from_edges`."""

    def __init__(
        self, vocabulary: Vocabulary, adjacency: Adjacency, traffic: Doubles, origin: Provenance
    ) -> None:
        self.vocabulary, self._adjacency, self._traffic = vocabulary, adjacency, traffic
        self._origin = origin

    @classmethod
    def from_sessions(cls, sessions: Sentences) -> "ItemGraph":
        """Link each item to the next in its session, weighted by how often that happens."""
        corpus = as_corpus(sessions)
        order = corpus.ranked()
        order = order[corpus.counts[order] > 0]
        adjacency = _renumbered(lambda: _transitions(corpus), order, len(corpus.vocabulary))
        return cls(corpus.vocabulary.take(order), adjacency, corpus.traffic[order], origin_of(corpus))

    @classmethod
    def from_edges(cls, edges: Any, directed: bool = True) -> "ItemGraph":
        """Take `(source, target)` or `(source, target, weight)` rows, as a list, array, table or file.

        Repeated edges add up, and one of weight 0 is never walked. An item's popularity is the larger of
        the weights that reach it and leave it.
        """
        vocabulary, arrays = as_edges(edges)
        ends = (np.column_stack(block[:2]).reshape(-1) for block in _slices(arrays))
        order = rank_rows(*count_rows(ends, len(vocabulary)))
        adjacency = _renumbered(lambda: _walkable(arrays, directed), order, len(vocabulary))
        reading = Reading("edges" if directed else "undirected-edges")
        origin = Provenance(
            reading, absorbed=edge_marks(vocabulary, *arrays), lineage=Lineage(source_name(edges))
        )
        return cls(
            vocabulary.take(order), adjacency, np.maximum(adjacency.totals, adjacency.incoming()), origin
        )

    @property
    def n_nodes(self) -> int:
        return len(self.vocabulary)

    @property
    def n_edges(self) -> int:
        """Distinct directed edges; an undirected edge counts both ways."""
        return len(self._adjacency.targets)

    def __repr__(self) -> str:
        return f"<ItemGraph of {self.n_nodes:,} items and {self.n_edges:,} edges>"

    def neighbors(self, key: Key) -> dict[Key, float]:
        """Return the weight of each edge that leaves an item."""
        row, adjacency = self.vocabulary.row(key), self._adjacency
        edges = slice(*adjacency.offsets[row : row + 2])
        targets = self.vocabulary.keys(adjacency.targets[edges])
        return dict(zip(targets, adjacency.weights[edges].tolist(), strict=True))

    def walks(
        self,
        num_walks: int = defaults.NUM_WALKS,
        walk_length: int = defaults.WALK_LENGTH,
        p: float = defaults.WALK_BIAS,
        q: float = defaults.WALK_BIAS,
        seed: int = Settings.seed,
    ) -> Walks:
        """Return `num_walks` lazy, repeatable walks from each item. A walk stops early at a dead end.

        `walk_length` counts items, the first included. `p` and `q` are node2vec's: a small `p` favours going
        back, and a small `q` favours moving away. With both at 1 this is DeepWalk.
        """
        return Walks(
            self.vocabulary, self._adjacency, self._traffic, num_walks, walk_length, p, q, seed, self._origin
        )


def _renumbered(blocks: Callable[[], Iterator[Edges]], order: Rows, n_rows: int) -> Adjacency:
    # Numbering by popularity makes walks independent of the input's form, and keeps busy nodes together.
    nodes = np.empty(n_rows, np.int32)
    nodes[order] = np.arange(len(order))
    return Adjacency(len(order), lambda: ((nodes.take(s), nodes.take(t), w) for s, t, w in blocks()))


def _transitions(corpus: Corpus) -> Iterator[Edges]:
    for index in range(corpus.n_chunks(BLOCK)):
        tokens, offsets, first, last, strengths = corpus.chunk(index, BLOCK, 1, 0)
        followed = np.ones(len(tokens), np.bool_)
        followed[offsets[1:] - 1] = False
        places = first + np.flatnonzero(followed[first:last])
        weights = None if strengths is None else strengths[places].astype(float) * strengths[places + 1]
        yield tokens[places], tokens[places + 1], weights


def _slices(edges: Edges) -> Iterator[Edges]:
    return (_select(edges, span) for span in spans(len(edges[0]), BLOCK))


def _select(edges: Edges, which: Any) -> Edges:
    sources, targets, weights = edges
    return sources[which], targets[which], None if weights is None else weights[which]


def _walkable(edges: Edges, directed: bool) -> Iterator[Edges]:
    for block in _slices(edges):
        sources, targets, weights = block if block[2] is None else _select(block, block[2] > 0)
        yield sources, targets, weights
        if not directed:
            yield _select((targets, sources, weights), sources != targets)
