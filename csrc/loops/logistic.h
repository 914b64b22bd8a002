/* The logistic loss and its derivatives, in double precision. */

INLINE wide at_least(wide x, double bound) { return either(x > bound, x, bound - (wide){0}); }

/* By its even and odd terms apart, so that the chain of waits is half as long. */
INLINE wide polynomial(wide x, const double *factors, const int pairs) {
    wide even = factors[2 * pairs - 2] - (wide){0}, odd = factors[2 * pairs - 1] - (wide){0};
    UNROLLED for (int k = pairs - 2; k >= 0; k--)
        even = factors[2 * k] + even * (x * x), odd = factors[2 * k + 1] + odd * (x * x);
    return even + x * odd;
}

/* exp(x) for x <= 0, from Taylor's series. It stops at exp(-200), far from denormals. */
INLINE wide wide_exp(wide x) {
    const double rounder = 0x1.8p52;
    x = at_least(x, -200);
    wide whole = x * M_LOG2E + rounder, rest = x - (whole - rounder) * M_LN2;
    double factors[14] = {1};
    UNROLLED for (int k = 1; k < 14; k++) factors[k] = factors[k - 1] / k;
    return (wide)((iwide)polynomial(rest, factors, 7) + ((iwide)whole << 52));
}

/* log(1 + x) for 0 <= x <= 1, from the series of atanh. */
INLINE wide wide_log1p(wide x) {
    const wide z = x / (2 + x);
    double factors[16];
    UNROLLED for (int k = 0; k < 16; k++) factors[k] = 2.0 / (2 * k + 1);
    return z * polynomial(z * z, factors, 8);
}

/* The weighted loss at outputs - step * change; writes its slopes and curvatures there. */
LOOP double logistic_loss(const Logistic *all, double step) {
    wide total = {0};
    for (int at = 0; at < all->count; at += DOUBLES) {
        const wide cost = *(const wide *)(all->costs + at), label = *(const wide *)(all->labels + at);
        wide output = *(const wide *)(all->outputs + at) - step * *(const wide *)(all->change + at);
        wide odds = wide_exp(either(output > 0, -output, output)), larger = 1 / (1 + odds);
        total += cost * (at_least(output, 0) - label * output + wide_log1p(odds));
        *(wide *)(all->errors + at) = cost * (either(output > 0, larger, odds * larger) - label);
        *(wide *)(all->weights + at) = cost * at_least(odds * larger * larger, 1e-12);
    }
    double sum = 0;
    for (int lane = 0; lane < DOUBLES; lane++) sum += total[lane];
    return sum;
}
