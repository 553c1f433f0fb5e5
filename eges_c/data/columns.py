"""Side information as it was given, column by column, before any field's rule is applied."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np

from eges_c._util.arrays import Rows
from eges_c._util.ragged import Ragged, offsets_of, owners_of
from eges_c.data.codebook import Directions
from eges_c.data.fields import LISTS, Cell, plain
from eges_c.data.vector_cells import VectorFields, Vectors
from eges_c.data.vocabulary import Key, Vocabulary


class FieldColumn(NamedTuple):
    """Row `rows[i]` holds `cells[picks[i]]`. Work on a cell is done once, however many rows hold it."""

    name: str
    cells: list[Cell]
    picks: Rows
    rows: Rows | None = None  # None: one pick a row, in order
    texts: list[Cell] | None = None  # the cells as written, if they were read as numbers
    vectors: Directions | None = None  # in a vector field, these take the place of `cells`

    @classmethod
    def of_vectors(cls, name: object, vectors: Vectors, picks: Rows | None = None) -> "FieldColumn":
        """`picks` gives each row's cell, unless they are one for one."""
        places = vectors.places if picks is None else vectors.places[picks]
        rows = np.flatnonzero(places >= 0).astype(np.int32)
        return cls(str(name), [], places[rows], rows, vectors=vectors.directions)


@dataclass(frozen=True, eq=False)
class ItemTable:
    """Row r of every column describes `items[owners[r]]`."""

    items: Vocabulary
    owners: Rows
    columns: list[FieldColumn]
    options: dict[str, Any] = field(default_factory=dict)  # of `read_items`, to read the next table alike
    queried: bool = False  # The query itself is never kept.

    def __iter__(self) -> Iterator[Any]:
        return iter((self.items, self.owners, self.columns))

    def sample(self, column: FieldColumn) -> Rows:
        """Return a column's picks without those of repeated rows, which must not shift a quantile."""
        if len(self.owners) == len(self.items):
            return column.picks
        first = np.diff(np.maximum.accumulate(self.owners), prepend=-1) > 0
        return column.picks[first if column.rows is None else first[column.rows]]

    def filled(self) -> "ItemTable":
        """Let an item's rows share their values: a shop's export has them on the first variant alone."""
        if len(self.owners) == len(self.items):
            return self
        return replace(self, columns=list(map(self._filled, self.columns)))

    def _filled(self, column: FieldColumn) -> FieldColumn:
        rows = np.arange(len(self.owners), dtype=np.int32) if column.rows is None else column.rows
        missing = [at for at, cell in enumerate(column.cells) if cell is None]
        given = ~np.isin(column.picks, missing)
        held = Ragged(offsets_of(np.bincount(rows[given], minlength=len(self.owners))), column.picks[given])
        donors = np.full(len(self.items), -1, np.int32)
        donors[self.owners[rows[given]]] = rows[given]
        held = held.take(np.where(held.lengths > 0, np.arange(len(self.owners)), donors[self.owners]))
        return column._replace(picks=held.values, rows=held.owners)


def factorise(values: Iterable[Any]) -> tuple[list[Any], Rows]:
    """Return the distinct values, and the place of each value among them."""
    places: defaultdict[Any, int] = defaultdict(count().__next__)
    picks = np.fromiter(map(places.__getitem__, values), np.int32)
    return list(places), picks


def column_of(name: object, distinct: Iterable[Any], picks: Rows, rows: Rows | None = None) -> FieldColumn:
    try:
        return FieldColumn(str(name), list(map(plain, distinct)), picks, rows)
    except TypeError as error:
        raise TypeError(f"field {name!r}: {error}") from None


def object_column(name: object, values: Sequence[Any]) -> FieldColumn:
    """Make a column of Python objects, any of which may be a list, or a list of lists."""
    rows, kinds = None, set(map(type, values))
    while any(issubclass(kind, LISTS) for kind in kinds):
        if kinds - {list, tuple}:
            values = list(map(_as_list, values))
        owners = owners_of(offsets_of(np.fromiter(map(len, values), np.int64)))
        rows = owners if rows is None else rows[owners]
        values = list(chain.from_iterable(values))
        kinds = set(map(type, values))
    mistakable = kinds & {bool, np.bool_} and kinds - {bool, np.bool_, type(None)}  # as keys, True is 1
    if mistakable or any(kind.__hash__ is None for kind in kinds):
        values = column_of(name, values, np.empty(0, np.int32)).cells
    return column_of(name, *factorise(values), rows)


