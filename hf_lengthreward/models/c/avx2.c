// The kernels for AVX2 with FMA. See avx512.c for what the names mean.
#include <immintrin.h>

#define LANES 8
#define VECTORS 2
#define FLOAT_ROWS 6
#define INT8_ROWS 4
#define WEIGHT_LEVELS 63  // two products add up in 16 bits: 2 * 255 * 63 fits
#define CPU_HAS_IT (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#include "vectors.h"

INLINE floats larger(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE floats smaller(floats a, floats b) { return _mm256_min_ps(a, b); }
INLINE int any_not_below(floats a, floats b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NLT_UQ)); }
INLINE floats from_bfloat16(const void *p) { return (floats)((ints)_mm256_cvtepu16_epi32(_mm_loadu_si128(p)) << 16); }

INLINE float sum_of(floats a) {
    __m128 four = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1), two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE void store_bytes(void *p, ints a) {
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)a), _mm256_extracti128_si256((__m256i)a, 1));
    _mm_storel_epi64(p, _mm_packus_epi16(words, words));
}

INLINE ints add_products(ints sums, ints inputs, ints weights) {
    __m256i pairs = _mm256_maddubs_epi16((__m256i)inputs, (__m256i)weights);
    sums += (ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    __asm__("" : "+x"(sums));  // keeps the sum in its register
    return sums;
}

#include "kernels.h"
