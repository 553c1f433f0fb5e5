# SplitMix64 (Steele, Lea and Flood 2014): any 64-bit seed, consecutive ones too, starts a good stream.

from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint32_t random_below(uint64_t* state, uint32_t bound) noexcept nogil:
    return <uint32_t>(((random_bits(state) >> 32) * bound) >> 32)


cdef inline float random_unit(uint64_t* state) noexcept nogil:
    """Return a number in [0, 1)."""
    return <float><uint32_t>(random_bits(state) >> 40) * <float>(1.0 / 16777216)
