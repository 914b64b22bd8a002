# loops/loops.h, which explains each field.

from libc.stdint cimport int32_t, uint16_t, uint64_t


cdef extern from "loops/loops.h" nogil:
    enum:
        BLOCK, GROUP, MAX_TOP, MAX_ORDER, FEW, PRODUCT_STRETCH, MOST_STEPS, LONGEST_STEPS
    const float FLATTEST

    ctypedef struct Terms:
        int groups, count
        const float *factors
        const int32_t *steps
        const float *scales
        float heaviest, slack

    ctypedef struct Mixture:
        int gaussians, dims
        const float *centre
        Terms terms
        int row_length
        const float *term_rows
        float *frame_rows
        float *powers
        float *densities
        float *peaks
        uint64_t *masks
        int32_t *hits

    ctypedef struct Pair:
        int32_t frame
        float density

    ctypedef struct Bank:
        int gaussians, dims, width
        const float **models
        float *terms
        float *likelihoods
        float *products
        int32_t *exponents
        double *extremes

    ctypedef struct Stretch:
        int frames, top
        const float *x
        const int32_t *owners
        const uint16_t *selected
        const float *densities
        const Pair *pairs
        const int32_t *starts

    ctypedef struct Analysis:
        int length, shift, fft_size, bands
        float preemphasis
        const float *window
        const float *twiddles
        const int32_t *reversed
        const float *filters
        const int32_t *spans
        float *work

    ctypedef struct Exponentials:
        Terms terms
        int outputs
        const int *starts
        const int *columns
        const float *factors
        float *lanes
        float *totals

    ctypedef struct Rows:
        const float *values
        size_t count, length

    ctypedef struct Logistic:
        int count
        const double *labels
        const double *costs
        const double *outputs
        const double *change
        double *errors
        double *weights

    ctypedef struct Duals:
        int count
        double *slopes
        const float *diagonal
        float *at_lower
        float *at_upper
        float *falling
        float lowest

    ctypedef struct Loops:
        const char *name
        int lanes, bank_width, fast_pairs
        void select_top(const Mixture *, const float *, int, int, uint16_t *, float *) nogil
        double accumulate(const Mixture *, const float *, int, float, int, float *) nogil
        void add_likelihoods(const Bank *, const Stretch *) nogil
        void band_energies(const Analysis *, const float *, int, float *, float *) nogil
        void exponentiate(float *, size_t) nogil
        void exponential_sums(const Exponentials *, const float *, const float *, int, float *) nogil
        int steepest_after(Duals *, double, const float *, const float *) nogil
        int best_partner(const Duals *, int, const float *) nogil
        void add_inner_products(Rows, Rows, double *) nogil
        void row_products(Rows, const size_t *, size_t, const float *, float *) nogil
        void add_rounded_products(Rows, const float **, size_t, float *, double *) nogil
        void add_combinations(
            const float **, size_t, size_t, const int *, const int *, const float *, float *
        ) nogil
        double logistic_loss(const Logistic *, double) nogil
        void all_pole_cepstra(const float *, int, int, int, float *) nogil
        void sliding_ranks(const float *, int, int, int32_t *) nogil
        void top_moments(const float *, int, int, double *) nogil

    const Loops *avx512vnni_loops()
    const Loops *avx512_loops()
    const Loops *avx2_loops()
    const Loops *portable_loops()
