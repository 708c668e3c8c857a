// The kernels for AVX2 with FMA. kernels.h says what the names mean.
#include <immintrin.h>

#define LANES 8
#define VECTORS 2
#define FLOAT_ROWS 6
#define INT8_ROWS 4
#define LOWEST_LEVEL 0
#define CPU_HAS_IT (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#include "vectors.h"

INLINE floats larger(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE floats smaller(floats a, floats b) { return _mm256_min_ps(a, b); }
INLINE int any_not_below(floats a, floats b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NLT_UQ)); }
INLINE floats from_bfloat16(const void *p) { return (floats)((bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(p)) << 16); }

INLINE float sum_of(floats a) {
    __m128 four = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1), two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE float largest_of(floats a) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return MOST(two[0], two[1]);
}

INLINE void transpose(floats *a) {
    floats b[8], c[8];
    UNROLLED for (int i = 0; i < 4; i++) {
        b[i] = _mm256_permute2f128_ps(a[i], a[i + 4], 0x20), b[i + 4] = _mm256_permute2f128_ps(a[i], a[i + 4], 0x31);
    }
    // What is left is to transpose each square of four. Each round interleaves two of its vectors with the other two.
    UNROLLED for (int round = 0; round < 2; round++) {
        const floats *from = round ? c : b;
        UNROLLED for (int i = 0; i < 8; i++) {
            const floats *pair = from + i / 4 * 4 + i % 4 / 2;
            (round ? a : c)[i] = i % 2 ? _mm256_unpackhi_ps(pair[0], pair[2]) : _mm256_unpacklo_ps(pair[0], pair[2]);
        }
    }
}

INLINE void store_sums_of_four(float *p, const floats *a) {
    const floats halves = _mm256_hadd_ps(_mm256_hadd_ps(a[0], a[1]), _mm256_hadd_ps(a[2], a[3]));
    _mm_storeu_ps(p, _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1));
}

INLINE void store_bytes(void *p, ints a) {
    const __m256i lowest = (__m256i)(a & 255);
    const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(lowest), _mm256_extracti128_si256(lowest, 1));
    _mm_storel_epi64(p, _mm_packus_epi16(words, words));
}

#include "pair_sums.h"
#include "kernels.h"
