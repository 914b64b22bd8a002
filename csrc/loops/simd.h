/* Vector types and functions, in the vector extensions of GCC and Clang. */
#include <math.h>
#include <stdbool.h>
#include <string.h>

#define LOOP static TARGET
#define INLINE static inline __attribute__((always_inline)) TARGET
#define UNROLLED _Pragma("GCC unroll 16")
#define EACH(g, v) UNROLLED for (int g = 0; g < GROUP; g++) UNROLLED for (int v = 0; v < TILE; v++)
#define BITS 1.44269504f /* in a nat */
#define MOST_BITS 100
#define ROUNDER 0x1.8p23f /* adding it leaves the nearest integer in the low bits */

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef double dvec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

enum { BLOCK_VECS = BLOCK / LANES };

INLINE vec splat(float x) { return x - (vec){0}; }

INLINE vec blend(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

INLINE vec magnitude(vec x) { return (vec)((ivec)x & 0x7fffffff); }

INLINE size_t least(size_t a, size_t b) { return a < b ? a : b; }

/* The first `count` floats, and zeros after them. */
INLINE vec load_some(const float *from, size_t count) {
    if (count >= LANES) return *(const vec *)from;
#ifdef LOAD_FIRST
    return LOAD_FIRST(from, count);
#else
    vec some = splat(0);
    memcpy(&some, from, sizeof(float) * count);
    return some;
#endif
}

/* Lanes from `half` * LANES / 2 on, of a and b in turn. */
INLINE vec zip(vec a, vec b, const int half) {
    ivec from;
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        from[lane] = (half * LANES + lane) / 2 + lane % 2 * LANES;
#ifdef __clang__
    vec zipped;
    UNROLLED for (int lane = 0; lane < LANES; lane++) zipped[lane] = (lane % 2 ? b : a)[from[lane] % LANES];
    return zipped;
#else
    return __builtin_shuffle(a, b, from);
#endif
}

/* out[k * stride][lane] = rows[lane][first + k], for each k under `length`. */
INLINE void transpose(const float *const *rows, size_t first, size_t length, vec *out, size_t stride) {
    if (length < LANES)
        for (size_t k = 0; k < length; k++)
            for (int lane = 0; lane < LANES; lane++) out[k * stride][lane] = rows[lane][first + k];
    else
        for (size_t next = 0; next < length; next += LANES) {
            const size_t at = least(next, length - LANES);
            vec square[LANES], zipped[LANES];
            UNROLLED for (int k = 0; k < LANES; k++) square[k] = *(const vec *)(rows[k] + first + at);
            UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
                UNROLLED for (int k = 0; k < LANES; k++)
                    zipped[k] = zip(square[k / 2], square[(k + LANES) / 2], k % 2);
                UNROLLED for (int k = 0; k < LANES; k++) square[k] = zipped[k];
            }
            UNROLLED for (int k = 0; k < LANES; k++) out[(at + k) * stride] = square[k];
        }
}

/* Transposes up to LANES rows that start `shift` apart. The last one fills the spare lanes. */
INLINE void transpose_frames(const float *x, size_t frames, size_t shift, size_t length, vec *out,
                             size_t stride) {
    const float *rows[LANES];
    for (int lane = 0; lane < LANES; lane++) rows[lane] = x + least(lane, frames - 1) * shift;
    transpose(rows, 0, length, out, stride);
}

enum { DOUBLES = LANES / 2 };
typedef double wide __attribute__((vector_size(4 * LANES), aligned(8), may_alias));
typedef int64_t iwide __attribute__((vector_size(4 * LANES)));

INLINE wide either(iwide mask, wide yes, wide no) {
    return (wide)((mask & (iwide)yes) | (~mask & (iwide)no));
}

INLINE unsigned lane_bits(ivec mask) {
    unsigned bits = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) bits |= mask[lane] & 1 << lane;
    return bits;
}

/* Bit f is set where a block's values[f] >= bounds[f]. */
INLINE uint64_t reaching(const vec *values, const vec *bounds) {
    uint64_t bits = 0;
    UNROLLED for (int v = 0; v < BLOCK_VECS; v++)
        bits |= (uint64_t)AT_LEAST(values[v], bounds[v]) << (v * LANES);
    return bits;
}

INLINE uint64_t first_bits(int count) { return ~(uint64_t)0 >> (BLOCK - count); }

/* 2^x for |x| <= 1 / 2, by least squares. */
INLINE vec near_one(vec x) {
    const vec p = 5.5508930e-2f + x * (9.6716979e-3f + x * 1.3218672e-3f);
    return 1 + x * (0.69314686f + x * (0.24022238f + x * p));
}

/* 2^x for x <= MOST_BITS, to a few units in the last place. It never goes below 2^-MOST_BITS,
 * because arithmetic on denormals is slow. */
INLINE vec vexp2(vec x) {
    x = MAX(x, splat(-MOST_BITS));
#ifdef SCALE
    const vec whole = NEAREST(x);
    return SCALE(near_one(x - whole), whole);
#else
    const vec whole = x + ROUNDER;
    return (vec)((ivec)near_one(x - (whole - ROUNDER)) + ((ivec)whole << 23));
#endif
}

/* For any x; beyond MOST_BITS it is just as large as that, or larger. */
INLINE vec saturating_exp2(vec x) {
#ifndef SCALE
    x = MIN(x, splat(MOST_BITS));
#endif
    return vexp2(x);
}

/* log(x) for a normal x > 0, from the series of atanh. */
INLINE vec vlog(vec x) {
    ivec exponent = ((ivec)x - (ivec)splat(0.70710678f)) >> 23;
    vec mantissa = (vec)((ivec)x - (exponent << 23));
    vec z = (mantissa - 1) / (mantissa + 1), zz = z * z;
    vec series = 2 + zz * (2.f / 3 + zz * (2.f / 5 + zz * (2.f / 7)));
    return __builtin_convertvector(exponent, vec) * 0.69314718f + z * series;
}

#ifdef ADD_PAIRS
#define FAST_PAIRS true
#else
#define FAST_PAIRS false
#define ADD_PAIRS(sum, a, b) sum += (a) * (b) /* never run */
#endif

/* Rounds two floats to the 16-bit halves of each lane. */
INLINE ivec paired(vec low, vec high) {
    return ((ivec)(low + ROUNDER) & 0xffff) | (ivec)(high + ROUNDER) << 16;
}

/* The finest step for values with this sum of squares and this largest magnitude. */
INLINE vec step_for(vec squares, vec largest) {
    const vec length = vexp2(vlog(MAX(squares, splat(1e-37f))) * (BITS / 2));
    return MAX(length / (float)LONGEST_STEPS, largest / (float)MOST_STEPS);
}
