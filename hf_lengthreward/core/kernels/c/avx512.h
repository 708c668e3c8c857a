// What the kernels for AVX-512 have in common, with VNNI and without.
#include <immintrin.h>

#define LANES 16
#define VECTORS 4
#define FLOAT_ROWS 6
#define INT8_ROWS 6
#define LOWEST_LEVEL 0
#define CPU_HAS_AVX512 \
    (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
#include "vectors.h"

INLINE floats larger(floats a, floats b) { return _mm512_max_ps(a, b); }
INLINE floats smaller(floats a, floats b) { return _mm512_min_ps(a, b); }
INLINE float sum_of(floats a) { return _mm512_reduce_add_ps(a); }
INLINE float largest_of(floats a) { return _mm512_reduce_max_ps(a); }
INLINE int any_not_below(floats a, floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ) != 0; }
INLINE void store_bytes(void *p, ints a) { _mm_storeu_si128(p, _mm512_cvtepi32_epi8((__m512i)a)); }

INLINE floats from_bfloat16(const void *p) {
    return (floats)((bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(p)) << 16);
}

// First the squares of four change places, and then each is transposed.
INLINE void transpose(floats *a) {
    floats b[16];
    UNROLLED for (int i = 0; i < 4; i++) {
        const floats *x = a + i;
        const floats front[] = {_mm512_shuffle_f32x4(x[0], x[4], 0x44), _mm512_shuffle_f32x4(x[0], x[4], 0xEE)};
        const floats back[] = {_mm512_shuffle_f32x4(x[8], x[12], 0x44), _mm512_shuffle_f32x4(x[8], x[12], 0xEE)};
        UNROLLED for (int j = 0; j < 2; j++) {
            b[8 * j + i] = _mm512_shuffle_f32x4(front[j], back[j], 0x88);
            b[8 * j + 4 + i] = _mm512_shuffle_f32x4(front[j], back[j], 0xDD);
        }
    }
    UNROLLED for (int i = 0; i < 16; i += 4) {
        const floats even[] = {_mm512_unpacklo_ps(b[i], b[i + 2]), _mm512_unpackhi_ps(b[i], b[i + 2])};
        const floats odd[] = {_mm512_unpacklo_ps(b[i + 1], b[i + 3]), _mm512_unpackhi_ps(b[i + 1], b[i + 3])};
        UNROLLED for (int j = 0; j < 2; j++) {
            a[i + 2 * j] = _mm512_unpacklo_ps(even[j], odd[j]);
            a[i + 2 * j + 1] = _mm512_unpackhi_ps(even[j], odd[j]);
        }
    }
}

INLINE void store_sums_of_four(float *p, const floats *a) {
    const floats front = _mm512_unpacklo_ps(a[0], a[1]) + _mm512_unpackhi_ps(a[0], a[1]);
    const floats back = _mm512_unpacklo_ps(a[2], a[3]) + _mm512_unpackhi_ps(a[2], a[3]);
    const floats quarters = _mm512_shuffle_ps(front, back, 0x44) + _mm512_shuffle_ps(front, back, 0xEE);
    const __m256 halves = _mm512_castps512_ps256(quarters) + _mm512_extractf32x8_ps(quarters, 1);
    _mm_storeu_ps(p, _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1));
}
