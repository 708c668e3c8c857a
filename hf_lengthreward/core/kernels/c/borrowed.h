// Matrix products with the model's own weights [outputs, inputs], which need no packed copy.
//
// Each sum adds the same terms in the same order as in products.h, so the bits are the same. For that, the lanes of a
// vector must be different sums. With few rows they are outputs, and the weights are transposed in registers.
// With more they are rows: the inputs are transposed once, and each weight is spread over a vector.
#define TILE_OUTPUTS MOST(4, LANES / 2)
#define TILE_VECTORS 3  // of rows
#define BLOCK_VECTORS 18  // so many stay in the cache while they meet every panel

INLINE whole weight_bytes(int kind) { return step_bytes(kind) / PANEL; }

// Where the weights of a panel's outputs are, from `step` on. Past the last output, the last stands in.
static void find_weights(const Weights *w, whole index, whole step, const char *weights[PANEL]) {
    const Part *part = w->parts;
    for (whole i = 0, before = 0; i < PANEL; i++) {
        const whole output = LEAST(index * PANEL + i, w->outputs - 1);
        while (output >= before + part->outputs) before += part++->outputs;
        weights[i] = (const char *)part->weight + ((output - before) * w->inputs + step) * weight_bytes(w->kind);
    }
}

// All the rows by one panel's weights. Memory is the limit, so each output's weights are read from end to end.
INLINE void few_rows(const Product *p, int kind, int rows, whole index) {
    const whole steps = p->weights.steps, bytes = weight_bytes(kind), near = LEAST(384, steps * bytes);
    const char *weights[PANEL];
    floats out[(steps + BLOCK_STEPS - 1) / BLOCK_STEPS][MOST_ROWS][VECTORS];
    find_weights(&p->weights, index, 0, weights);
    for (int v = 0; v < VECTORS; v++)
        for (whole step = 0; step < steps; step += BLOCK_STEPS) {
            floats sums[MOST_ROWS] = {}, square[LANES];
            for (whole k = step; k < LEAST(step + BLOCK_STEPS, steps); k += LANES) {
                // It asks for weights a little further on, and near their end for those of the next vector.
                const whole ahead = near + (k * bytes + near < steps * bytes ? 0 : (LANES - 1) * steps * bytes);
                UNROLLED for (int i = 0; i < LANES; i++) {
                    const char *own = weights[v * LANES + i] + k * bytes;
                    if (k * bytes % 64 == 0) __builtin_prefetch(own + ahead, 0, 3);
                    square[i] = float_weights(kind, own, 0);
                }
                transpose(square);
                UNROLLED for (int i = 0; i < LANES; i++) UNROLLED for (int r = 0; r < rows; r++)
                    sums[r] += p->x[r * steps + k + i] * square[i];
            }
            UNROLLED for (int r = 0; r < rows; r++) out[step / BLOCK_STEPS][r][v] = sums[r];
        }
    for (whole step = 0; step < steps; step += BLOCK_STEPS)
        finish(p, 0, rows, index * PANEL, step == 0, out[step / BLOCK_STEPS]);
}

static void few_rows_by_panels(void *job, whole first_panel, whole end_panel) {
    const Product *p = job;
    const int halved = p->weights.kind == BFLOAT16;
    for (whole index = first_panel; index < end_panel; index++) {
#define FEW(n) \
    if (p->rows == n) halved ? few_rows(p, BFLOAT16, n, index) : few_rows(p, FLOAT32, n, index);
        FEW(1) FEW(2) FEW(3) FEW(4) FEW(5) FEW(6)
    }
}

// Makes `inputs` [vectors of rows, steps, LANES]. Past the last row, the last stands in.
static void transpose_inputs(void *job, whole first, whole end) {
    const Product *p = job;
    const whole steps = p->weights.steps;
    for (whole vector = first; vector < end; vector++)
        for (whole k = 0; k < steps; k += LANES) {
            floats square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++)
                square[i] = load(p->x + LEAST(vector * LANES + i, p->rows - 1) * steps + k);
            transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++) ((floats *)p->inputs)[vector * steps + k + i] = square[i];
        }
}

