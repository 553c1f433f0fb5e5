"""The rules about field values that differ from list to list: `same`, `different` and `max_per`."""

from dataclasses import dataclass

import numpy as np

from eges_c._util.arrays import Mask, Offsets, Rows
from eges_c._util.lazy import lazy
from eges_c._util.ragged import Ragged, packed
from eges_c.data.side_info import SideInfo
from eges_c.search import Conditions

NO_CAP = np.iinfo(np.int32).max


@dataclass(frozen=True)
class FieldRules:
    """A missing value equals nothing: it passes every `different` and `max_per`, and no `same`."""

    same: frozenset[int]  # positions of fields
    different: frozenset[int]
    max_per: dict[int, int]
    field_of: Rows
    held: Ragged  # each item's values of those fields

    @classmethod
    def of(
        cls,
        side: SideInfo,
        same: set[int],
        different: set[int],
        max_per: dict[int, int],
        others: "FieldRules | None",
    ) -> "FieldRules":
        if others:
            same, different = same | others.same, different | others.different
            max_per = others.max_per | {at: min(n, others.max_per.get(at, n)) for at, n in max_per.items()}
        if both := same & different:
            raise ValueError(f"field {side.fields[min(both)].name!r} cannot be both the same and different")
        ruled = np.isin(side.field_of, [*same, *different, *max_per])
        return cls(
            frozenset(same), frozenset(different), max_per, side.field_of, side.held.keep(ruled[side.codes])
        )

    @lazy
    def caps(self) -> Rows:
        """How often a list may hold each value."""
        caps = np.full(len(self.field_of), NO_CAP, np.int32)
        for field, cap in self.max_per.items():
            caps[self.field_of == field] = min(cap, NO_CAP)
        return caps

    @lazy
    def _holders(self) -> Ragged:
        return self.held.inverted(len(self.field_of))

    def conditions(self, anchors: Rows, listed: Rows) -> Conditions:
        """Say what may join each list, which follows an anchor and holds these rows. -1 is no row."""
        own = self.held.take(anchors)
        wanted, apart = (
            own.keep(np.isin(self.field_of[own.values], list(fields)))
            for fields in (self.same, self.different)
        )
        taken = self.held.take(listed.ravel())
        pairs, counts = np.unique(
            packed(taken.owners // max(listed.shape[1], 1), taken.values), return_counts=True
        )
        banned = [pairs[counts >= self.caps[pairs.astype(np.int32)]], packed(apart.owners, apart.values)]
        n_fields = np.where(anchors < 0, 0, len(self.same)).astype(np.int32)
        return Conditions(self.held, self.field_of, wanted, n_fields, Ragged.grouped(banned, len(anchors)))

    def narrowed(self, rows: Rows | None, n_served: int, conditions: Conditions) -> Rows:
        """Leave out the rows, or for None the served ones, that fail the conditions of every list."""
        banned, counts = np.unique(conditions.banned.values, return_counts=True)
        passes = ~self._holding(banned[counts == conditions.banned.n_lists])
        wanted = np.unique(conditions.wanted.values)
        for field in self.same if conditions.n_fields.all() else ():
            passes &= self._holding(wanted[self.field_of[wanted] == field])
        return np.flatnonzero(passes[:n_served]).astype(np.int32) if rows is None else rows[passes[rows]]

    def order(self, items: Rows) -> Offsets:
        """Return an order of these items that brings equal values together, so that `narrowed` does much."""
        held, keys = self.held.take(items), []
        ranks = self._holders.lengths[held.values] << 32 | held.values
        for field in [*sorted(self.same), *sorted(self.different), *self.max_per]:
            mine, commonest = self.field_of[held.values] == field, np.full(len(items), -1)
            np.maximum.at(commonest, held.owners[mine], ranks[mine])
            keys.append(commonest)
        return np.lexsort(keys[::-1])

    def reach(self) -> float:
        """Return a bound on the share of all pairs that pass."""
        squares = (self._holders.lengths / self.held.n_lists) ** 2
        return min([1.0, *(squares[self.field_of == field].sum() for field in self.same)])

    def _holding(self, codes: Rows) -> Mask:
        mask = np.zeros(self.held.n_lists, np.bool_)
        mask[self._holders.take(codes).values] = True
        return mask
