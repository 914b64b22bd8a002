#include "loops.h"

#ifdef __x86_64__
#include "avx512.h"
#define NAME "avx512"
#define TARGET __attribute__((target("avx512f,avx512dq,avx2,fma,bmi")))
#include "table.h"

const Loops *avx512_loops(void) {
    return avx2_loops() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")
               ? &table
               : NULL;
}
#else
const Loops *avx512_loops(void) { return NULL; }
#endif
