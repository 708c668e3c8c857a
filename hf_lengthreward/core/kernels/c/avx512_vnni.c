// The kernels for AVX-512 with VNNI. kernels.h says what the names mean.
#include "avx512.h"

#define CPU_HAS_IT (CPU_HAS_AVX512 && __builtin_cpu_supports("avx512vnni"))
#define INT8_STEPS 1

// In assembly, since with the intrinsic GCC 12 copies every sum twice.
INLINE ints add_products(ints sums, const int32_t *inputs, const ints *weights) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(*inputs + (ints){}), "v"(*weights));
    return sums;
}

#include "kernels.h"
