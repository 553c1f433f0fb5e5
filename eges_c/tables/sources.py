"""Open files and in-memory tables in DuckDB."""

import codecs
import glob
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from eges_c._util.threads import usable_cores
from eges_c.data.columns import is_pandas, with_index
from eges_c.data.files import find_files, format_of, is_gzip, is_path
from eges_c.data.names import fold
from eges_c.tables.delimited import MAX_LINE, Dialect, Layout, find_layout, find_line, tidy
from eges_c.tables.query import run_query
from eges_c.tables.table import StreamError, Table, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Result = TypeVar("Result")
_CONFIG = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "arrow_large_buffer_size": True,
    "pandas_analyze_sample": 2**40,  # After a sample of integers, a later "007" would be read as 7.
}


def connect(scratch: str) -> "DuckDBPyConnection":
    """Return a private database that works in UTC, downloads nothing, and spills into `scratch`."""
    import duckdb

    connection = duckdb.connect(config={**_CONFIG, "temp_directory": scratch, "threads": usable_cores()})
    connection.execute(
        "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET streaming_buffer_size = '64MB'"
    )
    return connection


def read_table(
    source: Any, dialect: Dialect, read: Callable[[Table], Result], query: str | None = None
) -> Result:
    """Open `source`, apply `query`, and pass the result to `read`. An untidy file makes it start again."""
    import duckdb

    label = os.fspath(source) if is_path(source) else "the table"
    files = find_files(label) if is_path(source) else []

    def attempt(open_table: Callable[["DuckDBPyConnection", Path], Table]) -> Result:
        with tempfile.TemporaryDirectory(prefix="eges-") as scratch, connect(scratch) as connection:
            table = open_table(connection, Path(scratch))
            if query is not None:
                readable = [spell(str(file.absolute())) for file in files for spell in (str, glob.escape)]
                result = _open_query(connection, label, run_query(table, query, readable, Path(scratch)))
                table = replace(result, delimiter=table.delimiter, skipped=table.skipped)
            return read(table)

    try:
        if not files:
            return attempt(lambda connection, _: _open_memory(connection, label, source))
        kind, *others = formats = list(dict.fromkeys(map(format_of, files)))
        if others:
            raise ValueError(f"{label} mixes {' and '.join(formats)} files: choose some with a glob")
        if kind != "CSV":
            return attempt(lambda connection, _: _open_typed(connection, label, files, kind))
        layouts = {file: find_layout(file, dialect) for file in files}
        is_utf8 = codecs.lookup(dialect.encoding).name == "utf-8"
        if is_utf8 and all(layout.regular for layout in layouts.values()):
            with suppress(duckdb.Error, StreamError):  # `tidy` then mends the file, or names the line
                return attempt(lambda connection, _: _open_text(connection, label, layouts, dialect))
        return attempt(lambda connection, scratch: _open_text(connection, label, layouts, dialect, scratch))
    except (duckdb.Error, StreamError) as error:
        raise ValueError(f"cannot read {label}: {str(error).splitlines()[0]:.400}") from None
    except RuntimeError as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


def _open_memory(connection: "DuckDBPyConnection", label: str, source: Any) -> Table:
    if type(source).__name__ == "LazyFrame":
        source = source.collect()
    if is_pandas(source):
        connection.register("given", with_index(source).rename(columns=str))
    elif not hasattr(source, "__arrow_c_stream__"):
        raise TypeError(
            f"expected a file's path or a pandas, polars or Arrow table, not {type(source).__name__}"
        )
    elif hasattr(source, "columns"):
        connection.register("given", source)
    else:  # a reader, which gives its rows only once
        connection.register("reader", source)
        connection.execute("CREATE TABLE given AS FROM reader")
    return _open_query(connection, label, "given")


def _open_query(connection: "DuckDBPyConnection", label: str, query: str) -> Table:
    relation = connection.sql(f"FROM {query}")
    aliases = ", ".join(f"c{at}" for at in range(len(relation.columns)))
    connection.execute(f"CREATE OR REPLACE VIEW source AS FROM {query} AS t({aliases})")
    return Table(connection, label, relation.columns, list(map(str, relation.types)))


def _paths(files: list[Path]) -> str:
    return f"[{', '.join(literal(glob.escape(str(file.absolute()))) for file in files)}]"


def _compression(file: Path) -> str:
    return "compression = 'gzip'" if is_gzip(file) else "compression = 'none'"


