/* RBF kernel functions, from exponents in bits. */

/* A positive exponent is rounding. */
INLINE vec kernel_value(vec exponent) { return vexp2(MIN(exponent, splat(0))); }

LOOP void exponentiate(float *x, size_t count) {
    size_t at = 0;
    for (; at + LANES <= count; at += LANES) *(vec *)(x + at) = kernel_value(*(vec *)(x + at));
    vec last = kernel_value(load_some(x + at, count - at));
    memcpy(x + at, &last, sizeof(float) * (count - at));
}

/* Not inlined, or the exponential's constants would take registers from the products. */
LOOP __attribute__((noinline)) void add_exponentials(const Exponentials *all, size_t group, int first,
                                                     const vec *offsets, const vec *unit) {
    const int *starts = all->starts + group * GROUP;
    vec value[GROUP][TILE], *totals = (vec *)all->totals + first;
    affine_tile(&all->terms, group, (vec *)all->lanes + first, unit + first, value);
    if (all->outputs == 1 && starts[GROUP] - starts[0] == GROUP) {
        const float *factors = all->factors + starts[0];
        UNROLLED for (int v = 0; v < TILE; v++) {
            vec sum = splat(0);
            UNROLLED for (int g = 0; g < GROUP; g++)
                sum += factors[g] * kernel_value(value[g][v] + offsets[first + v]);
            totals[v] += sum;
        }
        return;
    }
    EACH(g, v) value[g][v] = kernel_value(value[g][v] + offsets[first + v]);
    UNROLLED for (int g = 0; g < GROUP; g++)
        for (int k = starts[g], end = starts[g + 1]; k < end; k++) {
            vec *total = totals + all->columns[k] * BLOCK_VECS;
            const float factor = all->factors[k];
            UNROLLED for (int v = 0; v < TILE; v++) total[v] += factor * value[g][v];
        }
}

/* Each frame's sums of factor * 2^(terms . [x, 1] + offset). */
LOOP void exponential_sums(const Exponentials *all, const float *x, const float *offsets,
                           int frames, float *out) {
    const int outputs = all->outputs;
    vec offset[BLOCK_VECS] = {0}, unit[BLOCK_VECS], error[BLOCK_VECS];
    memcpy(offset, offsets, sizeof(float) * frames);
    memset(all->totals, 0, sizeof(float) * outputs * BLOCK);
    transpose_block(x, frames, all->terms.count, all->lanes);
    if (is_rounded(&all->terms)) round_inputs(&all->terms, (vec *)all->lanes, unit, error);
    for (size_t group = 0; group < (size_t)all->terms.groups; group++)
        for (int first = 0; first < BLOCK_VECS; first += TILE)
            add_exponentials(all, group, first, offset, unit);
    for (int f = 0; f < frames; f++)
        for (int k = 0; k < outputs; k++) out[f * outputs + k] = all->totals[k * BLOCK + f];
}
