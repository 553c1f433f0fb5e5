# Working memory for the classes of _train.pyx and reranking.pyx.

import numpy as np


cdef void* scratch(list owner, size n_bytes) except NULL:
    """Return zeroed memory that lives as long as `owner`, and shares no cache line with another thread's."""
    cdef unsigned char[::1] block = np.zeros(n_bytes + 256, np.uint8)
    owner.append(block)
    return <void*>((<size_t>&block[0] + 63) & ~<size_t>63)


cdef float** scratch_vectors(list owner, size count, size width) except NULL:
    """Return room for some vectors, and for a few more, because `dots` reads past a list's end."""
    cdef size at
    cdef float** vectors = <float**>scratch(owner, (count + PAD) * sizeof(float*))
    cdef float* room = <float*>scratch(owner, (count + PAD) * width * sizeof(float))
    for at in range(count + PAD):
        vectors[at] = room + at * width
    return vectors
