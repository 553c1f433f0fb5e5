"""Filters that depend on the query: a neighbour shares a value of some fields with it, and none of others."""

from collections.abc import Iterable, Mapping

import numpy as np

from eges_c._sieve import best_agreeing
from eges_c.arrays import Floats, Mask, Offsets, Rows
from eges_c.search import Index, all_scores
from eges_c.side_info import SideInfo

Fields = str | Iterable[str] | None
DIFFERENT, UNUSED = -1, -2
TABLE_VALUES = 2**19  # scores that are held at once, which should stay in cache


class Pairing:
    """A missing value equals nothing: it passes every `different` and no `same`."""

    @classmethod
    def of(cls, side: SideInfo, n_items: int, same: Fields, different: Fields) -> "Pairing | None":
        """Return the filter over the first `n_items` of `side`, or None if no field is named."""
        alike, apart = _positions(side, same), _positions(side, different)
        if both := set(alike) & set(apart):
            raise ValueError(f"field {side.fields[min(both)].name!r} cannot be both the same and different")
        return cls(side, n_items, alike, apart) if alike or apart else None

    def __init__(self, side: SideInfo, n_items: int, same: list[int], apart: list[int]) -> None:
        self.same, self.fields = same, same + apart
        roles = np.full(len(side.fields), UNUSED, np.int32)
        roles[self.same], roles[apart] = self.same, DIFFERENT
        self.field_starts, self.roles = side.field_starts, roles.repeat(np.diff(side.field_starts))
        places = np.flatnonzero((self.roles != UNUSED)[side.codes[: side.offsets[n_items]]])
        self.offsets, self.codes = places.searchsorted(side.offsets[: n_items + 1]), side.codes[places]
        self.owners = np.arange(n_items, dtype=np.int32).repeat(np.diff(self.offsets))
        self.holders = self.owners[self.codes.argsort(kind="stable")]
        self.holder_starts = np.append(0, np.bincount(self.codes, minlength=side.n_values).cumsum())

    def order(self, items: Rows) -> Offsets:
        """Return an order of these items that brings equal values together."""
        n_holders, keys = np.diff(self.holder_starts), []
        for field in self.fields:
            mine = self._in_field(self.codes, field)
            commonest = np.full(len(self.offsets) - 1, -1)
            np.maximum.at(commonest, self.owners[mine], (n_holders[self.codes] << 32 | self.codes)[mine])
            keys.append(commonest[items])
        return np.lexsort(keys[::-1])

    def reach(self) -> float:
        """Return a bound on the share of all pairs that pass."""
        squares = (np.diff(self.holder_starts) / (len(self.offsets) - 1)) ** 2
        return min([1.0, *(squares[self.roles == field].sum() for field in self.same)])

    def narrow(self, items: Rows, pool: Rows | None) -> tuple[Rows, bool]:
        """Drop rows that none of these items accepts, and tell whether they all accept all of the rest."""
        codes, counts = np.unique(_gather(self.offsets, self.codes, items), return_counts=True)
        common = counts == len(items)
        passes = ~self._holding(codes[common & (self.roles[codes] == DIFFERENT)])
        for field in self.same:
            passes &= self._holding(codes[self.roles[codes] == field])
        rows = np.flatnonzero(passes).astype(np.int32) if pool is None else pool[passes[pool]]
        return rows, bool(common.all())

    def top_k(self, index: Index, items: Rows, queries: Floats, k: int, pool: Rows) -> tuple[Rows, Floats]:
        """Search as `search.top_k` does, for each item's best others that pass."""
        step = -(-TABLE_VALUES // len(items))
        parts = (pool[start : start + step] for start in range(0, len(pool), step))
        tables = ((rows, all_scores(index, queries, allowed=rows, workers=1)) for rows in parts)
        return best_agreeing(tables, items, k, self.offsets, self.codes, self.roles, len(self.same))

    def _in_field(self, codes: Rows, field: int) -> Mask:
        return np.asarray((self.field_starts[field] <= codes) & (codes < self.field_starts[field + 1]))

    def _holding(self, codes: Rows) -> Mask:
        mask = np.zeros(len(self.offsets) - 1, np.bool_)
        mask[_gather(self.holder_starts, self.holders, codes)] = True
        return mask


def _gather(offsets: Offsets, values: Rows, lists: Rows) -> Rows:
    spans = zip(offsets[lists].tolist(), offsets[lists + 1].tolist(), strict=True)
    return np.concatenate([values[:0], *(values[start:stop] for start, stop in spans)])


def _positions(side: SideInfo, fields: Fields) -> list[int]:
    if isinstance(fields, Mapping) or not isinstance(fields, Iterable | None):
        raise TypeError(f"same and different name a field or a list of fields, not {fields!r}")
    positions = set()
    for name in [fields] if isinstance(fields, str) else () if fields is None else fields:
        if (position := side.find_field(name)) is None:
            side.having(name, [])  # raises the error that lists the fields
        else:
            positions.add(position)
    return sorted(positions)
