# Working memory for the vectorised modules.

import numpy as np


cdef void* scratch(list owner, size n_bytes) except NULL:
    """Return zeroed memory that lives as long as `owner`, and shares no cache line with another thread's."""
    cdef unsigned char[::1] block = np.zeros(n_bytes + 256, np.uint8)
    owner.append(block)
    return <void*>((<size_t>&block[0] + 63) & ~<size_t>63)


cdef float** scratch_pointers(list owner, size count, float* target) except NULL:
    """Return pointers that start out valid, because some primitives read past a list's end."""
    cdef size at
    cdef float** pointers = <float**>scratch(owner, (count + PAD) * sizeof(float*))
    for at in range(count + PAD):
        pointers[at] = target
    return pointers


cdef float** scratch_vectors(list owner, size count, size width) except NULL:
    cdef size at
    cdef float* room = <float*>scratch(owner, (count + 1) * width * sizeof(float))
    cdef float** vectors = scratch_pointers(owner, count, room + count * width)
    for at in range(count):
        vectors[at] = room + at * width
    return vectors
