"""Find the files behind a path, and tell kinds of input apart."""

import bz2
import glob
import io
import lzma
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, Literal
from urllib.parse import unquote

from zlib_ng import gzip_ng, zlib_ng

from eges_c.data import names

HEAD_LINES, HEAD_CHARACTERS = 200, 1 << 18  # how far a header is looked for
_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".json", ".jsonl", ".ndjson"}
DATA_SUFFIXES = {*_TABLE_SUFFIXES, ".txt", ".gz", ".pq"}
_FOREIGN = {
    rb"PK\x03\x04": "a zip archive or a spreadsheet",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet",
    rb"ARROW1": "an Arrow file",
    rb"[\s\[]*\{\s*'": "Python's dicts, not JSON (json.dumps(ast.literal_eval(line)) converts a line)",
}
# Delta Lake, Hudi, Iceberg and Spark's streams record there which files still count.
_LEDGERS = ("_delta_log", ".hoodie", "metadata/*.metadata.json", "_spark_metadata")


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def is_table(source: object) -> bool:
    """Tell whether this is a pandas, polars or Arrow table."""
    return hasattr(type(source), "columns")


def named_as_text(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith((".txt", ".txt.gz"))


def form_of(source: str | os.PathLike[str]) -> Literal["log", "sequences", "edges"]:
    """Decide what a path holds, by its name and its header.

    Text with neither sign of a table is "sequences", which `as_corpus` refuses if its lines form columns.
    """
    first, *others = find_files(os.fspath(source))
    if format_of(first) != "CSV":
        return "log"
    with open_bytes(first) as file:
        text = file.read(HEAD_CHARACTERS).decode(errors="replace").replace("\0", "")
    head = text.strip().splitlines()[:HEAD_LINES] or [""]
    rows = [
        set(map(names.fold, re.split("[,;|\t]", line))) for line in head if not line.startswith(("#", "%"))
    ]
    # Words between spaces are more likely ids, so only the first line counts, and only with two names.
    words = set(map(names.fold, head[0].split()))
    for row in [*(row for row in rows if len(row) > 1), words]:
        if row & names.usual("source") and row & names.usual("target") and not row & names.usual("item"):
            return "edges"
        if len(row & names.usual("item", "user", "session", "time")) > (row is words):
            return "log"
    is_file = not others and first == Path(source).expanduser()
    named_as_table = Path(first.name.lower().removesuffix(".gz")).suffix in _TABLE_SUFFIXES
    delimited = any(
        {line.count(mark) for line in head[:3]} == {head[0].count(mark) or -1} for mark in ",;|\t:"
    )
    spaced = named_as_text(first) or not (named_as_table or delimited)
    return "sequences" if is_file and spaced else "log"


def find_files(source: str) -> list[Path]:
    """Return a file, or those of a folder or a glob, with part-2 before part-10."""
    if not source:
        raise ValueError("the path of the table is empty")
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's own raises for an unknown user)
    if path.is_file():
        return [path]
    if path.exists() and not path.is_dir():
        raise ValueError(f"{source} is a pipe or a device: save the table as a file first")
    places = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    found = {file for place in places for file in (_inside(place) if place.is_dir() else [place])}
    if not (files := [file for file in found if file.is_file() and file.stat().st_size]):
        raise FileNotFoundError(f"there is no table at {source!r}")
    given = _given_folder(source)
    for folder in {folder for file in files for folder in file.parents if folder.is_relative_to(given)}:
        if ledger := next((found for pattern in _LEDGERS for found in folder.glob(pattern)), None):
            raise ValueError(
                f"{ledger} marks a versioned table, whose files also hold deleted and replaced rows: "
                "export it, or pass the Arrow table that its own library reads"
            )
    return sorted(
        files, key=lambda file: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)), file)
    )


def _inside(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        # Spark and its kin leave _SUCCESS, _temporary and .crc files beside the data.
        if not re.match(r"\.|_[^=]*$|readme|licen[cs]e(\.txt|\.md)?$", entry.name, re.IGNORECASE):
            yield from _inside(entry) if entry.is_dir() else [entry]


def _given_folder(source: str) -> Path:
    """Return the path itself, or the part of a glob before its first wildcard."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    return path if path.exists() else Path(*takewhile(lambda part: glob.escape(part) == part, path.parts))


def source_name(source: Any) -> str | None:
    """Return the name of a file or folder without its path, or None for data in memory."""
    return _given_folder(os.fspath(source)).absolute().name if is_path(source) else None


def partitions(source: str, files: list[Path]) -> list[dict[str, str | None]]:
    """Return each file's columns from folders such as day=2024-03-01, the given one and those below it."""
    above = max(len(_given_folder(source).parts) - 1, 0)
    pairs = (
        [map(unquote, part.split("=", 1)) for part in file.parts[above:-1] if "=" in part] for file in files
    )
    return [
        {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in own} for own in pairs
    ]


def _open_zstandard(path: Path) -> IO[bytes]:
    import pyarrow as pa

    return io.BufferedReader(pa.input_stream(str(path), compression="zstd"))


_COMPRESSIONS: dict[bytes, tuple[str, Callable[[Path], Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip_ng.open),
    rb"BZh\d1AY": ("bzip2", bz2.open),
    rb"\xfd7zXZ": ("xz", lzma.open),
    rb"\x28\xb5\x2f\xfd": ("Zstandard", _open_zstandard),
}


def compression_of(path: Path) -> tuple[str, Callable[[Path], Any]] | None:
    with path.open("rb") as file:
        start = file.read(8)
    return next((found for magic, found in _COMPRESSIONS.items() if re.match(magic, start)), None)


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    name, opener = compression_of(path) or ("", lambda path: path.open("rb"))
    try:
        with opener(path) as file:
            yield file
    except (EOFError, zlib_ng.error, lzma.LZMAError, OSError) as error:  # type: ignore[misc]
        if getattr(error, "errno", None) or not name:  # the machine's fault, such as a full disk
            raise
        raise ValueError(f"{path} is not a whole {name} file: {error}") from None


def format_of(path: Path) -> str:
    with open_bytes(path) as file:
        start = file.read(256).removeprefix(b"\xef\xbb\xbf")
    for magic, kind in _FOREIGN.items():
        if re.match(magic, start):
            raise ValueError(f"{path} is {kind}: save it as CSV, Parquet or JSON Lines")
    if start.startswith(b"PAR1") and not start[4:5].isalnum():
        return "Parquet"
    return "JSON" if re.match(rb'[\s\[]*\{\s*["}]', start) else "CSV"
