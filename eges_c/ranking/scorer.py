"""Rank what comes next by vectors and popularity. docs/model.md gives the score as a formula."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._util.arrays import Floats, Mask, Offsets, Rows, unit
from eges_c._util.ragged import Ragged
from eges_c.data.weights import Weights
from eges_c.ranking.histories import Histories
from eges_c.ranking.method import Method, Scope
from eges_c.search import Index, top_k_mixed


class Scorer(Method):
    """After a single item, each item scores exactly as `index` says."""

    def __init__(
        self, weights: Weights, vectors: Floats, warm: Mask, bias: Floats, traffic: Floats, targets: Index
    ) -> None:
        """`targets` holds what queries are multiplied with: contexts, or the vectors at unit length."""
        self.scoring = scoring = weights.settings.scoring
        self.index, self.bias, self.traffic = replace(targets, bias=bias), bias, traffic
        self.vectors, self.warm, self.n_learned = vectors, warm, weights.n_learned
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

    def popular(self, among: Mask, count: int) -> Rows:
        """Return, in ascending order, at most so many of the marked rows: those with the highest bias."""
        rows = np.flatnonzero(among).astype(np.int32)
        return rows if len(rows) <= count else np.sort(rows[np.argpartition(-self.bias[rows], count)[:count]])

    def discounted(self, discount: Floats) -> "Scorer":
        """Return a copy that takes so much off each item's score."""
        other = copy.copy(self)
        vars(other).pop("appeal", None)
        other.bias = self.bias - discount
        other.index = replace(self.index, bias=other.bias)
        return other

    def top(self, histories: Histories, k: int, scope: Scope) -> tuple[Rows, Floats]:
        items = histories.items
        kinds = np.minimum(items.lengths, 2)  # no item, one, and several are each searched in their own way
        if len(kinds) > 1 and kinds.min() != kinds.max():
            return by_kind(self, kinds, histories, k, scope)
        if kinds[0] == 0:
            return scope.search(Index(self.traffic[:, None]), np.ones((len(kinds), 1), np.float32), k, None)
        excluded = items if scope.exclude_seen else None
        if kinds[0] == 1:
            return scope.search(self.index, self.queries(items.values), k, excluded)
        limits: dict[str, Any] = {
            "allowed": scope.searched,
            "excluded": excluded,
            "conditions": scope.conditions,
        }
        return top_k_mixed(self.index, *self._proposals(items), k, **limits, workers=scope.workers)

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


def by_kind(
    method: Method, kinds: NDArray[Any], histories: Histories, k: int, scope: Scope
) -> tuple[Rows, Floats]:
    """Rank the histories of each kind apart."""
    rows, scores = np.empty((len(kinds), k), np.int32), np.empty((len(kinds), k), np.float32)
    for alike in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds)):
        rows[alike], scores[alike] = method.top(histories.take(alike), k, scope.take(alike))
    return rows, scores
