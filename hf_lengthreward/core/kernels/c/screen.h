// A row's best few scores in float32, from a product in int8, which reads a quarter of the bytes.
//
// Rounding moves a weight by at most half its output's `scale`, and an input by at most half its row's `distance`.
// With x' and w' for the rounded numbers, and |.| for a sum of absolute values:
//
//     x.w - x'.w'  =  x'.(w - w') + (x - x').w  <=  |x'| * scale / 2 + |w| * distance / 2
//
// A token that stays below the exact best even with that much added cannot be one of them.
typedef struct {
    float *scores;
    const float *x, *weight, *bias;
    const Weights *rounded;
    whole count, allowed;  // allowed: how many more contenders the rows may have together
    int failed;
} Screening;

// The exact scores of some tokens, with the terms in the order of `few_rows`, so the bits are those of `multiply`.
static void score_exactly(const Screening *s, whole row, const whole *tokens, whole count) {
    const whole inputs = s->rounded->inputs;
    const float *x = s->x + row * inputs;
    for (whole first = 0; first < count; first += LANES) {
        whole own[LANES];
        floats total = {}, square[LANES];
        for (int i = 0; i < LANES; i++)
            own[i] = tokens[LEAST(first + i, count - 1)], total[i] = s->bias ? s->bias[own[i]] : 0;
        for (whole step = 0; step < inputs; step += BLOCK_STEPS) {
            floats sums = {};
            for (whole k = step; k < LEAST(step + BLOCK_STEPS, inputs); k += LANES) {
                UNROLLED for (int i = 0; i < LANES; i++) square[i] = load(s->weight + own[i] * inputs + k);
                transpose(square);
                UNROLLED for (int i = 0; i < LANES; i++) sums += x[k + i] * square[i];
            }
            total += sums;
        }
        for (int i = 0; i < LANES; i++) s->scores[row * s->rounded->outputs + own[i]] = total[i];
    }
}

// Lists the tokens that may reach `least`, or are NaN.
static whole list_contenders(const Screening *s, whole row, float least, whole *tokens) {
    const Weights *w = s->rounded;
    const float *x = s->x + row * w->inputs, *scores = s->scores + row * w->outputs;
    floats low = load(x), high = low;
    for (whole i = 0; i < w->inputs; i += LANES) low = smaller(low, load(x + i)), high = larger(high, load(x + i));
    // A little over a half, for float32's own rounding: a block's sum is off by under 512 * 2^-24 of 127 scales.
    const float half = 0.51f, distance = (largest_of(high) + largest_of(-low)) / 255 + 1e-30f;
    const float per_scale = half * (absolute_sum(x, w->inputs) + half * distance * w->inputs);
    const float per_size = half * distance;
    whole count = 0;
    for (whole i = 0; i < w->outputs; i += LANES) {
        const whole left = w->outputs - i;
        const floats scales = load_some(w->scales + i, left, 0), sizes = load_some(w->sizes + i, left, 0);
        const floats highest = load_some(scores + i, left, -INFINITY) + (scales * per_scale + sizes * per_size);
        if (any_not_below(highest, all(least)))
            for (int lane = 0; lane < LEAST(LANES, left); lane++)
                if (!(highest[lane] < least)) tokens[count++] = i + lane;
    }
    return count;
}

static void screen_rows(void *job, whole first, whole end) {
    Screening *s = job;
    const whole outputs = s->rounded->outputs, room = MOST(s->count, outputs);
    whole *tokens = malloc(room * (sizeof(whole) + sizeof(float))), row = first;
    for (; tokens && row < end; row++) {
        float *scores = s->scores + row * outputs, *best = (float *)(tokens + room), least = INFINITY;
        for (whole k = 0; k < s->count; k++) best[k] = -INFINITY, tokens[k] = 0;
        offer(best, tokens, s->count, scores, outputs, 0, 0);
        score_exactly(s, row, tokens, s->count);
        for (whole k = 0; k < s->count; k++) least = LEAST(least, scores[tokens[k]]);
        const whole count = list_contenders(s, row, least, tokens);
        if (__atomic_sub_fetch(&s->allowed, count, __ATOMIC_RELAXED) < 0) break;
        score_exactly(s, row, tokens, count);
    }
    if (row < end) __atomic_store_n(&s->failed, 1, __ATOMIC_RELAXED);
    free(tokens);
}

int screen(float *scores, whole rows, const float *x, const Weights *rounded, const float *weight, const float *bias,
           whole count, whole most, whole threads) {
    Screening s = {scores, x, weight, bias, rounded, count, most, 0};
    in_parallel(screen_rows, &s, rows, threads_for(rows * rounded->outputs, threads));
    return s.failed;
}
