/* Linear prediction and feature warping, with a frame in each lane. */

/* From lags[frames][1 + order] to out[frames][1 + ceps]: the model's gain, and then c1 on. */
LOOP void all_pole_cepstra(const float *lags, int frames, int order, int ceps, float *out) {
    wide r[MAX_ORDER + 1], a[MAX_ORDER + 1], c[MAX_ORDER + 1];
    for (size_t first = 0; first < (size_t)frames; first += DOUBLES) {
        const int count = least(frames - first, DOUBLES);
        for (int f = 0; f < DOUBLES; f++)
            for (int k = 0; k <= order; k++)
                r[k][f] = lags[(first + (f < count ? f : 0)) * (order + 1) + k];

        wide error = r[0]; /* Levinson and Durbin, for A(z) = 1 - sum of a[k] z^-k */
        for (int m = 1; m <= order; m++) {
            wide reflection = r[m];
            for (int k = 1; k < m; k++) reflection -= a[k] * r[m - k];
            reflection /= error;
            /* Only rounding can make the filter unstable, and then this order adds nothing. */
            reflection = either(reflection * reflection < 1, reflection, (wide){0});
            for (int k = 1; 2 * k <= m; k++) {
                const wide low = a[k], high = a[m - k];
                a[k] = low - reflection * high, a[m - k] = high - reflection * low;
            }
            a[m] = reflection;
            error *= 1 - reflection * reflection;
        }

        c[0] = error;
        for (int m = 1; m <= ceps; m++) { /* c[m] is m times the cepstrum here */
            wide sum = {0};
            if (m <= order) sum = (double)m * a[m];
            for (int k = m > order ? m - order : 1; k < m; k++) sum += c[k] * a[m - k];
            c[m] = sum;
        }
        for (int m = 0; m <= ceps; m++) {
            const wide value = c[m] * (1.0 / (m ? m : 1));
            for (int f = 0; f < count; f++) out[(first + f) * (ceps + 1) + m] = value[f];
        }
    }
}

/* The window is centred on each value, or else lies against the nearer end. */
LOOP void sliding_ranks(const float *x, int count, int window, int32_t *ranks) {
    const int half = window / 2;
    for (int at = 0; at < count;) {
        const int first = at < half ? 0 : least(at - half, count - window);
        /* The lanes' windows slide along with them in the middle, and stand still at the ends. */
        const int slides = at >= half && at - half < count - window;
        const int end = at < half ? half : slides ? count - window + half : count;
        const int lanes = least(end - at, LANES);
        const vec own = load_some(x + at, lanes);
        ivec rank = {0};
        for (int k = first; k < first + window; k++) {
            const vec other = slides ? load_some(x + k, count - k) : splat(x[k]);
            rank -= (other < own) + (other <= own);
        }
        memcpy(ranks + at, &rank, sizeof(int32_t) * lanes);
        at += lanes;
    }
}
