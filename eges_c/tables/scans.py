"""Write the SQL that reads files of one format as one table."""

import codecs
import glob
import re
from collections.abc import Iterable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from eges_c.data.files import partitions
from eges_c.data.names import fold
from eges_c.tables.delimited import MAX_LINE, Dialect, Layout, find_layout, find_line, tidy, tidy_json
from eges_c.tables.query import identifier
from eges_c.tables.table import FRACTION, Table, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

ColumnKey = tuple[str, int]
_MOST_RUNS = 64  # A longer UNION takes longer to plan than its rows take to copy.
_SPACES = " \t\u00a0\u3000\ufeff"
_GUESSED_TYPE = re.compile(r"\b(DATE|TIME[A-Z_ ]*|UUID)(?=[\[,)]|$)|^JSON(?=(\[\])*$)")


class _Scan(NamedTuple):
    """How to read a file: SQL for each column, and the function that gives its rows."""

    names: tuple[str, ...]
    types: tuple[str, ...]
    cells: tuple[str, ...]
    function: str
    options: str = ""
    where: str = "true"


def open_relation(connection: "DuckDBPyConnection", label: str, sql: str, names: Iterable[str] = ()) -> Table:
    """Make the view `source` of a table or a subquery."""
    relation = connection.sql(f"FROM {sql}")
    aliases = [f"c{at}" for at in range(len(relation.columns))]
    cells = (f"{_usual(c, str(kind))} AS {c}" for c, kind in zip(aliases, relation.types, strict=True))
    connection.execute(
        f"CREATE OR REPLACE VIEW source AS SELECT {', '.join(cells)} FROM {sql} AS t({', '.join(aliases)})"
    )
    types = list(map(str, connection.sql("FROM source").types))
    return Table(connection, label, list(names) or relation.columns, types)


def _usual(cell: str, kind: str) -> str:
    """Give a cell a type that the readers know."""
    if kind == "BLOB[]":
        return f"[{_usual('b', 'BLOB')} FOR b IN {cell}]"
    if kind == "BLOB":  # Older writers store text so.
        return f"coalesce(try(decode({cell})), {cell}::VARCHAR)"
    return f"{cell}::{kind.replace('_NS', '')}" if kind.startswith("TIMESTAMPTZ_NS") else cell


