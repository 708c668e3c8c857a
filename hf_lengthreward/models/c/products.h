// Matrix products with packed weights.
#define BLOCK_STEPS 512  // a block of inputs of this size stays in the cache while it meets every panel
#define BLOCK_ROWS 128
#define MOST_ROWS 6  // of a tile

typedef struct {
    Weights weights;
    const float *x, *bias;
    float *out;
    whole rows, adds;  // adds: whether the result is added to what `out` holds
    char *inputs;  // [rows, steps, 4]: `x` itself, or its levels
    float *ranges;  // int8: for each row, the value of level 0 and the distance between levels
} Product;

// Where a tile finds its numbers. Each step also asks for some cache lines at `ahead`, which then moves on by `pace`.
typedef struct {
    const char *inputs, *weights, *ahead;
    whole stride, steps, pace;  // stride: from one row's inputs to the next's
} Tile;

// The sums for `rows` rows and one panel.
INLINE void tile(int kind, int rows, int lines, Tile t, floats out[][VECTORS]) {
    const int at_once = kind == INT8 ? INT8_STEPS : 1;
    floats sums[MOST_ROWS][VECTORS];
    ints counts[MOST_ROWS][VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < VECTORS; v++)
        sums[r][v] = (floats){}, counts[r][v] = (ints){};
    for (const char *end = t.inputs + t.steps * 4; t.inputs < end; t.inputs += at_once * 4) {
        UNROLLED for (int line = 0; line < at_once * lines; line++) __builtin_prefetch(t.ahead + 64 * line, 0, 2);
        UNROLLED for (int r = 0; r < rows; r++) {
            const void *x = t.inputs + r * t.stride;
            UNROLLED for (int v = 0; v < VECTORS; v++)
                if (kind == INT8) counts[r][v] = add_products(counts[r][v], x, (const ints *)t.weights + v);
                else if (kind == BFLOAT16) sums[r][v] += *(float *)x * from_bfloat16(t.weights + v * LANES * 2);
                else sums[r][v] += *(float *)x * load(t.weights + v * LANES * 4);
        }
        t.weights += at_once * step_bytes(kind), t.ahead += at_once * t.pace;
    }
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < VECTORS; v++)
        out[r][v] = kind == INT8 ? __builtin_convertvector(counts[r][v], floats) : sums[r][v];
}

// Turns the sums of a tile into outputs. Each block of steps adds its part, and the first one also the bias.
static void finish(const Product *p, whole row, int rows, whole column, int is_first, floats sums[][VECTORS]) {
    const whole outputs = p->weights.outputs, int8 = p->weights.kind == INT8, adds = p->adds || !is_first;
    for (whole v = 0, at = column; v < VECTORS && at < outputs; v++, at += LANES) {
        const whole left = outputs - at;
        const floats bias = p->bias && is_first ? load_some(p->bias + at, left, 0) : all(0);
        const floats scales = int8 ? load_some(p->weights.scales + at, left, 0) : all(0);
        const floats totals = int8 && is_first ? load_some(p->weights.sums + at, left, 0) : all(0);
        const float *ranges = p->ranges;
        float *out = p->out + row * outputs + at;
        for (whole r = 0; r < rows; r++, out += outputs) {
            floats y = sums[r][v];
            y = int8 ? (y * ranges[2 * (row + r) + 1] + totals * ranges[2 * (row + r)]) * scales + bias : y + bias;
            store_some(out, left, adds ? y + load_some(out, left, 0) : y);
        }
    }
}

