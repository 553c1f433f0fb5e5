"""Apply a field's rule to its column: which values there are, and which row holds which."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from eges_c._util.arrays import Rows
from eges_c._util.ragged import Ragged, offsets_of
from eges_c.data.codebook import SKETCH, Codebook, Sketches
from eges_c.data.columns import FieldColumn, ItemTable, factorise
from eges_c.data.fields import Cell, Field
from eges_c.data.vector_cells import other_length
from eges_c.data.vocabulary import Key, Vocabulary


def sketched(codebook: Codebook, column: FieldColumn, table: ItemTable) -> Sketches:
    """Return a sketch for each item."""
    sketches, name = np.zeros((len(table.items), SKETCH), np.int8), column.name
    if column.vectors is None or not len(column.vectors):
        if any(cell is not None for cell in column.cells):
            raise ValueError(f"field {name!r} holds vectors in the model: read it with vectors={name!r}")
        return sketches
    owners, length = table.owners[column.rows], column.vectors.shape[1]
    if length != codebook.n_dimensions:
        raise other_length(name, table.items[owners[0]], length, codebook.n_dimensions)
    sketches[owners] = by_row = codebook.sketches(column.vectors, column.picks)
    if len(table.owners) > len(table.items) and (differs := (sketches[owners] != by_row).any(1)).any():
        item = table.items[owners[differs.argmax()]]
        raise ValueError(
            f"item {item!r} is listed twice with different vectors in {name!r}: keep one row an item"
        )
    return sketches


def centres_of(codebook: Codebook, sketches: Sketches, owners: Rows) -> tuple[Vocabulary, Rows, Rows]:
    """Return the centres that are some row's nearest, and which row holds which of them."""
    rows = np.flatnonzero(sketches[owners].any(1)).astype(np.int32)
    nearest = codebook.nearest(sketches[owners[rows]])
    used = np.bincount(nearest.ravel(), minlength=len(codebook.centres)) > 0
    picks = (used.cumsum(dtype=np.int32) - 1)[nearest.ravel()]
    return Vocabulary(np.flatnonzero(used)), rows.repeat(nearest.shape[1]), picks


def values_of(field: Field, column: FieldColumn) -> tuple[Vocabulary, Rows, Rows]:
    """Return a column's values, and which row holds which of them."""
    if column.vectors is not None and len(column.vectors):
        raise ValueError(
            f"field {field.name!r} holds values in the model, and not vectors: name it in lists="
        )
    rows = np.arange(len(column.picks), dtype=np.int32) if column.rows is None else column.rows
    if field.splits:
        lengths: list[int] = []

        def parts(cell: Cell) -> list[Key]:
            lengths.append(len(found := field.parts(cell)))
            return found

        values, places = _sorted_values(chain.from_iterable(map(parts, column.cells)))
        picked = Ragged(offsets_of(lengths), places).take(column.picks)
        return values, rows.repeat(picked.lengths), picked.values
    values, places = _sorted_values(field.wholes(column.cells))
    picks = places[column.picks]
    return values, rows[picks >= 0], picks[picks >= 0]


def _sorted_values(values: Iterable[Key | None]) -> tuple[Vocabulary, Rows]:
    """Number values in the order of their text, which no order of rows or lists can change. None is -1."""
    distinct, picks = factorise(values)
    vocabulary, _ = Vocabulary.encode(sorted((value for value in distinct if value is not None), key=str))
    rows = vocabulary.rows(["" if value is None else value for value in distinct])
    return vocabulary, rows[picks]
