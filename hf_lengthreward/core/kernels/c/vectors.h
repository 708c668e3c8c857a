// Vectors of LANES numbers, in the notation that GCC and Clang share.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "interface.h"

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__  // given a count, it unrolls before it knows a loop's length, and the sums then stay in memory
#define UNROLLED _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed"  // a loop of unknown length may stay as it is
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

INLINE floats all(float x) { return x - (floats){}; }
INLINE floats rounded(floats a) { return a + 12582912.0f - 12582912.0f; }  // at 1.5 * 2^23, a float has no fraction
INLINE void store(float *p, floats a) { memcpy(p, &a, sizeof a); }

INLINE floats load(const void *p) {
    floats a;
    memcpy(&a, p, sizeof a);
    return a;
}

// For the end of a row: `count` numbers may be fewer than a vector.
INLINE floats load_some(const float *p, whole count, float filler) {
    if (__builtin_expect(count >= LANES, 1)) return load(p);
    float some[LANES];
    for (int i = 0; i < LANES; i++) some[i] = i < count ? p[i] : filler;
    return load(some);
}

INLINE void store_some(float *p, whole count, floats a) {
    if (__builtin_expect(count >= LANES, 1)) return store(p, a);
    float some[LANES];
    store(some, a);
    for (int i = 0; i < count; i++) p[i] = some[i];
}

INLINE floats choose(ints where, floats a, floats b) { return (floats)(((ints)a & where) | ((ints)b & ~where)); }

// Keeps the first `count` lanes.
INLINE floats first_lanes(floats a, whole count, float filler) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return choose(load(numbers) < (float)count, a, all(filler));
}
