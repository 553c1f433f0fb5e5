"""Find the header of a CSV file, and rewrite the files that DuckDB's strict reader refuses.

DuckDB's own detection is never used: one ragged row makes it drop the others without a word.
"""

import csv
import io
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from eges_c.data.files import open_bytes
from eges_c.data.names import fold
from eges_c.errors import BadRowError

MAX_LINE = 2_000_000
MAX_COLUMNS = 4096
HEAD_LINES = 200
HEAD_CHARACTERS = 1 << 18
_UNDECODED = re.compile("[\ud800-\udfff]")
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
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n\0'):
            raise ValueError(f"delimiter must be one character, such as ';', not {self.delimiter!r}")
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


def _rows(text: Iterable[str], delimiter: str, skipped: int = 0, quoted: bool = True) -> Iterator[_Row]:
    """Yield the rows that hold anything. A broken one has no cells."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quoting)
    while True:
        start = skipped + reader.line_num
        try:
            if any(cells := [cell.strip() for cell in next(reader)]):
                yield _Row(start, skipped + reader.line_num, cells)
        except csv.Error:
            yield _Row(start, skipped + reader.line_num, [])
        except StopIteration:
            return


def find_layout(path: Path, dialect: Dialect) -> Layout:
    head: list[str] = []
    size = 0
    for line in islice(lines(path, dialect.encoding), HEAD_LINES):
        comment = line.startswith(("#", "%")) and dialect.bare and not any(map(str.strip, head))
        head.append("\n" if comment and '"' not in line else line)
        if (size := size + len(line)) > HEAD_CHARACTERS:
            break
    delimiters = dialect.delimiter or ",\t;|" + " " * dialect.bare
    readings = [(delimiter, rows) for delimiter in delimiters if (rows := _whole_rows(head, delimiter))]
    if not readings:
        raise ValueError(f"{path} is empty, or has no readable row in its first {HEAD_LINES} lines")
    delimiter, rows = max(readings, key=lambda reading: _merit(reading[1], dialect))
    if dialect.header:
        names, skip = list(dialect.header), 0
        if list(map(fold, rows[0].cells)) == list(map(fold, names)):
            skip = rows[0].stop
    elif dialect.bare and not _has_header(rows, dialect.known):
        names, skip = [f"column {at + 1}" for at in range(_width(rows[0].cells))], rows[0].start
    else:
        _, skip, cells = _header(rows, dialect.known)
        names = cells[: _width(cells)]
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"{path} has {len(names):,} columns, and at most {MAX_COLUMNS:,} are read")
    above, text = "".join(head[: max(skip - 1, 0)]), "".join(head)
    one_line_end = len({line[len(line.rstrip("\r\n")) :] for line in head} - {""}) <= 1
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


def _whole_rows(head: list[str], delimiter: str) -> list[_Row]:
    rows = list(_rows(head, delimiter))
    if delimiter == "\t" and not all(row.cells for row in rows):
        return list(_rows(head, delimiter, quoted=False))
    return [row for row in rows if row.cells]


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
    """Return the row with the most known names, or else the first that is as full as the data."""
    # pandas leaves the name of the first column empty.
    filled = [1 + sum(map(bool, row.cells[1:])) for row in rows]
    typical = statistics.median_low(filled[len(filled) // 2 :])
    first_full = next(row for row, count in zip(rows, filled, strict=True) if count >= typical)
    best = max(rows, key=lambda row: len(_hits(row, known)))
    hits = _hits(best, known)
    # One plain word, such as "product", below a full row is more likely a value than a name.
    sure = len(hits) > 1 or any(hit.endswith(("id", "sku")) and hit != "id" for hit in hits)
    return best if hits and (sure or best.start < first_full.start) else first_full


def _has_header(rows: list[_Row], known: frozenset[str]) -> bool:
    if len(_hits(_header(rows, known), known)) > 1:
        return True
    first, *others = ([bool(_NUMBER.fullmatch(cell)) for cell in row.cells] for row in rows)
    numeric = [all(column) for column in zip(*others, strict=False)]
    weighted = len(first) > 2 and numeric[2:3] == [True]
    return not any(first) and (weighted or (numeric[:2] == [True, True] and len(others) > 1))


def _data(path: Path, layout: Layout, encoding: str, quoted: bool = True) -> Iterator[_Row]:
    return _rows(islice(lines(path, encoding), layout.skip, None), layout.delimiter, layout.skip, quoted)


def tidy(path: Path, layout: Layout, dialect: Dialect, target: Path, quoted: bool = True) -> int:
    """Copy the data to `target` as plain CSV. Return how many bad lines were left out."""
    width, skipped = len(layout.names), 0
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for start, stop, cells in _data(path, layout, dialect.encoding, quoted):
            even = len(cells) == width + layout.padding
            # Spaces at the end of a line mean nothing, and a repeated header need not be padded as data is.
            spaced = layout.delimiter == " " and len(cells) >= width
            if (even or spaced or tuple(cells[:width]) == layout.names) and not any(cells[width:]):
                writer.writerow(cells[:width])
            elif not cells and quoted and layout.delimiter == "\t":
                break  # Many programs write tab-separated text with no quoting, where " is just a character.
            elif dialect.skip_bad_rows:
                skipped += stop - start
            else:
                error = ValueError if dialect.bare else BadRowError  # an edge list cannot skip rows
                raise error(f"{path}, line {start + 1}: {_fault(cells, layout)}. Mend the line")
        else:
            return skipped
    return tidy(path, layout, dialect, target, quoted=False)


def _fault(cells: list[str], layout: Layout) -> str:
    if not cells:
        return f"a quote is misplaced, or a cell has over {csv.field_size_limit():,} characters"
    ending = layout.delimiter * layout.padding
    padding = f", and its other rows end with {ending!r:.12}" if ending else ""
    return f"the row has {len(cells)} cells, but the table has {len(layout.names)} columns{padding}"


def find_line(path: Path, layout: Layout, encoding: str, column: int, text: str) -> int | None:
    """Return the number of the first line that has this text in this column."""
    rows = _data(path, layout, encoding)
    return next((row.start + 1 for row in rows if row.cells[column : column + 1] == [text]), None)
