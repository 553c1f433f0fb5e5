"""Vectors and attributes looked up by id: the container half of `KeyedVectors`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from eges_c._util.arrays import Floats, Rows, freeze, unit
from eges_c._util.checksums import MappedFile, mapped_file, require_intact
from eges_c.data.vocabulary import KEY_TYPES, Key, Vocabulary
from eges_c.search import Index, Rounded


def require_float32(dtype: DTypeLike) -> None:
    if np.dtype(dtype) != np.float32:
        raise ValueError(f"vectors are float32; for {np.dtype(dtype)}, convert a copy with vectors.astype()")


class VectorTable:
    """Ids with one float32 vector each. An integer is an id, never a row number."""

    _is_frozen = False
    _room: Floats
    _vectors: Floats  # the start of `_room`

    def __init__(self, vector_size: int, count: int = 0, dtype: DTypeLike = np.float32) -> None:
        """Make an empty table, with room for `count` vectors."""
        require_float32(dtype)
        self.take_over(np.zeros((count, vector_size), np.float32))
        self._vectors = self._room[:0]
        self.expandos: dict[str, NDArray[Any]] = {}
        self.vectors_lockf: Floats = np.ones(1, np.float32)
        self.former_rows: Rows | None = None  # after a sort, until a model has moved its own rows to match
        self._file: MappedFile | None = None
        self._use(Vocabulary())

    @classmethod
    def wrap(cls, vocabulary: Vocabulary, vectors: Floats, counts: NDArray[Any] | None = None) -> Self:
        """Take over the given arrays, without copying them."""
        if vectors.ndim != 2 or len(vectors) != len(vocabulary):
            raise ValueError(f"{len(vocabulary)} ids cannot have vectors of shape {vectors.shape}")
        table = cls(vectors.shape[1])
        table._use(vocabulary)
        table.take_over(vectors)
        table._file = mapped_file(vectors)
        if counts is not None:
            table.expandos["count"] = counts
        return table

    def take_over(self, vectors: ArrayLike) -> None:
        """Set `vectors` to an array that nobody else will write to."""
        self._check_changeable()
        self._room = self._vectors = np.asanyarray(vectors, np.float32)
        # Searches may use a rounded copy, but only while no array that can write to the vectors is abroad.
        self._abroad: WeakValueDictionary[int, Floats] = WeakValueDictionary()
        self._rounded: Rounded | None = None

    def _index(self) -> Index:
        if self._rounded is None and not self._abroad and self._vectors.strides[1:] == (4,):
            self._rounded = Rounded(self._vectors, normalize=True)
        return Index(self._vectors, normalize=True, rounded=self._rounded)

    def frozen(self, rounded: Rounded | None = None) -> Self:
        """Refuse every change from now on. A copy may change again."""
        self._rounded = rounded
        freeze(self._vectors, *self.expandos.values())
        self._is_frozen = True
        return self

    def _check_changeable(self) -> None:
        if self._is_frozen:
            raise TypeError(
                "a model's vectors follow from its weights, and cannot be changed: use model.add_items, "
                "or work on a copy, copy.deepcopy(model.wv)"
            )

    def _use(self, vocabulary: Vocabulary) -> None:
        self._check_changeable()
        self._vocabulary = vocabulary
        # A vocabulary is immutable, so new ids wait here, by their text, and adding one by one stays linear.
        self._added: dict[str, tuple[int, Key]] = {}
        self._index_to_key: list[Key] | None = None
        self._key_to_index: dict[Key, int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        require_intact(self._vectors)
        dropped = dict.fromkeys(("_index_to_key", "_key_to_index", "_file", "_abroad", "_rounded"))
        own = {
            "_vectors": self.vectors,
            "_room": None,
            "_added": dict(self._added),
            "expandos": dict(self.expandos),
        }
        return vars(self) | own | dropped | {"_is_frozen": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.vectors = self._vectors  # which a shallow copy shares

    def _require_intact(self) -> None:
        if self._file is not None:
            self._file.require_intact()

    @property
    def vocabulary(self) -> Vocabulary:
        self._require_intact()
        if added := self._added:  # Readers that race here come to the same result, so they need no lock.
            self._vocabulary = self._vocabulary.union(Vocabulary([key for _, key in added.values()]))
            self._added = {}
        return self._vocabulary

    @property
    def vectors(self) -> Floats:
        self._require_intact()
        if not self._vectors.flags.writeable:
            return self._vectors
        # Every view of this array keeps it alive, and so in `_abroad`.
        lent = self._abroad.setdefault(len(self._vectors), np.asarray(self._vectors.data))
        self._rounded = None
        return lent

    @vectors.setter
    def vectors(self, vectors: ArrayLike) -> None:
        self.take_over(vectors)
        self._abroad[len(self._vectors)] = self._vectors  # the giver may still write to it

    @property
    def vector_size(self) -> int:
        return int(self._vectors.shape[1])

    @property
    def index_to_key(self) -> list[Key]:
        if self._index_to_key is None:
            self._index_to_key = list(self.vocabulary)
        return self._index_to_key

    @index_to_key.setter
    def index_to_key(self, keys: Iterable[Key]) -> None:
        self._use(keys if isinstance(keys, Vocabulary) else Vocabulary(list(keys)))

    @property
    def key_to_index(self) -> dict[Key, int]:
        if self._key_to_index is None:
            self._key_to_index = {key: row for row, key in enumerate(self.index_to_key)}
        return self._key_to_index

    @key_to_index.setter
    def key_to_index(self, rows: Mapping[Key, int]) -> None:
        self.index_to_key = sorted(rows, key=rows.__getitem__)

    def __repr__(self) -> str:
        return f"{type(self).__name__}<vector_size={self.vector_size}, {len(self)} keys>"

    def __len__(self) -> int:
        return len(self._vocabulary) + len(self._added)

    def __iter__(self) -> Iterator[Key]:
        return iter(self.vocabulary)

    def __contains__(self, key: Any) -> bool:
        self._require_intact()
        return str(key) in self._added or key in self._vocabulary

    has_index_for = __contains__

    def get_index(self, key: Any, default: int | None = None) -> int:
        """Return an id's row, or `default`; without one, an unknown id is a KeyError."""
        self._require_intact()
        if self._added and (added := self._added.get(str(key))):
            return added[0]
        try:
            return self._vocabulary.row(key)
        except KeyError:
            if default is None:
                raise
            return default

    def __getitem__(self, keys: Key | Iterable[Key]) -> Floats:
        return (
            self.get_vector(keys)
            if isinstance(keys, KEY_TYPES)
            else self._vectors[self.vocabulary.known_rows(keys)]
        )

    def get_vector(self, key: Key, norm: bool = False) -> Floats:
        """Return an id's vector, read-only; with `norm`, at length 1."""
        vector: Floats = self._vectors[self.get_index(key)]
        vector = unit(vector) if norm else vector
        vector.setflags(write=False)
        return vector

    def get_normed_vectors(self) -> Floats:
        self._require_intact()
        return unit(self._vectors)

    @property
    def norms(self) -> Floats:
        return np.asarray(np.linalg.norm(self.vectors, axis=1))

    def fill_norms(self, force: bool = False) -> None:
        """Do nothing: norms are never cached, so they are always current."""

    def unit_normalize_all(self) -> None:
        self.take_over(self.get_normed_vectors())

    def init_sims(self, replace: bool = False) -> None:
        if replace:
            self.unit_normalize_all()

    def __setitem__(self, keys: Key | Iterable[Key], weights: ArrayLike) -> None:
        self.add_vectors(keys, weights, replace=True)

    def add_vector(self, key: Key, vector: ArrayLike) -> int:
        """Add one vector, unless its id has one, and return its row."""
        self.add_vectors(key, vector)
        return self.get_index(key)

    def add_vectors(
        self,
        keys: Key | Iterable[Key],
        weights: ArrayLike,
        extras: Mapping[str, ArrayLike] | None = None,
        replace: bool = False,
    ) -> None:
        """Append ids with their vectors and attributes. Known ids keep theirs, unless `replace`."""
        self._check_changeable()
        vectors = np.asarray(weights, np.float32)
        if isinstance(keys, KEY_TYPES):
            if vectors.shape == (self.vector_size,) and not extras:  # scripts do this in long loops
                before, row = len(self), self._admit_one(keys)
                self._grow()
                if replace or row == before:
                    self._vectors[row] = vectors
                return
            keys, vectors = [keys], vectors.reshape(1, -1)
        distinct, given = Vocabulary.encode(keys if isinstance(keys, np.ndarray) else list(keys))
        if vectors.shape != (len(given), self.vector_size) and (len(given) or vectors.size):
            raise ValueError(f"expected vectors of shape {len(given), self.vector_size}, not {vectors.shape}")
        columns = {name: np.asarray(values).reshape(len(given)) for name, values in (extras or {}).items()}
        if not len(given):
            return
        # Of an id given twice, the last vector counts when replacing, and otherwise the first.
        positions, order = np.empty(len(distinct), np.intp), slice(None, None, 1 if replace else -1)
        positions[given[order]] = np.arange(len(given))[order]
        before, rows = len(self), self._admit(distinct)
        if not replace:
            rows, positions = rows[rows >= before], positions[rows >= before]
        self._grow()
        self._vectors[rows] = vectors if len(positions) == len(vectors) else vectors[positions]
        for name, values in columns.items():
            self._column(name, values.dtype)[rows] = values[positions]

    def _admit(self, keys: Vocabulary) -> Rows:
        """Give new ids the next rows, and return the rows of all."""
        if len(keys) > len(self) // 64:
            self._use(self.vocabulary.union(keys))
            return self._vocabulary.rows(keys)
        return np.array([self._admit_one(key) for key in keys], np.int32)

    def _admit_one(self, key: Any) -> int:
        if (row := self.get_index(key, -1)) < 0:
            row, key = len(self), str(key) if isinstance(key, str) else int(key)
            self._added[str(key)] = row, key
            if self._index_to_key is not None:
                self._index_to_key.append(key)
            if self._key_to_index is not None:
                self._key_to_index[key] = row
        return row

    def _grow(self) -> None:
        if len(self) > len(self._room) or not self._room.flags.writeable:
            room = np.zeros((max(len(self), len(self._vectors) * 5 // 4), self.vector_size), np.float32)
            room[: len(self._vectors)] = self._vectors
            self.take_over(room)
        self._vectors, self._rounded = self._room[: len(self)], None

    def _column(self, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return an attribute's array, with a place for every id and able to hold values of `dtype`."""
        dtype = dtype if dtype.kind in "biuf" else np.dtype(object)
        column = self.expandos.get(name, np.zeros(0, dtype))
        dtype = np.promote_types(column.dtype, dtype)
        if len(column) < len(self) or column.dtype != dtype or not column.flags.writeable:
            column = np.concatenate([column, np.zeros(max(len(self._room), len(self)) - len(column), dtype)])
        self.expandos[name] = column
        return column

    def attribute(self, name: str) -> NDArray[Any]:
        """Return an attribute's value for each id."""
        column = self.expandos[name]
        return (column if len(column) >= len(self) else self._column(name, column.dtype))[: len(self)]

    def set_vecattr(self, key: Key, attr: str, val: Any) -> None:
        self._check_changeable()
        row = self.get_index(key)
        self._column(attr, np.asarray(val).dtype if np.isscalar(val) else np.dtype(object))[row] = val

    def get_vecattr(self, key: Key, attr: str) -> Any:
        """Return an attribute of an id, such as its "count"; 0 if only other ids were given one."""
        return self.attribute(attr)[self.get_index(key)]

    def lock_factors(self) -> Floats:
        """Return `vectors_lockf` for each id. A single factor holds for all, and later ids are unlocked."""
        given, factors = np.ravel(self.vectors_lockf), np.ones(len(self), np.float32)
        factors[: len(self) if len(given) == 1 else len(given)] = given[: len(self)]
        return factors

    def _falling(self, name: str) -> Rows:
        """Return the rows by a falling attribute, with ties in their order."""
        return (len(self) - 1 - np.argsort(self.attribute(name)[::-1], kind="stable"))[::-1].astype(np.int32)

    def sort_by_descending_frequency(self) -> None:
        """Put the ids in the order of falling "count", with their vectors and attributes."""
        if not len(self):
            return
        order = self._falling("count")
        self.take_over(self._vectors[order])
        self.expandos = {name: self.attribute(name)[order] for name in self.expandos}
        self.vectors_lockf = self.lock_factors()[order]
        earlier = order[:0] if self.former_rows is None else self.former_rows
        self.former_rows = np.append(earlier, np.arange(len(earlier), len(self), dtype=np.int32))[order]
        self._use(self.vocabulary.take(order))

    def vectors_for_all(
        self, keys: Iterable[Key], allow_inference: bool = True, copy_vecattrs: bool = False
    ) -> Self:
        """Return a new table of the known ids among `keys`, in their order. Nothing can be inferred."""
        rows = self.vocabulary.rows(Vocabulary.encode(list(keys))[0])
        rows = rows[rows >= 0]
        table = self.wrap(self.vocabulary.take(rows), self._vectors[rows], np.zeros(len(rows), np.int64))
        if copy_vecattrs:
            table.expandos = {name: self.attribute(name)[rows] for name in self.expandos}
        return table
