/* Vector primitives. One source serves every instruction set: only the width of `vec` changes.
 * Lengths called `width` are multiples of PAD; pointers need no alignment. */
#ifndef EGES_SIMD_H
#define EGES_SIMD_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PAD 16

#if defined(__GNUC__) && !defined(EGES_PLAIN_C)
#ifdef __AVX512F__
#include <immintrin.h>
#define LANES 16
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#else
#define LANES 4
#endif
typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
#define PRIMITIVE static inline __attribute__((always_inline))
/* Without the empty asm, GCC finds that a function which only prefetches has no effect, and drops it. */
PRIMITIVE void prefetch(const void *address) { __builtin_prefetch(address); __asm__ volatile(""); }
PRIMITIVE void prefetch_to_write(const void *address) { __builtin_prefetch(address, 1); __asm__ volatile(""); }
#define LESS(a, b) ((a) < (b))
#define lowest_bit __builtin_ctzll
#else
#define LANES 1
typedef float vec;
typedef int32_t ivec;
#define PRIMITIVE static inline
#define prefetch(address) ((void)(address))
#define prefetch_to_write(address) ((void)(address))
#define LESS(a, b) (-(ivec)((a) < (b)))
PRIMITIVE int lowest_bit(uint64_t word) { return word & 1 ? 0 : 1 + lowest_bit(word >> 1); }
#endif

#define EACH(i, count) for (int i = 0; i < (count); i++)

/* Go over a vector's registers. The default width is spelled out, so that the compiler can unroll it. */
#define FOR_WIDTH(at) for (ptrdiff_t at = 0; at < width; at += LANES)
#define UNROLLED(statement) if (width == 128) { const ptrdiff_t width = 128; statement; } else { statement; }

PRIMITIVE vec load(const float *from) { vec v; memcpy(&v, from, sizeof v); return v; }
PRIMITIVE void store(float *to, vec v) { memcpy(to, &v, sizeof v); }
PRIMITIVE ivec bits(vec v) { ivec i; memcpy(&i, &v, sizeof i); return i; }
PRIMITIVE vec from_bits(ivec i) { vec v; memcpy(&v, &i, sizeof v); return v; }
PRIMITIVE vec splat(float x) { vec zero = {0}; return x - zero; }
PRIMITIVE vec choose(ivec mask, vec yes, vec no) { return from_bits((mask & bits(yes)) | (~mask & bits(no))); }

PRIMITIVE float total(vec v) {
#if LANES == 16
    return _mm512_reduce_add_ps(v);
#else
    float lane[LANES];
    store(lane, v);
    for (int half = LANES / 2; half; half /= 2) EACH(i, half) lane[i] += lane[i + half];
    return lane[0];
#endif
}

/* out[k] = total(v[k]) for four vectors. */
PRIMITIVE void totals4(const vec *v, float *out) {
#if LANES == 16
    vec ab = _mm512_unpacklo_ps(v[0], v[1]) + _mm512_unpackhi_ps(v[0], v[1]);
    vec cd = _mm512_unpacklo_ps(v[2], v[3]) + _mm512_unpackhi_ps(v[2], v[3]);
    vec sums = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xEE);
    __m256 half = _mm512_castps512_ps256(sums) + _mm512_extractf32x8_ps(sums, 1);
    _mm_storeu_ps(out, _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1));
#elif LANES == 8
    vec sums = _mm256_hadd_ps(_mm256_hadd_ps(v[0], v[1]), _mm256_hadd_ps(v[2], v[3]));
    _mm_storeu_ps(out, _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1));
#else
    EACH(k, 4) out[k] = total(v[k]);
#endif
}

/* e^x for x <= 0, to a relative 4e-6. It levels off at e^-60, which keeps products clear of subnormals. */
PRIMITIVE vec exp_negative(vec x) {
    const float rounder = 12582912.0f; /* adding 1.5 * 2^23 leaves the nearest integer in the low bits */
    x = choose(LESS(x, splat(-60)), splat(-60), x);
    vec shifted = x * 1.44269504f + rounder, r = x - (shifted - rounder) * 0.69314718f;
    vec series = (1 + r) + r * r * ((0.5f + r * (1 / 6.0f)) + r * r * (1 / 24.0f + r * (1 / 120.0f)));
    return series * from_bits(((bits(shifted) + 127) & 255) << 23);
}

/* out[i] = e^x[i] for x <= 0. Both arrays have room up to the next multiple of PAD. */
PRIMITIVE void exps(const float *x, ptrdiff_t count, float *out) {
    for (ptrdiff_t i = 0; i < count; i += LANES) store(out + i, exp_negative(load(x + i)));
}

