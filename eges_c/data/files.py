"""Find the files behind a path, and tell kinds of input apart."""

import glob
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Literal

from eges_c.data import names

_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".json", ".jsonl", ".ndjson"}
DATA_SUFFIXES = {*_TABLE_SUFFIXES, ".txt", ".gz", ".pq"}
_FOREIGN = {
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\xfd7zXZ": "compressed with xz",
    b"ARROW1": "an Arrow file",
}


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
        head = file.read(1 << 12).decode(errors="replace").replace("\0", "").strip().splitlines() or [""]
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
    return sorted(
        files, key=lambda file: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)), file)
    )


def _inside(folder: Path) -> Iterator[Path]:
    for file in folder.rglob("*"):
        # Spark and its kin leave _SUCCESS, _temporary and .crc files beside the data.
        hidden = any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
        is_data = file.suffix.lower() in ("", *DATA_SUFFIXES)
        if not hidden and not file.name.upper().startswith("README") and is_data:
            yield file


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None


def format_of(path: Path) -> str:
    with open_bytes(path) as file:
        start = file.read(256)
    for magic, kind in _FOREIGN.items():
        if start.startswith(magic):
            raise ValueError(f"{path} is {kind}: save it as CSV, Parquet or JSON Lines")
    if start.startswith(b"PAR1") and not start[4:5].isalnum():
        return "Parquet"
    return "JSON" if re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*["}]', start) else "CSV"
