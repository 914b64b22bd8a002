/* Compiles every loop for one instruction set. The including file defines:
 *   NAME, TARGET        the set's name and function attribute
 *   LANES, TILE         floats in a vector; vectors in a row of a register tile
 *   MAX, MIN, AT_LEAST  lane by lane; the last gives one bit a lane
 *   SUM_LANES           the sum of a vector's floats
 * and, where the set has something fast for it:
 *   LOAD_FIRST          fewer floats than a vector holds, and zeros after them
 *   NEAREST, SCALE      the nearest whole number; times 2 to the power of one
 *   ADD_PAIRS           adds to each 32-bit lane the two products of its 16-bit halves
 */
#include "simd.h"

#include "terms.h"

#include "densities.h"
#include "exponentials.h"
#include "frames.h"
#include "likelihoods.h"
#include "logistic.h"
#include "rounded_rows.h"
#include "rows.h"
#include "selection.h"
#include "smo.h"
#include "spectrum.h"
#include "statistics.h"

static const Loops table = {
    NAME, LANES, TILE * LANES, FAST_PAIRS, select_top, accumulate, add_likelihoods, band_energies,
    exponentiate, exponential_sums, steepest_after, best_partner, add_inner_products,
    row_products, add_rounded_products, add_combinations, logistic_loss, all_pole_cepstra,
    sliding_ranks, top_moments,
};
