"""Rank what comes next by vectors and popularity. docs/model.md gives the score as a formula."""

from dataclasses import replace

import numpy as np

from eges_c._util.arrays import Floats, Mask, Offsets, Rows, unit
from eges_c._util.ragged import Ragged
from eges_c.data.weights import Weights
from eges_c.vectors.search import Index, top_k, top_k_mixed


class Scorer:
    """After a single item, each item scores as `index` says, for the first one's query."""

    def __init__(
        self, weights: Weights, vectors: Floats, warm: Mask, bias: Floats, traffic: Floats, targets: Index
    ) -> None:
        """`targets` holds what queries are multiplied with: contexts, or the vectors at unit length."""
        self.scoring = scoring = weights.settings.scoring
        self.index, self.bias, self._traffic = replace(targets, bias=bias), bias, Index(traffic[:, None])
        self.vectors, self.n_learned = vectors, weights.n_learned
        self.trust = np.where(warm, np.float32(1), np.float32(scoring.cold_trust))
        self.trust *= scoring.temperature if targets.normalize else 1
        self.proposer_weights = (scoring.proposer_decay ** np.arange(scoring.proposers)).astype(np.float32)
        self.taste_weights = (scoring.taste_decay ** np.arange(scoring.taste_items)).astype(np.float32)

    def queries(self, rows: Rows) -> Floats:
        scaled: Floats = self._learned(rows) * self.trust[rows][:, None]
        return scaled

    def targets(self, rows: Rows) -> Floats:
        """Return the vectors that queries are multiplied with."""
        return self._learned(rows) if self.index.normalize else self.index.vectors[rows]

    def _learned(self, rows: Rows) -> Floats:
        vectors = self.vectors[rows]
        vectors[:, self.n_learned :] = 0
        return unit(vectors) if self.index.normalize else vectors

    def top(
        self, histories: Ragged, k: int, allowed: Rows | None, exclude_seen: bool, workers: int | None
    ) -> tuple[Rows, Floats]:
        """Return the best rows and their scores, [histories, k]. A short list ends in -1."""
        kinds = np.minimum(
            histories.lengths, 2
        )  # no item, one, and several are each searched in their own way
        if len(kinds) > 1 and kinds.min() != kinds.max():
            rows, scores = np.empty((len(kinds), k), np.int32), np.empty((len(kinds), k), np.float32)
            for alike in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds)):
                rows[alike], scores[alike] = self.top(
                    histories.take(alike), k, allowed, exclude_seen, workers
                )
            return rows, scores
        if kinds[0] == 0:
            ones = np.ones((len(kinds), 1), np.float32)
            return top_k(self._traffic, ones, k, allowed=allowed, workers=workers)
        excluded = histories if exclude_seen else None
        if kinds[0] == 1:
            queries = self.queries(histories.values)
            return top_k(self.index, queries, k, allowed=allowed, excluded=excluded, workers=workers)
        proposals = self._proposals(histories)
        return top_k_mixed(self.index, *proposals, k, allowed=allowed, excluded=excluded, workers=workers)

    def _proposals(self, histories: Ragged) -> tuple[Floats, Floats, Offsets]:
        """Return the queries of each history's last items, their weights, and where each history's begin."""
        scoring = self.scoring
        owners, ages = (np.arange(scoring.taste_items) < histories.lengths[:, None]).nonzero()
        starts, proposing = (ages == 0).nonzero()[0], (ages < scoring.proposers).nonzero()[0]
        queries = self.queries(histories.values[histories.offsets[1:][owners] - 1 - ages])
        shares = self.taste_weights[ages, None]
        taste = np.add.reduceat(queries * shares, starts) / np.add.reduceat(shares, starts)
        owners = owners[proposing]
        leaning = scoring.proposer_share * queries[proposing] + scoring.taste_share * taste[owners]
        groups = owners.searchsorted(np.arange(len(histories.offsets)))
        return leaning, self.proposer_weights[ages[proposing]], groups
