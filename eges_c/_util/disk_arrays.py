"""Arrays in a temporary file. The system keeps in memory only those of their pages that it has room for."""

import math
import mmap
import os
import tempfile
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from eges_c._util.arrays import roomy_zeros


def large_zeros(shape: tuple[int, ...], dtype: DTypeLike, on_disk: bool) -> NDArray[Any]:
    """Allocate an array that grows with the catalogue."""
    if not on_disk:
        return roomy_zeros(shape, dtype)
    return zeros_on_disk(math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


def zeros_on_disk(n_bytes: int) -> NDArray[np.uint8]:
    """The file has no name, so it goes when the array does, however the process ends."""
    size = max(n_bytes, 1)
    try:
        with tempfile.TemporaryFile(buffering=0) as file:
            file.truncate(size)
            # Claim the room now: on a full disk, a write to a mapped page would kill the process.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8, n_bytes)
    except OSError as error:
        message = (
            f"{error.strerror}: {n_bytes / 1e9:,.2f} GB of the model are to be kept in "
            f"{tempfile.gettempdir()}. Set TMPDIR to a folder with more room"
        )
        raise OSError(error.errno, message) from error
