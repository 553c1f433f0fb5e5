"""Keep an export off files that hold something else."""

import re
import zlib
from contextlib import suppress
from pathlib import Path

from eges_c._util.atomic import PathLike, check_writable
from eges_c._util.compression import open_file
from eges_c.vectors.word2vec_format import HEADER

NEIGHBOR_COLUMNS, USER_COLUMNS = ["item", "neighbor", "rank", "score"], ["user", "item", "rank", "score"]
COLUMNS = (NEIGHBOR_COLUMNS, USER_COLUMNS, ["item", "vector"], ["item", "vector", "query"])


def check_destination(path: PathLike, force: bool) -> None:
    """Refuse a path that cannot be written or, unless forced, one that holds anything but an export."""
    check_writable(path)
    target = Path(path).expanduser()
    if not force and target.exists() and target.stat().st_size and not _is_export(target):
        raise FileExistsError(
            f"{path} seems to hold a log or a table, not an earlier export: "
            "choose another name, or replace it with force=True"
        )


def _is_export(path: Path) -> bool:
    with suppress(OSError, EOFError, ValueError, zlib.error):  # what cannot be read may be anything
        if path.suffix.lower() == ".parquet":
            from pyarrow.parquet import read_schema

            with path.open("rb") as file:
                return read_schema(file).names in COLUMNS
        with open_file(path, "rb") as file:
            first, second = file.readline(100), file.readline(1 << 22)
        if re.search(r"(?i)\.csv(\.gz)?$", path.name):
            return first.decode().strip().split(",") in COLUMNS
        # A list of edges starts with two numbers too, but then has no vector of the second one's size.
        sizes = HEADER.fullmatch(first)
        is_binary = ".bin" in path.name.lower()
        return sizes is not None and (is_binary or not second or len(second.split()) == int(sizes[2]) + 1)
    return False