// The sums of TILE_OUTPUTS outputs for so many `vectors` of rows. It asks for the weights of a later tile.
INLINE void turned_tile(int kind, int vectors, const char *const *weights, const floats *x, whole stride, whole steps,
                        floats out[][TILE_VECTORS]) {
    floats sums[TILE_OUTPUTS][TILE_VECTORS] = {};
    for (whole first = 0; first < steps; first += 16) {
        float widened[TILE_OUTPUTS][16];
        const float *own[TILE_OUTPUTS];
        UNROLLED for (int o = 0; o < TILE_OUTPUTS; o++) {
            const char *stored = weights[o] + first * weight_bytes(kind);
            __builtin_prefetch(stored + 2 * TILE_OUTPUTS * stride * weight_bytes(kind), 0, 2);
            own[o] = kind == BFLOAT16 ? widened[o] : (const float *)stored;
            UNROLLED for (int v = 0; v < 16 / LANES; v++)
                if (kind == BFLOAT16) store(widened[o] + v * LANES, float_weights(kind, stored, v));
        }
        for (whole k = 0; k < 16; k++, x++)
            UNROLLED for (int o = 0; o < TILE_OUTPUTS; o++) UNROLLED for (int v = 0; v < vectors; v++)
                sums[o][v] += own[o][k] * x[v * stride];
    }
    UNROLLED for (int o = 0; o < TILE_OUTPUTS; o++) UNROLLED for (int v = 0; v < vectors; v++) out[o][v] = sums[o][v];
}

// The vectors of rows from `first` to `end`, by one panel's weights for the block that starts at `step`.
INLINE void turned_panel(const Product *p, int kind, whole first, whole end, whole index, whole step) {
    const whole stride = p->weights.steps, steps = LEAST(BLOCK_STEPS, stride - step);
    const char *weights[PANEL];
    find_weights(&p->weights, index, step, weights);
    for (whole left = (end - first + TILE_VECTORS - 1) / TILE_VECTORS; left; left--) {
        const int vectors = (end - first + left - 1) / left;
        const floats *x = (const floats *)p->inputs + first * stride + step;
        floats sums[PANEL][TILE_VECTORS], by_row[LANES][VECTORS], square[LANES];
        for (int o = 0; o < PANEL; o += TILE_OUTPUTS) {
            const whole share = vectors * LANES * TILE_OUTPUTS / PANEL, from = first * LANES + o / TILE_OUTPUTS * share;
            for (whole row = from; row < LEAST(from + share, p->rows); row++)  // each tile asks for some of `out`
                for (int at = 0; at < PANEL; at += 16)
                    __builtin_prefetch(p->out + row * p->weights.outputs + index * PANEL + at, 0, 2);
#define TURNED(n) \
    if (vectors == n) turned_tile(kind, n, weights + o, x, stride, steps, sums + o);
            TURNED(1) TURNED(2) TURNED(3)
        }
        for (int r = 0; r < vectors; r++, first++) {
            for (int v = 0; v < VECTORS; v++) {
                UNROLLED for (int i = 0; i < LANES; i++) square[i] = sums[v * LANES + i][r];
                transpose(square);
                UNROLLED for (int i = 0; i < LANES; i++) by_row[i][v] = square[i];
            }
            finish(p, first * LANES, LEAST(LANES, p->rows - first * LANES), index * PANEL, step == 0, by_row);
        }
    }
}

static void many_rows_by_panels(void *job, whole first_panel, whole end_panel) {
    const Product *p = job;
    const whole vectors = (p->rows + LANES - 1) / LANES, blocks = (vectors + BLOCK_VECTORS - 1) / BLOCK_VECTORS;
    for (whole block = 0; block < blocks; block++) {
        const whole first = vectors * block / blocks, end = vectors * (block + 1) / blocks;
        for (whole step = 0; step < p->weights.steps; step += BLOCK_STEPS)
            for (whole index = first_panel; index < end_panel; index++)
                if (p->weights.kind == BFLOAT16) turned_panel(p, BFLOAT16, first, end, index, step);
                else turned_panel(p, FLOAT32, first, end, index, step);
    }
}

static int borrowed_product(Product p, whole threads) {
    const whole panels = (p.weights.outputs + PANEL - 1) / PANEL, vectors = (p.rows + LANES - 1) / LANES;
    const whole few_threads = threads_for(p.rows * p.weights.inputs, threads);
    threads = threads_for(p.rows * p.weights.inputs * p.weights.outputs, threads);
    if (p.rows <= MOST_ROWS) return in_parallel(few_rows_by_panels, &p, panels, threads), 0;
    if (posix_memalign((void **)&p.inputs, 64, vectors * p.weights.steps * sizeof(floats))) return 1;
    in_parallel(transpose_inputs, &p, vectors, few_threads);
    in_parallel(many_rows_by_panels, &p, panels, threads);
    free(p.inputs);
    return 0;
}
