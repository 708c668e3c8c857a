// The kernels for AVX-512 without VNNI. kernels.h says what the names mean.
#include "avx512.h"
#include "pair_sums.h"

#define CPU_HAS_IT CPU_HAS_AVX512

#include "kernels.h"
