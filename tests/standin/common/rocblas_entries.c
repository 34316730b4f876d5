// The public GEMMs. They differ only in name, element type and integer width.
#include "rocblas.h"

static int typed_gemm(Handle *handle, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                      const void *alpha, Matrix a, Matrix b, const void *beta, Matrix c,
                      int64_t batch) {
    Gemm gemm = {trans_a, trans_b, m, n, k, batch, a, b, c, c, c.type, 0, false};
    return checked_gemm(handle, gemm, alpha, beta);
}

#define TYPED(letter, type, suffix, Int)                                                       \
    EXPORT int rocblas_##letter##gemm##suffix(                                                 \
        Handle *handle, int trans_a, int trans_b, Int m, Int n, Int k, const void *alpha,      \
        const void *a, Int lda, const void *b, Int ldb, const void *beta, void *c, Int ldc) {  \
        return typed_gemm(handle, trans_a, trans_b, m, n, k, alpha, (Matrix){a, type, lda, 0}, \
                          (Matrix){b, type, ldb, 0}, beta, (Matrix){c, type, ldc, 0}, 1);      \
    }                                                                                          \
    EXPORT int rocblas_##letter##gemm_strided_batched##suffix(                                 \
        Handle *handle, int trans_a, int trans_b, Int m, Int n, Int k, const void *alpha,      \
        const void *a, Int lda, int64_t stride_a, const void *b, Int ldb, int64_t stride_b,    \
        const void *beta, void *c, Int ldc, int64_t stride_c, Int batch) {                     \
        return typed_gemm(handle, trans_a, trans_b, m, n, k, alpha,                            \
                          (Matrix){a, type, lda, stride_a}, (Matrix){b, type, ldb, stride_b},  \
                          beta, (Matrix){c, type, ldc, stride_c}, batch);                      \
    }

TYPED(h, F16, , int32_t)
TYPED(s, F32, , int32_t)
TYPED(d, F64, , int32_t)
TYPED(c, C32, , int32_t)
TYPED(z, C64, , int32_t)
TYPED(h, F16, _64, int64_t)
TYPED(s, F32, _64, int64_t)
TYPED(d, F64, _64, int64_t)
TYPED(c, C32, _64, int64_t)
TYPED(z, C64, _64, int64_t)

static int extended_gemm(Handle *handle, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                         const void *alpha, Matrix a, Matrix b, const void *beta, Matrix c,
                         Matrix d, int64_t batch, int compute_type, int algo, int32_t solution,
                         uint32_t flags) {
    // There is one algorithm, so any choice gets it.
    (void)algo;
    (void)solution;
    Gemm gemm = {trans_a, trans_b, m, n, k, batch, a, b, c, d, compute_type, flags, true};
    return checked_gemm(handle, gemm, alpha, beta);
}

#define EXTENDED(suffix, Int)                                                                     \
    EXPORT int rocblas_gemm_ex##suffix(                                                           \
        Handle *handle, int trans_a, int trans_b, Int m, Int n, Int k, const void *alpha,         \
        const void *a, int a_type, Int lda, const void *b, int b_type, Int ldb, const void *beta, \
        const void *c, int c_type, Int ldc, void *d, int d_type, Int ldd, int compute_type,       \
        int algo, int32_t solution, uint32_t flags) {                                             \
        return extended_gemm(handle, trans_a, trans_b, m, n, k, alpha,                            \
                             (Matrix){a, a_type, lda, 0}, (Matrix){b, b_type, ldb, 0}, beta,      \
                             (Matrix){c, c_type, ldc, 0}, (Matrix){d, d_type, ldd, 0}, 1,         \
                             compute_type, algo, solution, flags);                                \
    }                                                                                             \
    EXPORT int rocblas_gemm_strided_batched_ex##suffix(                                           \
        Handle *handle, int trans_a, int trans_b, Int m, Int n, Int k, const void *alpha,         \
        const void *a, int a_type, Int lda, int64_t stride_a, const void *b, int b_type, Int ldb, \
        int64_t stride_b, const void *beta, const void *c, int c_type, Int ldc, int64_t stride_c, \
        void *d, int d_type, Int ldd, int64_t stride_d, Int batch, int compute_type, int algo,    \
        int32_t solution, uint32_t flags) {                                                       \
        return extended_gemm(                                                                     \
            handle, trans_a, trans_b, m, n, k, alpha, (Matrix){a, a_type, lda, stride_a},         \
            (Matrix){b, b_type, ldb, stride_b}, beta, (Matrix){c, c_type, ldc, stride_c},         \
            (Matrix){d, d_type, ldd, stride_d}, batch, compute_type, algo, solution, flags);      \
    }

EXTENDED(, int32_t)
EXTENDED(_64, int64_t)
