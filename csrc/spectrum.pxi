# Short-time spectra.

cdef class FilterBank:
    """Pre-emphasis, a window, the power spectrum and `filters[bands, fft_size / 2 + 1]`."""

    cdef const float[::1] window, twiddles
    cdef const float[:, ::1] filters
    cdef const int32_t[::1] reversed
    cdef const int32_t[:, ::1] spans
    cdef int shift
    cdef float preemphasis

    def __init__(self, window, int shift, float preemphasis, filters):
        size = filters.shape[1] - 1
        if size < 2 or size & (size - 1) or not 0 < len(window) <= 2 * size or shift < 1:
            raise ValueError("the FFT must be a power of two that holds the window")
        self.window, self.shift, self.preemphasis = np.float32(window), shift, preemphasis
        self.filters = np.ascontiguousarray(filters, np.float32)
        self.twiddles = np.complex64(np.exp(-1j * np.pi * np.arange(size) / size)).view(np.float32)
        bits = [2] * (size.bit_length() - 1)
        self.reversed = np.arange(size, dtype=np.int32).reshape(bits).T.ravel()
        used = filters != 0
        self.spans = np.int32(np.c_[used.argmax(1), size + 1 - used[:, ::-1].argmax(1)])

    def __call__(self, const float[::1] samples):
        """Band energies [frames, bands] and raw energies [frames] of every whole frame."""
        cdef Scratch scratch = Scratch()
        cdef int fft_size = 2 * self.reversed.shape[0]
        cdef Analysis analysis = Analysis(
            self.window.shape[0], self.shift, fft_size, self.filters.shape[0], self.preemphasis,
            &self.window[0], &self.twiddles[0], &self.reversed[0], &self.filters[0, 0],
            &self.spans[0, 0], scratch.take((2 * fft_size + 1) * loops.lanes),
        )
        cdef Py_ssize_t at, frames = 0
        if samples.shape[0] >= analysis.length:
            frames = 1 + (samples.shape[0] - analysis.length) // self.shift
        cdef float[:, ::1] bands = np.empty((frames, analysis.bands), np.float32)
        cdef float[::1] energies = np.empty(frames, np.float32)
        with nogil:
            for at from 0 <= at < frames by loops.lanes:
                loops.band_energies(
                    &analysis, &samples[at * self.shift], min(frames - at, loops.lanes),
                    &bands[at, 0], &energies[at],
                )
        return bands.base, energies.base
