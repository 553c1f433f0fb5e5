"""Arrays and JSON in one checksummed safetensors file. docs/file-format.md gives the layout."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import fields
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from eges_c._util.arrays import aligned_zeros, pieces
from eges_c._util.atomic import PathLike, replacing
from eges_c._util.checksums import BLOCK_BYTES, Extent, MappedFile, require_intact, verify
from eges_c.errors import ModelFileError

Arrays = dict[str, NDArray[Any]]
Record = TypeVar("Record")

FORMAT = "eges-c"
VERSION = 2
ALIGNMENT = 64
PADDING = "__padding__/"  # safetensors allows no gaps, so they are arrays too
MAX_HEADER_BYTES = 1 << 24
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class Stored(NamedTuple):
    version: int
    meta: dict[str, Any]
    arrays: Arrays


class _Entry(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: list[int]
    start: int
    stop: int
    checksum: str


def nested(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def section(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """Undo `nested`, leaving out all other arrays."""
    return {name[len(prefix) + 1 :]: arrays[name] for name in arrays if name.startswith(f"{prefix}/")}


def checked(arrays: Arrays, name: str, dtype: type, *shape: int) -> NDArray[Any]:
    """Return a stored array, whose type and shape native loops will trust."""
    if (array := arrays[name]).dtype != dtype or array.shape != shape:
        raise ValueError(f"{name} is {array.dtype} of shape {array.shape}, which does not fit the rest")
    return array


def whole_record(kind: type[Record], stored: dict[str, Any]) -> Record:
    """Make a dataclass with every field from a file, since today's default may not be what was used."""
    values = {field.name: stored[field.name] for field in fields(cast(Any, kind))}
    return kind(
        **{name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
    )


def write(path: PathLike, kind: str, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write atomically, a block at a time."""
    padded: Arrays = {}
    for name, array in arrays.items():
        if array.dtype not in DTYPE_NAMES:
            raise TypeError(f"cannot store {name}, an array of {array.dtype}")
        padded[name] = array
        if gap := -array.nbytes % ALIGNMENT:
            padded[PADDING + name] = np.zeros(gap, np.uint8)
    about = {"format": FORMAT, "version": str(VERSION), "kind": kind, "meta": json.dumps(meta)}
    checksums = dict.fromkeys(padded, 0)
    header_size = len(_header(about, padded, checksums))  # checksums have a fixed width
    if header_size > MAX_HEADER_BYTES:
        raise ValueError(f"cannot write {path}: its header would pass {MAX_HEADER_BYTES:,} bytes")
    with replacing(path) as draft, draft.open("wb") as file:
        file.seek(header_size)
        for name, array in padded.items():
            for block in _copied_blocks(np.atleast_1d(array)):
                checksums[name] = crc32(block, checksums[name])
                file.write(block)
        file.seek(0)
        file.write(_header(about, padded, checksums))
        require_intact(*arrays.values())  # or damage would get fresh checksums


def _copied_blocks(array: NDArray[Any]) -> Iterator[bytes]:
    # Copies match their checksum even if another thread is changing the array.
    step = max(BLOCK_BYTES // max(array[:1].nbytes, 1), 1)
    return (np.ascontiguousarray(block).tobytes() for block in pieces(array, step))


def _header(about: dict[str, str], arrays: Arrays, checksums: dict[str, int]) -> bytes:
    about = about | {f"crc32/{name}": f"{checksum:08x}" for name, checksum in checksums.items()}
    header: dict[str, Any] = {"__metadata__": about}
    start = 0
    for name, array in arrays.items():
        span = [start, start := start + array.nbytes]
        header[name] = {"dtype": DTYPE_NAMES[array.dtype], "shape": array.shape, "data_offsets": span}
    about["crc32"] = _header_checksum(header)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % ALIGNMENT)
    return len(text).to_bytes(8, "little") + text


def _header_checksum(header: dict[str, Any]) -> str:
    return f"{crc32(json.dumps(header, sort_keys=True, separators=(',', ':')).encode()):08x}"


def read(path: PathLike, kind: str, mmap: bool = False) -> Stored:
    """Check every byte, whether it is read or mapped. Mapped arrays are read-only."""
    with Path(path).expanduser().open("rb") as file:
        try:
            version, meta, entries = _read_header(file, kind)
            arrays = _read_arrays(path, file, entries, mmap)
        except ModelFileError as error:
            raise ModelFileError(f"{path} {error}") from None
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
            raise ModelFileError(f"{path} is damaged: its header makes no sense") from error
    return Stored(version, meta, {name: arrays[name] for name in arrays if not name.startswith(PADDING)})


def signature(path: PathLike) -> int | None:
    """Hash a file's header, which holds the checksums of all the rest. None stands for no file."""
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return crc32(file.read(min(int.from_bytes(file.read(8), "little"), MAX_HEADER_BYTES)))


def _read_header(file: BufferedReader, kind: str) -> tuple[int, dict[str, Any], list[_Entry]]:
    file_size = os.fstat(file.fileno()).st_size
    opening = file.read(9)
    size = int.from_bytes(opening[:8], "little")
    if len(opening) == 9 and not (opening.endswith(b"{") and 0 < size <= MAX_HEADER_BYTES):
        if opening.startswith(b"\x80") and b"gensim" in opening + file.read(100):
            raise ModelFileError(
                "is a pickle that gensim saved. Load it with gensim, write its vectors with "
                "save_word2vec_format, and read those with KeyedVectors.load_word2vec_format"
            )
        raise ModelFileError(f"is not a file that {FORMAT} saved, or its start is damaged")
    if file_size < 8 + max(size, 1):
        raise ModelFileError(f"is cut short: it has only {file_size:,} bytes")
    header = json.loads((opening[8:] + file.read(size - 1)).decode())
    about = header.get("__metadata__", {})
    if about.get("format") != FORMAT:
        raise ModelFileError(f"is not a file that {FORMAT} saved")
    if int(about["version"]) > VERSION:
        raise ModelFileError(f"has format {about['version']}, newer than {VERSION}: upgrade {FORMAT}")
    if about.pop("crc32") != _header_checksum(header):
        raise ModelFileError("is damaged: its header fails its checksum")
    if about["kind"] != kind:
        raise ModelFileError(f"holds {about['kind']!r}, not {kind!r}")
    entries = _entries(header)
    expected = 8 + size + (entries[-1].stop if entries else 0)
    if file_size != expected:
        fault = "is cut short" if file_size < expected else "is damaged"
        raise ModelFileError(f"{fault}: it has {file_size:,} bytes, and should have {expected:,}")
    return int(about["version"]), {**json.loads(about["meta"])}, entries


def _entries(header: dict[str, Any]) -> list[_Entry]:
    """Return the arrays in the file's order, checked to follow each other with no gap or overlap."""
    about = header.pop("__metadata__")
    entries, position = [], 0
    for name, spec in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        dtype, shape = DTYPES[spec["dtype"]], spec["shape"]
        if len(shape) > 32 or not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError(f"{name} has an impossible shape")
        start, position = position, position + math.prod(shape) * dtype.itemsize
        if spec["data_offsets"] != [start, position]:
            raise ValueError(f"{name} is out of place")
        entries.append(_Entry(name, dtype, shape, start, position, about[f"crc32/{name}"]))
    return entries


def _read_arrays(path: PathLike, file: BufferedReader, entries: list[_Entry], mmap: bool) -> Arrays:
    body = file.tell()
    extents = [Extent(e.name, body + e.start, e.stop - e.start, int(e.checksum, 16)) for e in entries]
    if mmap:
        mapped = memoryview(MappedFile(path, file.fileno(), extents))[body:]
        buffers = [mapped[entry.start : entry.stop] for entry in entries]
    else:
        buffers = [aligned_zeros(extent.size).data for extent in extents]
        verify(file.fileno(), [e._replace(buffer=data) for e, data in zip(extents, buffers, strict=True)])
    return {
        entry.name: np.frombuffer(data, entry.dtype).reshape(entry.shape)
        for entry, data in zip(entries, buffers, strict=True)
    }
