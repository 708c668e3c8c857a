// Attention for one query a row, over keys and values that stay where they lie.

typedef struct {
    const float *keys, *values, *bias;  // bias: [heads, longest], or null
    whole stride, heads, longest;  // stride: from one slot to the next
    float scale;
} Pool;

// The row reads `slots`, or if there are none, the slots from `first` on.
INLINE void attend_row(const Pool *p, whole width, const float *query, const whole *slots, whole first, whole length,
                       float *scores, float *out) {
#define SLOT(t) ((slots ? slots[t] : first + (t)) * p->stride)
    const whole heads = p->heads, room = p->longest + LANES;
    for (whole t = 0; t < length; t++) {
        const float *key = p->keys + SLOT(t), *value = p->values + SLOT(t);
        const float *later = p->keys + SLOT(LEAST(t + 2, length - 1));
        for (whole head = 0, at = 0; head < heads; head++, at += width) {
            floats sums = {};
            for (whole i = 0; i < width; i += LANES) {
                __builtin_prefetch(later + at + i), __builtin_prefetch(value + at + i, 0, 2);
                sums += load_some(query + at + i, width - i, 0) * load_some(key + at + i, width - i, 0);
            }
            scores[head * room + t] = sum_of(sums) * p->scale + (p->bias ? p->bias[head * p->longest + t] : 0);
        }
    }
    for (whole head = 0, at = 0; head < heads; head++, at += width, scores += room) {
        store(scores + length, all(-INFINITY));
        floats highs = all(-INFINITY), sums = {};
        for (whole t = 0; t < length; t += LANES) highs = larger(load(scores + t), highs);
        const float most = largest_of(highs);
        for (whole t = 0; t < length; t += LANES) {
            const floats weights = exponential(load(scores + t) - most);
            store(scores + t, weights), sums += weights;
        }
        const float share = 1 / sum_of(sums);
        for (whole i = 0; i < width; i += 4 * LANES) {
            floats mixed[4] = {};
            for (whole t = 0; t < length; t++) UNROLLED for (int v = 0; v < 4; v++)
                if (i + v * LANES < width)
                    mixed[v] += scores[t] * load_some(p->values + SLOT(t) + at + i + v * LANES, width - i - v * LANES, 0);
            UNROLLED for (int v = 0; v < 4; v++)
                store_some(out + at + i + v * LANES, width - i - v * LANES, mixed[v] * share);
        }
    }
}

static int attend(const Pool *p, const float *queries, whole stride, whole rows, whole width, const whole *paths,
                  const whole *firsts, const whole *lengths, float *out, whole threads) {
    int failed = 0;
#pragma omp parallel num_threads(threads) if (threads > 1 && rows > 1) reduction(| : failed)
    {
        float *scores = malloc(p->heads * (p->longest + LANES) * sizeof(float));
        failed = !scores;
#pragma omp for schedule(static)
        for (whole row = 0; row < rows; row++) {
            if (failed) continue;
            const whole *slots = paths ? paths + row * p->longest : NULL;
            const whole first = paths ? 0 : firsts[row], length = paths ? p->longest : lengths[row];
            float *mixed = out + row * p->heads * width;
            // Nearly all models have heads of 64, and a known width unrolls.
            if (width == 64) attend_row(p, 64, queries + row * stride, slots, first, length, scores, mixed);
            else attend_row(p, width, queries + row * stride, slots, first, length, scores, mixed);
        }
        free(scores);
    }
    return failed;
}

// `projected` is [rows, 3, heads, width], `pool` [2, capacity, heads, width] and `paths` [rows, length].
// Each row's key and value are first stored in its last slot.
int attend_to_past(const float *projected, whole rows, whole heads, whole width, float *pool, whole capacity,
                   const whole *paths, whole length, const float *bias, double scale, float *out, whole threads) {
    const whole size = heads * width;
    for (whole row = 0; row < rows; row++)
        for (whole part = 0; part < 2; part++)
            memcpy(pool + (part * capacity + paths[(row + 1) * length - 1]) * size,
                   projected + (3 * row + 1 + part) * size, size * sizeof(float));
    const Pool p = {pool, pool + capacity * size, bias, size, heads, length, scale};
    return attend(&p, projected, 3 * size, rows, width, paths, NULL, NULL, out, threads);
}

// `source` is [tokens, 2, heads, width], and each row reads `lengths[row]` tokens from `firsts[row]` on.
int attend_to_source(const float *queries, whole rows, whole heads, whole width, const float *source,
                     const whole *firsts, const whole *lengths, whole longest, double scale, float *out, whole threads) {
    const Pool p = {source, source + heads * width, NULL, 2 * heads * width, heads, longest, scale};
    return attend(&p, queries, heads * width, rows, width, NULL, firsts, lengths, out, threads);
}
