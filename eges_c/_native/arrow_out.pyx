"""Offer NumPy arrays as an Arrow C stream, which needs neither pyarrow nor an object for each string.

A node is (format, name, length, buffers, child nodes), with no nulls. Each exported struct holds a reference
to the Python objects that it points into.
"""

import numpy as np

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.errno cimport EIO
from libc.stdint cimport uint8_t
from libc.stdlib cimport calloc, free

from eges_c._native.arrow_abi cimport Array, Schema, Stream

ctypedef fused Node:
    Schema
    Array

ctypedef fused Exported:
    Schema
    Array
    Stream


cdef void* address(array) except? NULL:
    return <void*><size_t>array.ctypes.data


cdef void* pointers(list arrays, list kept) except? NULL:
    """Return a C array of the arrays' addresses, which lives as long as `kept`. None gives NULL."""
    table = np.array([0 if array is None else array.ctypes.data for array in arrays], np.uintp)
    kept += [arrays, table]
    return address(table)


cdef void release(Exported* exported) noexcept nogil:
    cdef Py_ssize_t i
    if Exported is not Stream:
        for i in range(exported.n_children):
            if exported.children[i].release:
                exported.children[i].release(exported.children[i])
    exported.release = NULL
    with gil:
        Py_DECREF(<object>exported.private_data)


cdef int export(Node* out, tuple node) except -1:
    kind, name, length, buffers, nodes = node
    kept, children = [node], list(np.zeros((len(nodes), max(sizeof(Schema), sizeof(Array))), np.uint8))
    for child, child_node in zip(children, nodes):
        export(<Node*>address(child), child_node)
    if Node is Schema:
        out[0] = Schema(<bytes>kind, <bytes>name, NULL, 0, len(nodes), <Schema**>pointers(children, kept),
                        NULL, release[Schema], <void*>kept)
    else:
        out[0] = Array(length, 0, 0, 1 + len(buffers), len(nodes),
                       <const uint8_t**>pointers([None, *buffers], kept), <Array**>pointers(children, kept),
                       NULL, release[Array], <void*>kept)
    Py_INCREF(kept)
    return 0


cdef int get_schema(Stream* stream, Schema* out) noexcept nogil:
    with gil:
        try:
            return export(out, (<tuple>stream.private_data)[0])
        except BaseException:
            return EIO


cdef int get_next(Stream* stream, Array* out) noexcept nogil:
    out.release = NULL
    with gil:
        try:
            node = next((<tuple>stream.private_data)[1], None)
            return 0 if node is None else export(out, node)
        except BaseException:
            return EIO


cdef const char* get_last_error(Stream* stream) noexcept nogil:
    return "no memory for the next batch"


cdef void destroy(object capsule) noexcept:
    cdef Stream* stream = <Stream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    if stream.release:
        stream.release(stream)
    free(stream)


def as_stream(example, nodes):
    """Return a capsule that streams an iterator of nodes, which have the types of `example`."""
    cdef Stream* stream = <Stream*>calloc(1, sizeof(Stream))
    if stream == NULL:
        raise MemoryError()
    source = example, nodes
    Py_INCREF(source)
    stream[0] = Stream(get_schema, get_next, get_last_error, release[Stream], <void*>source)
    return PyCapsule_New(stream, "arrow_array_stream", destroy)
