# The layouts are fixed by Arrow's C data interface.

from libc.stdint cimport int64_t, uint8_t


cdef struct Schema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    Schema** children
    Schema* dictionary
    void (*release)(Schema*) noexcept nogil
    void* private_data

cdef struct Array:
    int64_t length, null_count, offset, n_buffers, n_children
    const uint8_t** buffers
    Array** children
    Array* dictionary
    void (*release)(Array*) noexcept nogil
    void* private_data

cdef struct Stream:
    int (*get_schema)(Stream*, Schema*) noexcept nogil
    int (*get_next)(Stream*, Array*) noexcept nogil
    const char* (*get_last_error)(Stream*) noexcept nogil
    void (*release)(Stream*) noexcept nogil
    void* private_data
