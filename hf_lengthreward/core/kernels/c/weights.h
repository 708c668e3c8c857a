// A matrix in panels of PANEL outputs, in the order in which a product reads it.
//
// A product goes through its inputs in steps of four bytes: one float, or four levels of int8.
// A panel holds the weights of its first step for each of its outputs, then those of the second step, and so on.
#define PANEL (VECTORS * LANES)

enum { FLOAT32, BFLOAT16, INT8 };

struct Weights {
    whole kind, outputs, inputs, steps, is_finite;
    char *panels;  // null if the weights are borrowed
    float *scales, *sums;  // int8: each output's distance between levels, and the sum of its levels
    float *sizes;  // int8: the sum of each output's absolute weights
    Part parts[3];  // if they are borrowed
};

INLINE whole step_bytes(int kind) { return PANEL * (kind == BFLOAT16 ? 2 : 4); }

// Weights that were trained in bfloat16 are the same numbers in half the bytes.
static int fit_bfloat16(const float *weight, whole count) {
    for (whole i = 0; i < count; i++)
        if (((const uint32_t *)weight)[i] & 0xFFFF) return 0;
    return 1;
}

static int are_finite(const float *weight, whole count) {
    floats broken = {};
    for (whole i = 0; i < count; i += LANES) broken += load_some(weight + i, count - i, 0) * 0;
    return sum_of(broken) == 0;
}

static float absolute_sum(const float *x, whole count) {
    floats sums = {};
    for (whole i = 0; i < count; i += LANES) sums += (floats)((bits)load_some(x + i, count - i, 0) & 0x7FFFFFFF);
    return sum_of(sums);
}

// The smallest distance between levels with which nothing overflows. A weight that is not finite makes it NaN.
static float int8_scale(const float *weight, whole inputs) {
    float most = 1e-30f, broken = 0;
    for (whole first = 0; first < inputs; first += 16) {
        float block[16];
        for (int i = 0; i < 16; i += LANES) store(block + i, load_some(weight + first + i, inputs - first - i, 0));
        // A sum in 16 bits has two weights of each step. Inputs reach 255, so its weights of one sign may add up to
        // 128 levels. Rounding its eight weights can add 4.
        for (int pair = 0; pair < 4; pair += 2) {
            float sum = 0, size = 0, largest = 0;
            UNROLLED for (int i = 0; i < 8; i++) {
                const float w = block[i / 2 * 4 + pair + i % 2];
                sum += w, size += fabsf(w), largest = MOST(largest, fabsf(w));
            }
            most = MOST(most, INT8_STEPS > 1 ? (size + fabsf(sum)) / 2 / 124 : largest / 127), broken += size - size;
        }
    }
    return most + broken;
}

typedef struct {
    Weights *packed;
    const float *weight;
} Packing;

// Writes up to 16 steps of one output, from `step` on.
static void pack_steps(const Weights *w, const float *row, whole output, whole step) {
    const whole stride = step_bytes(w->kind), end = LEAST(step + 16, w->steps);
    char *to = w->panels + output / PANEL * w->steps * stride + output % PANEL * (stride / PANEL);
    if (w->kind == INT8) {
        floats sums = {};
        for (; step < end; step += LANES / 4) {
            const floats levels = rounded(load_some(row + 4 * step, w->inputs - 4 * step, 0) / w->scales[output]);
            int32_t fours[LANES / 4];
            store_bytes(fours, __builtin_convertvector(levels, ints)), sums += levels;
            UNROLLED for (int s = 0; s < LANES / 4; s++) *(int32_t *)(to + (step + s) * stride) = fours[s];
        }
        w->sums[output] += sum_of(sums);
    } else if (w->kind == BFLOAT16)
        for (; step < end; step++) *(uint16_t *)(to + step * stride) = ((const uint32_t *)row)[step] >> 16;
    else
        for (; step < end; step++) *(float *)(to + step * stride) = row[step];
}

static void pack_panels(void *job, whole first_panel, whole end_panel) {
    const Weights w = *((Packing *)job)->packed;
    const float *weight = ((Packing *)job)->weight;
    const whole bytes = w.steps * step_bytes(w.kind);
    for (whole index = first_panel; index < end_panel; index++) {
        const whole first = index * PANEL, end = LEAST(first + PANEL, w.outputs);
        if (end - first < PANEL) memset(w.panels + index * bytes, 0, bytes);
        for (whole output = first; output < end && w.kind == INT8; output++) {
            const float *row = weight + output * w.inputs;
            w.scales[output] = int8_scale(row, w.inputs), w.sums[output] = 0;
            w.sizes[output] = absolute_sum(row, w.inputs);
        }
        for (whole step = 0; step < w.steps; step += 16)  // so few steps stay in the cache until they are full
            for (whole output = first; output < end; output++) pack_steps(&w, weight + output * w.inputs, output, step);
    }
}

Weights *pack(const float *weight, whole outputs, whole inputs, whole int8, whole threads) {
    const whole kind = int8 ? INT8 : fit_bfloat16(weight, outputs * inputs) ? BFLOAT16 : FLOAT32;
    const whole steps = int8 ? (inputs + 15) / 16 * 4 : inputs, panels = (outputs + PANEL - 1) / PANEL;
    const whole header = 128, bytes = panels * steps * step_bytes(kind);  // the panels start at a cache line
    _Static_assert(sizeof(Weights) <= 128, "the header has no room");
    char *block;
    if (posix_memalign((void **)&block, 64, header + bytes + 3 * outputs * sizeof(float))) return NULL;
    float *scales = (float *)(block + header + bytes), *sums = scales + outputs, *sizes = sums + outputs;
    const whole is_finite = int8 || are_finite(weight, outputs * inputs);  // in int8, a scale carries the NaN
    *(Weights *)block = (Weights){kind, outputs, inputs, steps, is_finite, block + header, scales, sums, sizes};
    in_parallel(pack_panels, &(Packing){(Weights *)block, weight}, panels, threads);
    return (Weights *)block;
}

Weights *borrow(const Part *parts, whole count, whole inputs, whole halved) {
    Weights *w = calloc(1, sizeof(Weights));
    if (!w) return NULL;
    w->kind = halved ? BFLOAT16 : FLOAT32, w->inputs = w->steps = inputs;
    for (whole i = 0; i < count; i++) w->parts[i] = parts[i], w->outputs += parts[i].outputs;
    return w;
}

void release(Weights *weights) { free(weights); }
