# Top-N scoring of many speaker models at once.

cdef enum:
    STRETCH = 16384  # frames bucketed together; the models are transposed once for each stretch


cdef void bucket(Stretch *stretch, int gaussians, Pair *pairs, int32_t *starts) noexcept nogil:
    """Counting sort of the (frame, Gaussian) pairs by Gaussian."""
    cdef int frame, g, k, top = stretch.top
    stretch.pairs, stretch.starts = pairs, starts
    memset(starts, 0, (gaussians + 2) * sizeof(int32_t))
    for k in range(stretch.frames * top):
        starts[stretch.selected[k] + 2] += 1
    for g in range(gaussians):
        starts[g + 2] += starts[g + 1]
    for frame in range(stretch.frames):
        for k in range(frame * top, (frame + 1) * top):
            g = stretch.selected[k] + 1
            pairs[starts[g]] = Pair(frame, stretch.densities[k])
            starts[g] += 1


def log_likelihood_ratios(
    models,
    const float[:, ::1] x,
    const uint16_t[:, ::1] selected,
    const float[:, ::1] densities,
    lengths,
):
    """[tests, models] sums over frames; `x` holds the tests one after another.

    `models[m][g] @ [x, 1]` is what model m adds to the UBM's log-density in Gaussian g.
    """
    cdef const int32_t[::1] owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    cdef Py_ssize_t at, frames = x.shape[0]
    cdef int first, top = selected.shape[1], total = len(models)
    cdef Bank bank = Bank(len(models[0]), x.shape[1], 0, NULL, NULL, NULL, NULL, NULL, NULL)
    if not (
        frames == selected.shape[0] == densities.shape[0] == owners.shape[0]
        and top == densities.shape[1] <= <int> MAX_TOP
        and {one.shape for one in models} == {(bank.gaussians, bank.dims + 1)}
        and np.max(selected, initial=0) < bank.gaussians
    ):
        raise ValueError("the models, frames and selection do not belong together")

    cdef Scratch scratch = Scratch()
    cdef Py_ssize_t start, count = (frames + STRETCH - 1) // STRETCH
    cdef Stretch *stretches = <Stretch *> scratch.take(count * sizeof(Stretch) // 4)
    cdef Pair *pairs = <Pair *> scratch.zeros(2 * (frames * top + GROUP))
    cdef int32_t *starts = <int32_t *> scratch.take(count * (bank.gaussians + 2))
    with nogil:
        for at in range(count):
            start = at * STRETCH
            stretches[at] = Stretch(
                min(frames - start, <int> STRETCH), top, &x[start, 0], &owners[start],
                &selected[start, 0], &densities[start, 0], NULL, NULL,
            )
            bucket(&stretches[at], bank.gaussians, pairs + start * top, starts)
            starts += bank.gaussians + 2

    # The lanes after the last model add nothing, and so score the UBM.
    cdef int lanes = round_up(total + 1, loops.lanes)
    cdef const float **rows = <const float **> scratch.take(2 * lanes)
    cdef const float *nothing = scratch.zeros(bank.gaussians * (bank.dims + 1))
    cdef const float[:, ::1] model
    for first, model in enumerate(models):
        rows[first] = &model[0, 0]
    for first in range(total, lanes):
        rows[first] = nothing

    cdef size_t widest = min(lanes, loops.bank_width)
    bank.terms = scratch.take(widest * (bank.dims + 1))
    bank.likelihoods = scratch.zeros(widest * min(frames, <int> STRETCH))
    cdef float[:, ::1] products
    cdef int32_t[:, ::1] exponents
    cdef double[:, ::1] extremes
    columns = []
    for first in range(0, lanes, loops.bank_width):
        bank.width, bank.models = min(lanes - first, loops.bank_width), rows + first
        shape = len(lengths), bank.width
        products, exponents = np.ones(shape, np.float32), np.zeros(shape, np.int32)
        extremes = np.zeros(shape)
        bank.products, bank.exponents = &products[0, 0], &exponents[0, 0]
        bank.extremes = &extremes[0, 0]
        with nogil:
            for at in range(count):
                loops.add_likelihoods(&bank, &stretches[at])
        columns.append(np.log2(products, dtype=float) + exponents + extremes)
    bits = np.hstack(columns)
    return np.log(2) * (bits[:, :total] - bits[:, total, None])
