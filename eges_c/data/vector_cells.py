"""Recognise and check a column of vectors, whether its cells are lists, arrays or text."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from numbers import Real
from string import whitespace
from typing import Any, NamedTuple

import numpy as np

from eges_c._util.arrays import Floats, Offsets, Rows, spans
from eges_c._util.text import plural
from eges_c.data.codebook import BLOCK_NUMBERS, Directions, filling
from eges_c.data.fields import is_missing
from eges_c.data.names import fold
from eges_c.data.vocabulary import Key

LEAST_DIMENSIONS, MOST_DIMENSIONS = 8, 4096
GLANCE = 200  # cells
_NUMBER = r"(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|-?inf\w*|null|none)"
_OPENING = re.compile(
    rf"[\[{{(]+\s*{_NUMBER}[\s,;]+{_NUMBER}[\s,;\]}})]|(?:{_NUMBER}[\s,;|]+){{7}}{_NUMBER}", re.I
)
_SEPARATORS = "[]{}(),;|"
_TO_SPACES = str.maketrans(dict.fromkeys(_SEPARATORS, " "))
_NO_VECTOR = {"", "null", "none", "nan", "na", "n/a", "#n/a", "<na>", "\\n"}


ItemAt = Callable[[int], Key]  # names the item of a cell, for a message


class Vectors(NamedTuple):
    directions: Directions
    places: Rows  # for each cell, its row in `directions`, or -1 if it has no vector


class NumberLists(NamedTuple):
    """A column whose cells may be vectors."""

    lengths: Offsets  # 0 where a cell is missing
    blocks: Callable[[], Iterator[Floats]]  # the numbers of some whole cells at a time

    def are_vectors(self) -> bool:
        """Tell vectors from lists of values, such as tags that are numbered or a shoe's sizes."""
        given = self.lengths[self.lengths > 0]
        if not len(given) or given.max() < 2:
            return False
        even = given.min() == given.max()
        if not even and np.median(given) < LEAST_DIMENSIONS:
            return False
        step = 1 if even else 0.25
        return any((numbers[np.isfinite(numbers)] % step).any() for numbers in self.blocks())

    def vectors(self, name: str, item_at: ItemAt, n_dimensions: int | None) -> Vectors:
        """A vector of zeros has no direction, and counts as missing."""
        cells, places = np.flatnonzero(self.lengths), np.full(len(self.lengths), -1, np.int32)
        width = self._width(name, cells, item_at, n_dimensions)
        directions, done = np.empty((len(cells), width), np.int16), 0
        for numbers in self.blocks() if len(cells) else ():
            vectors = numbers.reshape(-1, width)
            if not (finite := np.isfinite(vectors).all(1)).all():
                item = item_at(cells[done + finite.argmin()])
                raise ValueError(
                    f"field {name!r}: the vector of item {item!r} holds NaN, infinity or something else that "
                    "is no number. Leave the cell empty if the item has no vector"
                )
            directions[done : done + len(vectors)] = filling(vectors, np.int16)
            done += len(vectors)
        if not (pointing := directions.any(1)).all():
            directions, cells = directions[pointing], cells[pointing]
        places[cells] = np.arange(len(cells))
        return Vectors(directions, places)

    def _width(self, name: str, cells: Offsets, item_at: ItemAt, known: int | None) -> int:
        lengths = self.lengths[cells]
        width = known or (int(np.bincount(lengths).argmax()) if len(cells) else LEAST_DIMENSIONS)
        hint = "leave it out with fields=, or name it in lists= if each number is a value, such as a size"
        if len(odd := cells[lengths != width]):
            item, length = item_at(odd[0]), int(self.lengths[odd[0]])
            if known:
                raise other_length(name, item, length, known)
            usual = item_at(cells[np.argmax(lengths == width)])
            raise ValueError(
                f"field {name!r}: the vector of item {item!r} has {plural(length, 'number')}, and that of "
                f"{usual!r} has {width:,}. Mend it, {hint}"
            )
        if not LEAST_DIMENSIONS <= width <= MOST_DIMENSIONS:
            raise ValueError(
                f"field {name!r} holds vectors of {width:,} numbers, and a vector has {LEAST_DIMENSIONS} to "
                f"{MOST_DIMENSIONS:,}: {hint}"
            )
        return width


