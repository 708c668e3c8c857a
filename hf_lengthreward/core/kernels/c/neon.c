// The kernels for 64-bit ARM with the dot-product instructions. kernels.h says what the names mean.
#include <arm_neon.h>

#ifdef __APPLE__
#define CPU_HAS_IT 1  // every Mac with an ARM processor does
#else
#include <sys/auxv.h>
#define CPU_HAS_IT ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
#endif

#define LANES 4
#define VECTORS 4
#define FLOAT_ROWS 5
#define INT8_ROWS 5
#define LOWEST_LEVEL (-128)  // both factors of ARM's dot product are signed
#define INT8_STEPS 1
#include "vectors.h"

INLINE floats larger(floats a, floats b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
INLINE floats smaller(floats a, floats b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
INLINE float sum_of(floats a) { return vaddvq_f32(a); }
INLINE float largest_of(floats a) { return vmaxvq_f32(a); }
INLINE int any_not_below(floats a, floats b) { return vminvq_u32(vcltq_f32(a, b)) == 0; }
INLINE floats from_bfloat16(const void *p) { return (floats)vshll_n_u16(vld1_u16(p), 16); }

INLINE void transpose(floats *a) {
    const float32x4x2_t even = vzipq_f32(a[0], a[2]), odd = vzipq_f32(a[1], a[3]);
    a[0] = vzip1q_f32(even.val[0], odd.val[0]), a[1] = vzip2q_f32(even.val[0], odd.val[0]);
    a[2] = vzip1q_f32(even.val[1], odd.val[1]), a[3] = vzip2q_f32(even.val[1], odd.val[1]);
}

INLINE void store_sums_of_four(float *p, const floats *a) {
    store(p, vpaddq_f32(vpaddq_f32(a[0], a[1]), vpaddq_f32(a[2], a[3])));
}

INLINE void store_bytes(void *p, ints a) {
    const int16x4_t words = vmovn_s32(a);
    const int8x8_t bytes = vmovn_s16(vcombine_s16(words, words));
    memcpy(p, &bytes, 4);
}

INLINE ints add_products(ints sums, const int32_t *inputs, const ints *weights) {
    return vdotq_s32(sums, (int8x16_t)vld1q_dup_s32(inputs), (int8x16_t)*weights);
}

#include "kernels.h"
