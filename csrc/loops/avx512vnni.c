#include "loops.h"

#ifdef __x86_64__
#include "avx512.h"
#define NAME "avx512vnni"
#define TARGET __attribute__((target("avx512f,avx512dq,avx512vnni,avx2,fma,bmi")))
/* In assembly, since GCC copies the sum in and out of the intrinsic. */
#define ADD_PAIRS(sum, a, b) __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#include "table.h"

const Loops *avx512vnni_loops(void) {
    return avx512_loops() && __builtin_cpu_supports("avx512vnni") ? &table : NULL;
}
#else
const Loops *avx512vnni_loops(void) { return NULL; }
#endif
