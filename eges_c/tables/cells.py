"""Recover what text cannot mark: missing values, lists and numbers."""

import ast
import re
import unicodedata
import warnings
from collections import Counter
from contextlib import suppress

import numpy as np

from eges_c._util.text import plural
from eges_c.data.columns import FieldColumn, object_column
from eges_c.data.fields import FEW_NUMBERS, Cell, plain

_MISSING_WORDS = ("NULL", "null", "N/A", "n/a", "NaN", "nan")
_MISSING = re.compile("|".join(_MISSING_WORDS) + r"|<NA>|\[\]|#[A-Z/0]+[!?]|#N/A")  # as in #DIV/0!
# In lower case. "NA" and "None" may be a brand's name, but never a number or a time.
NO_VALUE = ("na", "none", *filter(str.islower, _MISSING_WORDS))
_NO_NUMBER = {*NO_VALUE, "-", "--", "?", "inf", "-inf", "infinity", "-infinity"}
_CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩]|USD|EUR|GBP|CHF|CAD|AUD|INR|CNY|JPY|Rs\.?"
_DIGITS = r"[-+]?(?:(?:0|[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|[1-9]\d*)(?:[{1}]\d+)?|[{1}]\d+)"
_STYLES = {
    mark: re.compile(
        rf"(?:{_CURRENCY})? ?({_DIGITS.format(group, mark)}(?:[eE][-+]?\d+)?)(?:\s?([^\d\s.,]{{1,4}}))?"
    )
    for mark, group in (".,", ",.")
}
_DECIMAL = re.compile(r"\d[.,\uff0e]\d")
_OUTLINE = re.compile(r"\d+(\.\d+)?")


def unmarked(cell: Cell, separator: str) -> Cell:
    """Read a database's word for a missing value, and a list as Python or JSON writes it."""
    if not isinstance(cell, str) or _MISSING.fullmatch(cell):
        return None if isinstance(cell, str) else cell
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            parts = object_column("", [ast.literal_eval(cell)]).cells
            return separator.join(str(part) for part in parts if part is not None) or None
    return cell


def with_numbers(column: FieldColumn, delimiter: str | None, asked: bool = False) -> FieldColumn:
    """Read a column's text as numbers, if it was `asked` for or they are prices or the like."""
    texts = [cell for cell in column.cells if isinstance(cell, str)]
    fractional = float in set(map(type, column.cells))
    if not texts or not (asked or fractional or any(_DECIMAL.search(text, 0, 40) for text in texts)):
        return column
    readings = (_numbers(column.cells, mark) for mark in (".," if asked or delimiter != "," else "."))
    numbers, odd = min(readings, key=lambda reading: len(reading[1]))
    distinct = set(numbers) - {None}
    many = len(distinct) > FEW_NUMBERS and float in set(map(type, distinct))
    if len(odd) > len(distinct):
        return column
    if not asked and (_is_outline(texts, many) or not (many or (delimiter and not odd))):
        return column
    if odd:
        count = int(np.isin(column.picks, odd).sum())
        fault = f"field {column.name!r} holds numbers, but {column.cells[odd[0]]!r:.40} is none"
        fault += f" ({plural(count, 'such cell')})"
        if not asked and count > len(column.picks) / 10:
            raise ValueError(
                f"{fault}: name it in numeric= to leave those out, or in lists= to keep all as text"
            )
        warnings.warn(f"{fault}: left out", stacklevel=2)
    return column._replace(cells=numbers, texts=column.cells)


def _is_outline(texts: list[str], many: bool) -> bool:
    """Tell codes such as 1.1 and 1.10 from numbers, which are all padded with zeros, or none."""
    if not all(map(_OUTLINE.fullmatch, texts)):
        return False
    tens = [text for text in texts if re.search(r"\.\d+0$", text)]
    if many:  # Typed prices may be so, but have cents such as .05, and do not count on from 1.9 to 1.10.
        cents = any(re.search(r"\.0\d", text) for text in texts)
        return not cents and any(text.endswith(".10") and text[:-2] + "9" in texts for text in tens)
    return bool(tens) and any(re.search(r"\.[1-9]$", text) for text in texts)


def _numbers(cells: list[Cell], mark: str) -> tuple[list[Cell], list[int]]:
    """Return the numbers that have this decimal mark and the commonest unit, and the places of other text."""
    numbers, units = cells.copy(), dict[int, str]()
    for at, cell in enumerate(cells):
        if isinstance(cell, str):
            numbers[at] = None
            if match := len(cell) < 80 and _STYLES[mark].fullmatch(unicodedata.normalize("NFKC", cell)):
                digits = match[1] if mark == "." else match[1].replace(".", "").replace(",", ".")
                digits = re.sub(r"[,\s']", "", digits)
                numbers[at] = int(digits) if digits.isdigit() else plain(float(digits))
                units[at] = match[2] or ""
    usual = max(sorted(counts := Counter(units.values())), key=counts.__getitem__, default="")
    odd = [
        at
        for at, cell in enumerate(cells)
        if isinstance(cell, str) and units.get(at) != usual and cell.lower() not in _NO_NUMBER
    ]
    for at in odd:
        numbers[at] = None
    return numbers, odd
