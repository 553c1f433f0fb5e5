"""Put values into words and columns, for people to read."""

import re
from collections.abc import Sequence

# Control characters, halves of surrogate pairs, and marks that would reverse the text that follows.
_UNSHOWABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def short(value: object, limit: int = 80) -> str:
    """Return a user's text as one line of bounded length."""
    line = _UNSHOWABLE.sub("\ufffd", " ".join(str(value).split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a line for each row, with the cells padded into columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
