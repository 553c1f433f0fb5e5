/* Primitives of the nearest-neighbour search. */
#ifndef EGES_SCAN_H
#define EGES_SCAN_H
#include <math.h>
#include "_simd.h"

/* Lane helpers of the search: a fused a * b + c; the first `count` < LANES floats, then zeros; one bit
 * for each lane of a mask; and in each lane, the dot product of two pairs of 16-bit integers. */
#if LANES == 8
#define fused _mm256_fmadd_ps
#define load_some(from, count) _mm256_maskload_ps(from, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (count)))
#define lane_bits(mask) _mm256_movemask_ps((__m256)(mask))
#define pair_dots(a, b) (ivec) _mm256_madd_epi16((__m256i)(a), (__m256i)(b))
#define to_floats(i) _mm256_cvtepi32_ps((__m256i)(i))
#define in_register(v) __asm__("" : "+x"(v))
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
    EACH(q, count) { totals4(sums[q], four); EACH(r, 4) out[q * stride + r * gap] = four[r]; }
    if (squares) { totals4(own, four); EACH(r, 4) squares[r * gap] = four[r]; }
}

/* The first place from `at` on where x > floor, or `width`. */
PRIMITIVE ptrdiff_t next_above(const float *x, ptrdiff_t at, ptrdiff_t width, float floor) {
#if LANES == 8
    for (int found; at + LANES <= width; at += LANES)
        if ((found = lane_bits(load(x + at) > floor))) return at + __builtin_ctz(found);
#endif
    while (at < width && !(x[at] > floor)) at++;
    return at;
}

/* out[i] = e^(x[i] + shift), capped at 1, added to out[i]; returns nothing else. */
PRIMITIVE void add_exps(const float *x, float shift, int width, float *out) {
    for (int i = 0; i < width; i += LANES) {
        vec power = load(x + i) + shift;
        store(out + i, load(out + i) + exp_negative(choose(LESS(power, splat(0)), power, splat(0))));
    }
}

/* log sum e^x[i], skipping NaN. */
PRIMITIVE float log_sum_exp(const float *x, int width) {
    vec tops = splat(-1e38f), sums = {0};
    float lane[LANES], top = -1e38f;
    for (int i = 0; i < width; i += LANES) tops = choose(LESS(tops, load(x + i)), load(x + i), tops);
    store(lane, tops);
    EACH(i, LANES) top = lane[i] > top ? lane[i] : top;
    for (int i = 0; i < width; i += LANES) {
        vec power = load(x + i) - top;
        sums += choose(LESS(splat(-60), power), exp_negative(power), splat(0));
    }
    return top + logf(total(sums));
}

/* Score 4 rows against a panel of 24 queries in 16-bit integers. A row holds `pairs` pairs of dimensions; the
 * panel holds the first pair of every query, then the second, and so on. Bit q of hits[r] is clear if
 * (dot + slack) * row_step[r] * query_step[q] + bias[r] < floors[q]. Returns whether any bit is set. */
#define CAN_SCREEN (LANES == 8)
PRIMITIVE int screen4x24(const int32_t *rows, const int32_t *panel, int pairs, int32_t slack, const float *row_step,
                         const float *bias, const float *query_step, const float *floors, int *hits) {
    EACH(r, 4) hits[r] = 0xFFFFFF;
#if CAN_SCREEN
    ivec sums[4][3];
    EACH(r, 4) EACH(v, 3) sums[r][v] = (ivec){0} + slack;
    for (ptrdiff_t i = 0; i < pairs; i++) EACH(r, 4) {
        ivec row = (ivec){0} + rows[r * (ptrdiff_t)pairs + i];
        EACH(v, 3) {
            sums[r][v] += pair_dots(row, bits(load((const float *)panel + 24 * i + 8 * v)));
            in_register(sums[r][v]);
        }
    }
    EACH(r, 4) EACH(v, 3) {
        vec bound = to_floats(sums[r][v]) * row_step[r] * load(query_step + 8 * v) + bias[r];
        hits[r] ^= lane_bits(bound < load(floors + 8 * v)) << 8 * v;
    }
#endif
    return hits[0] | hits[1] | hits[2] | hits[3];
}
#endif