/* ln(1 + x) on [0, 1], by a fitted polynomial, to 1e-5. */
PRIMITIVE vec log1p_unit(vec x) {
    vec xx = x * x;
    return x * ((0.9999918f - 0.499373f * x) + xx * ((0.3252968f - 0.2102967f * x) + xx * (0.1015023f - 0.0239801f * x)));
}

/* x[i] = ln(1 + |x[i]|), with the sign that it had. The array has room up to the next multiple of PAD. */
PRIMITIVE void signed_logs(float *x, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        vec given = load(x + i);
        ivec negative = LESS(given, splat(0)), word = bits(1 + choose(negative, -given, given));
        vec exponent = from_bits((word >> 23) | bits(splat(8388608))) - (8388608 + 127); /* 2^23 has an empty mantissa */
        vec result = exponent * 0.69314718f + log1p_unit(from_bits((word & 0x7FFFFF) | bits(splat(1))) - 1);
        store(x + i, choose(negative, -result, result));
    }
}

/* The weighted logistic loss of x = slope * score + bias, where a weight above 0 marks a positive pair and
 * one below a negative. Each weight becomes -rate * dloss/dx. Weights are 0 from `count` to the next multiple of PAD. */
PRIMITIVE float logistic(const float *score, float *weight, ptrdiff_t count, float slope, float bias, float rate) {
    vec zero = {0}, loss = zero;
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        vec w = load(weight + i), x = load(score + i) * slope + bias;
        ivec negative = LESS(w, zero);
        vec margin = choose(negative, -x, x);
        ivec wrong = LESS(margin, zero);
        vec e = exp_negative(choose(wrong, margin, -margin));
        loss += choose(negative, -w, w) * (log1p_unit(e) - choose(wrong, margin, zero));
        store(weight + i, rate * w * choose(wrong, splat(1), e) / (1 + e));
    }
    return total(loss);
}

PRIMITIVE float dot(const float *x, const float *y, ptrdiff_t width) {
    vec sum[4] = {0};
    ptrdiff_t at = 0;
    for (; at + 4 * LANES <= width; at += 4 * LANES)
        EACH(k, 4) sum[k] += load(x + at + k * LANES) * load(y + at + k * LANES);
    for (; at < width; at += LANES) sum[0] += load(x + at) * load(y + at);
    return total((sum[0] + sum[1]) + (sum[2] + sum[3]));
}

/* out[i] = x[i] . y[i]. Works in fours: all three arrays stay valid up to the next multiple of 4. */
PRIMITIVE void paired_dots(float *const *x, float *const *y, ptrdiff_t count, ptrdiff_t width, float *out) {
    for (ptrdiff_t i = 0; i < count; i += 4) {
        vec sum[4] = {0};
        UNROLLED(FOR_WIDTH(at) EACH(k, 4) sum[k] += load(x[i + k] + at) * load(y[i + k] + at))
        totals4(sum, out + i);
    }
}

PRIMITIVE void dots_block(int nx, float *const *x, float *const *y, ptrdiff_t width, float *out, ptrdiff_t step) {
    vec sum[3][4];
    EACH(i, nx) EACH(j, 4) sum[i][j] = splat(0);
    UNROLLED(FOR_WIDTH(at) EACH(j, 4) {
        vec column = load(y[j] + at);
        EACH(i, nx) sum[i][j] += load(x[i] + at) * column;
    })
    EACH(i, nx) totals4(sum[i], out + i * step);
}

/* out[i * step + j] = x[i] . y[j]. Works in fours: `y` and `out` stay valid up to the next multiple of 4. */
PRIMITIVE void dots(float *const *x, ptrdiff_t nx, float *const *y, ptrdiff_t ny, ptrdiff_t width, float *out,
                    ptrdiff_t step) {
    for (; nx >= 3; nx -= 3, x += 3, out += 3 * step)
        for (ptrdiff_t j = 0; j < ny; j += 4) dots_block(3, x, y + j, width, out + j, step);
    for (; nx > 0; nx--, x++, out += step)
        for (ptrdiff_t j = 0; j < ny; j += 4) dots_block(1, x, y + j, width, out + j, 0);
}

/* out[i] = (out[i] if `add`) + the sum over k of weights[i * out_step + k * step] * rows[k].
 * With `add`, a row may be in `out` more than once. */
