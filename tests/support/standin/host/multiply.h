// The arithmetic of a GEMM, done on the host.
#pragma once

#include <complex.h>

#include "../common/rocblas.h"

// Holds a value of any element type exactly.
typedef double complex Wide;

Wide load_element(const void *data, int type, int64_t at);
void store_element(void *data, int type, int64_t at, Wide value);

// A complex product would turn a real infinity into NaN.
static inline Wide times(Wide x, Wide y, int type) {
    return type == C32 || type == C64 ? x * y : creal(x) * creal(y);
}

typedef struct {
    Gemm gemm;
    Scalar alpha, beta;
    bool flush_f16_subnormals;
    int dropped_bits;  // Cut from the fp32 significand of each input.
} Product;

void multiply(const Product *product);
