"""DeepWalk and node2vec walks, made when they are needed and never stored."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eges_c._native.tokens import mark_paired
from eges_c._native.walk import walk
from eges_c._util.arrays import Doubles, Mask, Rows
from eges_c._util.checks import real_number, whole_number
from eges_c._util.lazy import lazy
from eges_c.data.corpus import LISTED, Chunk, Corpus, count_rows, digest
from eges_c.data.provenance import Provenance
from eges_c.data.vocabulary import Key, Vocabulary
from eges_c.graph.adjacency import Adjacency

MAX_WALKS = MAX_WALK_LENGTH = 1_000_000
BIASES = 1e-100, 1e100
PILOT_TOKENS = 1 << 21  # walked to estimate how often an epoch visits each item
PASS_TOKENS = 1 << 16  # walked at a time, outside training


class Walks(Corpus):
    """What `ItemGraph.walks` returns. Iterating gives the first epoch; later epochs train on fresh walks."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        adjacency: Adjacency,
        traffic: Doubles,
        num_walks: int,
        walk_length: int,
        p: float,
        q: float,
        seed: int,
        origin: Provenance,
    ) -> None:
        self.vocabulary, self.adjacency, self._traffic = vocabulary, adjacency, traffic
        self.num_walks = whole_number("num_walks", num_walks, 1, MAX_WALKS)
        self.walk_length = whole_number("walk_length", walk_length, 1, MAX_WALK_LENGTH)
        self.p, self.q = real_number("p", p, *BIASES), real_number("q", q, *BIASES)
        self.seed = whole_number("seed", seed)
        arguments = {name: getattr(self, name) for name in ("num_walks", "walk_length", "p", "q", "seed")}
        self.origin = replace(origin, walks=arguments)
        # Built once here, and not by every worker at the same time.
        _ = adjacency.choices, (self.p, self.q) != (1, 1) and adjacency.slots

    def __len__(self) -> int:
        return self.num_walks * len(self.vocabulary)

    def __iter__(self) -> Iterator[list[Key]]:
        for chunk in self._first_walks(len(self), LISTED):
            yield from self._lists(chunk.tokens, chunk.offsets)

    def __repr__(self) -> str:
        return f"<{len(self):,} walks of up to {self.walk_length} items, p={self.p:g}, q={self.q:g}>"

    @lazy
    def _tally(self) -> tuple[Doubles, Rows]:
        # Whole rounds, so that every node is counted; a small epoch is counted exactly.
        n_nodes = len(self.vocabulary)
        rounds = min(self.num_walks, 1 + PILOT_TOKENS // (self.walk_length * max(n_nodes, 1)))
        pilot = self._first_walks(rounds * n_nodes, PASS_TOKENS)
        counts, arrivals = count_rows((chunk.tokens for chunk in pilot), n_nodes)
        return counts * (self.num_walks / rounds), arrivals

    @property
    def n_tokens(self) -> int:
        return round(float(self.counts.sum()))

    @property
    def traffic(self) -> Doubles:
        return self._traffic

    def paired(self, keep: Mask) -> Mask:
        # An edge is not enough: a dead end that no walk reaches would be served untrained.
        keep = self._checked(keep)
        paired, possible = np.zeros_like(keep), np.count_nonzero(keep & self.adjacency.linked())
        for chunk in self._first_walks(len(self), max(PASS_TOKENS, len(keep) // 16)):
            if np.count_nonzero(paired) == possible:
                break
            mark_paired(chunk.tokens, chunk.offsets, keep, paired)
        return paired

    def n_chunks(self, size: int) -> int:
        return -(-len(self) // self._walks_in(size))

    def chunk(self, index: int, size: int, margin: int, epoch: int) -> Chunk:
        step = self._walks_in(size)
        return self._walk(index * step, min((index + 1) * step, len(self)), epoch)

    def fingerprint(self) -> str:
        settings = repr((self.num_walks, self.walk_length, self.p, self.q, self.seed)).encode()
        arrays = self.adjacency.offsets, self.adjacency.targets, self.adjacency.weights, self._traffic
        return digest(self.vocabulary, np.frombuffer(settings, np.uint8), *arrays)

    def _walks_in(self, size: int) -> int:
        return max(size // self.walk_length, 1)

    def _first_walks(self, count: int, size: int) -> Iterator[Chunk]:
        step = self._walks_in(size)
        return (self._walk(first, min(first + step, count), 0) for first in range(0, count, step))

    def _walk(self, first: int, stop: int, epoch: int) -> Chunk:
        seed = int.from_bytes(hashlib.sha256(f"{self.seed} {epoch}".encode()).digest()[:8])
        tokens, offsets = walk(self.adjacency, first, stop - first, self.walk_length, self.p, self.q, seed)
        return Chunk(tokens, offsets, 0, len(tokens))
