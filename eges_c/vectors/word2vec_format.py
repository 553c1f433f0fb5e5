"""The text and binary vector formats of the word2vec tool, plain or compressed."""

import lzma
import os
import re
import shutil
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from eges_c._native import records as native
from eges_c._util.arrays import Floats, Offsets, pieces
from eges_c._util.atomic import PathLike, replacing
from eges_c._util.compression import open_file
from eges_c.data.vocabulary import Vocabulary

MAX_DIMENSIONS = 1 << 16
MAX_VECTORS = 2**31 - 1
MAX_RECORD_BYTES = 1 << 22
BLOCK_BYTES = 1 << 18
SEPARATORS = " \t\r\n"
HEADER = re.compile(rb"\s*(\d{1,20})[ \t]+(\d{1,20})\s*")


class CutShortError(ValueError, EOFError):
    """A file ends early. It is an EOFError too, because gensim's is."""


@contextmanager
def _reading(path: PathLike, binary: bool, encoding: str, errors: str) -> Iterator[IO[Any]]:
    """Open a file, and put its name on whatever goes wrong while it is read."""
    options = {} if binary else {"encoding": encoding, "errors": errors}
    with open_file(Path(path).expanduser(), "rb" if binary else "rt", **options) as file:
        try:
            yield file
        except UnicodeDecodeError as error:
            error.reason += f" in {path}. Check binary= and encoding=, or pass unicode_errors='replace'"
            raise
        except EOFError as error:
            raise CutShortError(f"{path} is cut short: {error}") from None
        except (ValueError, zlib.error, lzma.LZMAError, OSError) as error:
            if isinstance(error, OSError) and error.errno:  # gzip and bz2 report damage without one
                raise
            raise ValueError(f"{path}: {error}") from None


