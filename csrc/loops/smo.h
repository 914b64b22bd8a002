/* The two passes over all samples that each step of SMO makes. */

typedef struct {
    vec value;
    ivec at;
} Best;

INLINE void consider(Best *best, vec value, int at) {
    best->at = (ivec)blend(value > best->value, (vec)((ivec){0} + at), (vec)best->at);
    best->value = MAX(best->value, value);
}

/* The index of the highest value, the first of equals; -1 if all were minus infinity. */
INLINE int winner(const Best *best) {
    float highest = -INFINITY;
    int index = -1;
    for (int lane = 0; lane < LANES; lane++) {
        const int at = best->at[lane] + lane;
        if (best->value[lane] > highest || (best->value[lane] == highest && at < index))
            highest = best->value[lane], index = at;
    }
    return index;
}

/* Takes step * (rising - falling) off the slopes, and returns the steepest sample that can rise. */
LOOP int steepest_after(Duals *duals, double step, const float *rising, const float *falling) {
    Best best = {splat(-INFINITY), {0}};
    vec lowest = splat(INFINITY);
    for (int at = 0; at < duals->count; at += LANES) {
        dvec *exact = (dvec *)(duals->slopes + at);
        *exact -= step * (__builtin_convertvector(load_some(rising + at, duals->count - at), dvec) -
                          __builtin_convertvector(load_some(falling + at, duals->count - at), dvec));
        vec slope = __builtin_convertvector(*exact, vec);
        vec falls = *(vec *)(duals->falling + at) = slope + *(const vec *)(duals->at_lower + at);
        lowest = MIN(lowest, falls);
        consider(&best, slope - *(const vec *)(duals->at_upper + at), at);
    }
    duals->lowest = INFINITY;
    for (int lane = 0; lane < LANES; lane++) duals->lowest = fminf(duals->lowest, lowest[lane]);
    return winner(&best);
}

/* The sample whose fall gains most, to second order, when `rising` rises. */
LOOP int best_partner(const Duals *duals, int rising, const float *column) {
    const float slope = duals->slopes[rising], own = duals->diagonal[rising];
    Best best = {splat(-INFINITY), {0}};
    for (int at = 0; at < duals->count; at += LANES) {
        vec gap = MAX(slope - *(const vec *)(duals->falling + at), splat(0));
        vec curvature = own + *(const vec *)(duals->diagonal + at) -
                        2 * load_some(column + at, duals->count - at);
        consider(&best, gap * gap / MAX(curvature, splat(FLATTEST)), at);
    }
    return winner(&best);
}
