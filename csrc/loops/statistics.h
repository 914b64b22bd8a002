/* Baum-Welch statistics of one block of frames. */

#define ROUGH 4e-4f /* of a frame's best likelihood: bounds the 16-bit error, which is mostly 20 times less */

enum { STRIP = 12 }; /* vectors of one Gaussian's sums held in registers */

INLINE void add_strip(uint64_t mask, const float *likelihoods, const float *rows, size_t stride,
                      vec *sums, const int count) {
    vec sum[STRIP];
    UNROLLED for (int v = 0; v < count; v++) sum[v] = sums[v];
    for (; mask; mask &= mask - 1) {
        size_t f = __builtin_ctzll(mask);
        const vec *row = (const vec *)(rows + f * stride);
        UNROLLED for (int v = 0; v < count; v++) sum[v] += likelihoods[f] * row[v];
    }
    UNROLLED for (int v = 0; v < count; v++) sums[v] = sum[v];
}

/* Evaluates again, in floats, each density whose error could move its likelihood by more than ROUGH
 * times the frame's best. `peak` becomes exact too. */
INLINE void refine(const Mixture *mixture, int frames, const vec *error, vec *peak) {
    vec bound[BLOCK_VECS];
    float exact[BLOCK];
    for (int v = 0; v < BLOCK_VECS; v++)
        bound[v] = peak[v] - 2 * error[v] - vlog(MAX(error[v] / ROUGH, splat(1)));
    memcpy(exact, peak, sizeof exact);
    for (int f = 0; f < frames; f++) exact[f] = -INFINITY;
    for (int hit = 0, count = list_hits(mixture, frames, bound); hit < count; hit++)
        for (uint64_t mask = mixture->masks[hit]; mask; mask &= mask - 1) {
            const size_t f = __builtin_ctzll(mask), g = mixture->hits[hit];
            const float density = mixture->densities[g * BLOCK + f] = exact_density(mixture, g, f);
            exact[f] = density > exact[f] ? density : exact[f];
        }
    memcpy(peak, exact, sizeof exact);
}

/* Turns the densities into likelihoods over each frame's best, and adds them to `total`. Those under
 * the grain are rounded up to it or masked out, by cuts spread evenly below it: so no weight is lost. */
INLINE void to_likelihoods(const Mixture *mixture, int frames, float grain, const vec *peak,
                           vec *total) {
    vec *densities = (vec *)mixture->densities;
    uint64_t *restrict masks = mixture->masks;
    float cuts[2 * BLOCK]; /* in steps of the golden ratio, so that like frames get unlike cuts */
    for (int k = 0; k < 2 * BLOCK; k++) cuts[k] = (k * 39 % BLOCK + 0.5f) * grain / BLOCK;
    for (int g = 0, end = mixture->gaussians; g < end; g++, densities += BLOCK_VECS) {
        const vec *cut = (const vec *)(cuts + g % BLOCK);
        uint64_t mask = 0;
        UNROLLED for (int v = 0; v < BLOCK_VECS; v++) {
            const vec likelihood = vexp2((densities[v] - peak[v]) * BITS);
            total[v] += likelihood, densities[v] = MAX(likelihood, splat(grain));
            mask |= (uint64_t)AT_LEAST(likelihood, cut[v]) << v * LANES;
        }
        masks[g] = mask & first_bits(frames);
    }
}

/* Adds posterior * [1, z, z^2], as far as it fits, to sums[gaussians][width]. Returns the block's
 * log-likelihood. */
LOOP double accumulate(const Mixture *mixture, const float *x, int frames, float grain, int width,
                       float *sums) {
    const size_t stride = mixture->row_length, gaussians = mixture->gaussians;
    float *rows = mixture->frame_rows;
    vec error[BLOCK_VECS], peak[BLOCK_VECS], total[BLOCK_VECS] = {0};

    evaluate(mixture, x, frames, error);
    load_rows(mixture, x, frames);
    ranked_peak(mixture, 1, peak);
    if (is_rounded(&mixture->terms)) refine(mixture, frames, error, peak);
    to_likelihoods(mixture, frames, grain, peak, total);
    for (int v = 0; v < BLOCK_VECS; v++) peak[v] += vlog(total[v]), total[v] = 1 / total[v];

    double log_likelihood = 0;
    for (int f = 0; f < frames; f++) {
        log_likelihood += peak[f / LANES][f % LANES];
        vec *row = (vec *)(rows + f * stride);
        for (int v = 0; v < width / LANES; v++) row[v] *= total[f / LANES][f % LANES];
    }
    for (int at = 0; at < width; at += STRIP * LANES) {
        int left = (width - at) / LANES;
        UNROLLED for (int count = 1; count <= STRIP; count++) /* a copy for each constant count */
            if (count == (left < STRIP ? left : STRIP))
                for (size_t g = 0; g < gaussians; g++)
                    add_strip(mixture->masks[g], mixture->densities + g * BLOCK, rows + at, stride,
                              (vec *)(sums + g * width + at), count);
    }
    return log_likelihood;
}
