// The best scores of a sentence or a row, without sorting the rest.

// A heap with its worst entry first. Of equal scores, the later place is the worse.
static void replace_worst(float *scores, whole *places, whole count, float score, whole place) {
#define WORSE(a, a_place, b, b_place) ((a) < (b) || ((a) == (b) && (a_place) > (b_place)))
    whole at = 0;
    for (whole child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && WORSE(scores[child + 1], places[child + 1], scores[child], places[child]);
        if (!WORSE(scores[child], places[child], score, place)) break;
        scores[at] = scores[child], places[at] = places[child];
    }
    scores[at] = score, places[at] = place;
}

// Offers the heap each of a row's scores, with `total` added. The row's first score has the place `origin`.
static void offer(float *best, whole *places, whole count, const float *x, whole width, float total, whole origin) {
    for (whole i = 0; i < width; i += LANES) {
        __builtin_prefetch(x + i + 1024, 0, 2);
        if (!any_not_below(load_some(x + i, width - i, -INFINITY) + total, all(best[0]))) continue;
        for (whole token = i; token < LEAST(i + LANES, width); token++) {
            const float score = isnan(x[token] + total) ? INFINITY : x[token] + total;
            if (score > best[0]) replace_worst(best, places, count, score, origin + token);
        }
    }
}

typedef struct {
    const float *scores, *totals;
    const whole *starts, *widths;
    whole width, count;
    float *best;
    whole *places;
} Ranking;

static void rank_sentences(void *job, whole first, whole end) {
    const Ranking r = *(Ranking *)job;
    for (whole sentence = first; sentence < end; sentence++) {
        float *best = r.best + sentence * r.count;
        whole *places = r.places + sentence * r.count;
        for (whole i = 0; i < r.count; i++) best[i] = -INFINITY, places[i] = r.starts[sentence] * r.width;
        for (whole row = r.starts[sentence]; row < r.starts[sentence] + r.widths[sentence]; row++)
            offer(best, places, r.count, r.scores + row * r.width, r.width, r.totals[row], row * r.width);
        for (whole last = r.count - 1; last > 0; last--) {
            const float score = best[last];
            const whole place = places[last];
            best[last] = best[0], places[last] = places[0];
            replace_worst(best, places, last, score, place);
        }
    }
}

void top(const float *scores, whole width, const float *totals, const whole *starts, const whole *widths,
         whole sentences, whole count, float *best, whole *places, whole threads) {
    Ranking r = {scores, totals, starts, widths, width, count, best, places};
    in_parallel(rank_sentences, &r, sentences, threads);
}

typedef struct {
    float *scores;
    const float *x, *weight, *bias;
    whole outputs, inputs, count, normalizes;
    float *best;  // these two are [rows, count]
    whole *tokens;
} Rescoring;

static void rescore_rows(void *job, whole first, whole end) {
    const Rescoring r = *(Rescoring *)job;
    for (whole row = first; row < end; row++) {
        float *scores = r.scores + row * r.outputs, *best = r.best + row * r.count;
        whole *tokens = r.tokens + row * r.count;
        for (whole k = 0; k < r.count; k++) best[k] = -INFINITY, tokens[k] = 0;
        offer(best, tokens, r.count, scores, r.outputs, 0, 0);
        for (whole k = 0; k < r.count; k++) {
            const float *x = r.x + row * r.inputs, *weight = r.weight + tokens[k] * r.inputs;
            const float *next = r.weight + tokens[LEAST(k + 1, r.count - 1)] * r.inputs;
            floats sums = {};
            for (whole i = 0; i < r.inputs; i += LANES) {
                __builtin_prefetch(next + i);
                sums += load_some(x + i, r.inputs - i, 0) * load_some(weight + i, r.inputs - i, 0);
            }
            scores[tokens[k]] = sum_of(sums) + (r.bias ? r.bias[tokens[k]] : 0);
        }
        if (r.normalizes) softmax_rows(&(Softmax){r.scores, r.outputs, 0}, row, row + 1);
    }
}

int rescore(float *scores, whole rows, whole outputs, const float *x, whole inputs, const float *weight,
            const float *bias, whole count, whole normalizes, whole threads) {
    whole *tokens = malloc(rows * count * (sizeof(whole) + sizeof(float)) + 1);
    if (!tokens) return 1;
    float *best = (float *)(tokens + rows * count);
    Rescoring r = {scores, x, weight, bias, outputs, inputs, count, normalizes, best, tokens};
    in_parallel(rescore_rows, &r, rows, threads_for(rows * outputs, threads));
    free(tokens);
    return 0;
}
