"""Find the header of a CSV file, and rewrite the text files that DuckDB's strict reader refuses.

DuckDB's own detection is never used: one ragged row makes it drop the others without a word.
"""

import csv
import io
import json
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from eges_c.data.files import HEAD_CHARACTERS, HEAD_LINES, open_bytes
from eges_c.data.names import fold
from eges_c.errors import BadRowError

MAX_LINE = 2_000_000
MAX_COLUMNS = 4096
_UNDECODED = re.compile("[\ud800-\udfff]")
_ESCAPE = re.compile(r'\\(["\\])')
_UNQUOTED = ("\t", "::")  # Many programs write such text with no quoting, so that " is just a character.
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Dialect:
    """What the caller knows of a text file."""

    known: frozenset[str]  # folded names that mark the header
    header: Sequence[str] = ()  # the names for a file that has no header
    delimiter: str | None = None
    encoding: str = "utf-8"
    skip_bad_rows: bool = False
    bare: bool = False  # an edge list, which may have no header and be separated by spaces

    def __post_init__(self) -> None:
        if self.delimiter == "\\t":  # as typed in a shell
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not re.fullmatch(r'[^"\r\n\0]{1,4}', self.delimiter):
            raise ValueError(f"delimiter must be one to four characters, such as ';', not {self.delimiter!r}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is unknown: try 'cp1252' or 'utf-16'") from None


class Layout(NamedTuple):
    delimiter: str
    names: tuple[str, ...]
    skip: int  # the lines before the data
    padding: int  # the empty cells that end every row, as trailing separators leave
    regular: bool = True  # False if DuckDB would misread the line ends, quotes or spacing


class _Row(NamedTuple):
    start: int  # the lines before it
    stop: int
    cells: list[str]


def lines(path: Path, encoding: str) -> Iterator[str]:
    with open_bytes(path) as raw, io.TextIOWrapper(raw, encoding, "surrogateescape", newline="") as file:  # type: ignore[type-var]
        number = 1
        with suppress(UnicodeError):
            while line := file.readline(MAX_LINE + 1):
                if len(line) > MAX_LINE:
                    raise ValueError(
                        f"{path}, line {number}: a line may have at most {MAX_LINE:,} characters"
                    )
                if (not line.isascii() and _UNDECODED.search(line)) or (number == 1 and "\0" in line):
                    break
                yield line.removeprefix("\ufeff")
                number += 1
            else:
                return
    raise ValueError(
        f"{path}, line {number}: this is not {encoding} text. Save the file as UTF-8, or name its encoding, "
        "as in encoding='cp1252' or encoding='utf-16'"
    )


def _rows(text: Iterable[str], delimiter: str, skipped: int = 0, escaped: bool = False) -> Iterator[_Row]:
    """Yield the rows that hold anything. A broken one has no cells."""
    taken: list[str] = []  # the lines of the current row
    text = iter(text)

    def tracked() -> Iterator[str]:
        for line in text:
            taken.append(line)
            yield line

    for cells in _parse(tracked(), delimiter):
        start, skipped = skipped, skipped + len(taken)
        if cells is None and not escaped and any('\\"' in line for line in taken):  # as Spark writes a quote
            rest = (_ESCAPE.sub(_unescaped, line) for line in chain(taken, text))
            yield from _rows(rest, delimiter, start, escaped=True)
            return
        if cells is not None and (len(taken) == 1 or not _are_rows(taken, delimiter, len(cells))):
            found = [_Row(start, skipped, cells)]
        else:  # A stray quote spoils no line but its own.
            found = [_Row(at, at + 1, _line_cells(line, delimiter)) for at, line in enumerate(taken, start)]
        yield from (row for row in found if not row.cells or any(row.cells))
        taken.clear()


def _parse(text: Iterable[str], delimiter: str) -> Iterator[list[str] | None]:
    """Yield each row's cells, or None if its quotes are wrong."""
    mark = delimiter if len(delimiter) == 1 else "\ud800"  # One character for `csv`, which no text holds.
    marked = text if mark == delimiter else (line.replace(delimiter, mark) for line in text)
    reader = csv.reader(marked, delimiter=mark, skipinitialspace=True, strict=True)
    while True:
        try:
            for cells in reader:
                yield [cell.replace(mark, delimiter).strip() for cell in cells] or [""]
            return
        except csv.Error:
            yield None


