// gemmt, which writes one triangle of C.
#include "../common/rocblas.h"

static int gemmt(Handle *handle, int fill, int trans_a, int trans_b, int64_t n, int64_t k,
                 const void *alpha, Matrix a, Matrix b, const void *beta, Matrix c, int64_t batch) {
    // FULL is no value of rocBLAS's, so a caller that passes it must be refused too.
    Gemm gemm = {trans_a, trans_b, n, n,      k, batch, a,
                 b,       c,       c, c.type, 0, false, fill == FULL ? -1 : fill,
                 0};
    return checked_gemm(handle, gemm, alpha, beta);
}

#define TRIANGLES(letter, type, suffix, Int)                                                       \
    EXPORT int rocblas_##letter##gemmt##suffix(                                                    \
        Handle *handle, int fill, int trans_a, int trans_b, Int n, Int k, const void *alpha,       \
        const void *a, Int lda, const void *b, Int ldb, const void *beta, void *c, Int ldc) {      \
        return gemmt(handle, fill, trans_a, trans_b, n, k, alpha, strided(a, type, lda, 0),        \
                     strided(b, type, ldb, 0), beta, strided(c, type, ldc, 0), 1);                 \
    }                                                                                              \
    EXPORT int rocblas_##letter##gemmt_batched##suffix(                                            \
        Handle *handle, int fill, int trans_a, int trans_b, Int n, Int k, const void *alpha,       \
        const void *a, Int lda, const void *b, Int ldb, const void *beta, void *c, Int ldc,        \
        Int batch) {                                                                               \
        return gemmt(handle, fill, trans_a, trans_b, n, k, alpha, listed(a, type, lda, 0),         \
                     listed(b, type, ldb, 0), beta, listed(c, type, ldc, 0), batch);               \
    }                                                                                              \
    EXPORT int rocblas_##letter##gemmt_strided_batched##suffix(                                    \
        Handle *handle, int fill, int trans_a, int trans_b, Int n, Int k, const void *alpha,       \
        const void *a, Int lda, int64_t stride_a, const void *b, Int ldb, int64_t stride_b,        \
        const void *beta, void *c, Int ldc, int64_t stride_c, Int batch) {                         \
        return gemmt(handle, fill, trans_a, trans_b, n, k, alpha, strided(a, type, lda, stride_a), \
                     strided(b, type, ldb, stride_b), beta, strided(c, type, ldc, stride_c),       \
                     batch);                                                                       \
    }

TRIANGLES(s, F32, , int32_t)
TRIANGLES(d, F64, , int32_t)
TRIANGLES(c, C32, , int32_t)
TRIANGLES(z, C64, , int32_t)
TRIANGLES(s, F32, _64, int64_t)
TRIANGLES(d, F64, _64, int64_t)
TRIANGLES(c, C32, _64, int64_t)
TRIANGLES(z, C64, _64, int64_t)
