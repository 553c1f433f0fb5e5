"""Rank what comes next. docs/model.md gives the score as a formula."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from eges_c.arrays import Floats, Offsets, Rows
from eges_c.search import Index, top_k, top_k_mixed
from eges_c.serving import Serving
from eges_c.task import TEMPERATURE
from eges_c.vector_table import KEY_TYPES, unit
from eges_c.vocabulary import Key, as_list

Ranking = list[tuple[Key, float]]
History = Key | Iterable[Key]

COLD_TRUST = 0.7  # a cold query is a guess, so popularity counts for more
MIXED = 5  # the last items, which each propose what comes next
MIXED_WEIGHTS = (0.4 ** np.arange(MIXED)).astype(np.float32)
REMEMBERED = 20  # the last items, whose weighted mean is the history's taste
TASTE_WEIGHTS = (0.8 ** np.arange(REMEMBERED)).astype(np.float32)
OWN, TASTE = 0.8, 0.35  # each proposal leans toward that taste
BATCH = 4096  # histories whose queries are held at once


class Ranker:
    """Item u scores query . vectors[u] * scale[u] + bias[u] after a single item."""

    def __init__(self, serving: Serving) -> None:
        self.serving, self.cosine = serving, serving.weights.settings.cosine
        self.trust = np.where(serving.warm, np.float32(1), np.float32(COLD_TRUST))
        if self.cosine:
            # The scale undoes the evidence coordinate's part in the norm.
            self.index = Index(
                serving.vectors, np.sqrt(1 + serving.evidence**2), serving.bias, normalize=True
            )
            self.trust *= TEMPERATURE
        else:
            self.index = Index(serving.contexts, None, serving.bias)

    def queries(self, rows: Rows) -> Floats:
        scaled: Floats = self._learned(rows) * self.trust[rows][:, None]
        return scaled

    def item_vectors(self, rows: Rows) -> Floats:
        return self._learned(rows) if self.cosine else self.index.vectors[rows]

    def _learned(self, rows: Rows) -> Floats:
        vectors = self.serving.vectors[rows]
        vectors[:, self.serving.weights.n_learned :] = 0
        return unit(vectors) if self.cosine else vectors

    def allowed(
        self, candidates: History | None, exclude: History | None, where: Mapping[str, Any] | None
    ) -> Rows | None:
        """Return the rows that pass the filters, or None for all. Unknown ids are skipped."""
        if candidates is None and exclude is None and not where:
            return None
        if not isinstance(where, Mapping | None):
            raise TypeError(f"where is a dict such as {{'category': 'shoes'}}, not {where!r}")
        items = self.serving.items
        passes = np.full(len(items) + 1, candidates is None)  # unknown ids land in the last place
        for keys, verdict in (candidates, True), (exclude, False):
            if keys is not None:
                passes[items.rows([keys] if isinstance(keys, KEY_TYPES) else keys)] = verdict
        for field, value in (where or {}).items():
            passes[:-1] &= self.serving.inventory.side.having(field, value)[: len(items)]
        return np.flatnonzero(passes[:-1]).astype(np.int32)

    def recommend(
        self, histories: Iterable[History], topn: int, allowed: Rows | None, exclude_seen: bool, workers: int
    ) -> list[Ranking]:
        items, pending = self.serving.items, iter(histories)
        topn, rankings = min(topn, len(items if allowed is None else allowed)), []
        while batch := [_as_keys(history) for history in islice(pending, BATCH)]:
            rows, scores = self.top(*self._known(batch), topn, allowed, exclude_seen, workers)
            listed = rows >= 0
            pairs = zip(items.keys(rows[listed]), scores[listed].tolist(), strict=True)
            rankings += [list(islice(pairs, count)) for count in listed.sum(1).tolist()]
        return rankings

    def _known(self, histories: list[list[Key]]) -> tuple[Offsets, Rows]:
        rows = self.serving.items.rows(list(chain.from_iterable(histories)))
        offsets = np.array([0, *map(len, histories)]).cumsum()
        known = (rows >= 0).nonzero()[0]
        return (offsets, rows) if len(known) == len(rows) else (known.searchsorted(offsets), rows[known])

    def top(
        self, offsets: Offsets, seen: Rows, k: int, allowed: Rows | None, exclude_seen: bool, workers: int
    ) -> tuple[Rows, Floats]:
        """Rank for histories given as rows, `seen[offsets[i]:offsets[i + 1]]`. Short lists end in -1."""
        lengths = offsets[1:] - offsets[:-1]
        kinds = np.minimum(lengths, 2)
        if len(kinds) > 1 and kinds.min() != kinds.max():
            rows, scores = np.empty((len(kinds), k), np.int32), np.empty((len(kinds), k), np.float32)
            for alike in (kinds == kind for kind in np.unique(kinds)):
                part = np.append(0, lengths[alike].cumsum()), seen[np.repeat(alike, lengths)]
                rows[alike], scores[alike] = self.top(*part, k, allowed, exclude_seen, workers)
            return rows, scores
        excluded = (offsets, seen) if exclude_seen else None
        if kinds[0] == 2:
            mixture = self._mixture(offsets, seen, lengths)
            return top_k_mixed(self.index, *mixture, k, allowed=allowed, excluded=excluded, workers=workers)
        if kinds[0] == 1:
            return top_k(
                self.index, self.queries(seen), k, allowed=allowed, excluded=excluded, workers=workers
            )
        traffic = Index(self.serving.inventory.traffic[: len(self.trust), None])
        return top_k(traffic, np.ones((len(kinds), 1), np.float32), k, allowed=allowed, workers=workers)

    def _mixture(self, offsets: Offsets, seen: Rows, lengths: Offsets) -> tuple[Floats, Floats, Offsets]:
        """Return the queries of each history's last items, their weights, and where each history's begin."""
        owners, ages = (np.arange(REMEMBERED) < lengths[:, None]).nonzero()
        starts, mixed = (ages == 0).nonzero()[0], (ages < MIXED).nonzero()[0]
        queries, shares = self.queries(seen[offsets[1:][owners] - 1 - ages]), TASTE_WEIGHTS[ages, None]
        taste = np.add.reduceat(queries * shares, starts) / np.add.reduceat(shares, starts)
        owners = owners[mixed]
        groups = owners.searchsorted(np.arange(len(offsets)))
        return OWN * queries[mixed] + TASTE * taste[owners], MIXED_WEIGHTS[ages[mixed]], groups


def _as_keys(history: History) -> list[Key]:
    if type(history) is list:
        return history
    if isinstance(history, KEY_TYPES):
        return [history]
    if isinstance(history, bytes) or not isinstance(history, Iterable):
        raise TypeError(f"a history is an id or a list of ids, not {history!r}")
    return as_list(history)
