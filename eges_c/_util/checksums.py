"""Check a file's bytes against their CRC-32s, fast enough to do at every load, and watch a mapped file."""

import mmap
import os
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32, crc32_combine

from eges_c._util.arrays import owner, spans
from eges_c._util.threads import run_jobs, usable_cores
from eges_c.errors import ModelFileError

BLOCK_BYTES = 1 << 18  # stays in cache between the read and the checksum
JOB_BYTES = 1 << 24


class Extent(NamedTuple):
    """A run of a file's bytes, and the buffer to read it into if it is to be kept."""

    name: str
    start: int
    size: int
    checksum: int
    buffer: memoryview | None = None


def verify(descriptor: int, extents: Sequence[Extent]) -> None:
    """Read the extents. Reading, unlike a pass over a mapping, leaves no pages in the process."""
    jobs = [(at, span) for at, extent in enumerate(extents) for span in spans(extent.size, JOB_BYTES)]
    parts = [0] * len(jobs)

    def read(_: int, job: int) -> None:
        at, span = jobs[job]
        extent, scratch = extents[at], np.empty(BLOCK_BYTES, np.uint8).data
        for start in range(span.start, span.stop, BLOCK_BYTES):
            block = scratch if extent.buffer is None else extent.buffer[start:]
            block = block[: min(BLOCK_BYTES, span.stop - start)]
            size = os.preadv(descriptor, [block], extent.start + start)
            parts[job] = crc32(block[:size], parts[job])

    full_jobs = sum(extent.size for extent in extents) // JOB_BYTES
    run_jobs(read, range(len(jobs)), min(usable_cores(), full_jobs) if full_jobs > 1 else 1)
    checksums = [0] * len(extents)
    for (at, span), part in zip(jobs, parts, strict=True):
        checksums[at] = crc32_combine(checksums[at], part, span.stop - span.start)
    for extent, checksum in zip(extents, checksums, strict=True):
        if checksum != extent.checksum:
            raise ModelFileError(f"is damaged: {extent.name} fails its checksum")


class MappedFile(mmap.mmap):
    """A verified file, mapped read-only. Its pages follow the file, so a later write must be noticed."""

    def __new__(cls, path: object, descriptor: int, extents: Sequence[Extent]) -> "MappedFile":
        return super().__new__(cls, descriptor, 0, access=mmap.ACCESS_READ)

    def __init__(self, path: object, descriptor: int, extents: Sequence[Extent]) -> None:
        self.path, self._descriptor, self._extents = path, os.dup(descriptor), extents
        weakref.finalize(self, os.close, self._descriptor)
        self._state = self._current_state()
        verify(descriptor, extents)

    def _current_state(self) -> tuple[int, int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def require_intact(self, trust_times: bool = True) -> None:
        """Refuse a file whose bytes have changed. `trust_times` reads it only if its times have moved."""
        state = self._current_state()
        if trust_times and state == self._state:
            return
        try:
            verify(self._descriptor, self._extents)
        except ModelFileError:
            raise ModelFileError(
                f"{self.path} was changed while it was mapped: load it again, "
                "and replace a file in use by renaming another onto it"
            ) from None
        self._state = state


def require_intact(*arrays: NDArray[Any], trust_times: bool = False) -> None:
    """Check the files that these arrays map, if any."""
    for file in set(map(mapped_file, arrays)):
        if file is not None:
            file.require_intact(trust_times)


def mapped_file(memory: Any) -> MappedFile | None:
    return owner(memory, MappedFile)
