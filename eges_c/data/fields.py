"""The rules that turn the cells of one column of side information into values."""

import datetime
import math
import numbers
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice, pairwise
from typing import Any
from uuid import UUID

import numpy as np

from eges_c import defaults
from eges_c._util.arrays import Rows
from eges_c.data.codebook import Codebook
from eges_c.data.names import fold
from eges_c.data.vocabulary import Key

Cell = int | float | str | None
LISTS = (list, tuple, set, frozenset, np.ndarray)
FEW_NUMBERS = 20  # So few, such as star ratings, serve as they are.
_PROSE = re.compile(r"(item|product|movie|article)?(title|name|description)")
_WORD = re.compile(r"[^\s!-/:-@\[-`{-~\u2010-\u2027\u3001-\u3011]+")  # \w would cut at combining marks
# Chinese, Japanese and Thai put no spaces between words.
_UNSPACED = re.compile(
    r"([\u0e01-\u0e4e\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\U00020000-\U0003134f]+)"
)
MAX_WORDS = 64
_SPELLED = (datetime.date, datetime.time, datetime.timedelta, UUID)
_TRUTHS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def plain(value: Any) -> Cell:
    """Give a value the one spelling that it has in every kind of table; None if it is missing."""
    if isinstance(value, str):
        text = unicodedata.normalize("NFC", value).strip()
        return _TRUTHS.get(text, text) or None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return int(value)
    if is_missing(value):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, float | Decimal | numbers.Real):
        number = float(str(value) if isinstance(value, np.floating) else value)  # 4.1, not 4.099999904
        return None if not math.isfinite(number) else int(number) if number.is_integer() else number
    if isinstance(value, datetime.datetime):
        moment = value.astimezone(datetime.UTC) if value.tzinfo else value
        return moment.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, _SPELLED) or type(value).__name__ in ("Period", "Interval"):
        return str(value)
    if isinstance(value, bytes):
        return plain(value.decode(errors="backslashreplace"))
    raise TypeError(f"expected text, a number, a date or a flat list of those, not {value!r:.60}")


def _words(text: str) -> dict[str, None]:
    """Return the first distinct words: each one costs training time, and later ones say little."""
    words: dict[str, None] = {}
    for match in _WORD.finditer(unicodedata.normalize("NFKC", text).lower().replace("\0", " ")):
        if match[0].isascii():
            words[match[0]] = None
        else:
            for at, run in enumerate(_UNSPACED.split(match[0])):
                words |= dict.fromkeys(
                    map("".join, pairwise(run)) if at % 2 and len(run) > 1 else [run][: len(run)]
                )
        if len(words) >= MAX_WORDS:
            return dict.fromkeys(islice(words, MAX_WORDS))
    return words


@dataclass(frozen=True)
class Field:
    """A named field, which splits text on a separator or into words, bins numbers, holds vectors, or none."""

    name: str
    separator: str | None = None
    words: bool = False
    edges: tuple[float, ...] | None = None  # A bin includes its lower edge.
    every_word: bool = False  # the rule of format-1 files: no limit, and no pairs of characters
    codebook: Codebook | None = None

    @classmethod
    def inferred(
        cls,
        name: str,
        cells: Sequence[Cell],
        picks: Rows,
        bins: int = defaults.BINS,
        separator: str = defaults.SEPARATOR,
    ) -> "Field":
        """Choose the default rule for the column `cells[picks]`."""
        kinds = set(map(type, cells))
        if float in kinds and str not in kinds and len(set(cells) - {None}) > FEW_NUMBERS:
            return cls.binned(name, cells, picks, bins)
        if str in kinds and _PROSE.fullmatch(fold(name)):
            return cls(name, words=True)
        listed = str in kinds and any(separator in cell for cell in cells if isinstance(cell, str))
        return cls(name, separator if listed else None)

    @classmethod
    def binned(cls, name: str, cells: Sequence[Cell], picks: Rows, bins: int) -> "Field":
        """Cut the column `cells[picks]` at its quantiles."""
        column = np.array([cls(name)._number(cell) for cell in cells], np.float64)[picks]
        column = np.sort(column[~np.isnan(column)])
        if not len(column):
            return cls(name, edges=())
        cuts = column[np.arange(1, bins) * len(column) // bins]
        # A number that fills the first bins, such as a price of 0, still gets a bin to itself.
        lowest = np.searchsorted(column, column[0], "right")
        cuts = column[np.maximum(np.searchsorted(column, cuts), lowest)] if lowest < len(column) else cuts[:0]
        return cls(name, edges=tuple(np.unique(cuts).tolist()))

    @property
    def splits(self) -> bool:
        return self.words or self.separator is not None

    def parts(self, cell: Cell) -> list[Key]:
        """Return the values in one cell of a field that splits."""
        if not isinstance(cell, str):
            return [] if cell is None else [str(cell) if isinstance(cell, float) else cell]
        if self.words:
            return _WORD.findall(cell.lower()) if self.every_word else list(_words(cell))
        return [part for part in map(str.strip, cell.split(self.separator)) if part]

    def wholes(self, cells: Sequence[Cell]) -> list[Key | None]:
        """Return the value of each cell of a field that does not split."""
        if self.edges is None:
            return [str(cell) if isinstance(cell, float) else cell for cell in cells]
        labels = self._labels()
        known = dict(zip(labels, (-math.inf, *self.edges), strict=True))
        column = np.array([known[cell] if cell in known else self._number(cell) for cell in cells], float)
        chosen = np.where(np.isnan(column), -1, np.searchsorted(self.edges, column, "right"))
        return list(np.array([*labels, None], object)[chosen])

    def _labels(self) -> list[str]:
        edges = [str(plain(edge)) for edge in self.edges or ()]
        inner = [f"{low} to under {high}" for low, high in pairwise(edges)]
        return [f"under {edges[0]}", *inner, f"{edges[-1]} and over"] if edges else ["any"]

    def _number(self, cell: Cell) -> float:
        try:
            number = math.nan if cell is None else float(cell)
        except (ValueError, OverflowError):
            raise ValueError(f"field {self.name!r} holds binned numbers, and {cell!r} is not one") from None
        return number if math.isfinite(number) else math.nan
