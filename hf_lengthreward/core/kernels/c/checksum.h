// A hash that tells whether a matrix has changed. Each of its steps is one-to-one.
#define PART (1 << 16)  // numbers that are hashed together

typedef struct {
    const float *x;
    whole count;
    uint64_t total;
} Hashing;

static void hash_parts(void *job, whole first_part, whole end_part) {
    Hashing *h = job;
    const float *x = h->x;
    for (whole first = first_part * PART; first < end_part * PART; first += PART) {
        const whole end = LEAST(first + PART, h->count);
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
        __atomic_fetch_add(&h->total, hash, __ATOMIC_RELAXED);
    }
}

uint64_t checksum(const float *x, whole count, whole threads) {
    Hashing h = {x, count, 0};
    in_parallel(hash_parts, &h, (count + PART - 1) / PART, threads);
    return h.total;
}
