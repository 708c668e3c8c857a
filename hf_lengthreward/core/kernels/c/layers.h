// All the layers of an encoder, or of a decoder's step, as `Stack.run` in network.py does them.
// For a few rows, calling each kernel from Python would take nearly as long as the kernels do.

INLINE floats sigmoid(floats x) {
    const floats small = exponential(smaller(-x, x));
    return choose(x < 0, small, all(1)) / (1 + small);
}

// The normal distribution's share below x, to within 1e-7 (Abramowitz and Stegun, formula 7.1.26).
INLINE floats normal_share(floats x) {
    const floats t = 1 / (1 + 0.3275911f * 0.70710678f * larger(-x, x));
    floats series = (1.061405429f * t - 1.453152027f) * t + 1.421413741f;
    series = (series * t - 0.284496736f) * t + 0.254829592f;
    const floats tail = 0.5f * series * t * exponential(-0.5f * x * x);
    return choose(x < 0, tail, 1 - tail);
}

typedef struct {
    const Sublayer *sublayer;
    const float *x;
    float *out;
} RowWork;

// Where the first product has twice the outputs that the last one takes, the second half multiplies the first.
static void activate_rows(void *job, whole first, whole end) {
    const RowWork w = *(RowWork *)job;
    const whole size = w.sublayer->last.weights->inputs, stride = w.sublayer->first.weights->outputs;
    const enum Middle kind = w.sublayer->middle;
    for (whole row = first; row < end; row++)
        for (whole i = 0; i < size; i += LANES) {
            floats a = load_some(w.x + row * stride + i, size - i, 0);
            if (kind == RELU) a = larger(all(0), a);
            else if (kind == SILU) a *= sigmoid(a);
            else if (kind == GELU) a *= normal_share(a);
            else a *= sigmoid(2 * 0.79788456f * (a + 0.044715f * a * a * a));  // 0.79788456 is the root of 2 / pi
            if (stride > size) a *= load_some(w.x + row * stride + size + i, size - i, 0);
            store_some(w.out + row * size + i, size - i, a);
        }
}

static void norm_rows(void *job, whole first, whole end) {
    const RowWork w = *(RowWork *)job;
    const whole width = w.sublayer->first.weights->inputs;
    normalize(&w.sublayer->norm, w.x + first * width, end - first, width, w.out + first * width);
}

int run_layers(const Sublayer *sublayers, whole count, whole norm_first, const Rows *rows, float *x, whole threads) {
    const whole width = sublayers->first.weights->inputs, height = rows->count;
    whole widest = width;
    for (whole i = 0; i < count; i++) widest = MOST(widest, sublayers[i].first.weights->outputs);
    float *projected;
    if (posix_memalign((void **)&projected, 64, 2 * height * widest * sizeof(float) + 1)) return 1;
    float *spare = projected + height * widest;
    const whole few_threads = threads_for(height * widest, threads);
    int failed = 0;
    for (const Sublayer *s = sublayers; s < sublayers + count && !failed; s++) {
        if (norm_first) in_parallel(norm_rows, &(RowWork){s, x, spare}, height, few_threads);
        failed |= product(s->first, norm_first ? spare : x, height, projected, 0, threads);
        float *middle = spare;
        if (s->middle == TO_ITSELF || s->middle == TO_SOURCE) failed |= attend(s, rows, projected, middle, threads);
        else {
            if (s->first.weights->outputs == s->last.weights->inputs) middle = projected;
            in_parallel(activate_rows, &(RowWork){s, projected, middle}, height, few_threads);
        }
        failed |= product(s->last, middle, height, x, ADDS | (s->middle == RELU ? MANY_ZEROS : 0), threads);
        if (!norm_first) in_parallel(norm_rows, &(RowWork){s, x, x}, height, few_threads);
    }
    free(projected);
    return failed;
}
