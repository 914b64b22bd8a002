/* Top-N log-likelihoods under models that differ from the UBM in their means alone. In each
 * Gaussian such a model's log-density is the UBM's plus a term linear in x. Models lie across the
 * lanes, so a model's result does not depend on its neighbours. Densities are in bits here. */

/* Puts one vector of models' terms for a Gaussian side by side, and starts to fetch later ones. */
LOOP __attribute__((noinline)) void load_terms(const Bank *bank, size_t g, size_t v) {
    const size_t length = bank->dims + 1, vecs = bank->width / LANES;
    const float *const *models = bank->models + v * LANES;
    vec *terms = (vec *)bank->terms + v;
    transpose(models, g * length, length, terms, vecs);
    for (int lane = 0; lane < LANES; lane++)
        for (size_t at = 0; at < length; at += 16)
            __builtin_prefetch(models[lane] + (g + 2) * length + at, 0, 2);
    for (size_t k = 0; k < length; k++) terms[k * vecs] *= BITS;
}

/* `rows` pairs of one Gaussian by `vecs` vectors of models, held in registers. */
INLINE void likelihood_tile(const Bank *bank, const float *x, const Pair *pairs,
                            const int rows, const int vecs) {
    const size_t dims = bank->dims, part = (dims + rows - 1) / rows;
    vec *likelihoods = (vec *)bank->likelihoods, sum[GROUP][TILE];
    const vec *terms = (const vec *)bank->terms;
    const float *frame[GROUP];
    UNROLLED for (int r = 0; r < rows; r++) {
        frame[r] = x + pairs[r].frame * dims;
        UNROLLED for (int v = 0; v < vecs; v++)
            sum[r][v] = terms[dims * vecs + v] + pairs[r].density * BITS;
    }
    _Pragma("GCC unroll 1") for (size_t next = 0, d = 0; next < (size_t)rows; next++) {
        /* A little at a time, or the products would wait for room to fetch. */
        const size_t ahead = pairs[next + rows].frame;
        UNROLLED for (int v = 0; v < vecs; v++) __builtin_prefetch(likelihoods + ahead * vecs + v, 1);
        UNROLLED for (int line = 0; line < 3; line++) __builtin_prefetch(x + ahead * dims + 16 * line);
        for (const size_t end = least(d + part, dims); d < end; d++)
            EACH(r, v) if (r < rows && v < vecs) sum[r][v] += frame[r][d] * terms[d * vecs + v];
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        vec *likelihood = likelihoods + (size_t)pairs[r].frame * vecs;
        UNROLLED for (int v = 0; v < vecs; v++) likelihood[v] += saturating_exp2(sum[r][v]);
    }
}

/* The slow way for one frame, with its peak taken out first so that nothing can overflow. */
LOOP __attribute__((noinline)) void rescue(const Bank *bank, const Stretch *stretch, size_t f,
                                           int v, vec *out) {
    const size_t dims = bank->dims, vecs = bank->width / LANES, top = stretch->top;
    const vec *terms = (const vec *)bank->terms + v;
    vec density[MAX_TOP], peak = splat(-INFINITY), sum = splat(0);
    for (size_t k = 0; k < top; k++) {
        load_terms(bank, stretch->selected[f * top + k], v);
        density[k] = terms[dims * vecs] + stretch->densities[f * top + k] * BITS;
        for (size_t d = 0; d < dims; d++) density[k] += stretch->x[f * dims + d] * terms[d * vecs];
        peak = MAX(peak, density[k]);
    }
    for (size_t k = 0; k < top; k++) sum += vexp2(density[k] - peak);
    *out = peak + vlog(sum) * BITS;
}

INLINE void add_likelihoods_of(const Bank *bank, const Stretch *stretch, const int vecs) {
    const vec low = splat(0x1p-70f), high = splat(0x1p99f); /* well inside vexp2's range */
    for (size_t g = 0; g < (size_t)bank->gaussians; g++) {
        int left = stretch->starts[g + 1] - stretch->starts[g];
        if (!left) continue;
        for (int v = 0; v < vecs; v++) load_terms(bank, g, v);
        const Pair *pairs = stretch->pairs + stretch->starts[g];
        for (; left >= GROUP; left -= GROUP, pairs += GROUP)
            likelihood_tile(bank, stretch->x, pairs, GROUP, vecs);
        UNROLLED for (int rows = 1; rows < GROUP; rows++) /* a copy for each constant count */
            if (rows == left) likelihood_tile(bank, stretch->x, pairs, rows, vecs);
    }
    vec *likelihoods = (vec *)bank->likelihoods, *products = (vec *)bank->products;
    ivec *exponents = (ivec *)bank->exponents;
    for (size_t f = 0, frames = stretch->frames; f < frames; f++) {
        const size_t test = stretch->owners[f];
        UNROLLED for (int v = 0; v < vecs; v++) {
            vec likelihood = likelihoods[f * vecs + v];
            likelihoods[f * vecs + v] = splat(0);
            if (AT_LEAST(low, likelihood) | AT_LEAST(likelihood, high)) {
                const ivec extreme = (low >= likelihood) | (likelihood >= high);
                vec bits;
                rescue(bank, stretch, f, v, &bits);
                ((dvec *)bank->extremes)[test * vecs + v] +=
                    __builtin_convertvector(blend(extreme, bits, splat(0)), dvec);
                likelihood = blend(extreme, splat(1), likelihood);
            }
            const ivec product = (ivec)(products[test * vecs + v] * likelihood);
            const ivec exponent = (product >> 23) - 127;
            exponents[test * vecs + v] += exponent;
            products[test * vecs + v] = (vec)(product - (exponent << 23));
        }
    }
}

/* Multiplies each frame's likelihoods into those of its test. */
LOOP void add_likelihoods(const Bank *bank, const Stretch *stretch) {
    UNROLLED for (int vecs = 1; vecs <= TILE; vecs++)
        if (vecs * LANES == bank->width) add_likelihoods_of(bank, stretch, vecs);
}
