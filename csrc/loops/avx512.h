/* What the two AVX-512 variants share. */
#include <immintrin.h>
#define LANES 16
#define TILE 4
#define MAX(a, b) _mm512_max_ps(a, b)
#define MIN(a, b) _mm512_min_ps(a, b)
#define AT_LEAST(a, b) _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ)
#define SUM_LANES(a) _mm512_reduce_add_ps(a)
#define LOAD_FIRST(from, count) _mm512_maskz_loadu_ps((1 << (count)) - 1, from)
#define NEAREST(a) _mm512_roundscale_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)
#define SCALE(a, whole) _mm512_scalef_ps(a, whole)
