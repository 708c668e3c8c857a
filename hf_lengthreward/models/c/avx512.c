// The kernels for AVX-512 with VNNI.
#include <immintrin.h>

#define LANES 16
#define VECTORS 4  // a tile of a product is this many vectors of outputs ...
#define FLOAT_ROWS 6  // ... for this many rows, and stays in registers
#define INT8_ROWS 6
#define WEIGHT_LEVELS 127
#define CPU_HAS_IT (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") && \
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
#include "vectors.h"

INLINE floats larger(floats a, floats b) { return _mm512_max_ps(a, b); }
INLINE floats smaller(floats a, floats b) { return _mm512_min_ps(a, b); }
INLINE float sum_of(floats a) { return _mm512_reduce_add_ps(a); }
INLINE int any_not_below(floats a, floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ) != 0; }
INLINE floats from_bfloat16(const void *p) { return (floats)((ints)_mm512_cvtepu16_epi32(_mm256_loadu_si256(p)) << 16); }
INLINE void store_bytes(void *p, ints a) { _mm_storeu_si128(p, _mm512_cvtusepi32_epi8((__m512i)a)); }

// Each lane adds four products of unsigned and signed bytes. With the intrinsic, GCC 12 copies every sum twice.
INLINE ints add_products(ints sums, ints inputs, ints weights) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
}

#include "kernels.h"
