/* Many affine functions of one block of frames, by tiles of GROUP functions and TILE vectors held in
 * registers. Frames lie across the lanes, so a frame's result does not depend on its neighbours.
 * The products are of floats or, twice as fast and to about five digits, of 16-bit integers. */

INLINE bool is_rounded(const Terms *terms) { return FAST_PAIRS && terms->steps; }

INLINE void transpose_block(const float *x, int frames, int dims, float *restrict lanes) {
    for (int v = 0; v < BLOCK_VECS; v++) {
        const size_t first = least(v * LANES, frames - 1);
        transpose_frames(x + first * dims, frames - first, dims, dims, (vec *)lanes + v, BLOCK_VECS);
    }
}

/* Rounds the inputs in place, each frame to a step of its own. Gives what an integer sum is worth,
 * and a bound on its error. An odd count of inputs needs room for one more. */
INLINE void round_inputs(const Terms *terms, vec *lanes, vec *unit, vec *error) {
    const int count = terms->count, pairs = (count + 1) / 2;
    if (count % 2) memset(lanes + count * BLOCK_VECS, 0, sizeof(float) * BLOCK);
    for (int v = 0; v < BLOCK_VECS; v++, lanes++) {
        vec sum = splat(0), squares = sum, largest = sum;
        for (int k = 0; k < count; k++) {
            vec size = magnitude(lanes[k * BLOCK_VECS] *= terms->scales[k]);
            sum += size, squares += size * size, largest = MAX(largest, size);
        }
        unit[v] = step_for(squares, largest);
        /* Half a step of each input times its factor, and half a step of each factor times its
         * input; a little more covers float rounding. */
        error[v] = 0.55f * (unit[v] * (terms->heaviest + count) + sum) + terms->slack;
        const vec steps = 1 / unit[v];
        for (int k = 0; k < pairs; k++)
            lanes[k * BLOCK_VECS] = (vec)paired(lanes[k * BLOCK_VECS] * steps,
                                                lanes[(pairs + k) * BLOCK_VECS] * steps);
    }
}

/* `lanes` and, if they are rounded, `unit` point at the tile's first frame. */
INLINE void affine_tile(const Terms *terms, size_t group, const vec *lanes, const vec *unit,
                        vec out[GROUP][TILE]) {
    const size_t count = terms->count, pairs = (count + 1) / 2;
    const float *factors = terms->factors + group * (count + 1) * GROUP;
    const float *constants = factors + count * GROUP;
    if (is_rounded(terms)) {
        const int32_t *steps = terms->steps + group * pairs * GROUP;
        ivec sum[GROUP][TILE];
        EACH(g, v) sum[g][v] = (ivec){0};
        for (size_t k = 0; k < pairs; k++)
            EACH(g, v) ADD_PAIRS(sum[g][v], (ivec){0} + steps[k * GROUP + g],
                                 (ivec)lanes[k * BLOCK_VECS + v]);
        EACH(g, v) out[g][v] = __builtin_convertvector(sum[g][v], vec) * unit[v] + constants[g];
    } else {
        EACH(g, v) out[g][v] = splat(constants[g]);
        for (size_t k = 0; k < count; k++)
            EACH(g, v) out[g][v] += factors[k * GROUP + g] * lanes[k * BLOCK_VECS + v];
    }
}
