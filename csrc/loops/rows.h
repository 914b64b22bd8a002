/* Long rows, such as supervectors, taken a stretch at a time so that they stay in the cache. */

enum { SUM_VECS = LANES > 8 ? 4 : 8 };

/* `tile` rows of a, from row i, by `group` rows of b, from row j. The last row fills a gap. */
INLINE void add_product_tile(Rows a, Rows b, size_t i, size_t j, size_t from, size_t to, int tile,
                             int group, double *out) {
    const float *first[TILE], *second[GROUP];
    vec sum[GROUP][TILE] = {0};
    UNROLLED for (int v = 0; v < tile; v++) first[v] = a.values + least(i + v, a.count - 1) * a.length;
    UNROLLED for (int g = 0; g < group; g++) second[g] = b.values + least(j + g, b.count - 1) * b.length;
    /* The next rows of b come from memory while the first tiles of a work. */
    const float *next = b.values + least(j + GROUP + i / TILE % GROUP, b.count - 1) * b.length;
    size_t at = from;
    for (; at + LANES <= to; at += LANES) {
        __builtin_prefetch(next + at, 0, 2);
        UNROLLED for (int g = 0; g < group; g++)
            UNROLLED for (int v = 0; v < tile; v++)
                sum[g][v] += *(const vec *)(first[v] + at) * *(const vec *)(second[g] + at);
    }
    UNROLLED for (int g = 0; g < group; g++)
        UNROLLED for (int v = 0; v < tile; v++) {
            double total = SUM_LANES(sum[g][v]);
            for (size_t k = at; k < to; k++) total += (double)first[v][k] * second[g][k];
            if (i + v < a.count && j + g < b.count) out[(i + v) * b.count + j + g] += total;
        }
}

/* out[a.count][b.count] += a b' */
LOOP void add_inner_products(Rows a, Rows b, double *out) {
    const size_t parts = (a.count + FEW - 1) / FEW;
    const size_t some = ((a.count + parts - 1) / parts + TILE - 1) / TILE * TILE;
    for (size_t first = 0; first < a.count; first += some)
        for (size_t from = 0; from < a.length; from += PRODUCT_STRETCH) {
            const size_t to = least(from + PRODUCT_STRETCH, a.length);
            for (size_t j = 0; j < b.count; j += GROUP)
                for (size_t i = first; i < least(first + some, a.count); i += TILE)
                    if (a.count - i > TILE / 2)
                        add_product_tile(a, b, i, j, from, to, TILE, GROUP, out);
                    else if (a.count > 1 || b.count > 1)
                        add_product_tile(a, b, i, j, from, to, TILE / 2, GROUP, out);
                    else
                        add_product_tile(a, b, i, j, from, to, 1, 1, out);
        }
}

/* out = matrix[chosen] vector */
LOOP void row_products(Rows matrix, const size_t *chosen, size_t count, const float *vector, float *out) {
    const size_t whole = matrix.length / LANES * LANES, rest = matrix.length - whole;
    for (size_t i = 0; i < count; i += GROUP) {
        const float *rows[GROUP];
        vec sum[GROUP];
        UNROLLED for (int g = 0; g < GROUP; g++) {
            rows[g] = matrix.values + chosen[least(i + g, count - 1)] * matrix.length;
            sum[g] = load_some(rows[g] + whole, rest) * load_some(vector + whole, rest);
        }
        for (size_t at = 0; at < whole; at += LANES)
            UNROLLED for (int g = 0; g < GROUP; g++)
                sum[g] += *(const vec *)(rows[g] + at) * *(const vec *)(vector + at);
        UNROLLED for (int g = 0; g < GROUP; g++) out[least(i + g, count - 1)] = SUM_LANES(sum[g]);
    }
}

/* Adds to each of `count` sums its rows times their factors, given in compressed sparse rows. */
LOOP void add_combinations(const float *const *rows, size_t length, size_t count, const int *starts,
                           const int *columns, const float *factors, float *sums) {
    size_t at = 0;
    for (; at + SUM_VECS * LANES <= length; at += SUM_VECS * LANES)
        for (size_t s = 0; s < count; s++) {
            vec *out = (vec *)(sums + s * length + at), sum[SUM_VECS];
            UNROLLED for (int v = 0; v < SUM_VECS; v++) {
                __builtin_prefetch(out + SUM_VECS + v, 1, 2);
                sum[v] = out[v];
            }
            for (int k = starts[s]; k < starts[s + 1]; k++) {
                const vec *row = (const vec *)(rows[columns[k]] + at);
                UNROLLED for (int v = 0; v < SUM_VECS; v++) {
                    if (v * LANES % 16 == 0) __builtin_prefetch(row + SUM_VECS + v, 0, 2);
                    sum[v] += factors[k] * row[v];
                }
            }
            UNROLLED for (int v = 0; v < SUM_VECS; v++) out[v] = sum[v];
        }
    for (size_t s = 0; s < count && at < length; s++)
        for (int k = starts[s]; k < starts[s + 1]; k++)
            for (size_t rest = at; rest < length; rest++)
                sums[s * length + rest] += factors[k] * rows[columns[k]][rest];
}

INLINE int count_above(const float *row, int length, float bound) {
    int count = 0;
    for (int at = 0; at < length; at++) count += row[at] > bound;
    return count;
}

/* The mean and variance of a row's `top` highest values. Bisection finds a bound under just those,
 * or else closes in on the value that is tied at their edge. */
LOOP void top_moments(const float *row, int length, int top, double *moments) {
    const int whole = length / LANES * LANES;
    vec lows = splat(row[0]), highs = lows;
    for (int at = 0; at < length; at += LANES) {
        vec x = at < whole ? *(const vec *)(row + at) : splat(row[0]);
        if (at == whole) memcpy(&x, row + at, sizeof(float) * (length - at));
        lows = MIN(lows, x), highs = MAX(highs, x);
    }
    float low = row[0], bound = row[0];
    for (int lane = 0; lane < LANES; lane++)
        low = fminf(low, lows[lane]), bound = fmaxf(bound, highs[lane]);
    if (count_above(row, length, low) <= top) bound = low;
    for (float middle; (middle = low / 2 + bound / 2) > low && middle < bound;) {
        const int count = count_above(row, length, middle);
        if (count >= top) low = middle;
        if (count <= top) bound = middle;
    }
    /* Measured from the bound, all other values and the tied ones add nothing. */
    vec sums = splat(0), squares = sums;
    double sum = 0, square = 0;
    for (int at = 0; at < whole; at += LANES) {
        const vec excess = MAX(*(const vec *)(row + at) - bound, splat(0));
        sums += excess, squares += excess * excess;
    }
    for (int at = whole; at < length; at++)
        if (row[at] > bound) sum += row[at] - bound, square += (row[at] - bound) * (row[at] - bound);
    for (int lane = 0; lane < LANES; lane++) sum += sums[lane], square += squares[lane];
    moments[0] = bound + sum / top;
    moments[1] = fmax(square / top - sum * sum / top / top, 0);
}
