# For modules that need no vector arithmetic, and so are built only once.

cdef extern from "_simd.h" nogil:
    void fetch_soon "prefetch"(const void* address)
