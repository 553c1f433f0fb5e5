"""Names for the array types that cross module borders, and the smallest tools for them."""

import math
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Rows = NDArray[np.int32]
Offsets = NDArray[np.int64]
Mask = NDArray[np.bool_]
Owner = TypeVar("Owner")

CACHE_LINE = 64  # bytes


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def spans(count: int, size: int) -> Iterator[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def pieces(array: NDArray[Any], size: int) -> Iterator[NDArray[Any]]:
    return (array[span] for span in spans(len(array), size))


def freeze(*arrays: NDArray[Any]) -> None:
    for array in arrays:
        array.setflags(write=False)


class _Room(np.ndarray[Any, Any]):
    """Memory with space after its array. `ends` holds the address and size of the longest array so far."""

    ends: dict[tuple[int, int], bool]

    def extends(self, array: NDArray[Any], n_bytes: int) -> bool:
        """Claim the space for so many bytes in all. Of threads that race, only one can."""
        start = array.ctypes.data
        if (
            n_bytes > len(self)
            or not array.flags.c_contiguous
            or not self.ends.pop((start, array.nbytes), False)
        ):
            return False
        self.ends[start, n_bytes] = True
        return True


def aligned_zeros(n_bytes: int) -> NDArray[np.uint8]:
    """Return zeros that start a cache line, share none with other data, and can be `appended` to."""
    # Pages that are never touched cost no memory.
    spare = np.zeros(n_bytes + n_bytes // 16 + 4 * CACHE_LINE, np.uint8)
    room = spare[-spare.ctypes.data % CACHE_LINE :].view(_Room)
    room.ends = {(room.ctypes.data, n_bytes): True}
    return np.frombuffer(room.data, np.uint8, n_bytes)


def roomy_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return aligned_zeros(math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


def appended(array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Return `array` followed by `rows`. It is left as it is, and is not copied if it has room after it."""
    shape, room = (len(array) + len(rows), *array.shape[1:]), owner(array, _Room)
    if room is not None and room.extends(array, math.prod(shape) * array.itemsize):
        longer = np.frombuffer(room.data, array.dtype, math.prod(shape)).reshape(shape)
    else:
        longer = roomy_zeros(shape, array.dtype)
        longer[: len(array)] = array
    longer[len(array) :] = rows
    return longer


def inserted(array: NDArray[Any], at: int, rows: NDArray[Any]) -> NDArray[Any]:
    """Return `array` with `rows` before its row `at`."""
    return appended(array[:at], np.concatenate([rows, array[at:]]))


def owner(memory: Any, kind: type[Owner]) -> Owner | None:
    """Return the object of this kind whose memory an array views, if there is one."""
    while isinstance(memory, np.ndarray | memoryview) and not isinstance(memory, kind):
        memory = memory.base if isinstance(memory, np.ndarray) else memory.obj
    return memory if isinstance(memory, kind) else None


def unit(vectors: NDArray[Any]) -> NDArray[Any]:
    """Scale vectors (the last axis) to length 1; zero stays zero."""
    if vectors.ndim == 1:
        norms: Any = math.sqrt(vectors.dot(vectors)) or 1
    else:
        norms = np.sqrt((vectors[:, None] @ vectors[:, :, None])[:, 0])  # the same bits as one by one
        norms[norms == 0] = 1
    scaled: NDArray[Any] = vectors / norms
    return scaled


def rows_or_zeros(array: NDArray[Any], rows: Rows) -> NDArray[Any]:
    """Return `array[rows]`, with zeros where a row is -1."""
    taken = roomy_zeros((len(rows), *array.shape[1:]), array.dtype)
    if len(array):
        array.take(rows, axis=0, out=taken, mode="clip")
        taken[rows < 0] = 0
    return taken


def scrambled(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash as SplitMix64 does. Models store such hashes, so this never changes."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        numbers ^= numbers >> np.uint64(shift)
        numbers *= np.uint64(factor)
    return numbers
