// Vectors of LANES numbers, in the notation that GCC and Clang share.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#define LEAST(a, b) ((a) < (b) ? (a) : (b))

typedef int64_t whole;  // every whole number that Python passes
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

INLINE floats all(float x) { return x - (floats){}; }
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

INLINE float largest_of(floats a) {
    float most = a[0];
    for (int i = 1; i < LANES; i++) most = a[i] > most ? a[i] : most;
    return most;
}
