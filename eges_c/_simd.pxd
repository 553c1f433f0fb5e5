# Declarations of the primitives in _simd.h, which documents them.

cdef extern from "_simd.h" nogil:
    enum: PAD
    void prefetch(const void* address)
