// What Python may call. The compiler checks the kernels against this file, and cffi reads it, so it has no macros.
//
// Matrices are float32 with adjacent rows. Each output is computed by one thread in one order, so it depends neither
// on the threads nor on the other rows. A kernel that returns int gives 0, or 1 if it found no memory.

typedef int64_t whole;
typedef struct Weights Weights;

// The CRC-32 that this file had at the build. A checkout may hold a library that was built from older sources.
whole interface_checksum(void);
int runs_on_this_cpu(void);

// `start_team` is OpenMP's GOMP_parallel. Until it is given, every kernel runs on the caller's thread.
void use_threads(void (*start_team)(void (*work)(void *), void *data, unsigned threads, unsigned flags));

// A copy of `weight` [outputs, inputs] for `multiply`, or null if there is no memory for it.
Weights *pack(const float *weight, whole outputs, whole inputs, whole int8, whole threads);

// The same without a copy: the caller keeps up to three `parts` [outputs, inputs], which follow each other.
// They are in bfloat16 if `halved`, and `inputs` is a multiple of 16. A product has the same bits either way.
typedef struct {
    const void *weight;
    whole outputs;
} Part;
Weights *borrow(const Part *parts, whole count, whole inputs, whole halved);
void release(Weights *weights);

// out [rows, outputs] = x [rows, inputs] by the weights, plus the bias, which may be null.
int multiply(const Weights *weights, const float *x, whole rows, const float *bias, float *out, whole threads);

// Computes the best `count` of each row of `scores` [rows, outputs] again, from the float32 `weight` [outputs, inputs].
// If it `normalizes`, each row's log-softmax follows while the row is still in the cache.
int rescore(float *scores, whole rows, whole outputs, const float *x, whole inputs, const float *weight,
            const float *bias, whole count, whole normalizes, whole threads);

// Turns `scores`, the product of `x` with the int8 `rounded`, into that with the float32 `weight` wherever a score may
// be among its row's best `count`. The others stay below those. `inputs` is a multiple of 16.
// Returns 0, or 1 if there are over `most` such scores, or no memory. `scores` is then of no use.
int screen(float *scores, whole rows, const float *x, const Weights *rounded, const float *weight, const float *bias,
           whole count, whole most, whole threads);

// A hash of every bit. A change to a single number always shows.
uint64_t checksum(const float *x, whole count, whole threads);

// In place. A row that is all -infinity stays so if `keep_banned`, and else becomes NaN.
void log_softmax(float *scores, whole rows, whole width, whole keep_banned, whole threads);

// Each sentence's `best`: the highest `count` of its rows' totals plus their scores, in order. Their `places` are
// row * width + token. NaN counts as +infinity. Where there are too few, the rest are -infinity at the first place.
void top(const float *scores, whole width, const float *totals, const whole *starts, const whole *widths,
         whole sentences, whole count, float *best, whole *places, whole threads);

// The next three are those of network.py. A bias may be null.
typedef struct {
    const float *weight, *bias;
    double epsilon;
    whole centered;
} Norm;

typedef struct {
    const Weights *weights;
    const float *bias;
} Linear;

typedef struct {
    Norm norm;
    Linear first, last;
    enum Middle { TO_ITSELF, TO_SOURCE, RELU, SILU, GELU, TANH_GELU } middle;
    // The rest is for attention.
    whole heads;
    float scale;
    void *keys;  // of a decoder: [cache entries or source tokens, keys and values, heads, head width] ...
    whole halved;  // ... in bfloat16, or else in float32
    const float *position_bias;  // null; a decoder's [heads, 1, length]; an encoder's [heads, longest span, the same]
} Sublayer;

// Which keys each row attends to.
typedef struct {
    whole count;
    const whole *spans;  // [count, 2]: the first token of the row's source, and how many it has
    whole longest_span;
    const whole *paths;  // null in an encoder; else [count, length]: the row's cache entries, its new token's last
    whole length;
} Rows;

void normalize(const Norm *norm, const float *x, whole rows, whole width, float *out);

// Takes `x` [rows, width] through the sublayers, in place.
int run_layers(const Sublayer *sublayers, whole count, whole norm_first, const Rows *rows, float *x, whole threads);