class Files:
    """The files of a table. Columns are matched by name, and partitions fill those that a file lacks."""

    def __init__(self, label: str, kind: str, paths: list[Path], dialect: Dialect) -> None:
        self.label, self.kind, self.paths, self.dialect = label, kind, paths, dialect
        self.layouts = [find_layout(path, dialect) for path in paths if kind == "CSV"]
        is_utf8 = kind == "Parquet" or codecs.lookup(dialect.encoding).name == "utf-8"
        self.regular = is_utf8 and all(layout.regular for layout in self.layouts)

    def tidy(self, at: int, copy: Path) -> int:
        """Write a copy of a file that DuckDB can read. Return how many bad lines were left out."""
        if self.kind == "JSON":
            return tidy_json(self.paths[at], self.dialect, copy)
        return tidy(self.paths[at], self.layouts[at], self.dialect, copy)

    def open(self, connection: "DuckDBPyConnection", plain: list[Path], skipped: int | None = None) -> Table:
        """Read uncompressed forms of the files. `skipped` is given if `tidy` wrote them."""
        if self.kind == "CSV" and skipped is not None:  # A copy's cells are trimmed, but may be \N.
            scans = [_csv_scan(Layout(",", layout.names, 0, 0), {"\\"}) for layout in self.layouts]
        elif self.kind == "CSV":
            marks = _marks_in(plain)
            scans = [_csv_scan(layout, marks) for layout in self.layouts]
        elif self.kind == "JSON":
            scans = _json_scans(connection, plain)
        else:
            scans = [_parquet_scan(connection, path) for path in plain]
        selects, names = self._selects(scans, plain)
        table = open_relation(connection, self.label, _union(connection, selects), names)
        table.skipped = skipped or 0
        if self.layouts:
            table.delimiter, table.locate = self.layouts[0].delimiter, partial(self._locate, _keys(names))
        return table

    def _selects(self, scans: list[_Scan], plain: list[Path]) -> tuple[list[tuple[_Scan, str]], list[str]]:
        """Return a SELECT for each run of like files, and the names of the columns."""
        folders = partitions(self.label, self.paths)
        names: dict[ColumnKey, str] = {}
        for own in dict.fromkeys([*(scan.names for scan in scans), *map(tuple, folders)]):
            names |= {key: name for key, name in zip(_keys(own), own, strict=True) if key not in names}
        texts = {
            key
            for s in set(scans)
            for key, kind in zip(_keys(s.names), s.types, strict=True)
            if kind in ("VARCHAR", "BLOB")
        }
        mixed, selects = len({scan.types for scan in scans}) > 1, []
        for (scan, _), group in groupby(range(len(scans)), lambda at: (scans[at], list(folders[at]))):
            run = list(group)
            cells = {
                (fold(name), 0): f"{_list(folders[at][name] for at in run)}[file_index::BIGINT + 1]::VARCHAR"
                for name in folders[run[0]]
            }
            for key, cell, kind in zip(_keys(scan.names), scan.cells, scan.types, strict=True):
                cells[key] = _widened(cell, kind, key in texts) if mixed else cell
            if lacking := [
                name for key, name in names.items() if key not in cells and key[0] in self.dialect.known
            ]:
                raise ValueError(
                    f"{self.paths[run[0]]} lacks the column {lacking[0]!r}, which other files of "
                    f"{self.label} have: choose the files of one table with a glob"
                )
            columns = ", ".join(f"{cells.get(key, 'NULL')} AS c{at}" for at, key in enumerate(names))
            arguments = f"{_paths(plain[at] for at in run)}, hive_partitioning = false{scan.options}"
            selects.append((scan, f"SELECT {columns} FROM {scan.function}({arguments}) WHERE {scan.where}"))
        return selects, list(names.values())

    def _locate(self, columns: list[ColumnKey], at: int, text: str) -> str | None:
        key = columns[at]
        for path, layout in zip(self.paths, self.layouts, strict=True):
            keys = _keys(layout.names)
            if key in keys and (
                line := find_line(path, layout, self.dialect.encoding, keys.index(key), text)
            ):
                return f"{path}, line {line}"
        return None


def _union(connection: "DuckDBPyConnection", selects: list[tuple[_Scan, str]]) -> str:
    if len(selects) <= _MOST_RUNS:
        return f"({' UNION ALL '.join(select for _, select in selects)})"
    connection.execute(f"CREATE TABLE runs AS FROM ({' UNION ALL '.join(dict(selects).values())}) LIMIT 0")
    for _, select in selects:
        connection.execute(f"INSERT INTO runs {select}")
    return "runs"


def _marks_in(paths: list[Path]) -> set[str]:
    """Return the quotes, backslashes and spaces that files may hold, going by one byte of each."""
    found: set[str] = set()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(1 << 18):
                found |= {mark for mark in {'"', "\\", *_SPACES} - found if mark.encode()[0] in block}
    return found


def _keys(names: Iterable[str]) -> list[ColumnKey]:
    """Identify columns across files: by folded name, and by turn where a name is repeated."""
    folded = list(map(fold, names))
    return [(name, folded[:at].count(name)) for at, name in enumerate(folded)]


def _list(texts: Iterable[str | None]) -> str:
    return f"[{', '.join('NULL' if text is None else literal(text) for text in texts)}]"


def _paths(files: Iterable[Path]) -> str:
    return _list(glob.escape(str(file.absolute())) for file in files)


def _widened(cell: str, kind: str, as_text: bool) -> str:
    """Let a cell keep its meaning beside those of files in which its column has another type."""
    if not FRACTION.fullmatch(kind):
        return _usual(cell, kind)
    if as_text:
        text = rf"regexp_replace({cell}::VARCHAR, '^(-?\d{{1,15}})\.0+$', '\1')"
        return f"CASE WHEN NOT isnan({cell}) THEN {text} END"
    return f"{cell}::VARCHAR::DOUBLE" if kind == "FLOAT" else cell


