"""Filters that depend on the query: a neighbour shares a value of some fields with it, and none of others."""

from collections.abc import Iterable, Mapping

import numpy as np

from eges_c._native.sieve import best_agreeing
from eges_c._util.arrays import Floats, Mask, Offsets, Rows, pieces
from eges_c._util.ragged import Ragged
from eges_c.data.side_info import SideInfo
from eges_c.vectors.search import Index, all_scores, top_k

Fields = str | Iterable[str] | None
DIFFERENT, UNUSED = -1, -2  # a value's role; that of a `same` field's value is the field's position
EXCLUDING = 30  # a list of excluded rows may be as long as the root of this many times the rows searched
TABLE_VALUES = 2**19  # scores that are held at once, which should stay in cache


class FieldFilter:
    """A missing value equals nothing: it passes every `different` and no `same`."""

    @classmethod
    def of(cls, side: SideInfo, n_items: int, same: Fields, different: Fields) -> "FieldFilter | None":
        """Return the filter over the first `n_items` of `side`, or None if no field is named."""
        alike, apart = _positions(side, same), _positions(side, different)
        if both := set(alike) & set(apart):
            raise ValueError(f"field {side.fields[min(both)].name!r} cannot be both the same and different")
        return cls(side, n_items, alike, apart) if alike or apart else None

    def __init__(self, side: SideInfo, n_items: int, same: list[int], apart: list[int]) -> None:
        self.same, self.fields = same, same + apart
        roles = np.full(len(side.fields), UNUSED, np.int32)
        roles[self.same], roles[apart] = self.same, DIFFERENT
        self.field_starts, self.roles = side.field_starts, roles[side.field_of]
        held = Ragged(side.offsets[: n_items + 1], side.codes[: side.offsets[n_items]])
        self.held = held.keep((self.roles != UNUSED)[held.values])  # each item's values of these fields
        self.holders = self.held.inverted(side.n_values)
        self.n_holders = self.holders.lengths

    def order(self, items: Rows) -> Offsets:
        """Return an order of these items that brings equal values together."""
        keys, codes, owners = [], self.held.values, self.held.owners
        for field in self.fields:
            mine = (self.field_starts[field] <= codes) & (codes < self.field_starts[field + 1])
            commonest = np.full(self.held.n_lists, -1)
            np.maximum.at(commonest, owners[mine], (self.n_holders[codes] << 32 | codes)[mine])
            keys.append(commonest[items])
        return np.lexsort(keys[::-1])

    def reach(self) -> float:
        """Return a bound on the share of all pairs that pass."""
        squares = (self.n_holders / self.held.n_lists) ** 2
        return min([1.0, *(squares[self.roles == field].sum() for field in self.same)])

    def top_k(
        self, index: Index, items: Rows, queries: Floats, k: int, pool: Rows | None, workers: int
    ) -> tuple[Rows, Floats]:
        """Search as `search.top_k` does, for each item's best others that pass."""
        codes, counts = np.unique(self.held.take(items).values, return_counts=True)
        common, apart = counts == len(items), self.roles[codes] == DIFFERENT
        passes = ~self._holding(codes[common & apart])
        for field in self.same:
            passes &= self._holding(codes[self.roles[codes] == field])
        pool = np.flatnonzero(passes).astype(np.int32) if pool is None else pool[passes[pool]]
        # What is left to check differs from item to item. The plain search is three times as fast as
        # the sieve, but reads a query's whole list of excluded rows for each good row that it meets.
        n_excluded = (self.n_holders[codes] * counts)[~common].sum() / len(items)
        if (common | apart).all() and n_excluded**2 <= EXCLUDING * len(pool):
            excluded = self._excluded(items, codes[~common])
            return top_k(index, queries, k, allowed=pool, excluded=excluded, workers=workers)
        parts = pieces(pool, -(-TABLE_VALUES // len(items)))
        tables = ((rows, all_scores(index, queries, allowed=rows, workers=workers)) for rows in parts)
        return best_agreeing(tables, items, k, *self.held, self.roles, len(self.same))

    def _excluded(self, items: Rows, banned: Rows) -> Ragged:
        """List for each item itself, and the holders of those of its values that are banned."""
        places, codes = self.held.take(items)
        ends, rows = self.holders.take(np.where(np.isin(codes, banned), codes, -1))
        return Ragged(ends[places] + np.arange(len(places)), np.insert(rows, ends[places[:-1]], items))

    def _holding(self, codes: Rows) -> Mask:
        mask = np.zeros(self.held.n_lists, np.bool_)
        mask[self.holders.take(codes).values] = True
        return mask


def _positions(side: SideInfo, fields: Fields) -> list[int]:
    if isinstance(fields, Mapping) or not isinstance(fields, Iterable | None):
        raise TypeError(f"same and different name a field or a list of fields, not {fields!r}")
    names = [fields] if isinstance(fields, str) else () if fields is None else fields
    return sorted(set(map(side.field_position, names)))
