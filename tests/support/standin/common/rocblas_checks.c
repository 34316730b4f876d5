// Argument validation and quick returns, in the order of rocBLAS 4.4.
#include "rocblas.h"

size_t type_size(int type) {
    switch (type) {
        case I8:
            return 1;
        case F16:
        case BF16:
            return 2;
        case F32:
        case I32:
            return 4;
        case F64:
        case C32:
            return 8;
        case C64:
            return 16;
        default:
            return 0;
    }
}

// Whether a scalar is 1, or else whether it is 0 of either sign.
static bool equals(const Scalar *scalar, int type, bool one) {
    union {
        Scalar raw;
        uint16_t f16;
        int32_t i32;
        float f32[2];
        double f64[2];
    } value = {*scalar};
    switch (type) {
        case F16:
            return one ? value.f16 == 0x3c00 : (value.f16 & 0x7fff) == 0;
        case I32:
            return value.i32 == one;
        case F32:
        case C32:
            return value.f32[0] == one && value.f32[1] == 0;
        default:
            return value.f64[0] == one && value.f64[1] == 0;
    }
}

bool is_zero(const Scalar *scalar, int type) { return equals(scalar, type, false); }

bool is_one(const Scalar *scalar, int type) { return equals(scalar, type, true); }

bool fetch(const Handle *handle, Scalar *to, const void *from, int type) {
    if (!from) return true;
    if (!handle->device_scalars) {
        memcpy(to, from, type_size(type));
        return true;
    }
    return hipMemcpyDtoHAsync(to, from, type_size(type), handle->stream) == HIP_SUCCESS &&
           hipStreamSynchronize(handle->stream) == HIP_SUCCESS;
}

static bool is_operation(int trans) { return trans >= PLAIN && trans <= CONJUGATE_TRANSPOSE; }

static int check_shape(const Gemm *g) {
    if (!is_operation(g->trans_a) || !is_operation(g->trans_b)) return BLAS_INVALID_VALUE;
    if (g->fill != FULL && g->fill != UPPER && g->fill != LOWER) return BLAS_INVALID_VALUE;
    if (g->m < 0 || g->n < 0 || g->k < 0 || g->batch < 0) return BLAS_INVALID_SIZE;
    if (g->a.ld < (g->trans_a == PLAIN ? g->m : g->k)) return BLAS_INVALID_SIZE;
    if (g->b.ld < (g->trans_b == PLAIN ? g->k : g->n)) return BLAS_INVALID_SIZE;
    if (g->c.ld < g->m || g->d.ld < g->m) return BLAS_INVALID_SIZE;
    return g->m && g->n && g->batch ? BLAS_CONTINUE : BLAS_SUCCESS;
}

static bool lacks_factors(const Gemm *g, const Scalar *alpha) {
    if (g->k == 0) return false;
    return !alpha || (!is_zero(alpha, g->compute_type) && (!g->a.data || !g->b.data));
}

static int check_typed(const Gemm *g, const Scalar *alpha, const Scalar *beta) {
    if (!beta) return BLAS_INVALID_POINTER;
    if (is_one(beta, g->compute_type)) {
        if (g->k == 0) return BLAS_SUCCESS;
        if (!alpha) return BLAS_INVALID_POINTER;
        if (is_zero(alpha, g->compute_type)) return BLAS_SUCCESS;
    }
    return !g->c.data || lacks_factors(g, alpha) ? BLAS_INVALID_POINTER : BLAS_CONTINUE;
}

static bool has_accepted_types(const Gemm *g) {
    static const struct {
        int input, output, compute;
    } accepted[] = {
        {F16, F16, F16}, {F16, F16, F32}, {F16, F32, F32}, {BF16, BF16, F32}, {BF16, F32, F32},
        {I8, I32, I32},  {F32, F32, F32}, {F64, F64, F64}, {C32, C32, C32},   {C64, C64, C64},
    };
    if (g->a.type != g->b.type || g->c.type != g->d.type) return false;
    for (size_t i = 0; i < sizeof accepted / sizeof *accepted; i++) {
        if (accepted[i].input == g->a.type && accepted[i].output == g->c.type &&
            accepted[i].compute == g->compute_type)
            return true;
    }
    return false;
}

static int check_extended(const Gemm *g, const Scalar *alpha, const Scalar *beta) {
    if (!beta || !g->d.data || lacks_factors(g, alpha)) return BLAS_INVALID_POINTER;
    if (!g->c.data && !is_zero(beta, g->compute_type)) return BLAS_INVALID_POINTER;
    if (g->c.data == g->d.data && g->c.ld != g->d.ld) return BLAS_INVALID_SIZE;
    if (g->c.data == g->d.data && g->c.type != g->d.type) return BLAS_INVALID_VALUE;
    if (g->c.data == g->d.data && g->c.stride != g->d.stride) return BLAS_INVALID_SIZE;
    return has_accepted_types(g) ? BLAS_CONTINUE : BLAS_NOT_IMPLEMENTED;
}

int checked_gemm(Handle *handle, Gemm gemm, const void *alpha, const void *beta) {
    if (!handle) return BLAS_INVALID_HANDLE;
    if (handle->size_query) return BLAS_SIZE_UNCHANGED;
    int compute = gemm.compute_type;
    if (!type_size(compute) || compute == I8 || compute == BF16) return BLAS_NOT_IMPLEMENTED;

    // Host scalars are not read before the shape is known to be good; device scalars are.
    int status = check_shape(&gemm);
    Scalar alpha_value = {0}, beta_value = {0};
    if (status == BLAS_CONTINUE || handle->device_scalars) {
        if (!fetch(handle, &alpha_value, gemm.k ? alpha : NULL, gemm.compute_type) ||
            !fetch(handle, &beta_value, beta, gemm.compute_type))
            return BLAS_INTERNAL_ERROR;
    }
    if (status != BLAS_CONTINUE) return status;

    status = (gemm.extended ? check_extended : check_typed)(&gemm, alpha ? &alpha_value : NULL,
                                                            beta ? &beta_value : NULL);
    if (status != BLAS_CONTINUE) return status;

    if (gemm.solution > SOLUTIONS) return BLAS_INVALID_VALUE;
    if (gemm.flags & CHECK_SOLUTION_INDEX) return BLAS_SUCCESS;

    if (is_zero(&alpha_value, gemm.compute_type)) gemm.k = 0;
    return submit_gemm(handle, &gemm, &alpha_value, &beta_value);
}

int typed_gemm(Handle *handle, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
               const void *alpha, Matrix a, Matrix b, const void *beta, Matrix c, int64_t batch) {
    Gemm gemm = {trans_a, trans_b, m, n, k, batch, a, b, c, c, c.type, 0, false, FULL, 0};
    return checked_gemm(handle, gemm, alpha, beta);
}

int extended_gemm(Handle *handle, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                  const void *alpha, Matrix a, Matrix b, const void *beta, Matrix c, Matrix d,
                  int64_t batch, int compute_type, int algo, int32_t solution, uint32_t flags) {
    Gemm gemm = {trans_a,      trans_b, m,    n,    k,
                 batch,        a,       b,    c,    d,
                 compute_type, flags,   true, FULL, algo == BY_SOLUTION_INDEX ? solution : 0};
    return checked_gemm(handle, gemm, alpha, beta);
}
