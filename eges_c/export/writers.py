"""Stream rows to Parquet or CSV, atomically and in bounded memory."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eges_c._util.arrays import Floats, Rows, pieces
from eges_c._util.atomic import PathLike, replacing
from eges_c._util.checksums import require_intact
from eges_c._util.compression import open_file
from eges_c.data.vocabulary import Key, Vocabulary
from eges_c.export.destination import NEIGHBOR_COLUMNS, USER_COLUMNS, check_destination
from eges_c.export.formulas import escaped
from eges_c.vectors.keyed_vectors import KeyedVectors

Lists = tuple[Rows, Rows, Floats]  # items or users [m], their lists [m, k] padded with -1, and the scores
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


def write_lists(
    path: PathLike,
    items: Vocabulary,
    blocks: Iterable[Lists],
    escape: bool = False,
    users: Vocabulary | None = None,
) -> None:
    """Write the lists of the items, or else of the users, one block at a time. `escape` is for CSV alone."""
    is_csv = suffix_of(path, FORMATS) != ".parquet"
    names = NEIGHBOR_COLUMNS if users is None else USER_COLUMNS
    item_ids = _id_column(items, escape and is_csv)
    owner_ids = item_ids if users is None else _id_column(users, escape and is_csv)

    def batch(owners: Rows, rows: Rows, scores: Floats) -> Any:
        listed = rows >= 0
        ranks = np.broadcast_to(np.arange(1, listed.shape[1] + 1, dtype=np.int32), listed.shape)
        ids = owner_ids.take(owners.repeat(listed.sum(1))), item_ids.take(rows[listed])
        columns: list[Writable] = [*ids, ranks[listed], scores[listed]]
        return _record_batch(**dict(zip(names, columns, strict=True)))

    schema = batch(np.empty(0, np.int32), np.empty((0, 0), np.int32), np.empty((0, 0), np.float32)).schema
    batches = (batch(*block) for block in blocks)
    if is_csv:
        _write_csv(path, schema, batches, _needs_quotes(owner_ids) or _needs_quotes(item_ids))
    else:
        _write_parquet(path, schema, batches, repetitive=names[:3])


def write_vectors(path: PathLike, wv: KeyedVectors, force: bool = False) -> None:
    """Write the columns item and vector as Parquet, or a word2vec file."""
    suffix = suffix_of(path, (".parquet", *WORD2VEC_SUFFIXES))
    if suffix == ".parquet":
        write_vector_columns(path, wv, force, vector=lambda keys: wv.vectors[wv.vocabulary.rows(keys)])
    else:
        _check_vectors(path, wv, force)
        wv.save_word2vec_format(path, binary=suffix.startswith(".bin"))


def write_vector_columns(
    path: PathLike, wv: KeyedVectors, force: bool, **columns: Callable[[list[Key]], Floats]
) -> None:
    """Write the column item as Parquet, and a column of what each function gives for those ids."""
    if not Path(path).name.lower().endswith(".parquet"):
        raise ValueError(f"only Parquet holds two vectors for an item: end the name of {path} with .parquet")
    _check_vectors(path, wv, force)
    ids, step = _id_column(wv.vocabulary), -(-BATCH_VALUES // wv.vector_size)

    def batch(rows: Rows) -> Any:
        keys = wv.vocabulary.keys(rows)
        return _record_batch(
            item=ids.take(rows), **{name: vectors(keys) for name, vectors in columns.items()}
        )

    rows = np.arange(len(wv), dtype=np.int32)
    _write_parquet(path, batch(rows[:0]).schema, map(batch, pieces(rows, step)), repetitive=[])


def _check_vectors(path: PathLike, wv: KeyedVectors, force: bool) -> None:
    check_destination(path, force)
    if not len(wv) and not force:
        raise no_rows("the model serves no item")
    require_intact(wv.vectors)


def _id_column(ids: Vocabulary, escape: bool = False) -> Writable:
    """Return the ids as 64-bit integers if they all are, or else as text."""
    if ids.to_arrays()["integral"].all():
        numbers = np.array(list(ids), object)
        for kind in np.iinfo(np.int64), np.iinfo(np.uint64):
            if kind.min <= numbers.min(initial=0) and numbers.max(initial=0) <= kind.max:
                return numbers.astype(kind.dtype)
    return escaped(ids) if escape else ids


def _needs_quotes(ids: Writable) -> bool:
    return isinstance(ids, Vocabulary) and (
        "" in ids or bool(NEEDS_QUOTES.search(ids.to_arrays()["text"].data))
    )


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
