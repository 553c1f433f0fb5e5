"""Distinct ids and their rows."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eges_c._native.ids import IdIndex, PackedIds, pack_integers, pack_sequences
from eges_c._util.arrays import Offsets, Rows, pieces, spans
from eges_c._util.lazy import lazy
from eges_c._util.ragged import are_offsets
from eges_c.data.files import is_table

Key = int | str
Keys = Key | Iterable[Key]
Ranking = list[tuple[Key, float]]
KEY_TYPES = (str, int, np.integer)
BLOCK = 1 << 16
FEW = 8  # ids that are quicker looked up one by one than packed
LAYOUT = {"text": np.uint8, "offsets": np.int64, "integral": np.uint8}


class Vocabulary:
    """An immutable list of distinct ids, with no Python object for each. 7 matches "7", and never "007"."""

    def __init__(self, keys: Iterable[Key] = ()) -> None:
        distinct, rows = self.encode(keys)
        if len(distinct) < len(rows):
            repeated = distinct[rows[np.argmax(rows != np.arange(len(rows)))]]
            raise ValueError(f"the id {repeated!r} is listed more than once")
        self._ids: PackedIds = distinct._ids

    @staticmethod
    def wrap(ids: PackedIds) -> "Vocabulary":
        """Share packed ids that are known to be distinct."""
        vocabulary = object.__new__(Vocabulary)
        vocabulary._ids = ids
        return vocabulary

    @staticmethod
    def encode(keys: Iterable[Key]) -> tuple["Vocabulary", Rows]:
        """Return the distinct keys in order of first appearance, and the row of every key."""
        index = IdIndex(PackedIds())
        rows = _find(index, keys, add=True)
        return Vocabulary.wrap(index.ids), rows

    @lazy
    def _index(self) -> IdIndex:
        return IdIndex(self._ids)

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[Key]:
        for span in spans(len(self), BLOCK):
            yield from self.keys(np.arange(span.start, span.stop))

    def __contains__(self, key: object) -> bool:
        index = self._index
        try:
            return index.find_one(key) >= 0
        except (TypeError, ValueError):
            return False

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocabulary):
            return NotImplemented
        return all(map(np.array_equal, self._ids.arrays(), other._ids.arrays()))

    def __getitem__(self, row: int | np.integer[Any]) -> Key:
        return self._ids.key(int(row))

    def __repr__(self) -> str:
        first = ", ".join(map(repr, self.examples(5)))
        return f"<Vocabulary of {len(self):,} ids: {first}{', ...' * (len(self) > 5)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary.from_arrays, (self.to_arrays(),)

    def row(self, key: Key) -> int:
        row = self._index.find_one(key)
        if row < 0:
            raise KeyError(f"unknown id {key!r}")
        return row

    def rows(self, keys: Iterable[Key]) -> Rows:
        """Return the row of each key, or -1 where it is unknown."""
        if type(keys) is list and len(keys) < FEW:
            return np.array(list(map(self._index.find_one, keys)), np.int32)
        return _find(self._index, keys, add=False)

    def known_rows(self, keys: Keys) -> Rows:
        """Return the rows of one id or several, where an unknown one is a KeyError."""
        rows = self.rows(listed := as_keys(keys))
        if (rows < 0).any():
            self.row(listed[rows.argmin()])
        return rows

    def examples(self, count: int = 3) -> list[Key]:
        """Return the first few ids, for a message."""
        return self.keys(range(min(count, len(self))))

    def keys(self, rows: ArrayLike) -> list[Key]:
        return self._ids.keys(_as_rows(rows))

    def take(self, rows: ArrayLike) -> "Vocabulary":
        """Return the ids of these distinct rows, in their order."""
        return Vocabulary.wrap(self._ids.take(_as_rows(rows)))

    def union(self, other: "Vocabulary") -> "Vocabulary":
        """Return these ids in their rows, followed by those that only `other` has."""
        if not len(other):
            return self
        index = self._index.branch()
        index.find(other._ids, add=True)
        both = Vocabulary.wrap(index.ids)
        vars(both)["_index"] = index
        return both

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the ids' UTF-8 `text`, the `offsets` into it, and which ids are `integral`."""
        return dict(zip(LAYOUT, self._ids.arrays(), strict=True))

    @staticmethod
    def from_arrays(arrays: Mapping[str, NDArray[Any]]) -> "Vocabulary":
        """Check and share the result of `to_arrays`. The first look-up refuses an id that is there twice."""
        if all(name in arrays and arrays[name].dtype == LAYOUT[name] for name in LAYOUT):
            text, offsets, integral = (np.require(arrays[name], None, ("C", "A")) for name in LAYOUT)
            if text.ndim == integral.ndim == 1 and are_offsets(offsets, len(integral), len(text)):
                ids = PackedIds(text, offsets, integral)
                if ids.well_formed() and _is_utf8(text):
                    return Vocabulary.wrap(ids)
        raise ValueError("the stored ids are damaged")


def _is_utf8(text: NDArray[np.uint8]) -> bool:
    try:
        str(text.data, "utf-8")
    except UnicodeDecodeError:
        return False
    return True


def _as_rows(rows: ArrayLike) -> Offsets:
    array = np.asarray(rows)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"rows are integers, not {array.dtype}")
    return array.astype(np.int64, copy=False)


def as_list(keys: Any) -> list[Any]:
    """Return ids as Python objects: Arrow's own scalars are no ids, and NumPy's are slow."""
    for method in ("tolist", "to_pylist", "to_list"):
        if hasattr(keys, method):
            return list(getattr(keys, method)())
    return list(keys)


def as_keys(keys: Keys) -> list[Key]:
    """Return one id, or any collection of them, as a list."""
    if type(keys) is list:
        return keys
    if isinstance(keys, KEY_TYPES):
        return [keys]
    if is_table(keys):  # Iterating over one gives its columns, or their names.
        raise TypeError("expected a list of ids, not a table: pass its column of ids, such as table['item']")
    if isinstance(keys, bytes) or not isinstance(keys, Iterable) or getattr(keys, "ndim", 1) != 1:
        raise TypeError(f"expected an id or a list of ids, not {keys!r:.80}")
    return as_list(keys)


def pack(keys: Iterable[Key]) -> Iterator[PackedIds]:
    """Yield the keys in blocks, each valid until the next."""
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        raise TypeError(f"expected a list of ids, not {keys!r:.80}")
    if isinstance(keys, Vocabulary):
        yield keys._ids
    elif type(keys) is np.ndarray and keys.ndim == 1 and keys.dtype.kind in "iu":
        for block in pieces(keys, BLOCK):
            yield pack_integers(block.astype(f"{keys.dtype.kind}8"))
    else:
        yield from (block for block, _ in pack_sequences(_batches(keys), as_list))


def _batches(keys: Iterable[Key]) -> Iterable[Iterable[Key]]:
    return iter(lambda: list(islice(keys, BLOCK)), []) if isinstance(keys, Iterator) else [keys]


def _find(index: IdIndex, keys: Iterable[Key], add: bool) -> Rows:
    return np.concatenate([np.empty(0, np.int32), *(index.find(block, add) for block in pack(keys))])
