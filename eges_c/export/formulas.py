"""Ids that a spreadsheet would run as formulas if they stood in a CSV file."""

import re

from eges_c.data.vocabulary import Vocabulary

CHOICES = ("refuse", "keep", "escape")
# Where `;` or a tab separates cells, our quotes do not hold, so a cell can start inside an id.
_CELL_START = r"(?:\A(?!-[0-9]+\Z)|(?<=[;\t\r\n]))"
_SIGN = r'[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20]'
FORMULA = re.compile(rf"\A[\t\r\n]|{_CELL_START}{_SIGN}")
# Apostrophes in front count too, so that escaping keeps ids distinct and can be undone.
ESCAPED = re.compile(rf"\A(?='*[\t\r\n])|{_CELL_START}(?='*{_SIGN})")


def refuse_formulas(ids: Vocabulary) -> None:
    if found := [key for key in ids if isinstance(key, str) and FORMULA.search(key)]:
        raise ValueError(
            f"a spreadsheet would run {len(found):,} of the ids as formulas, such as {found[0]!r:.60}. "
            "Export to .parquet, or choose formulas='keep' (ids unchanged, for programs) "
            "or formulas='escape' (with an apostrophe, for spreadsheets)"
        )


def escaped(ids: Vocabulary) -> Vocabulary:
    return Vocabulary(ESCAPED.sub("'", key) if isinstance(key, str) else key for key in ids)
