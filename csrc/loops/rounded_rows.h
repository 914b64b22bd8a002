/* Inner products of long rows in 16 bits. Each stretch of a row has a step of its own, and each lane
 * its own sum, so the error is about 2e-6 of the product of the rows' lengths. */

enum {
    ROUNDED_VECS = PRODUCT_STRETCH / 2 / LANES,
    ROUNDED_STRIDE = ROUNDED_VECS + 1, /* so that rows fall into different sets of the cache */
};

/* Rounds a stretch from `row`, with zeros after `length`, and gives the step. */
INLINE float round_stretch(const float *row, size_t length, ivec *out) {
    float padded[PRODUCT_STRETCH];
    const size_t vecs = least((length - 1) / (2 * LANES) + 1, ROUNDED_VECS);
    if (length < vecs * 2 * LANES) {
        memset(padded + (vecs - 1) * 2 * LANES, 0, 2 * sizeof(vec));
        row = memcpy(padded, row, sizeof(float) * length);
    }
    const vec *x = (const vec *)row;
    vec even = splat(0), odd = even, largest = even;
    for (size_t at = 0; at < 2 * vecs; at += 2) {
        even += x[at] * x[at], odd += x[at + 1] * x[at + 1];
        largest = MAX(largest, MAX(magnitude(x[at]), magnitude(x[at + 1])));
    }
    const vec steps = step_for(even + odd, largest);
    float step = 0;
    for (int lane = 0; lane < LANES; lane++) step = steps[lane] > step ? steps[lane] : step;
    const float inverse = 1 / step;
    for (size_t at = 0; at < vecs; at++) out[at] = paired(x[2 * at] * inverse, x[2 * at + 1] * inverse);
    return step;
}

/* Meanwhile the memory from `ahead` on comes into the cache. */
INLINE void rounded_tile(const ivec *a, const ivec *b, size_t vecs, const float *ahead, const int tile,
                         float totals[GROUP][TILE]) {
    ivec sum[GROUP][TILE];
    EACH(g, v) sum[g][v] = (ivec){0};
    for (size_t at = 0; at < vecs; at++) {
        __builtin_prefetch(ahead + at * LANES, 0, 2);
        EACH(g, v) if (v < tile) ADD_PAIRS(sum[g][v], a[v * ROUNDED_STRIDE + at], b[g * ROUNDED_STRIDE + at]);
    }
    EACH(g, v) if (v < tile) {
        const vec lanes = __builtin_convertvector(sum[g][v], vec);
        totals[g][v] = SUM_LANES(lanes);
    }
}

/* out[a.count][count] += a b', for at most FEW rows of a. `room` is for FEW + GROUP stretches. */
LOOP void add_rounded_products(Rows a, const float *const *b, size_t count, float *room, double *out) {
    ivec *few = (ivec *)room, *group = few + FEW * ROUNDED_STRIDE;
    float few_steps[FEW], group_steps[GROUP], totals[GROUP][TILE];
    for (size_t from = 0; from < a.length; from += PRODUCT_STRETCH) {
        const size_t left = a.length - from, vecs = least((left - 1) / (2 * LANES) + 1, ROUNDED_VECS);
        for (size_t i = 0; i < a.count; i++)
            few_steps[i] = round_stretch(a.values + i * a.length + from, left, few + i * ROUNDED_STRIDE);
        for (size_t j = 0; j < count; j += GROUP) {
            const size_t rows = least(count - j, GROUP);
            for (size_t g = 0; g < rows; g++)
                group_steps[g] = round_stretch(b[j + g] + from, left, group + g * ROUNDED_STRIDE);
            for (size_t i = 0; i < a.count; i += TILE) {
                /* Each tile fetches half a stretch of the next group. */
                const size_t half = i / TILE % (2 * GROUP), next = least(j + GROUP + half / 2, count - 1);
                const float *ahead = b[next] + from + half % 2 * PRODUCT_STRETCH / 2;
                if (a.count - i > TILE / 2)
                    rounded_tile(few + i * ROUNDED_STRIDE, group, vecs, ahead, TILE, totals);
                else
                    rounded_tile(few + i * ROUNDED_STRIDE, group, vecs, ahead, TILE / 2, totals);
                for (size_t v = 0; v < least(a.count - i, TILE); v++)
                    for (size_t g = 0; g < rows; g++)
                        out[(i + v) * count + j + g] +=
                            (double)totals[g][v] * few_steps[i + v] * group_steps[g];
            }
        }
    }
}
