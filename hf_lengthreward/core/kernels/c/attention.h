// Attention for one query a row, over keys and values that stay where they lie.
#define GROUP 8  // up to so many rows that read the same keys go through them together

typedef struct {
    const float *queries;
    whole stride, heads, width;  // stride: from one row's queries to the next's
    const char *pool;  // each entry has the keys of all heads, and then their values
    whole entry_size, halved;  // halved: whether they are in bfloat16
    const whole *paths, *spans;  // as in `Rows`; one of the two is null
    whole longest;
    const float *bias;  // null, or [heads, 1, longest] with `paths`, or [heads, longest, longest] with `spans`
    float scale, *out;
    int failed;
} Attention;

// Up to `count` of the pool's numbers, from the one at `place` on.
INLINE floats load_stored(const char *pool, int halved, whole place, whole count) {
    if (!halved) return load_some((const float *)pool + place, count, 0);
    if (__builtin_expect(count >= LANES, 1)) return from_bfloat16(pool + 2 * place);
    uint16_t some[LANES] = {};
    memcpy(some, pool + 2 * place, 2 * count);
    return from_bfloat16(some);
}

INLINE void prefetch_stored(const char *pool, int halved, const whole *places, whole at, whole count) {
    const whole bytes = halved ? 2 : 4;
    UNROLLED for (int k = 0; k < 4; k++) UNROLLED for (whole i = 0; i < count * bytes; i += 64)
        __builtin_prefetch(pool + (places[k] + at) * bytes + i, 0, 2);
}

// Where the key of a row's token `t` starts. Past the row's end, its last token stands in.
INLINE whole place_of(const Attention *a, whole row, whole t) {
    if (a->paths) return a->paths[row * a->longest + LEAST(t, a->longest - 1)] * a->entry_size;
    return (a->spans[2 * row] + LEAST(t, a->spans[2 * row + 1] - 1)) * a->entry_size;
}

// In place. It goes on with zeros to the end of a vector.
static void softmax(float *scores, whole length, float scale, const float *bias) {
    floats highs = all(-INFINITY), sums = {};
    for (whole t = 0; t < length; t += LANES) {
        const floats scaled = load(scores + t) * scale + (bias ? load_some(bias + t, length - t, 0) : all(0));
        store(scores + t, first_lanes(scaled, length - t, -INFINITY));
        highs = larger(load(scores + t), highs);
    }
    const float most = largest_of(highs);
    for (whole t = 0; t < length; t += LANES) {
        store(scores + t, exponential(load(scores + t) - most));
        sums += load(scores + t);
    }
    const float share = 1 / sum_of(sums);
    for (whole t = 0; t < length; t += LANES) store(scores + t, load(scores + t) * share);
}

// The rows from `first` to `end` all read the keys at `own`, four tokens at a time. The next rows read those at `next`.
// Memory is the limit, so it asks for the values while it reads the keys, and then for the next rows' keys.
INLINE void attend_group(const Attention *a, whole width, int halved, whole first, whole end, const whole *own,
                         const whole *next, whole length, float *all_scores) {
    const whole size = a->heads * width, room = a->longest + LANES;  // the scores are [rows, heads, room]
    const char *pool = a->pool;
    for (whole t = 0; t < length; t += 4) {
        const whole keys[4] = {own[t], own[t + 1], own[t + 2], own[t + 3]};
        for (whole at = 0, head = 0; at < size; at += width, head++) {
            prefetch_stored(pool, halved, keys, size + at, width);
            for (whole row = first; row < end; row++) {
                const float *query = a->queries + row * a->stride + at;
                floats sums[4] = {};
                UNROLLED for (whole i = 0; i < width; i += LANES) {
                    const floats part = load_some(query + i, width - i, 0);
                    UNROLLED for (int k = 0; k < 4; k++)
                        sums[k] += part * load_stored(pool, halved, keys[k] + at + i, width - i);
                }
                store_sums_of_four(all_scores + ((row - first) * a->heads + head) * room + t, sums);
            }
        }
    }
    for (whole row = first; row < end; row++)
        for (whole head = 0; head < a->heads; head++) {
            const whole line = a->paths ? head : head * a->longest + row - a->spans[2 * row];
            const float *bias = a->bias ? a->bias + line * a->longest : NULL;
            softmax(all_scores + ((row - first) * a->heads + head) * room, length, a->scale, bias);
        }
    memset(a->out + first * size, 0, (end - first) * size * sizeof(float));
    for (whole t = 0; t < length; t += 4) {
        const whole values[4] = {own[t] + size, own[t + 1] + size, own[t + 2] + size, own[t + 3] + size};
        for (whole at = 0, head = 0; at < size; at += width, head++) {
            if (next[t + 3] != own[t + 3]) prefetch_stored(pool, halved, next + t, at, width);
            for (whole row = first; row < end; row++) {
                const float *scores = all_scores + ((row - first) * a->heads + head) * room + t;
                const float shares[4] = {scores[0], scores[1], scores[2], scores[3]};
                float *out = a->out + row * size + at;
                UNROLLED for (whole i = 0; i < width; i += LANES) {
                    floats mixed = load_some(out + i, width - i, 0);
                    UNROLLED for (int k = 0; k < 4; k++)
                        mixed += shares[k] * load_stored(pool, halved, values[k] + at + i, width - i);
                    store_some(out + i, width - i, mixed);
                }
            }
        }
    }
}