// The rows from `first` to `end`, by one panel's weights for the block that starts at `step`.
INLINE void panel(const Product *p, int kind, whole first, whole end, whole index, whole step) {
    const int most = kind == INT8 ? INT8_ROWS : FLOAT_ROWS, lines = (step_bytes(kind) + 63) / 64;
    const whole stride = p->weights.steps * 4, steps = LEAST(BLOCK_STEPS, p->weights.steps - step);
    const char *weights = p->weights.panels + (index * p->weights.steps + step) * step_bytes(kind);
    const char *next = weights + p->weights.steps * step_bytes(kind);
    for (whole row = first, left = (end - first + most - 1) / most, done = 0; left; left--, done++) {
        const int rows = (end - row + left - 1) / left;  // tiles of even height
        floats sums[MOST_ROWS][VECTORS];
        for (int r = 0; r < rows; r++)
            for (int at = 0; at < PANEL; at += 16)
                __builtin_prefetch(p->out + (row + r) * p->weights.outputs + index * PANEL + at, 1);
        // A few rows wait for memory, so they ask for the weights just ahead. Many rows have time to bring in the
        // next panel: each of the first tiles asks for a share of it, and the others for what is in the cache anyway.
        const int is_few = done == 0 && left < lines;
        const char *ahead = is_few ? weights + 4096 : done < lines ? next + done * steps * 64 : (char *)sums;
        const whole pace = is_few ? 64 * lines : done < lines ? 64 : 0;
        const Tile t = {p->inputs + row * stride + step * 4, weights, ahead, stride, steps, pace};
#define TILE(n) \
    if (n <= most && rows == n) is_few ? tile(kind, n, lines, t, sums) : tile(kind, n, 1, t, sums);
        TILE(1) TILE(2) TILE(3) TILE(4) TILE(5) TILE(6)
        finish(p, row, rows, index * PANEL, step == 0, sums);
        row += rows;
    }
}

static void multiply_panels(void *job, whole first_panel, whole end_panel) {
    const Product *p = job;
    for (whole block = 0, blocks = (p->rows + BLOCK_ROWS - 1) / BLOCK_ROWS; block < blocks; block++) {
        const whole first = p->rows * block / blocks, end = p->rows * (block + 1) / blocks;
        for (whole step = 0; step < p->weights.steps; step += BLOCK_STEPS)
            for (whole index = first_panel; index < end_panel; index++)
                if (p->weights.kind == INT8) panel(p, INT8, first, end, index, step);
                else if (p->weights.kind == BFLOAT16) panel(p, BFLOAT16, first, end, index, step);
                else panel(p, FLOAT32, first, end, index, step);
    }
}

// 256 levels from each row's lowest value to its highest. NaN and infinity make the whole row NaN.
static void quantize_rows(void *job, whole first, whole end) {
    const Product *p = job;
    const whole width = p->weights.inputs, padded = p->weights.steps * 4;
    for (whole row = first; row < end; row++) {
        const float *x = p->x + row * width;
        floats low = all(x[0]), high = low, broken = {};
        for (whole i = 0; i < width; i += LANES) {
            const floats a = load_some(x + i, width - i, x[0]);
            low = smaller(low, a), high = larger(high, a), broken += a - a;
        }
        const float lowest = -largest_of(-low), distance = (largest_of(high) - lowest) / 255;
        const float inverse = distance > 1e-30f ? 1 / distance : 0;
        p->ranges[2 * row] = lowest - LOWEST_LEVEL * distance + sum_of(broken), p->ranges[2 * row + 1] = distance;
        char *levels = p->inputs + row * padded;
        for (whole i = 0; i < padded; i += LANES) {
            const floats level = (load_some(x + i, width - i, lowest) - lowest) * inverse + 0.5f;
            store_bytes(levels + i, __builtin_convertvector(level, ints) + LOWEST_LEVEL);
        }
    }
}

static int product(Linear layer, const float *x, whole rows, float *out, int adds, whole threads) {
    const Weights *weights = layer.weights;
    Product p = {*weights, x, layer.bias, out, rows, adds, (char *)x, NULL};
    if (weights->kind == INT8) {
        if (!(p.ranges = malloc(rows * (8 + weights->steps * 4) + 1))) return 1;
        p.inputs = (char *)(p.ranges + 2 * rows);
        in_parallel(quantize_rows, &p, rows, threads_for(rows * weights->inputs, threads));
    }
    const whole panels = (weights->outputs + PANEL - 1) / PANEL;
    in_parallel(multiply_panels, &p, panels, threads_for(rows * weights->inputs * weights->outputs, threads));
    free(p.ranges);
    return 0;
}

int multiply(const Weights *weights, const float *x, whole rows, const float *bias, float *out, whole threads) {
    return product((Linear){weights, bias}, x, rows, out, 0, threads);
}
