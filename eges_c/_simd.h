/* Vector primitives. One source serves every instruction set: only the width of `vec` changes.
 * Lengths called `width` are multiples of PAD; pointers need no alignment. */
#ifndef EGES_SIMD_H
#define EGES_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PAD 8

#if defined(__GNUC__) && !defined(EGES_PLAIN_C)
#ifdef __AVX2__
#include <immintrin.h>
#define LANES 8
#else
#define LANES 4
#endif
typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
#define PRIMITIVE static inline __attribute__((always_inline))
#define prefetch(address) __builtin_prefetch(address)
#define LESS(a, b) ((a) < (b))
#else
#define LANES 1
typedef float vec;
typedef int32_t ivec;
#define PRIMITIVE static inline
#define prefetch(address) ((void)(address))
#define LESS(a, b) (-(ivec)((a) < (b)))
#endif

#define EACH(i, count) for (int i = 0; i < (count); i++)

PRIMITIVE vec load(const float *from) { vec v; memcpy(&v, from, sizeof v); return v; }
PRIMITIVE void store(float *to, vec v) { memcpy(to, &v, sizeof v); }
PRIMITIVE ivec bits(vec v) { ivec i; memcpy(&i, &v, sizeof i); return i; }
PRIMITIVE vec from_bits(ivec i) { vec v; memcpy(&v, &i, sizeof v); return v; }
PRIMITIVE vec splat(float x) { vec zero = {0}; return x - zero; }
PRIMITIVE vec choose(ivec mask, vec yes, vec no) { return from_bits((mask & bits(yes)) | (~mask & bits(no))); }

PRIMITIVE float total(vec v) {
    float lane[LANES];
    store(lane, v);
    for (int half = LANES / 2; half; half /= 2) EACH(i, half) lane[i] += lane[i + half];
    return lane[0];
}

/* out[k] = total(v[k]) for four vectors. */
PRIMITIVE void totals4(const vec *v, float *out) {
#if LANES == 8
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
    vec series = 1 + r * (1 + r * (0.5f + r * (1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f)))));
    return series * from_bits(((bits(shifted) + 127) & 255) << 23);
}

#endif
