"""Stream rows to Parquet or CSV, atomically and in bounded memory."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path
from queue import Queue
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._native.arrow_out import as_stream
from eges_c._util.arrays import Floats, Rows
from eges_c._util.atomic import PathLike, replacing
from eges_c.data.vocabulary import Key, Vocabulary
from eges_c.tables.sources import connect
from eges_c.tables.table import literal
from eges_c.vectors.keyed_vectors import KeyedVectors

Lists = tuple[Rows, Rows, Floats]  # items [m], their neighbours [m, k] padded with -1, and the scores
Column = NDArray[Any] | Vocabulary
Batch = dict[str, Column]

FORMATS = {
    ".parquet": "FORMAT parquet",
    ".csv": "FORMAT csv, HEADER",
    ".csv.gz": "FORMAT csv, HEADER, COMPRESSION gzip",
}
WORD2VEC_SUFFIXES = (".txt", ".vec", ".bin", ".txt.gz", ".vec.gz", ".bin.gz")
ARROW_TYPES = {"int32": b"i", "int64": b"l", "uint64": b"L", "float32": b"f"}
BATCH_VALUES = 2**20
# Apostrophes in front count too, so that marking keeps ids distinct and can be undone.
FORMULA = re.compile(r"(?!-[0-9]+\Z)'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def suffix_of(path: PathLike, known: Iterable[str]) -> str:
    for suffix in known:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise ValueError(f"cannot tell the format of {path}: end its name with one of {', '.join(known)}")


def write_neighbors(path: PathLike, ids: Vocabulary, blocks: Iterable[Lists]) -> None:
    """Write the columns item, neighbor, rank and score. Blocks are made while earlier ones are written."""
    suffix = suffix_of(path, FORMATS)
    column = _id_column(ids)
    if suffix != ".parquet" and isinstance(column, Vocabulary):
        column = Vocabulary(map(_as_text_cell, column))

    def batch(items: Rows, neighbors: Rows, scores: Floats) -> Batch:
        listed = neighbors >= 0
        ranks = np.broadcast_to(np.arange(1, listed.shape[1] + 1, dtype=np.int32), listed.shape)
        return {
            "item": column.take(items.repeat(listed.sum(1))),
            "neighbor": column.take(neighbors[listed]),
            "rank": ranks[listed],
            "score": scores[listed],
        }

    empty = batch(np.empty(0, np.int32), np.empty((0, 0), np.int32), np.empty((0, 0), np.float32))
    _write(path, FORMATS[suffix], empty, (batch(*block) for block in blocks))


def write_vectors(path: PathLike, wv: KeyedVectors) -> None:
    """Write the columns item and vector as Parquet, or a word2vec file."""
    suffix = suffix_of(path, (".parquet", *WORD2VEC_SUFFIXES))
    if suffix != ".parquet":
        wv.save_word2vec_format(path, binary=suffix.startswith(".bin"))
        return
    column, step = _id_column(wv.vocabulary), -(-BATCH_VALUES // wv.vector_size)

    def batch(start: int, stop: int) -> Batch:
        return {"item": column.take(np.arange(start, min(stop, len(wv)))), "vector": wv.vectors[start:stop]}

    options = f"{FORMATS[suffix]}, ROW_GROUP_SIZE {4 * step}"
    _write(path, options, batch(0, 0), (batch(start, start + step) for start in range(0, len(wv), step)))


def _id_column(ids: Vocabulary) -> Column:
    """Return the ids as 64-bit integers if they all are, or else as text."""
    if ids.to_arrays()["integral"].all():
        numbers = np.array(list(ids), object)
        for kind in np.iinfo(np.int64), np.iinfo(np.uint64):
            if kind.min <= numbers.min(initial=0) and numbers.max(initial=0) <= kind.max:
                return numbers.astype(kind.dtype)
    return ids


def _as_text_cell(key: Key) -> Key:
    return f"'{key}" if isinstance(key, str) and FORMULA.match(key) else key


def _node(name: str, column: Column) -> tuple[Any, ...]:
    if isinstance(column, Vocabulary):
        arrays = column.to_arrays()
        return b"U", name.encode(), len(column), [arrays["offsets"], arrays["text"]], []
    if column.ndim == 2:
        return b"+w:%d" % column.shape[1], name.encode(), len(column), [], [_node("element", column.ravel())]
    return ARROW_TYPES[column.dtype.name], name.encode(), len(column), [np.ascontiguousarray(column)], []


def _table(batch: Batch) -> tuple[Any, ...]:
    return b"+s", b"", len(batch["item"]), [], [_node(*named) for named in batch.items()]


def _write(path: PathLike, options: str, empty: Batch, batches: Iterator[Batch]) -> None:
    """Let another thread write, while this one makes the batches and so hears Ctrl-C."""
    queue: Queue[Any] = Queue(2)
    pending, stopped = iter(queue.get, None), Event()

    def consume(draft: Path) -> None:
        try:
            wanted = takewhile(lambda _: not stopped.is_set(), pending)
            _copy(as_stream(_table(empty), wanted), draft, options)
        finally:
            stopped.set()
            for _ in pending:  # so that no put waits for ever
                pass

    with replacing(path) as draft, ThreadPoolExecutor(1) as thread:
        try:
            writing = thread.submit(consume, draft)
            while not stopped.is_set() and (batch := next(batches, None)):
                if len(batch["item"]):
                    queue.put(_table(batch))
            queue.put(None)
            writing.result()
        finally:
            stopped.set()
            queue.put(None)


def _copy(stream: object, draft: Path, options: str) -> None:
    import duckdb

    with connect(str(draft.parent / "spill")) as connection:
        connection.execute("SET threads = 1")  # more would buffer batches to restore their order
        connection.register("batches", stream)
        try:
            connection.execute(f"COPY batches TO {literal(draft)} ({options}, USE_TMP_FILE false)")
        except duckdb.IOException as error:
            for code in errno.ENOSPC, errno.EDQUOT, errno.EFBIG:
                if os.strerror(code) in str(error):
                    raise OSError(code, os.strerror(code)) from error
            raise OSError(str(error)) from error