def _unescaped(match: re.Match[str]) -> str:
    return '""' if match[1] == '"' else match[1]


def _line_cells(line: str, delimiter: str) -> list[str]:
    plain = [cell.strip() for cell in line.split(delimiter)] if delimiter in _UNQUOTED else []
    return next(_parse([line], delimiter)) or plain


def _are_rows(taken: list[str], delimiter: str, width: int) -> bool:
    """Tell whether most lines between two quotes are rows in their own right, and not the text of a cell."""
    mark = re.escape(delimiter)
    if delimiter in _UNQUOTED:  # Prose has none of these, so the two quotes may be in any columns.
        width = max(line.count(delimiter) for line in (taken[0], taken[-1])) + 1
    elif re.search(f"{mark}(?! )", taken[0] + taken[-1]):
        mark += "(?! )"  # A space follows the commas of prose.
    whole = [len(re.split(mark, line)) == width for line in taken if line.strip()]
    return width > 1 and 2 * sum(whole) > len(whole)


def find_layout(path: Path, dialect: Dialect) -> Layout:
    head: list[str] = []
    size = 0
    for line in islice(lines(path, dialect.encoding), HEAD_LINES):
        comment = line.startswith(("#", "%")) and dialect.bare and not any(map(str.strip, head))
        head.append("\n" if comment and '"' not in line else line)
        if (size := size + len(line)) > HEAD_CHARACTERS:
            break
    text = "".join(head)
    marks = [*"\t;|", *[" "] * dialect.bare, *["::"] * ("::" in text.partition("\n")[0])]
    delimiters = (
        [dialect.delimiter] if dialect.delimiter else [",", *(mark for mark in marks if mark in text)]
    )
    readings = [
        (mark, rows) for mark in delimiters if (rows := [row for row in _rows(head, mark) if row.cells])
    ]
    if not readings:
        raise ValueError(f"{path} is empty, or has no readable row in its first {HEAD_LINES} lines")
    delimiter, rows = max(readings, key=lambda reading: _merit(reading[1], dialect))
    if dialect.header:
        names, skip = list(dialect.header), 0
        own = rows[0].cells[: _width(rows[0].cells)]  # The file may leave its last columns unnamed.
        if list(map(fold, own)) == list(map(fold, names[: max(len(own), 2)])):
            skip = rows[0].stop
    elif dialect.bare and not _has_header(rows, dialect.known):
        names, skip = [f"column {at + 1}" for at in range(_width(rows[0].cells))], rows[0].start
    else:
        _, skip, cells = _header(rows, dialect.known)
        names = cells[: _width(cells)]
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"{path} has {len(names):,} columns, and at most {MAX_COLUMNS:,} are read")
    above = "".join(head[: max(skip - 1, 0)])
    line_ends = {line[len(line.rstrip("\r\n")) :] for line in head}
    one_line_end = line_ends <= {"", "\n"} or line_ends <= {"", "\r\n"}
    regular = one_line_end and '"' not in above and f'{delimiter} "' not in text and delimiter.isascii()
    padding = _padding([row.cells for row in rows if row.start >= skip], len(names))
    regular = regular and padding < MAX_COLUMNS and not (delimiter == " " and "  " in text)
    return Layout(delimiter, tuple(names), skip, padding, regular)


def _padding(rows: list[list[str]], width: int) -> int:
    """Return the usual number of empty cells after the last column.

    A row with more is ragged: in `2,Red, big,` an unquoted comma may have pushed an empty cell out.
    """
    spares = [len(cells) - width for cells in rows if len(cells) >= width and not any(cells[width:])]
    return min(statistics.multimode(spares), default=0)


def _width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells) if cell) + 1


def _hits(row: _Row, known: frozenset[str]) -> set[str]:
    return {fold(cell) for cell in row.cells[:MAX_COLUMNS] if len(cell) < 200} & known


def _merit(rows: list[_Row], dialect: Dialect) -> tuple[int, bool, int, int]:
    """Rank a delimiter: by the known names that it uncovers, then by the rows that it cuts alike."""
    widths = [len(row.cells) for row in rows]
    usual = len(dialect.header) or max(statistics.multimode(widths))
    hits = len(_hits(_header(rows, dialect.known), dialect.known))
    return hits, usual > 1, widths.count(usual), usual


