# The k best (score, row) pairs of one query, in a heap whose root is the worst of them.
# A pair is one integer that orders by score, then by falling row; 0 is an empty place.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t, uint64_t


cdef union Word:
    float number
    uint32_t bits


cdef struct Best:
    uint64_t* heap  # k entries, then one above them all, so that every parent has two children
    Py_ssize_t k
    const int32_t* excluded
    Py_ssize_t n_excluded


cdef inline uint64_t entry_of(float score, int32_t row) noexcept nogil:
    cdef Word word
    word.number = score + <float>0  # -0 becomes 0
    cdef uint32_t ordered = word.bits ^ (<uint32_t>(<int32_t>word.bits >> 31) | 0x80000000U)
    return <uint64_t>ordered << 32 | ~<uint32_t>row


cdef inline float score_of(uint64_t entry) noexcept nogil:
    cdef Word word
    cdef uint32_t ordered = entry >> 32
    word.bits = ordered ^ (<uint32_t>(<int32_t>~ordered >> 31) | 0x80000000U)
    return word.number if entry else -INFINITY


cdef inline int32_t row_of(uint64_t entry) noexcept nogil:
    return <int32_t>~<uint32_t>entry


cdef inline void replace_worst(uint64_t* heap, Py_ssize_t k, uint64_t entry) noexcept nogil:
    cdef Py_ssize_t parent = 0, child = 1
    while child < k:
        child += heap[child + 1] < heap[child]
        if heap[child] >= entry:
            break
        heap[parent] = heap[child]
        parent = child
        child = 2 * child + 1
    heap[parent] = entry


cdef inline float offer(Best* best, float score, int32_t row) noexcept nogil:
    """Keep the pair if it is among the best, and return the score that later rows must beat."""
    cdef uint64_t entry = entry_of(score, row)
    cdef Py_ssize_t i
    cdef int banned = 0
    if score > -INFINITY and entry > best.heap[0]:
        for i in range(best.n_excluded):
            banned |= best.excluded[i] == row
        if not banned:
            replace_worst(best.heap, best.k, entry)
    return score_of(best.heap[0])