def any_column(
    name: object, cells: Sequence[Any], picks: Rows | None, table: ItemTable, wanted: VectorFields
) -> FieldColumn:
    """Make a column of vectors or of values, whose row r holds `cells[picks[r]]`, or else `cells[r]`."""

    def item_at(cell: int) -> Key:
        return table.items[table.owners[cell if picks is None else np.argmax(picks == cell)]]

    if vectors := wanted.read_cells(name, cells, item_at):
        return FieldColumn.of_vectors(name, vectors, picks)
    return object_column(name, cells) if picks is None else column_of(name, cells, picks)


def _as_list(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ravel().tolist() if value.dtype.kind in "iuU" else list(value.ravel())
    return value if isinstance(value, LISTS) else (value,)


def from_mapping(records: Mapping[Any, Any], names: Sequence[str], wanted: VectorFields) -> ItemTable:
    """Read {item: {field: value}} or {item: (value, ...)}, whose first positions take `names`."""
    table = ItemTable(*Vocabulary.encode(list(records)), [])
    rows = list(records.values())
    kinds = set(map(type, rows)) - {type(None)}
    if all(issubclass(kind, Mapping) for kind in kinds):
        rows = [row or {} for row in rows]
        # The fullest record comes first, so that leaving out a missing value does not reorder the fields.
        keys = dict.fromkeys(chain(max(rows, key=len, default=()), chain.from_iterable(rows)))
        cells = ((key, list(map(methodcaller("get", key), rows))) for key in keys)
        return replace(table, columns=[any_column(*named, None, table, wanted) for named in cells])
    if not all(issubclass(kind, tuple | list | np.ndarray) for kind in kinds):
        shapes = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise TypeError(
            f"side_info must be {{item: {{field: value}}}} or {{item: (value, ...)}}, not {shapes}"
        )
    widths = sorted({len(row) for row in rows if row is not None})
    if len(widths) > 1:
        raise ValueError(
            f"side_info gives fields by position, but some items have {widths[0]} and some {widths[-1]}: "
            "write None for a missing value, and a list inside the tuple for several values"
        )
    rows = [(None,) * widths[0] if row is None else row for row in rows]
    names = [*names, *map(str, range(len(names), widths[0]))]
    cells = ((names[at], list(map(itemgetter(at), rows))) for at in range(widths[0]))
    return replace(table, columns=[any_column(*named, None, table, wanted) for named in cells])


def is_pandas(table: object) -> bool:
    return any(
        kind.__name__ == "DataFrame" and kind.__module__.startswith("pandas") for kind in type(table).mro()
    )


def with_index(frame: Any) -> Any:
    """Turn a pandas table's named index into its first columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def lacks_id(ids: Any) -> Any:
    return (ids.isna() if ids.dtype.kind in "iuf" else ids.isna() | ids.isin([""])).to_numpy()


def from_pandas(frame: Any, item: int, fields: Iterable[tuple[str, int]], wanted: VectorFields) -> ItemTable:
    """Read a pandas table, given the positions of its id column and of its fields."""
    ids = frame.iloc[:, item]
    if (missing := lacks_id(ids)).any():
        raise ValueError(f"row {missing.argmax() + 1} of the item table has no id in column {ids.name!r}")
    keys = ids.to_numpy()
    if keys.dtype.kind == "f":  # as a join or a gap since dropped leaves integers
        if (broken := (keys != keys.round()) | (abs(keys) >= 2 ** (np.finfo(keys.dtype).nmant + 1))).any():
            raise ValueError(f"column {ids.name!r} holds {keys[broken][0]}, which is not an exact id")
        keys = keys.astype(np.int64)
    table = ItemTable(*Vocabulary.encode(keys), [])
    columns = [any_column(name, *_series_cells(frame.iloc[:, at]), table, wanted) for name, at in fields]
    return replace(table, columns=columns)


def _series_cells(series: Any) -> tuple[Any, Rows | None]:
    if series.dtype == np.float16 or series.dtype == object or series.dtype.type is list:
        return list(series.to_numpy()), None  # which pandas cannot factorise
    picks, distinct = series.factorize(use_na_sentinel=False)
    return distinct.to_numpy() if distinct.dtype.kind == "f" else distinct.tolist(), picks.astype(np.int32)
