/* Filter-bank energies of up to LANES frames. With a frame in each lane, the FFT is the scalar
 * textbook one and needs no shuffles. */

typedef struct __attribute__((may_alias)) {
    vec re, im;
} Complex;

INLINE Complex rotate(Complex z, const float *twiddle) {
    return (Complex){z.re * twiddle[0] - z.im * twiddle[1], z.re * twiddle[1] + z.im * twiddle[0]};
}

/* In place, from bit-reversed order. The twiddles are those of twice the size. */
INLINE void fft(Complex *z, int size, const float *twiddles) {
    for (int half = 1; half < size; half *= 2)
        for (int k = 0; k < half; k++) {
            const float *at = twiddles + 2 * k * (size / half), twiddle[2] = {at[0], at[1]};
            for (int i = k; i < size; i += 2 * half) {
                Complex a = z[i], b = rotate(z[i + half], twiddle);
                z[i] = (Complex){a.re + b.re, a.im + b.im};
                z[i + half] = (Complex){a.re - b.re, a.im - b.im};
            }
        }
}

/* The power spectrum of a real signal, from the FFT of its (even, odd) sample pairs. */
INLINE void power_spectrum(const Complex *z, int size, const float *twiddles, vec *power) {
    for (int k = 0; k <= size / 2; k++) {
        Complex a = z[k], b = z[k ? size - k : 0];
        Complex even = {a.re + b.re, a.im - b.im};
        Complex odd = rotate((Complex){a.im + b.im, b.re - a.re}, twiddles + 2 * k);
        vec re = even.re + odd.re, im = even.im + odd.im;
        power[k] = 0.25f * (re * re + im * im);
        re = even.re - odd.re, im = even.im - odd.im;
        power[size - k] = 0.25f * (re * re + im * im);
    }
}

/* Writes bands[frames][bands], and each frame's energy before pre-emphasis and window. */
LOOP void band_energies(const Analysis *analysis, const float *samples, int frames, float *bands,
                        float *energies) {
    const Analysis a = *analysis;
    const int size = a.fft_size / 2;
    vec *packed = (vec *)a.work, *signal = packed + a.fft_size, *power = signal;

    transpose_frames(samples, frames, a.shift, a.length, signal, 1);
    vec energy = {0}, previous = signal[0];
    for (int i = 0; i < a.length; i++) {
        packed[2 * a.reversed[i / 2] + i % 2] = (signal[i] - a.preemphasis * previous) * a.window[i];
        previous = signal[i];
        energy += previous * previous;
    }
    for (int i = a.length; i < a.fft_size; i++) packed[2 * a.reversed[i / 2] + i % 2] = splat(0);
    fft((Complex *)packed, size, a.twiddles);
    power_spectrum((Complex *)packed, size, a.twiddles, power);
    for (int band = 0; band < a.bands; band++) {
        vec sum = {0};
        for (int k = a.spans[2 * band]; k < a.spans[2 * band + 1]; k++)
            sum += a.filters[band * (size + 1) + k] * power[k];
        for (int f = 0; f < frames; f++) bands[f * a.bands + band] = sum[f];
    }
    for (int f = 0; f < frames; f++) energies[f] = energy[f];
}
