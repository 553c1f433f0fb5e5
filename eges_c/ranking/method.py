"""What every way of ranking offers, so that one set of rules serves them all."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from eges_c._util.arrays import Floats, Mask, Offsets, Rows, pieces, unit
from eges_c._util.lazy import lazy
from eges_c._util.ragged import Ragged
from eges_c.ranking.histories import Histories
from eges_c.search import Conditions, Index, all_scores, top_k

PROBES = 256  # queries that stand for all
BLOCK = 4096  # items that are scored against them at once


@dataclass(frozen=True)
class Scope:
    """The items that one search may list."""

    allowed: Mask  # over the catalogue
    searched: (
        Rows | None
    )  # those that a search by vectors scans: the allowed, a part of them, or None for all
    exclude_seen: bool
    conditions: Conditions | None = None  # for each history
    workers: int | None = None

    def take(self, histories: Offsets) -> "Scope":
        return replace(self, conditions=self.conditions and self.conditions.take(histories))

    def search(self, index: Index, queries: Floats, k: int, excluded: Ragged | None) -> tuple[Rows, Floats]:
        return top_k(
            index,
            queries,
            k,
            allowed=self.searched,
            excluded=excluded,
            conditions=self.conditions,
            workers=self.workers,
        )


class Method(ABC):
    """After a single item, the best are near its `queries` in `index`."""

    index: Index
    warm: Mask
    sharpness: float = 1  # what turns a score into log-odds

    @abstractmethod
    def queries(self, rows: Rows) -> Floats: ...

    @abstractmethod
    def top(self, histories: Histories, k: int, scope: Scope) -> tuple[Rows, Floats]:
        """Return the best rows and their scores, [histories, k]. A short list ends in -1."""

    @lazy
    def appeal(self) -> Floats:
        """For each cold item, the log of its mean odds over all queries. It is 0 for the warm."""
        warm, appeal = np.flatnonzero(self.warm).astype(np.int32), np.zeros(len(self.warm), np.float32)
        if len(warm):
            queries = self.queries(warm[:: -(-len(warm) // PROBES)].copy())
            for cold in pieces(np.flatnonzero(~self.warm).astype(np.int32), BLOCK):
                odds = self.sharpness * all_scores(self.index, queries, allowed=cold, workers=1)
                top = odds.max(0)
                appeal[cold] = top + np.log(np.exp(odds - top).mean(0))
        return appeal


class Similarity(Method):
    """The cosine of `wv` vectors, to a single item."""

    def __init__(self, index: Index, warm: Mask, temperature: float) -> None:
        self.index, self.warm, self.sharpness = index, warm, temperature

    def queries(self, rows: Rows) -> Floats:
        return unit(self.index.vectors[rows])

    def top(self, histories: Histories, k: int, scope: Scope) -> tuple[Rows, Floats]:
        return scope.search(self.index, self.queries(histories.items.values), k, histories.items)
