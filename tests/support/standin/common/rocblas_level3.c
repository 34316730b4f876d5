// symm, hemm, syrk, herk, syr2k, her2k, trmm and trsm: their entry points, checks and quick
// returns.
#include "rocblas.h"

static bool is_either(int value, int one, int other) { return value == one || value == other; }

static int check_shape(const Routine *r) {
    bool is_complex = is_either(r->c.type, C32, C64), is_update = is_named(r, "k");
    int refused = !is_update || !is_complex ? 0
                  : is_named(r, "he")       ? TRANSPOSE
                                            : CONJUGATE_TRANSPOSE;
    if (!is_either(r->side, LEFT, RIGHT) || !is_either(r->fill, UPPER, LOWER) ||
        !is_either(r->diagonal, NON_UNIT, UNIT) || r->trans < PLAIN ||
        r->trans > CONJUGATE_TRANSPOSE || r->trans == refused)
        return BLAS_INVALID_VALUE;
    int64_t a_rows = is_update && r->trans == PLAIN ? r->n : r->k;
    if (r->m < 0 || r->n < 0 || r->k < 0 || r->batch < 0 || r->a.ld < a_rows ||
        r->b.ld < (is_update ? a_rows : r->m) || r->c.ld < r->m)
        return BLAS_INVALID_SIZE;
    return r->m && r->n && r->batch ? BLAS_CONTINUE : BLAS_SUCCESS;
}

// Inlining it in every entry point would take the compiler seconds.
__attribute__((noinline)) static int checked(Handle *handle, Routine r, const void *alpha,
                                             const void *beta) {
    if (!handle) return BLAS_INVALID_HANDLE;
    if (handle->size_query) return BLAS_SIZE_UNCHANGED;
    int status = check_shape(&r), type = r.c.type, real = type == C32 ? F32 : F64;
    if (status != BLAS_CONTINUE) return status;
    if ((r.k && !alpha) || (!beta && !is_named(&r, "tr"))) return BLAS_INVALID_POINTER;
    Scalar alpha_value = {0}, beta_value = {0};
    if (!fetch(handle, &alpha_value, r.k ? alpha : NULL, is_named(&r, "herk") ? real : type) ||
        !fetch(handle, &beta_value, beta, is_named(&r, "her") ? real : type))
        return BLAS_INTERNAL_ERROR;
    bool multiplies = !is_zero(&alpha_value, type);
    if (!multiplies && is_one(&beta_value, type)) return BLAS_SUCCESS;
    if (!r.c.data || (multiplies && !(r.a.data && r.b.data))) return BLAS_INVALID_POINTER;
    return submit_routine(handle, &r, &alpha_value, &beta_value);
}

// Each form of batch has its way to declare a matrix, to describe it, and to declare the count.
#define ONE_ARGUMENTS(x, Int) const void *x, Int ld##x
#define ONE_MATRIX(x, type) strided(x, type, ld##x, 0)
#define ONE_BATCH(Int)
#define ONE_COUNT 1
#define LISTED_ARGUMENTS ONE_ARGUMENTS
#define LISTED_MATRIX(x, type) listed(x, type, ld##x, 0)
#define LISTED_BATCH(Int) , Int batch
#define LISTED_COUNT batch
#define STRIDED_ARGUMENTS(x, Int) ONE_ARGUMENTS(x, Int), int64_t stride_##x
#define STRIDED_MATRIX(x, type) strided(x, type, ld##x, stride_##x)
#define STRIDED_BATCH LISTED_BATCH
#define STRIDED_COUNT batch

#define ROUTINE(name, side, trans, diagonal, m, k, F, type, b, c)                   \
    (Routine) {                                                                     \
        name, side, fill, trans, diagonal, m, n, k, F##_COUNT, F##_MATRIX(a, type), \
            F##_MATRIX(b, type), F##_MATRIX(c, type)                                \
    }
#define ORDER (side == LEFT ? m : n)

#define SYMM(symbol, name, type, F, Int)                                                      \
    EXPORT int symbol(Handle *handle, int side, int fill, Int m, Int n, const void *alpha,    \
                      F##_ARGUMENTS(a, Int), F##_ARGUMENTS(b, Int), const void *beta,         \
                      F##_ARGUMENTS(c, Int) F##_BATCH(Int)) {                                 \
        return checked(handle, ROUTINE(name, side, PLAIN, NON_UNIT, m, ORDER, F, type, b, c), \
                       alpha, beta);                                                          \
    }
#define SYRK(symbol, name, type, F, Int)                                                         \
    EXPORT int symbol(Handle *handle, int fill, int trans, Int n, Int k, const void *alpha,      \
                      F##_ARGUMENTS(a, Int), const void *beta,                                   \
                      F##_ARGUMENTS(c, Int) F##_BATCH(Int)) {                                    \
        return checked(handle, ROUTINE(name, LEFT, trans, NON_UNIT, n, k, F, type, a, c), alpha, \
                       beta);                                                                    \
    }
#define SYR2K(symbol, name, type, F, Int)                                                        \
    EXPORT int symbol(Handle *handle, int fill, int trans, Int n, Int k, const void *alpha,      \
                      F##_ARGUMENTS(a, Int), F##_ARGUMENTS(b, Int), const void *beta,            \
                      F##_ARGUMENTS(c, Int) F##_BATCH(Int)) {                                    \
        return checked(handle, ROUTINE(name, LEFT, trans, NON_UNIT, n, k, F, type, b, c), alpha, \
                       beta);                                                                    \
    }
#define TRMM(symbol, name, type, F, Int)                                                         \
    EXPORT int symbol(Handle *handle, int side, int fill, int trans, int diagonal, Int m, Int n, \
                      const void *alpha, F##_ARGUMENTS(a, Int), F##_ARGUMENTS(b, Int),           \
                      F##_ARGUMENTS(c, Int) F##_BATCH(Int)) {                                    \
        return checked(handle, ROUTINE(name, side, trans, diagonal, m, ORDER, F, type, b, c),    \
                       alpha, NULL);                                                             \
    }
#define TRSM(symbol, name, type, F, Int)                                                         \
    EXPORT int symbol(Handle *handle, int side, int fill, int trans, int diagonal, Int m, Int n, \
                      const void *alpha, F##_ARGUMENTS(a, Int),                                  \
                      F##_ARGUMENTS(b, Int) F##_BATCH(Int)) {                                    \
        return checked(handle, ROUTINE(name, side, trans, diagonal, m, ORDER, F, type, b, b),    \
                       alpha, NULL);                                                             \
    }

#define FORMS(KIND, letter, name, type, suffix, Int)                         \
    KIND(rocblas_##letter##name##suffix, #name, type, ONE, Int)              \
    KIND(rocblas_##letter##name##_batched##suffix, #name, type, LISTED, Int) \
    KIND(rocblas_##letter##name##_strided_batched##suffix, #name, type, STRIDED, Int)
#define WIDTHS(KIND, letter, name, type) \
    FORMS(KIND, letter, name, type, , int32_t) FORMS(KIND, letter, name, type, _64, int64_t)
#define COMPLEX(KIND, name) WIDTHS(KIND, c, name, C32) WIDTHS(KIND, z, name, C64)
#define ALL(KIND, name) WIDTHS(KIND, s, name, F32) WIDTHS(KIND, d, name, F64) COMPLEX(KIND, name)

ALL(SYMM, symm)
ALL(SYRK, syrk)
ALL(SYR2K, syr2k)
ALL(TRMM, trmm)
ALL(TRSM, trsm)
COMPLEX(SYMM, hemm)
COMPLEX(SYRK, herk)
COMPLEX(SYR2K, her2k)
