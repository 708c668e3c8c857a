// All the kernels. The file of an instruction set defines these, and then includes this one:
//
//   LANES                  floats in a vector
//   VECTORS                a tile of a product has this many vectors of outputs ...
//   FLOAT_ROWS, INT8_ROWS  ... for this many rows, and stays in registers
//   CPU_HAS_IT             whether the CPU that runs the code has the instructions
//   larger, smaller        of each pair of lanes; the second if either is NaN
//   sum_of, largest_of     over the lanes
//   any_not_below          whether any lane is not below the other's; NaN is not below anything
//   store_sums_of_four     `sum_of` for four vectors at once
//   transpose              a square of LANES vectors, in place
//   from_bfloat16          loads a vector
//   store_bytes            stores the lowest byte of each lane
//   LOWEST_LEVEL           in int8, an input is one of the 256 whole numbers from this one on
//   INT8_STEPS             how many steps `add_products` takes at once; over 1, it adds them up in 16 bits
//   add_products           in a step, each lane adds the products of four inputs with its own four weights
//   add_one_step           the same for a single step, where INT8_STEPS is over 1
#if INT8_STEPS == 1
#define add_one_step add_products
#endif

whole interface_checksum(void) { return INTERFACE_CHECKSUM; }
int runs_on_this_cpu(void) { return CPU_HAS_IT; }

#include "threads.h"
#include "weights.h"
#include "products.h"
#include "borrowed.h"
#include "checksum.h"
#include "rows.h"
#include "top.h"
#include "screen.h"
#include "attention.h"
#include "layers.h"
