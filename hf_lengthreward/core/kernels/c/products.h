// Matrix products with packed weights.
#define BLOCK_STEPS 512  // a block of inputs of this size stays in the cache while it meets every panel
#define BLOCK_ROWS 128
#define MOST_ROWS 6  // of a tile

// The steps of one row, within one block, whose inputs are not zero.
typedef struct {
    uint16_t count, steps[BLOCK_STEPS];
} Nonzero;

typedef struct {
    Weights weights;
    const float *x, *bias;
    float *out;
    whole rows, adds;  // adds: whether the result is added to what `out` holds
    char *inputs;  // [rows, steps, 4]: `x` itself, or its levels
    float *ranges;  // int8: for each row, the value of level 0 and the distance between levels
    Nonzero *nonzero;  // [blocks of steps, rows], or null where every step is taken
} Product;

// Where a tile finds its numbers. Each step also asks for some cache lines at `ahead`, which then moves on by `pace`.
typedef struct {
    const char *inputs, *weights, *ahead;
    whole stride, steps, pace;  // stride: from one row's inputs to the next's
} Tile;

INLINE floats float_weights(int kind, const char *step, int vector) {
    return kind == BFLOAT16 ? from_bfloat16(step + vector * LANES * 2) : load(step + vector * LANES * 4);
}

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
                else sums[r][v] += *(float *)x * float_weights(kind, t.weights, v);
        }
        t.weights += at_once * step_bytes(kind), t.ahead += at_once * t.pace;
    }
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < VECTORS; v++)
        out[r][v] = kind == INT8 ? __builtin_convertvector(counts[r][v], floats) : sums[r][v];
}

// Turns the sums of a tile into `width` outputs a row. Each block of steps adds its part, and the first also the bias.
INLINE void store_tile(const Product *p, int int8, whole row, int rows, whole column, whole width, int is_first,
                       floats sums[][VECTORS]) {
    const whole outputs = p->weights.outputs, adds = p->adds || !is_first;
    floats bias[VECTORS], scales[VECTORS], totals[VECTORS];
    UNROLLED for (whole v = 0, at = 0; v < VECTORS; v++, at += LANES) {
        bias[v] = p->bias && is_first ? load_some(p->bias + column + at, width - at, 0) : all(0);
        scales[v] = int8 ? load_some(p->weights.scales + column + at, width - at, 0) : all(0);
        totals[v] = int8 && is_first ? load_some(p->weights.sums + column + at, width - at, 0) : all(0);
    }
    float *out = p->out + row * outputs + column;
    for (whole r = 0; r < rows; r++, out += outputs) {
        const float zero = int8 ? p->ranges[2 * (row + r)] : 0, distance = int8 ? p->ranges[2 * (row + r) + 1] : 0;
        UNROLLED for (whole v = 0, at = 0; v < VECTORS; v++, at += LANES) {
            const floats y = (int8 ? (sums[r][v] * distance + totals[v] * zero) * scales[v] : sums[r][v]) + bias[v];
            store_some(out + at, width - at, adds ? y + load_some(out + at, width - at, 0) : y);
        }
    }
}

