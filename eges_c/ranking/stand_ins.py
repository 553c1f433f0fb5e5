"""A cold item has no counted partners, so it borrows those of warm items that are like it."""

from collections.abc import Iterable

import numpy as np

from eges_c._util.arrays import Floats, Rows, unit
from eges_c.data.codebook import Sketches
from eges_c.ranking.scorer import Scorer
from eges_c.search import Index, top_k
from eges_c.tuning import Reranking


class StandIns:
    """It leans toward popular items, whose partners are better known."""

    def __init__(self, scorer: Scorer, tuning: Reranking) -> None:
        self._tuning, self._lenders = tuning, scorer.popular(scorer.warm, tuning.lenders)
        bias = scorer.bias * np.float32(tuning.lender_popularity)
        self._index = Index(scorer.vectors, scorer.index.scale, bias, normalize=True)

    def of(
        self, scorer: Scorer, rows: Rows, sketches: Iterable[tuple[Sketches, float]], workers: int | None
    ) -> tuple[Rows, Floats]:
        """Return each row's stand-ins, or -1 if it is warm, with shares that sum to 1.

        `sketches` has each vector field's, with the field's weight.
        """
        cold, tuning = ~scorer.warm[rows], self._tuning
        count = min(tuning.stand_ins, len(self._lenders)) if cold.any() else 0
        found, shares = np.full((len(rows), count), -1, np.int32), np.zeros((len(rows), count), np.float32)
        if count:
            distinct, places = np.unique(rows[cold], return_inverse=True)
            queries = unit(scorer.queries(distinct)) * np.float32(tuning.lender_sharpness)
            near, scores = top_k(self._index, queries, count, allowed=self._lenders, workers=workers)
            for table, weight in sketches:
                scores += tuning.lender_likeness * weight * _cosines(table, distinct, near)
            odds = np.exp(scores - scores.max(1, keepdims=True))
            found[cold], shares[cold] = near[places], (odds / odds.sum(1, keepdims=True))[places]
        return found, shares


def _cosines(table: Sketches, rows: Rows, others: Rows) -> Floats:
    own, theirs = (unit(table[some.ravel()].astype(np.float32)) for some in (rows, others))
    return np.asarray((theirs.reshape(*others.shape, -1) * own[:, None]).sum(2))
