// What is done to each row on its own: norms, the softmax, and the search for the best scores.

// e to the x for x <= 0, to about one unit in the last place. It is 0 below -87, and NaN stays NaN.
INLINE floats exponential(floats x) {
    const floats shifted = x * 1.44269504f + 12582912.0f, twos = shifted - 12582912.0f;  // 1.5 * 2^23 rounds
    const floats r = x - twos * 0.693359375f + twos * 2.12194440e-4f;  // ln 2, in two parts
    floats series = r * (1.0f / 5040) + 1.0f / 720;
    series = (((((series * r + 1.0f / 120) * r + 1.0f / 24) * r + 1.0f / 6) * r + 0.5f) * r + 1) * r + 1;
    return (floats)((ints)(series * (floats)(((bits)shifted + 127) << 23)) & ~(x < -87.0f));
}

INLINE float row_maximum(const float *x, whole width) {
    floats even = all(-INFINITY), odd = even;
    for (whole i = 0; i < width; i += 2 * LANES) {
        __builtin_prefetch(x + i + 1024, 0, 2), __builtin_prefetch(x + i + 1024 + LANES, 0, 2);
        even = larger(load_some(x + i, width - i, -INFINITY), even);
        odd = larger(load_some(x + i + LANES, width - i - LANES, -INFINITY), odd);
    }
    return largest_of(larger(even, odd));
}

// In place. A row that is all -infinity stays so if `keep_banned`, and else becomes NaN.
void log_softmax(float *scores, whole rows, whole width, whole keep_banned, whole threads) {
#pragma omp parallel for num_threads(threads) if (threads > 1 && rows > 1 && rows * width > 50000)
    for (whole row = 0; row < rows; row++) {
        float *x = scores + row * width;
        const float most = row_maximum(x, width);
        if (most == -INFINITY && keep_banned) continue;
        double total = 0;
        for (whole first = 0; first < width; first += 1024) {
            floats sums = {};
            for (whole i = first; i < LEAST(first + 1024, width); i += LANES) {
                __builtin_prefetch(x + width + i, 0, 2);  // the next row
                sums += exponential(load_some(x + i, width - i, -INFINITY) - most);
            }
            total += sum_of(sums);
        }
        const float log_total = log(total);
        for (whole i = 0; i < width; i += LANES)
            store_some(x + i, width - i, load_some(x + i, width - i, 0) - most - log_total);
    }
}

void rms_norm(const float *inputs, whole rows, whole width, const float *weight, double epsilon, float *out) {
    for (const float *x = inputs; x < inputs + rows * width; x += width, out += width) {
        floats squares = {};
        for (whole i = 0; i < width; i += LANES) {
            floats a = load_some(x + i, width - i, 0);
            squares += a * a;
        }
        const float scale = 1 / sqrt(sum_of(squares) / (double)width + epsilon);
        for (whole i = 0; i < width; i += LANES)
            store_some(out + i, width - i, load_some(x + i, width - i, 0) * scale * load_some(weight + i, width - i, 0));
    }
}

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

// For each sentence, the best `count` of its rows' totals plus their scores, in order, and row * width + token for each.
// NaN counts as +infinity. Where there are too few, the rest are -infinity at the sentence's first place.
void top(const float *scores, whole width, const float *totals, const whole *starts, const whole *widths,
         whole sentences, whole count, float *all_best, whole *all_places, whole threads) {
#pragma omp parallel for num_threads(threads) if (threads > 1 && sentences > 1) schedule(dynamic)
    for (whole sentence = 0; sentence < sentences; sentence++) {
        float *best = all_best + sentence * count;
        whole *places = all_places + sentence * count;
        for (whole i = 0; i < count; i++) best[i] = -INFINITY, places[i] = starts[sentence] * width;
        for (whole row = starts[sentence]; row < starts[sentence] + widths[sentence]; row++) {
            const float *x = scores + row * width, total = totals[row];
            for (whole i = 0; i < width; i += LANES) {
                __builtin_prefetch(x + i + 1024, 0, 2);
                if (!any_not_below(load_some(x + i, width - i, -INFINITY) + total, all(best[0]))) continue;
                for (whole token = i; token < LEAST(i + LANES, width); token++) {
                    const float score = isnan(x[token] + total) ? INFINITY : x[token] + total;
                    if (score > best[0]) replace_worst(best, places, count, score, row * width + token);
                }
            }
        }
        for (whole last = count - 1; last > 0; last--) {
            const float score = best[last];
            const whole place = places[last];
            best[last] = best[0], places[last] = places[0];
            replace_worst(best, places, last, score, place);
        }
    }
}
