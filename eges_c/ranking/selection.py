"""Apply the rules inside the search. Every query and every export makes its lists here."""

from dataclasses import dataclass, replace

import numpy as np

from eges_c._native.capping import extend
from eges_c._util.arrays import Floats, Offsets, Rows, scrambled
from eges_c._util.ragged import Ragged
from eges_c.ranking.histories import Histories
from eges_c.ranking.method import Method, Scope
from eges_c.ranking.rules import IndexedRules
from eges_c.tuning import Scoring

SPARE = 32  # the fewest items that a search finds beyond the list's length, since caps will turn some down
COLD_DEPTH = 64  # the cold items that compete for a new slot


@dataclass(frozen=True)
class Selector:
    """It holds only arrays, so it can be sent to other machines."""

    method: Method
    rules: IndexedRules
    topn: int
    exclude_seen: bool
    scoring: Scoring

    def __call__(
        self, histories: Histories, workers: int | None, shortlist: Rows | None = None
    ) -> tuple[Rows, Floats]:
        """Return rows and scores, [histories, topn], best first. A short list ends in -1.

        A `shortlist` stands in for all allowed items in the search by vectors.
        """
        rules = self.rules
        scope = Scope(
            rules.allowed, rules.rows if shortlist is None else shortlist, self.exclude_seen, None, workers
        )
        if not rules.fields and not rules.new_slots:
            return self.method.top(histories, self.topn, scope)
        lists = _Lists(self, histories)
        if slots := min(rules.new_slots, self.topn):
            lists.fill(
                slots, slots + COLD_DEPTH, replace(scope, allowed=rules.cold[0], searched=rules.cold[1]), True
            )
        spare = max(self.topn, SPARE) if rules.fields and rules.fields.max_per else 0
        lists.fill(self.topn, self.topn + spare, scope, False)
        return lists.sorted()


class _Lists:
    def __init__(self, selector: Selector, histories: Histories) -> None:
        self.method, self.scoring, self.fields = selector.method, selector.scoring, selector.rules.fields
        self.histories, (offsets, items) = histories, histories.items
        self.anchors = np.append(items, np.int32(-1))[
            np.where(offsets[1:] > offsets[:-1], offsets[1:] - 1, -1)
        ]
        self.lengths = np.zeros(len(self.anchors), np.int32)
        self.rows = np.full((len(self.anchors), selector.topn), -1, np.int32)
        self.scores = np.full(self.rows.shape, -np.inf, np.float32)

    def fill(self, length: int, depth: int, scope: Scope, spread: bool) -> None:
        """Search, and take what the caps allow. A short list searches on, without its full values."""
        pending, n_served = np.flatnonzero(self.lengths < length), len(self.method.warm)
        nothing = Ragged(np.zeros(n_served + 1, np.int64), np.empty(0, np.int32)), np.empty(0, np.int32)
        held, caps = (self.fields.held, self.fields.caps) if self.fields else nothing
        while len(pending):
            rows, scores = self.method.top(self.histories.take(pending), depth, self._scope(scope, pending))
            if spread:
                rows, scores = self._spread(rows, scores, self.anchors[pending])
            extend(self.rows, self.scores, self.lengths, length, pending, rows, scores, *held, caps)
            pending = pending[(self.lengths[pending] < length) & (rows[:, -1] >= 0)]

    def _scope(self, scope: Scope, pending: Offsets) -> Scope:
        if not self.fields:
            return scope
        conditions = self.fields.conditions(self.anchors[pending], self.rows[pending, : self.lengths.max()])
        searched = self.fields.narrowed(scope.searched, len(self.method.warm), conditions)
        return replace(scope, searched=searched, conditions=conditions)

    def _spread(self, rows: Rows, scores: Floats, anchors: Rows) -> tuple[Rows, Floats]:
        """Reorder cold items, so that one which suits every list a little does not take all of their slots.

        Each is judged against its own appeal, and near ties fall by a lot that is fixed for each pair.
        """
        lots = scrambled((anchors[:, None].astype(np.int64) << 32 | rows).view(np.uint64)) / 2**64
        merits = self.method.sharpness * scores - self.method.appeal[rows]
        order = np.argsort(-(merits + self.scoring.slot_lottery * lots), kind="stable")
        return np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)

    def sorted(self) -> tuple[Rows, Floats]:
        order = np.lexsort((self.rows, -self.scores))
        return np.take_along_axis(self.rows, order, 1), np.take_along_axis(self.scores, order, 1)