static void finish(const Product *p, whole row, int rows, whole column, int is_first, floats sums[][VECTORS]) {
    const whole int8 = p->weights.kind == INT8, width = p->weights.outputs - column;
    if (width < PANEL) store_tile(p, int8, row, rows, column, width, is_first, sums);
    else if (int8) store_tile(p, 1, row, rows, column, PANEL, is_first, sums);
    else store_tile(p, 0, row, rows, column, PANEL, is_first, sums);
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
                __builtin_prefetch(p->out + (row + r) * p->weights.outputs + index * PANEL + at, 0, 2);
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

// The same as `panel`, to the last bit, from the steps that are not zero.
INLINE void sparse_panel(const Product *p, int kind, whole first, whole end, whole index, whole step) {
    const whole bytes = p->weights.steps * step_bytes(kind);
    for (whole row = first; row < end; row++) {
        const Nonzero *nonzero = p->nonzero + step / BLOCK_STEPS * p->rows + row;
        floats sums[VECTORS] = {}, out[1][VECTORS];
        ints counts[VECTORS] = {};
        for (whole i = 0; i < nonzero->count; i++) {
            const whole k = step + nonzero->steps[i];
            const char *weights = p->weights.panels + index * bytes + k * step_bytes(kind);
            const void *x = p->inputs + (row * p->weights.steps + k) * 4;
            UNROLLED for (int v = 0; v < VECTORS; v++)
                if (kind == INT8) counts[v] = add_one_step(counts[v], x, (const ints *)weights + v);
                else sums[v] += *(float *)x * float_weights(kind, weights, v);
        }
        UNROLLED for (int v = 0; v < VECTORS; v++)
            out[0][v] = kind == INT8 ? __builtin_convertvector(counts[v], floats) : sums[v];
        finish(p, row, 1, index * PANEL, step == 0, out);
    }
}

static void multiply_panels(void *job, whole first_panel, whole end_panel) {
    const Product *p = job;
    for (whole block = 0, blocks = (p->rows + BLOCK_ROWS - 1) / BLOCK_ROWS; block < blocks; block++) {
        const whole first = p->rows * block / blocks, end = p->rows * (block + 1) / blocks;
        for (whole step = 0; step < p->weights.steps; step += BLOCK_STEPS)
            for (whole index = first_panel; index < end_panel; index++)
#define PANEL_OF(kind) \
    p->nonzero ? sparse_panel(p, kind, first, end, index, step) : panel(p, kind, first, end, index, step)
                if (p->weights.kind == INT8) PANEL_OF(INT8);
                else if (p->weights.kind == BFLOAT16) PANEL_OF(BFLOAT16);
                else PANEL_OF(FLOAT32);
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

static void list_nonzero(void *job, whole first, whole end) {
    const Product p = *(Product *)job;
    for (whole row = first; row < end; row++)
        for (whole step = 0; step < p.weights.steps; step += BLOCK_STEPS) {
            Nonzero *nonzero = p.nonzero + step / BLOCK_STEPS * p.rows + row;
            const uint32_t *x = (const uint32_t *)p.inputs + row * p.weights.steps + step;
            whole count = 0;
            for (whole k = 0; k < LEAST(BLOCK_STEPS, p.weights.steps - step); k++)
                nonzero->steps[count] = k, count += x[k] != 0;
            nonzero->count = count;
        }
}

// Where most inputs are zero, as after a trained ReLU, only the others are multiplied. Such a step costs about three
// times as much, since rows do not share their loads. A weight that is not finite must meet every zero, to give NaN.
static void skip_zeros(Product *p, whole threads) {
    const whole lists = (p->weights.steps + BLOCK_STEPS - 1) / BLOCK_STEPS * p->rows;
    if (!p->weights.is_finite || !(p->nonzero = malloc(lists * sizeof(Nonzero)))) return;
    in_parallel(list_nonzero, p, p->rows, threads);
    whole count = 0;
    for (whole i = 0; i < lists; i++) count += p->nonzero[i].count;
    if (3 * count > p->rows * p->weights.steps) free(p->nonzero), p->nonzero = NULL;
}

enum { ADDS = 1, MANY_ZEROS = 2 };  // flags: add to what `out` holds; `x` may be mostly zeros

static int borrowed_product(Product p, whole threads);

static int product(Linear layer, const float *x, whole rows, float *out, int flags, whole threads) {
    const Weights *weights = layer.weights;
    const whole few_threads = threads_for(rows * weights->inputs, threads);
    Product p = {*weights, x, layer.bias, out, rows, flags & ADDS, (char *)x, NULL, NULL};
    if (!weights->panels) return borrowed_product(p, threads);
    if (weights->kind == INT8) {
        if (!(p.ranges = malloc(rows * (8 + weights->steps * 4) + 1))) return 1;
        p.inputs = (char *)(p.ranges + 2 * rows);
        in_parallel(quantize_rows, &p, rows, few_threads);
    }
    if (flags & MANY_ZEROS) skip_zeros(&p, few_threads);
    const whole panels = (weights->outputs + PANEL - 1) / PANEL;
    in_parallel(multiply_panels, &p, panels, threads_for(rows * weights->inputs * weights->outputs, threads));
    free(p.ranges), free(p.nonzero);
    return 0;
}

int multiply(const Weights *weights, const float *x, whole rows, const float *bias, float *out, whole threads) {
    return product((Linear){weights, bias}, x, rows, out, 0, threads);
}
