/* Whatever the compiler makes of four lanes: SSE2 on x86-64, NEON on aarch64. */
#include "loops.h"

#define NAME "portable"
#define TARGET
#define LANES 4
#define TILE 2
#define MAX(a, b) blend((a) > (b), a, b)
#define MIN(a, b) blend((a) < (b), a, b)
#define AT_LEAST(a, b) lane_bits((a) >= (b))
#define SUM_LANES(a) (a[0] + a[2] + (a[1] + a[3]))
#include "table.h"

const Loops *portable_loops(void) { return &table; }
