// Matrix products. The weights lie in panels of PANEL outputs, in the order in which they are read.
#define PANEL (VECTORS * LANES)
#define BLOCK_BYTES (512 * 1024)  // so many bytes of inputs meet every panel before the next ones do

enum { FLOAT32, BFLOAT16, INT8 };

int panel_width(void) { return PANEL; }
int weight_levels(void) { return WEIGHT_LEVELS; }

typedef struct {
    const char *inputs, *weights;
    whole depth;  // steps of four bytes of input: one float, or four levels
    whole outputs;
    const float *bias;  // these three are padded to whole panels
    const float *scales, *sums;  // int8: each output's step between levels, and the sum of its rounded weights
    const float *ranges;  // int8: each row's lowest value, and its step between levels
    float *out;
} Product;

// `rows` rows by one panel. Meanwhile it fetches `lines` cache lines a step from `ahead`.
INLINE void tile(const Product *p, int kind, int rows, whole row, whole column, const char *ahead, int lines) {
    const whole size = kind == BFLOAT16 ? 2 : 4, depth = p->depth, outputs = p->outputs;
    const char *weights = p->weights + column * depth * size, *inputs = p->inputs + row * depth * 4;
    float *out = p->out + row * outputs + column;
    floats sums[6][VECTORS];
    ints counts[6][VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < VECTORS; v++) {
        sums[r][v] = (floats){}, counts[r][v] = (ints){};
        __builtin_prefetch(out + r * outputs + v * LANES, 1);
    }
    for (whole k = 0; k < depth; k++, weights += PANEL * size, ahead += 64 * lines) {
        UNROLLED for (int line = 0; line < lines; line++) __builtin_prefetch(ahead + 64 * line, 0, 2);
        floats w[VECTORS];
        UNROLLED for (int v = 0; v < VECTORS; v++)
            w[v] = kind == BFLOAT16 ? from_bfloat16(weights + v * LANES * 2) : load(weights + v * LANES * 4);
        UNROLLED for (int r = 0; r < rows; r++) {
            const void *x = inputs + (r * depth + k) * 4;
            UNROLLED for (int v = 0; v < VECTORS; v++)
                if (kind == INT8) counts[r][v] = add_products(counts[r][v], *(int32_t *)x + (ints){}, (ints)w[v]);
                else sums[r][v] += *(float *)x * w[v];
        }
    }
    float edge[6][PANEL];
    const int is_whole = column + PANEL <= outputs;
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < VECTORS; v++) {
        const whole at = column + v * LANES;
        floats y = load(p->bias + at);
        if (kind == INT8) {
            const float *range = p->ranges + 2 * (row + r);
            y += range[0] * load(p->sums + at);
            y += __builtin_convertvector(counts[r][v], floats) * (range[1] * load(p->scales + at));
        } else y += sums[r][v];
        store((is_whole ? out + r * outputs : edge[r]) + v * LANES, y);
    }
    for (int r = 0; r < rows && !is_whole; r++) memcpy(out + r * outputs, edge[r], (outputs - column) * 4);
}

INLINE void panel(const Product *p, int kind, whole first, whole end, whole column) {
    const int most = kind == INT8 ? INT8_ROWS : FLOAT_ROWS, step = PANEL * (kind == BFLOAT16 ? 2 : 4);
    const char *weights = p->weights + column / PANEL * p->depth * step, *next = weights + p->depth * step;
    const int lines = (step + 63) / 64;
    for (whole row = first, left = (end - first + most - 1) / most, done = 0; left; left--, done++) {
        const int rows = (end - row + left - 1) / left;  // tiles of even height
        // Few rows wait for memory, so they fetch just ahead. Many rows fetch the next panel, a share each.
#define TILE(n) \
    case n: \
        if (done == 0 && left < lines) tile(p, kind, n, row, column, weights + 4096, lines); \
        else tile(p, kind, n, row, column, next + LEAST(done, lines - 1) * p->depth * 64, 1); \
        break;
        switch (rows) { TILE(1) TILE(2) TILE(3) TILE(4) TILE(5) TILE(6) }
        row += rows;
    }
}

