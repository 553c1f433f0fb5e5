"""Stream rows to Parquet or CSV, atomically and in bounded memory."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._util.arrays import Floats, Rows, spans
from eges_c._util.atomic import PathLike, replacing
from eges_c._util.checksums import require_intact
from eges_c._util.compression import open_file
from eges_c.data.vocabulary import Vocabulary
from eges_c.export.destination import check_destination
from eges_c.export.formulas import escaped
from eges_c.vectors.keyed_vectors import KeyedVectors

Lists = tuple[Rows, Rows, Floats]  # items [m], their neighbours [m, k] padded with -1, and the scores
Writable = NDArray[Any] | Vocabulary  # the values of one column

FORMATS = (".parquet", ".csv", ".csv.gz")
WORD2VEC_SUFFIXES = (".txt", ".vec", ".bin", ".txt.gz", ".vec.gz", ".bin.gz")
BATCH_VALUES = 2**20
NEEDS_QUOTES = re.compile(rb'[,"#\r\n]')  # some readers take a bare # for the start of a comment


def suffix_of(path: PathLike, known: Iterable[str]) -> str:
    for suffix in known:
        if Path(path).name.lower().endswith(suffix):
            return suffix
    raise ValueError(f"cannot tell the format of {path}: end its name with one of {', '.join(known)}")


def no_rows(cause: str) -> ValueError:
    return ValueError(f"{cause}, so the table would be empty. To write it all the same, use force=True")


def write_neighbors(path: PathLike, ids: Vocabulary, blocks: Iterable[Lists], escape: bool = False) -> None:
    """Write the columns item, neighbor, rank and score, one block at a time. `escape` is for CSV alone."""
    is_csv, column, quoted = suffix_of(path, FORMATS) != ".parquet", _id_column(ids), False
    if is_csv and isinstance(column, Vocabulary):
        column = escaped(column) if escape else column
        quoted = "" in column or bool(NEEDS_QUOTES.search(column.to_arrays()["text"].data))

    def batch(items: Rows, neighbors: Rows, scores: Floats) -> Any:
        listed = neighbors >= 0
        ranks = np.broadcast_to(np.arange(1, listed.shape[1] + 1, dtype=np.int32), listed.shape)
        return _record_batch(
            item=column.take(items.repeat(listed.sum(1))),
            neighbor=column.take(neighbors[listed]),
            rank=ranks[listed],
            score=scores[listed],
        )

    schema = batch(np.empty(0, np.int32), np.empty((0, 0), np.int32), np.empty((0, 0), np.float32)).schema
    batches = (batch(*block) for block in blocks)
    if is_csv:
        _write_csv(path, schema, batches, quoted)
    else:
        _write_parquet(path, schema, batches, repetitive=["item", "neighbor", "rank"])


def write_vectors(path: PathLike, wv: KeyedVectors, force: bool = False) -> None:
    """Write the columns item and vector as Parquet, or a word2vec file."""
    suffix = suffix_of(path, (".parquet", *WORD2VEC_SUFFIXES))
    check_destination(path, force)
    if not len(wv) and not force:
        raise no_rows("the model serves no item")
    if suffix != ".parquet":
        wv.save_word2vec_format(path, binary=suffix.startswith(".bin"))
        return
    require_intact(wv.vectors)
    column, step = _id_column(wv.vocabulary), -(-BATCH_VALUES // wv.vector_size)

    def batch(span: slice) -> Any:
        return _record_batch(item=column.take(np.arange(span.start, span.stop)), vector=wv.vectors[span])

    _write_parquet(path, batch(slice(0, 0)).schema, map(batch, spans(len(wv), step)), repetitive=[])


def _id_column(ids: Vocabulary) -> Writable:
    """Return the ids as 64-bit integers if they all are, or else as text."""
    if ids.to_arrays()["integral"].all():
        numbers = np.array(list(ids), object)
        for kind in np.iinfo(np.int64), np.iinfo(np.uint64):
            if kind.min <= numbers.min(initial=0) and numbers.max(initial=0) <= kind.max:
                return numbers.astype(kind.dtype)
    return ids


def _record_batch(**columns: Writable) -> Any:
    import pyarrow as pa

    def array(column: Writable) -> Any:
        """Wrap the column's own buffers: `pa.array` would import pandas, which is slow to load."""
        if isinstance(column, Vocabulary):
            ids = column.to_arrays()
            kind, buffers = pa.large_string(), [ids["offsets"], ids["text"]]
        elif column.ndim == 2:
            return pa.FixedSizeListArray.from_arrays(array(column.ravel()), column.shape[1])
        else:
            kind, buffers = pa.from_numpy_dtype(column.dtype), [np.ascontiguousarray(column)]
        return pa.Array.from_buffers(kind, len(column), [None, *map(pa.py_buffer, buffers)])

    return pa.RecordBatch.from_arrays(list(map(array, columns.values())), list(columns))


def _write_parquet(path: PathLike, schema: Any, batches: Iterable[Any], repetitive: list[str]) -> None:
    from pyarrow.parquet import ParquetWriter

    with (
        replacing(path) as draft,
        draft.open("wb") as file,
        # Without Arrow's own schema in the file, readers see plain strings and lists.
        ParquetWriter(file, schema, use_dictionary=repetitive, store_schema=False) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)


def _write_csv(path: PathLike, schema: Any, batches: Iterable[Any], quoted: bool) -> None:
    from pyarrow import csv

    # pyarrow quotes either every string or none.
    options = csv.WriteOptions(quoting_style="needed" if quoted else "none", quoting_header="none")
    with (
        replacing(path) as draft,
        open_file(draft, "wb") as file,
        csv.CSVWriter(file, schema, write_options=options) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)
