# Declarations of the primitives in _simd.h, which documents them.

cdef extern from "_simd.h" nogil:
    enum: PAD
    void prefetch(const void* address)
    void exps(const float* x, Py_ssize_t count, float* out)
    float logistic(const float* score, float* weight, Py_ssize_t count, float slope, float bias, float rate)
    float dot(const float* x, const float* y, Py_ssize_t width)
    void dots(const float* x, float** rows, Py_ssize_t count, Py_ssize_t width, float* out)
    void weighted_sum(
        float* out, const float* base, float** rows, const float* weights,
        Py_ssize_t step, Py_ssize_t count, Py_ssize_t width,
    )
    void rescale(float* x, float factor, Py_ssize_t width)
    void blend(float* out, float a, const float* x, float b, const float* y, Py_ssize_t width)
