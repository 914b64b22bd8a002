/* The `top` likeliest Gaussians of each frame in a block, best first; ties go to the lower index.
 * A bound from the group peaks leaves few more than `top` candidates a frame to be sorted. */

typedef struct {
    float density[MAX_TOP + GROUP][BLOCK];
    int32_t gaussian[MAX_TOP + GROUP][BLOCK];
} Shortlist;

/* Insertion sort of every frame's first `length` candidates, all lanes at once. */
INLINE void sort_shortlist(Shortlist *list, int length) {
    for (int next = 1; next < length; next++)
        for (int r = next; r > 0; r--)
            for (int f = 0; f < BLOCK; f += LANES) {
                vec *upper = (vec *)&list->density[r - 1][f], *lower = upper + BLOCK_VECS;
                vec *upper_id = (vec *)&list->gaussian[r - 1][f], *lower_id = upper_id + BLOCK_VECS;
                vec a = *upper, b = *lower, a_id = *upper_id, b_id = *lower_id;
                ivec swap = b > a;
                *upper = MAX(a, b), *upper_id = blend(swap, b_id, a_id);
                *lower = MIN(a, b), *lower_id = blend(swap, a_id, b_id);
            }
}

INLINE void clear_shortlist(Shortlist *list, int from, int to) {
    for (int r = from; r < to; r++)
        for (int f = 0; f < BLOCK; f++) list->density[r][f] = -INFINITY, list->gaussian[r][f] = 0;
}

LOOP void select_top(const Mixture *mixture, const float *x, int frames, int top,
                     uint16_t *gaussians, float *densities) {
    const int room = top + GROUP;
    vec bound[BLOCK_VECS], error[BLOCK_VECS];
    Shortlist list __attribute__((aligned(64)));
    int length[BLOCK] = {0};

    evaluate(mixture, x, frames, error);
    if (is_rounded(&mixture->terms)) load_rows(mixture, x, frames);
    ranked_peak(mixture, top, bound);
    UNROLLED for (int v = 0; v < BLOCK_VECS; v++) bound[v] -= 2 * error[v];
    clear_shortlist(&list, 0, room);
    for (int hit = 0, count = list_hits(mixture, frames, bound); hit < count; hit++)
        for (uint64_t mask = mixture->masks[hit]; mask; mask &= mask - 1) {
            const int f = __builtin_ctzll(mask), g = mixture->hits[hit];
            if (length[f] == room) {
                sort_shortlist(&list, room);
                clear_shortlist(&list, top, room);
                for (int other = 0; other < BLOCK; other++)
                    if (length[other] > top) length[other] = top;
            }
            list.density[length[f]][f] = exact_density(mixture, g, f);
            list.gaussian[length[f]++][f] = g;
        }
    int longest = 0;
    for (int f = 0; f < BLOCK; f++) longest = length[f] > longest ? length[f] : longest;
    sort_shortlist(&list, longest);
    for (int f = 0; f < frames; f++)
        for (int r = 0; r < top; r++) {
            gaussians[f * top + r] = list.gaussian[r][f];
            densities[f * top + r] = list.density[r][f] - list.density[0][f];
        }
}
