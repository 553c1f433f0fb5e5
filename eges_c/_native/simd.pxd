# Declarations of the primitives in simd.h, which documents them.

from libc.stdint cimport int8_t, int16_t, int32_t, uint64_t


cdef extern from "simd.h" nogil:
    enum: PAD
    void exps(const float* x, Py_ssize_t count, float* out)
    void signed_logs(float* x, Py_ssize_t count)
    float logistic(const float* score, float* weight, Py_ssize_t count, float slope, float bias, float rate)
    float dot(const float* x, const float* y, Py_ssize_t width)
    void paired_dots(float** x, float** y, Py_ssize_t count, Py_ssize_t width, float* out)
    void dots(
        float** x, Py_ssize_t nx, float** y, Py_ssize_t ny, Py_ssize_t width, float* out, Py_ssize_t step
    )
    void weighted_sums(
        float** out, Py_ssize_t n_out, bint add, float** rows, Py_ssize_t count,
        const float* weights, Py_ssize_t out_step, Py_ssize_t step, Py_ssize_t width,
    )
    void run_sums(float** out, float** rows, const float* weights, Py_ssize_t count, Py_ssize_t width)
    void rescale(float* out, float factor, const float* x, Py_ssize_t width)
    void clamp(float* out, const float* x, float low, float high, Py_ssize_t width)
    void blend(float* out, float a, const float* x, float b, const float* y, Py_ssize_t width)

    enum: CAN_SCREEN, PANEL
    void dots4(const float* queries, int count, const float** rows, Py_ssize_t gap, Py_ssize_t length,
               float* out, Py_ssize_t stride, float* squares)
    void byte_dots4(const int16_t* query, const int8_t** rows, Py_ssize_t width, float* out)
    int lowest_bit(uint64_t word)
    Py_ssize_t next_above(const float* x, Py_ssize_t at, Py_ssize_t width, float floor)
    void add_exps(const float* x, float shift, int width, float* out)
    bint screen4(const int32_t* rows, const int32_t* panel, int pairs, int32_t slack, const float* row_step,
                 const float* bias, const float* query_step, const float* floors, uint64_t* hits)