// 256 levels from the row's lowest value to its highest. NaN and infinity make the whole row NaN.
static void quantize(const float *x, whole width, uint8_t *levels, float *range) {
    floats low = all(x[0]), high = low, broken = {};
    for (whole i = 0; i < width; i += LANES) {
        floats a = load_some(x + i, width - i, x[0]);
        low = smaller(low, a), high = larger(high, a), broken += a - a;
    }
    const float lowest = -largest_of(-low), step = (largest_of(high) - lowest) / 255;
    const float inverse = step > 1e-30f ? 1 / step : 0;
    range[0] = lowest + sum_of(broken), range[1] = step;
    for (whole i = 0; i < width; i += LANES) {
        floats level = (load_some(x + i, width - i, lowest) - lowest) * inverse + 0.5f;
        store_bytes(levels + i, __builtin_convertvector(level, ints));
    }
}

// out [rows, outputs] = x [rows, width] by the weights, plus the bias. In int8 they are padded to a depth of 16.
int multiply(const float *x, whole rows, whole width, whole kind, const char *weights, const float *scales,
             const float *sums, const float *bias, whole outputs, float *out, whole threads) {
    Product p = {(const char *)x, weights, width, outputs, bias, scales, sums, NULL, out};
    char *levels = NULL;
    if (kind == INT8) {
        p.depth = (width + 15) / 16 * 4;
        if (!(p.inputs = levels = malloc(rows * (p.depth * 4 + 8) + 1))) return 1;
        p.ranges = (float *)(levels + rows * p.depth * 4);
    }
    const whole blocks = rows * p.depth * 4 / BLOCK_BYTES + 1, block = (rows + blocks - 1) / blocks;
#pragma omp parallel num_threads(threads) if (threads > 1 && rows * width * outputs > 100000)
    {
        if (kind == INT8) {
#pragma omp for schedule(static)
            for (whole row = 0; row < rows; row++)
                quantize(x + row * width, width, (uint8_t *)levels + row * p.depth * 4, (float *)p.ranges + 2 * row);
        }
        for (whole first = 0; first < rows; first += block) {
            const whole end = LEAST(first + block, rows);
#pragma omp for schedule(static) nowait
            for (whole column = 0; column < outputs; column += PANEL)
                if (kind == INT8) panel(&p, INT8, first, end, column);
                else if (kind == BFLOAT16) panel(&p, BFLOAT16, first, end, column);
                else panel(&p, FLOAT32, first, end, column);
        }
    }
    free(levels);
    return 0;
}

// A hash of every bit. Each step is one-to-one, so a change to a single number always shows.
uint64_t checksum(const float *x, whole count, whole threads) {
    enum { PART = 1 << 16 };
    uint64_t total = 0;
#pragma omp parallel for num_threads(threads) if (threads > 1 && count > PART) reduction(+ : total)
    for (whole first = 0; first < count; first += PART) {
        const whole end = LEAST(first + PART, count);
        bits lanes[4] = {};
        for (whole i = first; i < end; i += 4 * LANES) UNROLLED for (int v = 0; v < 4; v++) {
            __builtin_prefetch(x + i + v * LANES + 1024, 0, 2);
            bits mixed = (lanes[v] ^ (bits)load_some(x + i + v * LANES, end - i - v * LANES, 0)) * 0x9E3779B1u;
            lanes[v] = (mixed ^ mixed >> 15) * 0x85EBCA6Bu;
        }
        uint64_t hash = first + 1;
        for (int i = 0; i < 4 * LANES; i++) {
            hash = (hash ^ lanes[i / LANES][i % LANES]) * 0x9E3779B97F4A7C15u;
            hash ^= hash >> 32;
        }
        total += hash;
    }
    return total;
}
