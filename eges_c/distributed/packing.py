"""Pickle a value so that its arrays stay in the object store, where the workers of a node share them."""

import io
import pickle
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray


class Packed(NamedTuple):
    pickled: bytes
    buffers: list[NDArray[np.uint8]]

    @classmethod
    def of(cls, value: object) -> "Packed":
        file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
        _Pickler(file, protocol=5, buffer_callback=buffers.append).dump(value)
        return cls(file.getvalue(), [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])

    def unpacked(self) -> Any:
        return pickle.loads(self.pickled, buffers=self.buffers)


class _Pickler(pickle.Pickler):
    """NumPy copies two kinds of array into the pickle, of which each worker would then hold its own."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.memmap):
            return np.asarray, (np.asarray(value),)
        if isinstance(value, np.ndarray) and value.ndim == 2 and not value.flags.forc:
            row_step, step = value.strides
            if step == value.itemsize and row_step > 0 and row_step % step == 0:  # some columns of a table
                length = (len(value) - 1) * row_step // step + value.shape[1]
                return as_strided, (as_strided(value, (length,), (step,)), value.shape, value.strides)
        return NotImplemented
