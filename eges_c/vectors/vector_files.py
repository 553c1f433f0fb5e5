"""The file methods of `KeyedVectors`."""

import json
from collections.abc import Mapping
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from eges_c._util import storage
from eges_c._util.atomic import PathLike, check_writable
from eges_c._util.checksums import require_intact
from eges_c.data.vocabulary import Vocabulary
from eges_c.vectors import word2vec_format
from eges_c.vectors.vector_table import VectorTable, require_float32

KIND = "KeyedVectors"


def maps_file(mmap: str | bool | None) -> bool:
    """Interpret gensim's `mmap` argument."""
    if mmap not in (None, False, True, "r"):
        raise ValueError(f"files are mapped read-only: pass mmap='r' or None, not {mmap!r}")
    return bool(mmap)


class StoredVectors(VectorTable):
    """A table that saves and loads, in this package's format and in word2vec's."""

    def to_arrays(self) -> storage.Arrays:
        arrays = {"vectors": self._vectors, **storage.nested("ids", self.vocabulary.to_arrays())}
        if np.any(np.not_equal(self.vectors_lockf, 1)):
            arrays["locks"] = self.lock_factors()
        for name in self.expandos:
            column = self.attribute(name)
            if column.dtype == object:
                arrays[f"json/{name}"] = np.frombuffer(
                    json.dumps(column.tolist(), default=_for_json).encode(), np.uint8
                )
            else:
                arrays[f"attributes/{name}"] = column
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Check and share the result of `to_arrays`."""
        vocabulary = Vocabulary.from_arrays(storage.section("ids", arrays))
        table = cls.wrap(vocabulary, arrays.get("vectors", np.empty(0)))
        table.vectors_lockf = np.array(arrays.get("locks", table.vectors_lockf))
        table.expandos = storage.section("attributes", arrays)
        for name, text in storage.section("json", arrays).items():
            table.expandos[name] = np.fromiter(json.loads(text.tobytes()), object)
        return table

    def save(self, fname: PathLike) -> None:
        """Write one file, atomically and without pickle. Attributes must be numbers or fit JSON."""
        storage.write(fname, KIND, {}, self.to_arrays())

    @classmethod
    def load(cls, fname: PathLike, mmap: str | bool | None = None) -> Self:
        """Read a file that `save` wrote; with `mmap="r"`, map it instead."""
        return cls.from_arrays(storage.read(fname, KIND, maps_file(mmap)).arrays)

    def save_word2vec_format(
        self,
        fname: PathLike,
        fvocab: PathLike | None = None,
        binary: bool = False,
        total_vec: int | None = None,
        write_header: bool = True,
        prefix: str = "",
        append: bool = False,
        sort_attr: str = "count",
    ) -> None:
        """Write the word2vec tool's format, by falling `sort_attr`, and that attribute to `fvocab`."""
        require_intact(self._vectors)
        vocabulary = self.vocabulary
        word2vec_format.check(vocabulary, prefix)
        order = self._falling(sort_attr) if sort_attr in self.expandos else np.arange(len(self))
        if fvocab is not None:
            if sort_attr not in self.expandos:
                raise ValueError(f"there is no {sort_attr!r} attribute to write to {fvocab}")
            check_writable(fvocab)
        header = [f"{total_vec or len(self)} {self.vector_size}\n".encode()] if write_header else []
        records = word2vec_format.records(vocabulary, self._vectors, order, prefix, binary)
        word2vec_format.write(fname, chain(header, records), append)
        if fvocab is not None:
            pairs = zip(vocabulary.keys(order), self.attribute(sort_attr)[order].tolist(), strict=True)
            word2vec_format.write(
                fvocab, ["".join(f"{prefix}{key} {n}\n" for key, n in pairs).encode()], append
            )

    @classmethod
    def load_word2vec_format(
        cls,
        fname: PathLike,
        fvocab: PathLike | None = None,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
        limit: int | None = None,
        datatype: DTypeLike = np.float32,
        no_header: bool = False,
    ) -> Self:
        """Read the word2vec tool's format. Without `fvocab`, counts fall from n to 1 down the file."""
        require_float32(datatype)
        vocabulary, vectors = word2vec_format.read(fname, binary, encoding, unicode_errors, limit, no_header)
        if fvocab is None:
            return cls.wrap(vocabulary, vectors, np.arange(len(vocabulary), 0, -1))
        return cls.wrap(
            vocabulary, vectors, word2vec_format.read_counts(fvocab, vocabulary, encoding, unicode_errors)
        )

    def intersect_word2vec_format(
        self,
        fname: PathLike,
        lockf: float = 0.0,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
    ) -> None:
        """Take a file's vectors for the ids known here. They train on at `lockf` times the usual rate."""
        vocabulary, vectors = word2vec_format.read(fname, binary, encoding, unicode_errors, None, False)
        if vectors.shape[1] != self.vector_size:
            raise ValueError(f"{fname} has vectors of size {vectors.shape[1]}, not {self.vector_size}")
        rows, locks = self.vocabulary.rows(vocabulary), self.lock_factors()
        shared = np.flatnonzero(rows >= 0)
        self.add_vectors(vocabulary.keys(shared), vectors[shared], replace=True)
        locks[rows[shared]] = lockf
        self.vectors_lockf = locks


def as_python(value: object) -> Any:
    """Return a NumPy scalar as Python's own, which JSON accepts."""
    return value.item() if isinstance(value, np.generic) else value


def _for_json(value: object) -> Any:
    if not isinstance(value, np.generic):
        raise TypeError(f"cannot save the attribute {value!r:.80}: it is no number, text, list or dict")
    return as_python(value)
