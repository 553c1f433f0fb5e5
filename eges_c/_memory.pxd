cdef extern from *:
    """
    #if defined(__GNUC__)
    #define eges_fetch_soon(address) __builtin_prefetch(address)
    #else
    #define eges_fetch_soon(address) ((void)(address))
    #endif
    """
    void fetch_soon "eges_fetch_soon"(const void* address) noexcept nogil
