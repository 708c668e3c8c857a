// What is done to each row on its own: the softmax and a norm.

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

typedef struct {
    float *scores;
    whole width, keep_banned;
} Softmax;

static void softmax_rows(void *job, whole first_row, whole end_row) {
    const whole width = ((Softmax *)job)->width;
    for (whole row = first_row; row < end_row; row++) {
        float *x = ((Softmax *)job)->scores + row * width;
        const float most = row_maximum(x, width);
        if (most == -INFINITY && ((Softmax *)job)->keep_banned) continue;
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

void log_softmax(float *scores, whole rows, whole width, whole keep_banned, whole threads) {
    in_parallel(softmax_rows, &(Softmax){scores, width, keep_banned}, rows, threads_for(rows * width, threads));
}

void normalize(const Norm *norm, const float *x, whole rows, whole width, float *out) {
    const float *weight = norm->weight, *bias = norm->bias;
    for (const float *end = x + rows * width; x < end; x += width, out += width) {
        floats sums = {}, squares = {};
        for (whole i = 0; i < width && norm->centered; i += LANES) sums += load_some(x + i, width - i, 0);
        const float mean = sum_of(sums) / width;
        for (whole i = 0; i < width; i += LANES) {
            const floats a = load_some(x + i, width - i, mean) - mean;
            squares += a * a;
        }
        const float scale = 1 / sqrt(sum_of(squares) / (double)width + norm->epsilon);
        for (whole i = 0; i < width; i += LANES) {
            const floats a = (load_some(x + i, width - i, 0) - mean) * scale * load_some(weight + i, width - i, 0);
            store_some(out + i, width - i, bias ? a + load_some(bias + i, width - i, 0) : a);
        }
    }
}
