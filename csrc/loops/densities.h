/* Weighted log-densities of one block of frames under every Gaussian. */

INLINE void load_powers(const Mixture *mixture, const float *x, int frames) {
    const int dims = mixture->dims;
    float *powers = mixture->powers;
    transpose_block(x, frames, dims, powers);
    vec *linear = (vec *)powers, *square = linear + dims * BLOCK_VECS;
    for (int d = 0; d < dims; d++)
        UNROLLED for (int v = 0; v < BLOCK_VECS; v++) {
            vec centred = linear[d * BLOCK_VECS + v] - mixture->centre[d];
            linear[d * BLOCK_VECS + v] = centred;
            square[d * BLOCK_VECS + v] = centred * centred;
        }
}

/* Lays each frame out as a row of [1, z, z^2]. */
INLINE void load_rows(const Mixture *mixture, const float *x, int frames) {
    const int dims = mixture->dims;
    for (int f = 0; f < frames; f++) {
        const float *restrict frame = x + f * dims, *restrict centre = mixture->centre;
        float *restrict row = mixture->frame_rows + f * mixture->row_length;
        row[0] = 1;
        for (int d = 0; d < dims; d++) {
            const float z = frame[d] - centre[d];
            row[1 + d] = z, row[1 + dims + d] = z * z;
        }
    }
}

/* Fills the densities and their peaks, to within `error` for each frame. */
LOOP __attribute__((noinline)) void evaluate(const Mixture *mixture, const float *x, int frames,
                                             vec *error) {
    const Terms terms = mixture->terms;
    vec unit[BLOCK_VECS], *powers = (vec *)mixture->powers;
    memset(error, 0, sizeof(float) * BLOCK);
    load_powers(mixture, x, frames);
    if (is_rounded(&terms)) round_inputs(&terms, powers, unit, error);
    for (size_t group = 0; group < (size_t)terms.groups; group++)
        for (int first = 0; first < BLOCK_VECS; first += TILE) {
            vec *densities = (vec *)mixture->densities + group * GROUP * BLOCK_VECS + first;
            vec *peaks = (vec *)mixture->peaks + group * BLOCK_VECS + first, tile[GROUP][TILE];
            affine_tile(&terms, group, powers + first, unit + first, tile);
            UNROLLED for (int v = 0; v < TILE; v++) {
                vec highest = tile[0][v];
                UNROLLED for (int g = 0; g < GROUP; g++) {
                    densities[g * BLOCK_VECS + v] = tile[g][v];
                    highest = MAX(highest, tile[g][v]);
                }
                peaks[v] = highest;
            }
        }
}

/* Needs the frames' rows if the terms are rounded. */
INLINE float exact_density(const Mixture *mixture, size_t g, size_t f) {
    if (!is_rounded(&mixture->terms)) return mixture->densities[g * BLOCK + f];
    const vec *terms = (const vec *)(mixture->term_rows + g * mixture->row_length);
    const vec *row = (const vec *)(mixture->frame_rows + f * mixture->row_length);
    vec sum = splat(0);
    for (int v = 0; v < mixture->row_length / LANES; v++) sum += terms[v] * row[v];
    return SUM_LANES(sum);
}

/* Lists the Gaussians that reach some frame's bound as `hits` and `masks`, and counts them. It has
 * no branch, since one on each mask as it comes would be mispredicted too often. */
INLINE int list_hits(const Mixture *mixture, int frames, const vec *bound) {
    const vec *densities = (const vec *)mixture->densities;
    uint64_t *restrict masks = mixture->masks;
    int32_t *restrict hits = mixture->hits, count = 0;
    for (int g = 0, end = mixture->gaussians; g < end; g++) {
        const uint64_t mask = reaching(densities + g * BLOCK_VECS, bound) & first_bits(frames);
        masks[count] = mask, hits[count] = g;
        count += mask != 0;
    }
    return count;
}

/* Each frame's rank-th highest group peak: at least `rank` of its densities reach that. */
INLINE void ranked_peak(const Mixture *mixture, int rank, vec *out) {
    vec best[MAX_TOP][BLOCK_VECS];
    for (int r = 0; r < rank; r++)
        for (int v = 0; v < BLOCK_VECS; v++) best[r][v] = splat(-INFINITY);
    for (int group = 0; group < mixture->terms.groups; group++) {
        vec carried[BLOCK_VECS];
        UNROLLED for (int v = 0; v < BLOCK_VECS; v++)
            carried[v] = ((const vec *)mixture->peaks)[group * BLOCK_VECS + v];
        for (int r = 0; r < rank; r++)
            UNROLLED for (int v = 0; v < BLOCK_VECS; v++) {
                vec held = best[r][v];
                best[r][v] = MAX(held, carried[v]);
                carried[v] = MIN(held, carried[v]);
            }
    }
    UNROLLED for (int v = 0; v < BLOCK_VECS; v++) out[v] = best[rank - 1][v];
}