PRIMITIVE void weighted_sums(float *const *out, ptrdiff_t n_out, int add, float *const *rows, ptrdiff_t count,
                             const float *weights, ptrdiff_t out_step, ptrdiff_t step, ptrdiff_t width) {
    ptrdiff_t at;
#define BLOCK(m, n) /* m outputs by n vectors, held in registers */ \
    for (; at + n * LANES <= width; at += n * LANES) { \
        vec sum[m][n]; \
        EACH(i, m) EACH(c, n) sum[i][c] = splat(0); \
        for (ptrdiff_t k = 0; k < count; k++) EACH(c, n) { \
            vec column = load(rows[k] + at + c * LANES); \
            EACH(i, m) sum[i][c] += weights[i * out_step + k * step] * column; \
        } \
        EACH(i, m) { \
            float *to = out[i] + at; \
            EACH(c, n) store(to + c * LANES, add ? load(to + c * LANES) + sum[i][c] : sum[i][c]); \
        } \
    }
    for (; n_out >= 3; n_out -= 3, out += 3, weights += 3 * out_step) {
        at = 0;
        if (LANES == 16) BLOCK(3, 8) /* there are 32 registers */
        BLOCK(3, 4) BLOCK(3, 1)
    }
    for (; n_out > 0; n_out--, out++, weights += out_step) { at = 0; BLOCK(1, 8) BLOCK(1, 4) BLOCK(1, 1) }
#undef BLOCK
}

/* Set each vector that `out` names to the sum of weights[k] * rows[k] over its run of places k.
 * Runs of any length take no branch, which would be unpredictable. */
PRIMITIVE void run_sums(float *const *out, float *const *rows, const float *weights, ptrdiff_t count, ptrdiff_t width) {
    ptrdiff_t at = 0;
#define BLOCK(n) \
    for (; at + n * LANES <= width; at += n * LANES) { \
        vec sum[n] = {0}; \
        const float *previous = NULL; \
        for (ptrdiff_t k = 0; k < count; k++) { \
            float *to = out[k], weight = weights[k]; \
            const float *row = rows[k] + at; \
            ivec goes_on = (ivec){0} - (to == previous); \
            EACH(c, n) sum[c] = from_bits(goes_on & bits(sum[c])) + weight * load(row + c * LANES); \
            EACH(c, n) store(to + at + c * LANES, sum[c]); \
            previous = to; \
        } \
    }
    BLOCK(8) BLOCK(2) BLOCK(1)
#undef BLOCK
}

PRIMITIVE void rescale(float *out, float factor, const float *x, ptrdiff_t width) {
    UNROLLED(FOR_WIDTH(at) store(out + at, factor * load(x + at)))
}

PRIMITIVE void clamp(float *out, const float *x, float low, float high, ptrdiff_t width) {
    for (ptrdiff_t at = 0; at < width; at += LANES) {
        vec v = load(x + at);
        store(out + at, choose(LESS(v, splat(low)), splat(low), choose(LESS(splat(high), v), splat(high), v)));
    }
}

/* out = a * x + b * y, where `out` may be either of them. */
PRIMITIVE void blend(float *out, float a, const float *x, float b, const float *y, ptrdiff_t width) {
    UNROLLED(FOR_WIDTH(at) store(out + at, a * load(x + at) + b * load(y + at)))
}

/* The search's primitives. `load_some` reads the first `count` < LANES floats, then zeros. */
#if LANES == 16
#define fused _mm512_fmadd_ps
#define in_register(v) __asm__("" : "+v"(v))
#define load_some(from, count) _mm512_maskz_loadu_ps((1 << (count)) - 1, from)
#define lane_bits(mask) _mm512_movepi32_mask((__m512i)(mask))
#define add_pair_products(sum, a, b) (ivec)_mm512_dpwssd_epi32((__m512i)(sum), (__m512i)(a), (__m512i)(b))
#define widen_bytes(from) _mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)(from)))
#elif LANES == 8
#define fused _mm256_fmadd_ps
#define in_register(v) __asm__("" : "+x"(v))
#define load_some(from, count) _mm256_maskload_ps(from, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (count)))
#define lane_bits(mask) _mm256_movemask_ps((__m256)(mask))
#define add_pair_products(sum, a, b) ((sum) + (ivec)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#define widen_bytes(from) _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)(from)))
#else
#define fused(a, b, c) ((a) * (b) + (c))
#define in_register(v)
PRIMITIVE vec load_some(const float *from, int count) {
    float lane[LANES];
    EACH(i, LANES) lane[i] = i < count ? from[i] : 0;
    return load(lane);
}
#endif

/* For r = 0, gap, 2 gap and 3 gap, and `count` <= 3 consecutive queries of any length: out[q * stride + r] =
 * query q . rows[r], and squares[r] = rows[r] . rows[r] unless it is NULL. Every sum runs in the same order. */