static void attend_rows(void *job, whole first, whole limit) {
    const Attention a = *(Attention *)job;
    const whole room = a.longest + LANES;
    whole *own = calloc(room, 2 * sizeof(whole) + GROUP * a.heads * sizeof(float));
    if (!own) return __atomic_store_n(&((Attention *)job)->failed, 1, __ATOMIC_RELAXED);
    whole *next = own + room;
    float *scores = (float *)(next + room);
    for (whole end; first < limit; first = end) {
        for (end = first + 1; a.spans && end < LEAST(limit, first + GROUP); end++)
            if (memcmp(a.spans + 2 * end, a.spans + 2 * first, 2 * sizeof(whole))) break;
        const whole length = a.paths ? a.longest : a.spans[2 * first + 1];
        for (whole t = 0; t < length + 3; t++)
            own[t] = place_of(&a, first, t), next[t] = place_of(&a, LEAST(end, limit - 1), t);
        // Nearly all models have heads of 64, and the loops are faster where the compiler knows their lengths.
        if (a.width != 64) attend_group(&a, a.width, a.halved, first, end, own, next, length, scores);
        else if (a.halved) attend_group(&a, 64, 1, first, end, own, next, length, scores);
        else attend_group(&a, 64, 0, first, end, own, next, length, scores);
    }
    free(own);
}

static void store_bfloat16(uint16_t *to, const float *x, whole count) {
    typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
    for (whole i = 0; i < count; i += LANES) {
        const floats a = load_some(x + i, count - i, 0);
        const bits half_a_step = 0x8000 & (bits)(a == a);  // rounding must not turn NaN into a number
        const halves nearest = __builtin_convertvector(((bits)a + half_a_step) >> 16, halves);
        if (count - i >= LANES) memcpy(to + i, &nearest, sizeof nearest);
        else memcpy(to + i, &nearest, 2 * (count - i));
    }
}

// Mixes into `out` [rows, size], from what the sublayer's first product has `projected`.
static int attend(const Sublayer *s, const Rows *rows, const float *projected, float *out, whole threads) {
    const whole size = s->last.weights->inputs, stride = s->first.weights->outputs;
    Attention a = {projected, stride, s->heads, size / s->heads, s->keys, 2 * size, s->halved, NULL, rows->spans,
                   rows->longest_span, s->position_bias, s->scale, out, 0};
    if (s->middle == TO_ITSELF && rows->paths) {
        a.paths = rows->paths, a.spans = NULL, a.longest = rows->length;
        for (whole row = 0; row < rows->count; row++) {
            const whole place = place_of(&a, row, rows->length - 1);
            if (a.halved) store_bfloat16((uint16_t *)s->keys + place, projected + row * stride + size, 2 * size);
            else memcpy((float *)s->keys + place, projected + row * stride + size, 2 * size * sizeof(float));
        }
    } else if (s->middle == TO_ITSELF)
        a.pool = (const char *)(projected + size), a.entry_size = stride, a.halved = 0;
    in_parallel(attend_rows, &a, rows->count, threads);
    return a.failed;
}
