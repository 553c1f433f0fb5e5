"""Open a file through the compression that its name ends with."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": partial(gzip.open, compresslevel=1),  # vectors barely shrink, however hard one tries
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


def open_file(path: Path, mode: str, **options: str) -> IO[Any]:
    file: IO[Any] = OPENERS.get(path.suffix.lower(), open)(path, mode, **options)
    return file