def _header(rows: list[_Row], known: frozenset[str]) -> _Row:
    """Return the first row that is as full as the data, unless another is unmistakably the header."""
    # pandas leaves the name of the first column empty.
    filled = [1 + sum(map(bool, row.cells[1:])) for row in rows]
    typical = statistics.median_low(filled[len(filled) // 2 :])
    first_full = next(row for row, count in zip(rows, filled, strict=True) if count >= typical)
    best = max(rows, key=lambda row: len(_hits(row, known)))
    hits, first = _hits(best, known), fold(best.cells[0])
    # Below a full row, a lone "Product ID", or plain words such as "product" and "Aid", may be values.
    compound = any(hit == "sku" or (hit.endswith("id") and len(hit) > 4) for hit in hits)
    if first in hits:
        sure = compound or len(hits) > 1
    else:
        set_apart = all(row.stop != best.start for row in rows)
        sure = compound and (set_apart or len(hits) > 1) and not re.search(r"\d", first)
    return best if hits and (sure or best.start < first_full.start) else first_full


def _has_header(rows: list[_Row], known: frozenset[str]) -> bool:
    if len(_hits(_header(rows, known), known)) > 1:
        return True
    first, *others = ([bool(_NUMBER.fullmatch(cell)) for cell in row.cells] for row in rows)
    numeric = [all(column) for column in zip(*others, strict=False)]
    weighted = len(first) > 2 and numeric[2:3] == [True]
    return not any(first) and (weighted or (numeric[:2] == [True, True] and len(others) > 1))


def _data(path: Path, layout: Layout, encoding: str) -> Iterator[_Row]:
    return _rows(islice(lines(path, encoding), layout.skip, None), layout.delimiter, layout.skip)


def tidy(path: Path, layout: Layout, dialect: Dialect, target: Path) -> int:
    """Copy the data to `target` as plain CSV. Return how many bad lines were left out."""
    width, skipped = len(layout.names), 0
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for start, stop, cells in _data(path, layout, dialect.encoding):
            # After an empty cell, a note in a spare column cannot be a value that a separator pushed out.
            even = len(cells) == width + layout.padding and not (layout.padding and cells[width])
            # Spaces at the end of a line mean nothing, and a repeated header need not be padded as data is.
            loose = (layout.delimiter == " " and len(cells) >= width) or tuple(cells[:width]) == layout.names
            if even or (loose and not any(cells[width:])):
                writer.writerow(cells[:width])
            elif dialect.skip_bad_rows:
                skipped += stop - start
            else:
                error = ValueError if dialect.bare else BadRowError  # an edge list cannot skip rows
                raise error(f"{path}, line {start + 1}: {_fault(cells, layout)}. Mend the line")
    return skipped


def _fault(cells: list[str], layout: Layout) -> str:
    if not cells:
        return f"a quote is misplaced, or a cell has over {csv.field_size_limit():,} characters"
    if len(cells) == len(layout.names) + layout.padding:
        return (
            f"the row has {cells[len(layout.names)]!r:.40} in a column with no name, which header= can give"
        )
    ending = layout.delimiter * layout.padding
    padding = f", and its other rows end with {ending!r:.12}" if ending else ""
    return f"the row has {len(cells)} cells, but the table has {len(layout.names)} columns{padding}"


def tidy_json(path: Path, dialect: Dialect, target: Path) -> int:
    """Copy a JSON file to `target` as UTF-8. Return how many broken lines were left out."""
    with open_bytes(path) as raw:
        start = raw.read(1 << 12).decode(dialect.encoding, "ignore").removeprefix("\ufeff")
    by_line, skipped = re.match(r'\s*\{ *["}]', start), 0
    with target.open("w", encoding="utf-8") as file:
        for number, line in enumerate(lines(path, dialect.encoding), 1):
            if not by_line or not line.strip() or _is_object(line):
                file.write(line)
            elif dialect.skip_bad_rows:
                skipped += 1
            else:
                raise BadRowError(f"{path}, line {number}: this is not a whole JSON object. Mend the line")
    return skipped


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def find_line(path: Path, layout: Layout, encoding: str, column: int, text: str) -> int | None:
    """Return the number of the first line that has this text in this column."""
    rows = _data(path, layout, encoding)
    return next((row.start + 1 for row in rows if row.cells[column : column + 1] == [text]), None)
