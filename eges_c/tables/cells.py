"""Recover what a text file cannot mark: missing values, lists and numbers."""

import ast
import re
import unicodedata
from contextlib import suppress

from eges_c.data.fields import Cell, plain

_MISSING_WORDS = ("NULL", "null", "N/A", "n/a", "NaN", "nan")
_MISSING = re.compile("|".join(_MISSING_WORDS) + r"|<NA>|\[\]|#[A-Z/0]+[!?]|#N/A")  # as in #DIV/0!
# In lower case. "NA" and "None" may be a brand's name, but never a number or a time.
NO_VALUE = ("na", "none", *filter(str.islower, _MISSING_WORDS))
_NO_NUMBER = {*NO_VALUE, "-", "--", "?", "inf", "-inf", "infinity", "-infinity"}
_CURRENCY = "$€£¥₹₩"
_DIGITS = r"[-+]?(?:(?:0|[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|[1-9]\d*)(?:[{1}]\d+)?|[{1}]\d+)"
_STYLES = {
    mark: re.compile(
        rf"[{_CURRENCY}]? ?({_DIGITS.format(group, mark)}(?:[eE][-+]?\d+)?)(?:\s?([^\d\s.,]{{1,4}}))?"
    )
    for mark, group in (".,", ",.")
}


def unmarked(cell: Cell, separator: str) -> Cell:
    """Read a database's word for a missing value, and a list as Python or JSON writes it."""
    if not isinstance(cell, str) or _MISSING.fullmatch(cell):
        return None if isinstance(cell, str) else cell
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            parts = map(plain, ast.literal_eval(cell))
            return separator.join(str(part) for part in parts if part is not None) or None
    return cell


def as_numbers(cells: list[Cell], decimal_comma: bool) -> list[Cell] | None:
    """Return the cells as numbers, if all are numbers in one style and one unit."""
    for mark in ".," if decimal_comma else ".":
        numbers: list[Cell] = []
        units = set()
        for cell in cells:
            if not isinstance(cell, str):
                numbers.append(cell)
            elif match := _STYLES[mark].fullmatch(unicodedata.normalize("NFKC", cell)):
                digits = match[1] if mark == "." else match[1].replace(".", "").replace(",", ".")
                digits = re.sub(r"[,\s']", "", digits)
                numbers.append(int(digits) if digits.isdigit() and len(digits) < 40 else plain(float(digits)))
                units.add(match[2])
            elif cell.lower() in _NO_NUMBER:
                numbers.append(None)
            else:
                break
        else:
            return numbers if len(units) <= 1 else None
    return None