def _open_typed(connection: "DuckDBPyConnection", label: str, files: list[Path], kind: str) -> Table:
    # Folders such as day=2024-03-01 become columns, unless they lie above all the files.
    common = os.path.commonpath([file.absolute().parent for file in files])
    hive = all("=" in os.path.relpath(file.parent, common) for file in files)
    arguments = f"{_paths(files)}, hive_partitioning = {hive}" + ", hive_types_autocast = false" * hive
    if kind == "Parquet":
        return _open_query(connection, label, f"read_parquet({arguments}, union_by_name = true)")
    arguments += f", {_compression(files[0])}" * (len(set(map(is_gzip, files))) == 1)
    found = connection.sql(
        f"FROM read_json({arguments}, sample_size = -1, union_by_name = true, "
        "map_inference_threshold = -1, field_appearance_threshold = 0)"
    )
    # Text stays text, since DuckDB would guess at dates.
    columns = []
    for name, guess in zip(found.columns, map(str, found.types), strict=True):
        inner = guess.removesuffix("[]")
        kept = inner in ("BIGINT", "UBIGINT", "HUGEINT", "DOUBLE", "BOOLEAN") or inner.endswith((")", "]"))
        columns.append(f"{literal(name)}: {literal(guess if kept else guess.replace(inner, 'VARCHAR'))}")
    return _open_query(connection, label, f"read_json({arguments}, columns = {{{', '.join(columns)}}})")


def _keys(layout: Layout) -> list[tuple[str, int]]:
    """Identify columns across files: by folded name, and by turn where a name is repeated."""
    folded = list(map(fold, layout.names))
    return [(name, folded[:at].count(name)) for at, name in enumerate(folded)]


def _open_text(
    connection: "DuckDBPyConnection",
    label: str,
    layouts: dict[Path, Layout],
    dialect: Dialect,
    scratch: Path | None = None,
) -> Table:
    """Read every cell as text, directly or from tidied copies in `scratch`."""
    names: dict[tuple[str, int], str] = {}
    for layout in layouts.values():
        for key, name in zip(_keys(layout), layout.names, strict=True):
            names.setdefault(key, name)
    for file, layout in layouts.items():
        if lacking := [names[key] for key in names.keys() - _keys(layout) if key[0] in dialect.known]:
            raise ValueError(f"{file} lacks the column {min(lacking)!r}, which other files of {label} have")
    parts, skipped = list(layouts.items()), 0
    for at, (file, layout) in enumerate(parts if scratch else []):
        copy = Path(scratch or "", f"{at}.csv")
        skipped += tidy(file, layout, dialect, copy)
        parts[at] = copy, layout._replace(delimiter=",", skip=0, padding=0)
    scans = [
        _scan([file for file, _ in group], layout, list(names))
        for (layout, _), group in groupby(parts, lambda part: (part[1], is_gzip(part[0])))
    ]
    connection.execute(f"CREATE OR REPLACE VIEW source AS {' UNION ALL '.join(scans)}")

    def locate(column: int, text: str) -> str | None:
        key = list(names)[column]
        for file, layout in layouts.items():
            keys = _keys(layout)
            if key in keys and (line := find_line(file, layout, dialect.encoding, keys.index(key), text)):
                return f"{file}, line {line}"
        return None

    delimiter = next(iter(layouts.values())).delimiter
    return Table(
        connection, label, list(names.values()), ["VARCHAR"] * len(names), delimiter, skipped, locate
    )


def _scan(files: list[Path], layout: Layout, wanted: list[tuple[str, int]]) -> str:
    """Return SQL for the trimmed cells of files with one layout, without empty rows and repeated headers.

    DuckDB overlooks a row's extra cells if they are NULL, so `nullstr` is one that no cell can equal.
    """
    raw = [f"r{at}" for at in range(len(layout.names))]
    spare = [f"s{at}" for at in range(layout.padding)]
    # trim() is slow, and few cells need it. A no-break space sorts after every ASCII letter.
    spaces = literal(" \t\r\n\u00a0\u3000")
    cells = [
        rf"CASE WHEN {r} = '\N' THEN NULL "
        f"WHEN {r} NOT BETWEEN '!' AND '~' OR suffix({r}, ' ') OR suffix({r}, chr(9)) "
        f"OR suffix({r}, chr(160)) THEN nullif(trim({r}, {spaces}), '') ELSE {r} END"
        for r in raw
    ]
    own = dict(zip(_keys(layout), cells, strict=True))
    columns = ", ".join(f"{own.get(key, 'NULL::VARCHAR')} AS c{at}" for at, key in enumerate(wanted))
    types = ", ".join(f"{r}: 'VARCHAR'" for r in raw + spare)
    ragged = " OR ".join(f"{s} <> ''" for s in spare) or "false"
    # Files that were joined end to end repeat the header.
    header = " AND ".join(
        f"{r} IS NOT DISTINCT FROM {literal(n)}" for r, n in zip(raw, layout.names, strict=True) if n
    )
    return rf"""SELECT {columns} FROM read_csv(
        {_paths(files)}, columns = {{{types}}}, delim = {literal(layout.delimiter)}, skip = {layout.skip},
        auto_detect = false, header = false, quote = '"', escape = '"',
        nullstr = chr(10), allow_quoted_nulls = false,
        strict_mode = true, hive_partitioning = false, max_line_size = {MAX_LINE}, {_compression(files[0])}
    ) WHERE CASE WHEN {ragged} THEN error('a row has too many cells')
        WHEN r0 BETWEEN '!' AND '~' AND r0 <> '\N' AND r0 <> {literal(layout.names[0])} THEN true -- most rows
        ELSE coalesce({", ".join(cells)}) IS NOT NULL AND NOT ({header or "false"}) END"""
