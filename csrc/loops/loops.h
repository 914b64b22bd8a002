/* The inner loops, as Cython sees them: one table of functions for each instruction set. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
    BLOCK = 64,   /* frames that go through a mixture together: one bit each in a mask */
    GROUP = 6,    /* rows of a register tile: Gaussians, or (frame, Gaussian) pairs */
    MAX_TOP = 64, /* most Gaussians selected for a frame */
    MAX_ORDER = 255, /* of linear prediction, and of its cepstra */
    FEW = 64, PRODUCT_STRETCH = 2048, /* rows, and their values, that stay in the cache together */
    MOST_STEPS = 32700,    /* of a value that is rounded to 16 bits */
    LONGEST_STEPS = 46000, /* of a vector of such: the inner product of two still fits 31 bits */
};

/* Affine functions of `count` inputs. Input k is paired with input k + pairs, where pairs is half
 * the count, rounded up. */
typedef struct {
    int groups, count;
    const float *factors; /* [groups][count + 1][GROUP]; the last is the constant */
    const int32_t *steps; /* [groups][pairs][GROUP], the factors in 16 bits; or NULL, not to round */
    const float *scales;  /* [count], what a step is worth */
    float heaviest;       /* the largest sum of one function's steps' magnitudes */
    float slack;          /* the float rounding of the largest constant */
} Terms;

/* A diagonal mixture, with room to evaluate one block of frames. */
typedef struct {
    int gaussians, dims;
    const float *centre;    /* [dims], taken off every frame to keep float32 exact enough */
    Terms terms;            /* of the log-densities in [z, z^2], where z = x - centre */
    int row_length;         /* 2 dims + 1, rounded up to whole vectors */
    const float *term_rows; /* [gaussians][row_length], the factors of [1, z, z^2] */
    float *frame_rows;      /* [BLOCK][row_length], zero at first */
    float *powers;          /* [2 dims][BLOCK] */
    float *densities;       /* [groups GROUP][BLOCK] */
    float *peaks;           /* [groups][BLOCK], each group's highest density */
    uint64_t *masks;        /* [gaussians], a bit for each frame */
    int32_t *hits;          /* [gaussians], whose masks those are */
} Mixture;

/* A frame that selected some Gaussian, and its log-density there under the UBM. */
typedef struct {
    int32_t frame;
    float density;
} Pair;

/* Speaker models side by side, with room to score one stretch of frames. */
typedef struct {
    int gaussians, dims;
    int width;                  /* models, rounded up to whole vectors */
    const float *const *models; /* [width] of [gaussians][dims + 1] */
    float *terms;               /* [dims + 1][width], one Gaussian's, in bits */
    float *likelihoods; /* [frames][width], zero between stretches */

    /* Each test's likelihood so far is product * 2^(exponent + extreme). All are [tests][width]. */
    float *products;
    int32_t *exponents;
    double *extremes;
} Bank;

/* Frames with their selections, listed by frame and again by Gaussian. */
typedef struct {
    int frames, top;
    const float *x;           /* [frames][dims] */
    const int32_t *owners;    /* [frames], the test that each belongs to */
    const uint16_t *selected; /* [frames][top] */
    const float *densities;   /* [frames][top] */
    const Pair *pairs;        /* [frames top + GROUP] */
    const int32_t *starts;    /* [gaussians + 1]; Gaussian g's pairs begin at starts[g] */
} Stretch;

/* A short-time analysis into frequency bands. */
typedef struct {
    int length, shift, fft_size, bands;
    float preemphasis;
    const float *window;     /* [length] */
    const float *twiddles;   /* [fft_size / 2][2], exp(-2 pi i k / fft_size) */
    const int32_t *reversed; /* [fft_size / 2], the bit-reversed indices */
    const float *filters;    /* [bands][fft_size / 2 + 1] */
    const int32_t *spans;    /* [bands][2], the bins between which a filter is not zero */
    float *work;             /* [2 fft_size + 1][lanes] */
} Analysis;

/* Sums of RBF kernel functions, with room for one block of frames. */
typedef struct {
    Terms terms;
    int outputs;
    const int *starts, *columns; /* each function's outputs, in compressed sparse rows */
    const float *factors;
    float *lanes;  /* [dims + 1][BLOCK] */
    float *totals; /* [outputs][BLOCK] */
} Exponentials;

typedef struct {
    const float *values; /* [count][length] */
    size_t count, length;
} Rows;

/* The state of a logistic regression. Each array has a vector of zeros after `count`. */
typedef struct {
    int count;
    const double *labels, *costs, *outputs, *change;
    double *errors, *weights;
} Logistic;

#define FLATTEST 1e-12f /* stands in for the curvature between equal samples */

/* The state of SMO. Each array has a vector's room after `count`. */
typedef struct {
    int count;
    double *slopes;
    const float *diagonal;
    float *at_lower, *at_upper; /* infinite where a variable is at that bound, and otherwise 0 */
    float *falling;             /* slopes + at_lower */
    float lowest;               /* the least of those */
} Duals;

typedef struct {
    const char *name;
    int lanes, bank_width, fast_pairs;
    void (*select_top)(const Mixture *, const float *x, int frames, int top, uint16_t *gaussians,
                       float *densities);
    double (*accumulate)(const Mixture *, const float *x, int frames, float grain, int width,
                         float *sums);
    void (*add_likelihoods)(const Bank *, const Stretch *);
    void (*band_energies)(const Analysis *, const float *samples, int frames, float *bands,
                          float *energies);
    void (*exponentiate)(float *x, size_t count);
    void (*exponential_sums)(const Exponentials *, const float *x, const float *offsets, int frames,
                             float *out);
    int (*steepest_after)(Duals *, double step, const float *rising, const float *falling);
    int (*best_partner)(const Duals *, int rising, const float *column);
    void (*add_inner_products)(Rows, Rows, double *out);
    void (*row_products)(Rows, const size_t *chosen, size_t count, const float *vector, float *out);
    void (*add_rounded_products)(Rows, const float *const *, size_t, float *room, double *out);
    void (*add_combinations)(const float *const *rows, size_t length, size_t count,
                             const int *starts, const int *columns, const float *factors, float *sums);
    double (*logistic_loss)(const Logistic *, double step);
    void (*all_pole_cepstra)(const float *lags, int frames, int order, int ceps, float *out);
    void (*sliding_ranks)(const float *x, int count, int window, int32_t *ranks);
    void (*top_moments)(const float *row, int length, int top, double *moments);
} Loops;

/* Each gives NULL where this processor cannot run it. */
const Loops *avx512vnni_loops(void);
const Loops *avx512_loops(void);
const Loops *avx2_loops(void);
const Loops *portable_loops(void);