def other_length(name: str, item: Key, length: int, known: int) -> ValueError:
    return ValueError(
        f"field {name!r}: the vector of item {item!r} has {plural(length, 'number')}, and the model's have "
        f"{known:,}: use the encoder that made those"
    )


@dataclass(frozen=True)
class VectorFields:
    """Which fields to read as vectors. Names are folded."""

    asked: dict[str, int | None] = field(default_factory=dict)  # with the length of a model's vectors
    barred: Collection[str] | None = ()  # of the others, those that are never vectors. None means all

    def may_hold(self, name: object) -> bool:
        return fold(name) in self.asked or (self.barred is not None and fold(name) not in self.barred)

    def read(self, name: object, lists: NumberLists, item_at: ItemAt) -> Vectors | None:
        """Return None if the column holds something else."""
        if fold(name) in self.asked or (self.may_hold(name) and lists.are_vectors()):
            return lists.vectors(str(name), item_at, self.asked.get(fold(name)))
        return None

    def read_cells(self, name: object, cells: Sequence[Any], item_at: ItemAt) -> Vectors | None:
        if fold(name) not in self.asked and not (self.may_hold(name) and _begin_with_numbers(cells)):
            return None
        given, lengths = [], np.zeros(len(cells), np.int64)
        for at, cell in enumerate(map(_content, cells)):
            if isinstance(cell, str) and " ... " in cell:
                raise ValueError(
                    f"field {name!r}: the vector of item {item_at(at)!r} was written without its middle, as "
                    "NumPy prints a long array. Save the table as Parquet, or write each vector's tolist()"
                )
            if cell is not None:
                given.append(cell)
                lengths[at] = len(cell.translate(_TO_SPACES).split() if isinstance(cell, str) else cell)
        step = BLOCK_NUMBERS // int(lengths.max(initial=1) or 1) + 1
        lists = NumberLists(lengths, lambda: (_numbers(given[span]) for span in spans(len(given), step)))
        return self.read(name, lists, item_at)


def _content(cell: Any) -> Any:
    """Return a cell as text or as a flat sequence, or None if it is missing."""
    if isinstance(cell, str):
        text = cell.strip(_SEPARATORS + whitespace)
        return None if len(text) < 5 and text.lower() in _NO_VECTOR else cell.strip()
    if hasattr(cell, "__array__") and np.ndim(cell):
        cell = np.ravel(cell)
    elif not isinstance(cell, list | tuple):
        return None if is_missing(cell) else [cell]
    if len(cell) == 1 and isinstance(cell[0], list | tuple | np.ndarray):  # as an encoder's batch of one is
        return _content(cell[0])
    return cell if len(cell) else None


def _begin_with_numbers(cells: Sequence[Any]) -> bool:
    """Tell whether a column is worth a closer look. One that is not costs no pass of its own."""
    some = [cell for cell in map(_content, cells[:: len(cells) // GLANCE + 1]) if cell is not None]
    some = some or list(islice((cell for cell in map(_content, cells) if cell is not None), GLANCE))
    openings = (
        _OPENING.match(cell) if isinstance(cell, str) else len(cell) > 1 and _is_number(cell[0])
        for cell in some
    )
    return 2 * sum(map(bool, openings)) >= len(some) > 0


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool | np.timedelta64)


def _numbers(cells: list[Any]) -> Floats:
    with np.errstate(over="ignore"):
        return np.concatenate([_parsed(cell) for cell in cells])


def _parsed(cell: Any) -> Floats:
    parts = cell.translate(_TO_SPACES).split() if isinstance(cell, str) else cell
    try:
        return np.asarray(parts, np.float32).reshape(len(parts))
    except (TypeError, ValueError, OverflowError):
        return np.full(len(parts), np.nan, np.float32)