def read(
    path: PathLike, binary: bool, encoding: str, errors: str, limit: int | None, no_header: bool
) -> tuple[Vocabulary, Floats]:
    """Return a file's ids and vectors. Of an id that is there twice, the first vector counts."""
    if binary and no_header:
        raise ValueError("a binary file needs its header, which gives the vectors' size")
    if limit is not None and limit < 0:
        raise ValueError(f"limit cannot be {limit}")
    with _reading(path, binary, encoding, errors) as file:
        blocks: Iterator[bytes] = iter(partial(file.read, BLOCK_BYTES), b"")
        first = file.readline(MAX_RECORD_BYTES)
        if not binary:
            first = first.removeprefix("\ufeff").encode()
            blocks = chain(map(str.encode, iter(partial(file.read, BLOCK_BYTES), "")), [b"\n"])
        count, dims = _shape(first, no_header)
        wanted = min(count, limit or count)
        # The header's claim reserves no more memory than the file could fill.
        room = min(wanted, Path(path).expanduser().stat().st_size // (2 * dims) + 1)
        vectors = np.empty((room, dims), np.float32)
        blocks = chain([first], blocks) if no_header else blocks
        text, rest = _read_records(blocks, vectors, wanted, binary, line=1 if no_header else 2)
        if len(vectors) < wanted and not no_header:
            raise EOFError(f"it holds {len(vectors):,} of the {count:,} vectors that its header promises")
        if wanted == count and any(block.strip() for block in chain([rest], blocks)):
            hint = "Pass binary=False if it is text" if binary else "Correct the header"
            raise ValueError(f"it goes on after the {count:,} vectors that its header promises. {hint}")
        keys = (text.decode(encoding, errors) if binary else text.decode()).split("\n")[:-1]
        if len(keys) != len(vectors):
            raise ValueError(f"the ids of a binary file cannot be in {encoding}")
        vocabulary, rows = Vocabulary.encode(keys)
    if len(vocabulary) < len(rows):
        warnings.warn(
            f"{path}: {len(rows) - len(vocabulary):,} vectors repeat an id, and are left out", stacklevel=3
        )
        vectors = vectors[np.unique(rows, return_index=True)[1]]
    return vocabulary, vectors


def _shape(first_line: bytes, no_header: bool) -> tuple[int, int]:
    if no_header:
        count, dims = MAX_VECTORS, len(first_line.split()) - 1
    elif header := HEADER.fullmatch(first_line):
        count, dims = map(int, header.groups())
    else:
        start = first_line[:40].decode(errors="replace")
        raise ValueError(
            f"line 1 should give the number of vectors and their size, but begins {start!r}. "
            "For GloVe's format pass no_header=True; for a file that save() wrote, use load()"
        )
    if count > MAX_VECTORS or not 0 < dims <= MAX_DIMENSIONS:
        raise ValueError(
            f"line 1: a file holds up to {MAX_VECTORS:,} vectors of 1 to {MAX_DIMENSIONS:,} numbers"
        )
    return count, dims


def _read_records(
    blocks: Iterator[bytes], vectors: Floats, wanted: int, binary: bool, line: int
) -> tuple[bytearray, bytes]:
    """Fill `vectors`, resizing it to the number read. Return the ids, and the rest of the last block."""
    text, rest, filled, dims = bytearray(), b"", 0, vectors.shape[1]
    while filled < wanted:
        if filled == len(vectors):
            vectors.resize((min(wanted, filled + filled // 2 + 1), dims), refcheck=False)
        if binary:
            keys, used = native.read_binary(rest, vectors[filled:])
        else:
            keys, used, line = native.read_text(rest, vectors[filled:], line)
        text += keys
        rest, filled = rest[used:], filled + keys.count(b"\n")
        if filled < len(vectors):
            if len(rest) > MAX_RECORD_BYTES:
                raise ValueError(
                    f"vector {filled + 1:,} and its id take more than {MAX_RECORD_BYTES:,} bytes"
                )
            if not (block := next(blocks, b"")):
                break
            rest += block
    vectors.resize((filled, dims), refcheck=False)
    return text, rest


def read_counts(path: PathLike, vocabulary: Vocabulary, encoding: str, errors: str) -> Offsets:
    """Return each id's count from lines of an id and a count; 0 for an id that the file lacks."""
    keys, values = [], []
    with _reading(path, False, encoding, errors) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_RECORD_BYTES), ""), 1):
            if fields := re.fullmatch(r"\ufeff?([^ \t]*)[ \t]+(\d{1,18})\s*", line):
                keys.append(fields[1])
                values.append(int(fields[2]))
            elif line.strip():
                raise ValueError(f"line {number} should give an id and a count, but begins {line[:40]!r}")
    counts = np.zeros(len(vocabulary) + 1, np.int64)  # unknown ids, at row -1, land in the spare place
    counts[vocabulary.rows(keys)] = values
    return counts[:-1]


def check(vocabulary: Vocabulary, prefix: str) -> None:
    """Refuse ids that would not read back."""
    text = vocabulary.to_arrays()["text"].tobytes() + prefix.encode()
    if any(separator.encode() in text for separator in SEPARATORS):
        key = next(key for key in chain([prefix], map(str, vocabulary)) if set(key) & set(SEPARATORS))
        raise ValueError(
            f"the word2vec formats cannot hold the id {key!r}, which has a space, tab or line break. "
            "Use save(), which keeps any id"
        )


def records(
    vocabulary: Vocabulary, vectors: Floats, order: NDArray[Any], prefix: str, binary: bool
) -> Iterator[memoryview]:
    """Yield the records of the rows in `order`, whose ids have passed `check`."""
    step = max(1, BLOCK_BYTES // (4 * vectors.shape[1]))
    for rows in pieces(order, step):
        ids, some = vocabulary.take(rows).to_arrays(), np.ascontiguousarray(vectors[rows])
        yield native.write(prefix.encode(), ids["text"], ids["offsets"], some, binary)


def write(path: PathLike, blocks: Iterable[bytes | memoryview], append: bool) -> None:
    """Write atomically, even when appending."""
    with replacing(path) as draft:
        if append and (old := Path(path).expanduser()).exists():
            shutil.copyfile(old, draft)
        with open_file(draft, "ab") as file:
            flushed = 0
            for block in blocks:
                file.write(block)
                # Starting the disk on each part now shortens the wait for the final sync.
                if (
                    hasattr(os, "posix_fadvise")
                    and (size := os.fstat(file.fileno()).st_size) > flushed + 2**21
                ):
                    os.posix_fadvise(file.fileno(), flushed, size - flushed, os.POSIX_FADV_DONTNEED)
                    flushed = size
