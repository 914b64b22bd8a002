#include "loops.h"

#ifdef __x86_64__
#include <immintrin.h>
#define NAME "avx2"
#define TARGET __attribute__((target("avx2,fma,bmi")))
#define LANES 8
#define TILE 2
#define MAX(a, b) _mm256_max_ps(a, b)
#define MIN(a, b) _mm256_min_ps(a, b)
#define AT_LEAST(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GE_OQ))
#define SUM_LANES(a) ((a[0] + a[4] + (a[2] + a[6])) + (a[1] + a[5] + (a[3] + a[7])))
#define LOAD_FIRST(from, count) \
    _mm256_maskload_ps(from, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int)(count)))
/* In assembly, since GCC loads an operand anew for each of its products. */
#define ADD_PAIRS(sum, a, b) \
    ({ ivec products; __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b)); })
#include "table.h"

const Loops *avx2_loops(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                   __builtin_cpu_supports("bmi")
               ? &table
               : NULL;
}
#else
const Loops *avx2_loops(void) { return NULL; }
#endif
