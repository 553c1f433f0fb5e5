"""Open files and in-memory tables in DuckDB."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from eges_c._util.threads import usable_cores
from eges_c.data.files import compression_of, find_files, format_of, is_path, open_bytes
from eges_c.tables.delimited import Dialect
from eges_c.tables.frames import register
from eges_c.tables.query import run_query
from eges_c.tables.scans import Files, open_relation
from eges_c.tables.table import StreamError, Table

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

    def attempt(open_table: Callable[["DuckDBPyConnection"], Table], readable: list[Path]) -> Result:
        with tempfile.TemporaryDirectory(prefix="eges-") as spill, connect(spill) as connection:
            table = open_table(connection)
            if query is not None:
                result = open_relation(connection, label, run_query(table, query, readable, Path(spill)))
                table = replace(result, delimiter=table.delimiter, skipped=table.skipped)
            return read(table)

    with _explained(label), tempfile.TemporaryDirectory(prefix="eges-") as scratch:
        if not is_path(source):
            return attempt(
                lambda connection: open_relation(connection, label, register(connection, source)), []
            )
        paths = find_files(label)
        kinds = {format_of(path): path for path in paths}
        if len(kinds) > 1:
            mixture = " and ".join(f"{kind} ({path.name})" for kind, path in kinds.items())
            raise ValueError(f"{label} mixes {mixture}: choose some files with a glob")
        files = Files(label, next(iter(kinds)), paths, dialect)
        copies = [Path(scratch, f"{at}-{path.name}"[:50]) for at, path in enumerate(paths)]
        if files.regular:
            with ThreadPoolExecutor(usable_cores()) as pool:
                plain = list(pool.map(_unpacked, paths, copies))
            # After these errors, tidying mends the files or names the line.
            with suppress(*(duckdb.InvalidInputException, StreamError) * (files.kind != "Parquet")):
                return attempt(lambda connection: files.open(connection, plain), plain)
        tidied = [copy.with_name(f"tidy-{copy.name}") for copy in copies]
        skipped = sum(files.tidy(at, copy) for at, copy in enumerate(tidied))
        return attempt(lambda connection: files.open(connection, tidied, skipped), tidied)


def _unpacked(path: Path, copy: Path) -> Path:
    """Return a file's uncompressed form. DuckDB would unpack it anew in each pass, and skip its checksum."""
    if not compression_of(path):
        return path
    with open_bytes(path) as packed, copy.open("wb") as file:
        shutil.copyfileobj(packed, file, 1 << 20)
    return copy


@contextmanager
def _explained(label: str) -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.Error, StreamError) as error:
        cause = str(error).partition("\n")[0]
        if isinstance(error, duckdb.OutOfMemoryException) or "Out of Memory" in cause:
            raise MemoryError(f"there is too little memory to read {label}: {cause:.200}") from None
        raise ValueError(f"cannot read {label}: {cause:.400}") from None
    except RuntimeError as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
