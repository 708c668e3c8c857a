// int8 products on x86 without VNNI. One instruction multiplies bytes, and adds each pair of products in 16 bits.
// Widening those sums costs as much again, so four steps are added up first. `int8_scale` leaves room for that.
#define INT8_STEPS 4

// In assembly, since a compiler would load the weights once for all rows, and run out of registers.
INLINE ints add_products(ints sums, const int32_t *inputs, const ints *weights) {
    ints pairs, more;
    __asm__("vpmaddubsw %[w0], %[x0], %[pairs]\n"
            "vpmaddubsw %[w1], %[x1], %[more]\n"
            "vpaddw %[more], %[pairs], %[pairs]\n"
            "vpmaddubsw %[w2], %[x2], %[more]\n"
            "vpaddw %[more], %[pairs], %[pairs]\n"
            "vpmaddubsw %[w3], %[x3], %[more]\n"
            "vpaddw %[more], %[pairs], %[pairs]\n"
            "vpmaddwd %[ones], %[pairs], %[pairs]\n"
            "vpaddd %[pairs], %[sums], %[sums]"
            : [sums] "+v"(sums), [pairs] "=&v"(pairs), [more] "=&v"(more)
            : [x0] "v"(inputs[0] + (ints){}), [x1] "v"(inputs[1] + (ints){}), [x2] "v"(inputs[2] + (ints){}),
              [x3] "v"(inputs[3] + (ints){}), [w0] "m"(weights[0]), [w1] "m"(weights[VECTORS]),
              [w2] "m"(weights[2 * VECTORS]), [w3] "m"(weights[3 * VECTORS]), [ones] "v"(0x00010001 + (ints){}));
    return sums;
}

INLINE ints add_one_step(ints sums, const int32_t *inputs, const ints *weights) {
    ints pairs;
    __asm__("vpmaddubsw %[w], %[x], %[pairs]\n"
            "vpmaddwd %[ones], %[pairs], %[pairs]"
            : [pairs] "=&v"(pairs)
            : [x] "v"(*inputs + (ints){}), [w] "m"(*weights), [ones] "v"(0x00010001 + (ints){}));
    return sums + pairs;
}
