# An entry of the partner table has four values, each the upper half of a float32 (bfloat16).

from libc.stdint cimport uint16_t, uint32_t

from eges_c._native.best cimport Word

cdef enum:
    AFTER  # how often the partner came after the item, each time weighted by 1 / distance
    BEFORE
    LATELY  # either way, faded by the clock
    DIRECT  # the item's weight in a linear model of the partner, given the rest of the sequence
    N_VALUES


cdef inline float widened(uint16_t half) noexcept nogil:
    cdef Word word
    word.bits = <uint32_t>half << 16
    return word.number


cdef inline uint16_t narrowed(float number) noexcept nogil:
    cdef Word word
    word.number = number
    return (word.bits + 0x8000) >> 16
