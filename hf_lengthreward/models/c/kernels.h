// All the kernels, over the few operations that each instruction set defines. Matrices are float32 with adjacent rows.
// Each output is computed by one thread in one order, so it depends neither on the threads nor on the other rows.
// A function that returns int gives 0, or 1 if it found no memory.

// The version of this interface, as in simd.py; or 0 on a CPU that cannot run the rest.
int version(void) { return CPU_HAS_IT ? 1 : 0; }

#include "products.h"
#include "rows.h"
#include "attention.h"
