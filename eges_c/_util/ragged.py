"""Many lists of different lengths in two flat arrays, as in a sparse matrix's CSR form."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eges_c._native.tokens import claim_places
from eges_c._util.arrays import Mask, Offsets, Rows, appended, inserted


class Ragged(NamedTuple):
    """List i is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: Offsets
    values: NDArray[Any]

    @classmethod
    def singles(cls, values: Rows) -> "Ragged":
        """Put each value in a list of its own."""
        return cls(np.arange(len(values) + 1), values)

    @classmethod
    def slices(cls, values: Rows, starts: Offsets, stops: Offsets) -> "Ragged":
        """Copy out `values[starts[i]:stops[i]]` for each i."""
        offsets, places = cls.ranges(starts, stops)
        return cls(offsets, values[places])

    @classmethod
    def ranges(cls, starts: Offsets, stops: Offsets) -> "Ragged":
        """List `range(starts[i], stops[i])` for each i."""
        offsets = offsets_of(stops - starts)
        places = np.repeat(starts - offsets[:-1], stops - starts)
        places += np.arange(len(places))
        return cls(offsets, places)

    @classmethod
    def grouped(cls, parts: list[Offsets], n_lists: int) -> "Ragged":
        """Turn `packed` pairs into lists of distinct, ascending values. Empties `parts`, to free memory."""
        pairs = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int64), *parts])
        parts.clear()
        pairs.sort()
        if (repeats := pairs[1:] == pairs[:-1]).any():
            pairs = pairs[np.append(True, ~repeats)]
        return cls(pairs.searchsorted(np.arange(n_lists + 1, dtype=np.int64) << 32), pairs.astype(np.int32))

    @property
    def n_lists(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Offsets:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def owners(self) -> Rows:
        """The list that each value is in."""
        return owners_of(self.offsets)

    def take(self, lists: NDArray[Any]) -> "Ragged":
        """Return the lists with these numbers, where -1 gives an empty one."""
        starts = self.offsets[lists]
        return self.slices(self.values, starts, np.where(lists < 0, starts, self.offsets[lists + 1]))

    def part(self, lists: slice) -> "Ragged":
        """Return some consecutive lists without a copy. Their offsets do not start at 0."""
        return Ragged(self.offsets[lists.start : lists.stop + 1], self.values)

    def inserted(self, at: int, new: "Ragged") -> "Ragged":
        """Return these lists with the new ones before list `at`."""
        start = self.offsets[at]
        later = np.append(start + new.offsets[1:], self.offsets[at + 1 :] + len(new.values))
        values = inserted(self.values, start, new.values) if len(new.values) else self.values
        return Ragged(appended(self.offsets[: at + 1], later), values)

    def keep(self, wanted: Mask) -> "Ragged":
        """Return the same lists with only the marked values."""
        return Ragged(self.offsets - np.flatnonzero(~wanted).searchsorted(self.offsets), self.values[wanted])

    def renumbered(self, rows: Rows) -> "Ragged":
        """Replace each value v by `rows[v]`, or leave it out if that is -1."""
        values = rows[self.values]
        return Ragged(self.offsets, values).keep(values >= 0)

    def inverted(self, n_values: int) -> "Ragged":
        """Return, for each value below `n_values`, the lists that hold it."""
        offsets = offsets_of(np.bincount(self.values, minlength=n_values))
        lists = np.empty(len(self.values), np.int32)
        lists[claim_places(self.values, offsets.copy())] = self.owners
        return Ragged(offsets, lists)


def packed(lists: NDArray[Any], values: Rows) -> Offsets:
    """Pack each list's number and value into one integer, which sorts by list and then by value."""
    pairs = lists.astype(np.int64)
    pairs <<= 32
    pairs |= values
    return pairs


def offsets_of(lengths: ArrayLike) -> Offsets:
    lengths = np.asarray(lengths, np.int64)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def owners_of(offsets: Offsets) -> Rows:
    return np.arange(len(offsets) - 1, dtype=np.int32).repeat(np.diff(offsets))


def are_offsets(offsets: Offsets, n_lists: int, n_values: int) -> bool:
    """Tell whether `offsets` cuts so many values into so many consecutive lists."""
    if offsets.shape != (n_lists + 1,) or n_lists < 0 or offsets[0] != 0 or offsets[-1] != n_values:
        return False
    return n_lists < 2 or bool((offsets[:-1] <= offsets[1:]).all())


def runs(offsets: Offsets, size: int) -> Iterator[slice]:
    """Group consecutive lists into runs of about `size` values."""
    first = 0
    while first < len(offsets) - 1:
        last = min(int(np.searchsorted(offsets, offsets[first] + size)), len(offsets) - 1)
        yield slice(first, last)
        first = last
