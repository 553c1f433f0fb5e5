"""What the processor can run. Built for the baseline alone, so it is safe to import anywhere."""

cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__)
    #define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #else
    #define HAS_AVX2 0
    #endif
    """
    bint HAS_AVX2


def has_avx2():
    return HAS_AVX2
