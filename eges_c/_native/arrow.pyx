"""Read an Arrow C stream into NumPy arrays, which needs neither pyarrow nor an object for each string."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from eges_c._native.arrow_abi cimport Array, Schema, Stream


class StreamError(Exception):
    """The producer failed."""


cdef object copied(const uint8_t* data, int64_t count, dtype):
    result = np.empty(count, dtype)
    cdef uint8_t[::1] target = result.view(np.uint8)
    if count:
        memcpy(&target[0], data, target.shape[0])
    return result


cdef object column(bytes kind, const Array* array):
    if array.null_count or kind not in (b"l", b"g", b"U"):
        raise TypeError("a column must be int64, float64 or large text, with no nulls")
    if kind != b"U":
        return copied(array.buffers[1] + 8 * array.offset, array.length, "i8" if kind == b"l" else "f8")
    offsets = copied(array.buffers[1] + 8 * array.offset, array.length + 1, np.int64)
    cdef int64_t start = offsets[0]
    offsets -= start
    return copied(array.buffers[2] + start, offsets[array.length], np.uint8), offsets


cdef int check(Stream* stream, int status) except -1:
    if status:
        message = stream.get_last_error(stream)
        raise StreamError(message.decode("utf-8", "replace") if message else f"error {status}")
    return 0


def batches(capsule):
    """Yield each batch as a list of columns: an array of numbers, or text as (UTF-8 bytes, offsets)."""
    cdef Stream* stream = <Stream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    try:
        yield from read(<size_t>stream)
    finally:
        stream.release(stream)


def read(size_t address):
    cdef Stream* stream = <Stream*>address
    cdef Schema schema
    cdef Array batch
    cdef int status
    check(stream, stream.get_schema(stream, &schema))
    kinds = [<bytes>schema.children[i].format for i in range(schema.n_children)]
    schema.release(&schema)
    while True:
        with nogil:
            status = stream.get_next(stream, &batch)
        check(stream, status)
        if not batch.release:
            return
        try:
            columns = [column(kinds[i], batch.children[i]) for i in range(batch.n_children)]
        finally:
            batch.release(&batch)
        if batch.length:
            yield columns