def _parquet_scan(connection: "DuckDBPyConnection", path: Path) -> _Scan:
    found = connection.sql(f"FROM read_parquet({_paths([path])}, hive_partitioning = false)")
    cells = tuple(map(identifier, found.columns))
    return _Scan(tuple(found.columns), tuple(map(str, found.types)), cells, "read_parquet")


def _json_scans(connection: "DuckDBPyConnection", paths: list[Path]) -> list[_Scan]:
    """Give each key one type, found from all rows of all files."""
    files = f"{_paths(paths)}, hive_partitioning = false, compression = 'none'"
    found = connection.sql(
        f"FROM read_json({files}, sample_size = -1, union_by_name = true, "
        "map_inference_threshold = -1, field_appearance_threshold = 0)"
    )
    # Text stays text, since DuckDB would guess at dates.
    types = {
        name: _GUESSED_TYPE.sub("VARCHAR", str(kind))
        for name, kind in zip(found.columns, found.types, strict=True)
    }
    columns = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in types.items())
    options = f", compression = 'none', columns = {{{columns}}}"
    held = [set(types)]
    if len(paths) > 1:
        held = [set() for _ in paths]
        keys = f"SELECT DISTINCT file_index, unnest(json_keys(json)) FROM read_json_objects({files})"
        for at, key in connection.sql(keys).fetchall():
            held[at].add(key)
    owned = (tuple(name for name in types if name in own or not own) for own in held)
    return [
        _Scan(own, tuple(types[name] for name in own), tuple(map(identifier, own)), "read_json", options)
        for own in owned
    ]


def _csv_cell(raw: str, marks: set[str]) -> str:
    """Trim a cell, and make an empty one NULL. Tests cost more than parsing does, so `marks` limits them."""
    if not marks:
        return f"nullif({raw}, '')"
    ends = (f"suffix({raw}, {literal(space)})" for space in _SPACES if space in marks)
    padded = " OR ".join([f"{raw} NOT BETWEEN '!' AND '~'", *ends])  # Wide spaces sort after ASCII.
    trimmed = f"nullif(trim({raw}, {literal(_SPACES)} || chr(10) || chr(13)), '')"
    return rf"CASE WHEN {raw} = '\N' THEN NULL WHEN {padded} THEN {trimmed} ELSE {raw} END"


def _csv_scan(layout: Layout, marks: set[str]) -> _Scan:
    """Read trimmed cells as text, without empty rows and repeated headers.

    DuckDB overlooks a row's extra cells if they are NULL, so `nullstr` is one that no cell can equal.
    """
    raw = [f"r{at}" for at in range(len(layout.names))]
    spare = [f"s{at}" for at in range(layout.padding)]
    quoted = '"' in marks
    cells = tuple(_csv_cell(r, marks if quoted else marks - {layout.delimiter}) for r in raw)
    types, delimiter = ", ".join(f"{r}: 'VARCHAR'" for r in raw + spare), literal(layout.delimiter)
    options = f""", columns = {{{types}}}, delim = {delimiter}, skip = {layout.skip}, compression = 'none',
        auto_detect = false, header = false, quote = '"', escape = '"', nullstr = chr(10),
        allow_quoted_nulls = false, strict_mode = true, max_line_size = {MAX_LINE}"""
    # A cell with line ends and separators may be rows between two stray quotes, which `tidy` can tell.
    swallowed = [
        f"CASE WHEN contains({r}, chr(10)) THEN contains({r}, {delimiter}) END" for r in raw if quoted
    ]
    doubtful = " OR ".join([*(f"{s} <> ''" for s in spare), *swallowed]) or "false"
    # Files that were joined end to end repeat the header.
    header = " AND ".join(
        f"{c} IS NOT DISTINCT FROM {literal(n)}" for c, n in zip(cells, layout.names, strict=True) if n
    )
    where = f"""CASE WHEN {doubtful} THEN error('a row is irregular')
        WHEN {cells[0]} <> {literal(layout.names[0])} THEN true -- most rows
        ELSE coalesce({", ".join(cells)}) IS NOT NULL AND NOT ({header or "false"}) END"""
    return _Scan(layout.names, ("VARCHAR",) * len(raw), cells, "read_csv", options, where)