PRIMITIVE void dots4(const float *queries, int count, const float *const *rows, ptrdiff_t gap, ptrdiff_t length,
                     float *out, ptrdiff_t stride, float *squares) {
    vec sums[3][4] = {0}, own[4] = {0}, query[3];
    float four[4];
    ptrdiff_t at = 0;
#define STEP(read) { \
    EACH(q, count) query[q] = read(queries + q * length + at); \
    EACH(r, 4) { \
        vec row = read(rows[r * gap] + at); \
        in_register(row); \
        EACH(q, count) sums[q][r] = fused(query[q], row, sums[q][r]); \
        if (squares) own[r] = fused(row, row, own[r]); \
    } }
#define REST(from) load_some(from, (int)(length - at))
    for (; at + LANES <= length; at += LANES) STEP(load)
    if (at < length) STEP(REST)
#undef STEP
#undef REST
    EACH(q, count) { totals4(sums[q], four); EACH(r, 4) out[q * stride + r * gap] = four[r]; }
    if (squares) { totals4(own, four); EACH(r, 4) squares[r * gap] = four[r]; }
}

/* For four rows: out[r] = query . rows[r], in integers. `width` is a multiple of 32. */
PRIMITIVE void byte_dots4(const int16_t *query, const int8_t *const *rows, ptrdiff_t width, float *out) {
#if LANES >= 8
    ivec sums[4] = {0};
    vec floats[4];
    UNROLLED(for (ptrdiff_t at = 0; at < width; at += 2 * LANES) EACH(r, 4) {
        prefetch(rows[r] + at + 2048);
        sums[r] = add_pair_products(sums[r], widen_bytes(rows[r] + at), bits(load((const float *)(query + at))));
    })
    EACH(r, 4) floats[r] = __builtin_convertvector(sums[r], vec);
    totals4(floats, out);
#else
    EACH(r, 4) {
        int32_t sum = 0;
        EACH(at, width) sum += query[at] * rows[r][at];
        out[r] = sum;
    }
#endif
}

/* The first place from `at` on where x > floor, or `width`. */
PRIMITIVE ptrdiff_t next_above(const float *x, ptrdiff_t at, ptrdiff_t width, float floor) {
#if LANES >= 8
    for (int found; at + LANES <= width; at += LANES)
        if ((found = lane_bits(load(x + at) > floor))) return at + __builtin_ctz(found);
#endif
    while (at < width && !(x[at] > floor)) at++;
    return at;
}

/* out[i] += e^min(x[i] + shift, 0). */
PRIMITIVE void add_exps(const float *x, float shift, int width, float *out) {
    for (int i = 0; i < width; i += LANES) {
        vec power = load(x + i) + shift;
        store(out + i, load(out + i) + exp_negative(choose(LESS(power, splat(0)), power, splat(0))));
    }
}

/* Score 4 rows against a panel of queries in 16-bit integers. A row holds `pairs` pairs of dimensions; the
 * panel holds the first pair of every query, then the second, and so on. Bit q of hits[r] is clear if
 * (dot + slack) * row_step[r] * query_step[q] + bias[r] < floors[q]. Returns whether any is set; without AVX2, all are. */
#define CAN_SCREEN (LANES >= 8)
#define PANEL (LANES == 16 ? 48 : 24)
PRIMITIVE int screen4(const int32_t *rows, const int32_t *panel, int pairs, int32_t slack, const float *row_step,
                      const float *bias, const float *query_step, const float *floors, uint64_t *hits) {
    EACH(r, 4) hits[r] = (1ULL << PANEL) - 1;
#if CAN_SCREEN
    ivec sums[4][3];
    EACH(r, 4) EACH(v, 3) sums[r][v] = (ivec){0} + slack;
    for (ptrdiff_t i = 0; i < pairs; i++) EACH(r, 4) {
        ivec row = (ivec){0} + rows[r * (ptrdiff_t)pairs + i];
        EACH(v, 3) {
            sums[r][v] = add_pair_products(sums[r][v], row, ((const ivec *)panel)[3 * i + v]);
            in_register(sums[r][v]);
        }
    }
    EACH(r, 4) EACH(v, 3) {
        vec bound = __builtin_convertvector(sums[r][v], vec) * row_step[r] * load(query_step + LANES * v) + bias[r];
        hits[r] ^= (uint64_t)lane_bits(bound < load(floors + LANES * v)) << LANES * v;
    }
#endif
    return (hits[0] | hits[1] | hits[2] | hits[3]) != 0;
}

#endif
