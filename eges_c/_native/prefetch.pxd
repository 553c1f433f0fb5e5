# Apart from simd.pxd, because a module that cimports that one is built for each instruction set.

cdef extern from "simd.h" nogil:
    void prefetch(const void* address)
    void prefetch_to_write(const void* address)
