// Hands a validated GEMM to cuBLAS. The build defines CUBLAS_PATH.
#include <pthread.h>

#include "../common/rocblas.h"
#include "driver.h"
#include "load.h"

enum { CUBLAS_ALLOC_FAILED = 3, CUBLAS_NOT_SUPPORTED = 15 };
enum { CUBLAS_DEFAULT_ALGORITHM = -1, CUBLAS_NO_REDUCED_PRECISION_REDUCTION = 16 };
enum { COMPUTE_16F = 64, COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_32I = 72, COMPUTE_TF32 = 77 };

static struct {
    void *library;
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, Stream *stream);
    int (*set_math_mode)(void *handle, int mode);
    int (*gemm)(void *handle, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                const void *alpha, const void *a, int a_type, int64_t lda, const void *b,
                int b_type, int64_t ldb, const void *beta, void *c, int c_type, int64_t ldc,
                int compute_type, int algorithm);
    int (*batched_gemm)(void *handle, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                        const void *alpha, const void *a, int a_type, int64_t lda,
                        long long stride_a, const void *b, int b_type, int64_t ldb,
                        long long stride_b, const void *beta, void *c, int c_type, int64_t ldc,
                        long long stride_c, int64_t batch, int compute_type, int algorithm);
    int (*listed_gemm)(void *handle, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                       const void *alpha, const void *a, int a_type, int64_t lda, const void *b,
                       int b_type, int64_t ldb, const void *beta, const void *c, int c_type,
                       int64_t ldc, int64_t batch, int compute_type, int algorithm);
} cublas;

static void load_cublas(void) {
    void *library = cublas.library = open_library(CUBLAS_PATH);
    cublas.create = find(library, "cublasCreate_v2");
    cublas.destroy = find(library, "cublasDestroy_v2");
    cublas.set_stream = find(library, "cublasSetStream_v2");
    cublas.set_math_mode = find(library, "cublasSetMathMode");
    cublas.gemm = find(library, "cublasGemmEx_64");
    cublas.batched_gemm = find(library, "cublasGemmStridedBatchedEx_64");
    cublas.listed_gemm = find(library, "cublasGemmBatchedEx_64");
}

static int rocblas_status(int status) {
    switch (status) {
        case 0:
            return BLAS_SUCCESS;
        case CUBLAS_ALLOC_FAILED:
            return BLAS_MEMORY_ERROR;
        case CUBLAS_NOT_SUPPORTED:
            return BLAS_NOT_IMPLEMENTED;
        default:
            return BLAS_INTERNAL_ERROR;
    }
}

static int cuda_type(int type) {
    static const int codes[] = {
        [F32] = 0, [F64] = 1, [F16] = 2, [I8] = 3, [C32] = 4, [C64] = 5, [I32] = 10, [BF16] = 14};
    return codes[type];
}

static int compute_type(const Handle *handle, const Gemm *g) {
    switch (g->compute_type) {
        case F16:
            return COMPUTE_16F;
        case I32:
            return COMPUTE_32I;
        case F64:
        case C64:
            return COMPUTE_64F;
        default:
            return handle->xf32 && g->a.type == F32 ? COMPUTE_TF32 : COMPUTE_32F;
    }
}

int open_backend(Handle *handle) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_cublas);
    standin_driver();
    int status = cublas.create(&handle->backend);
    if (!status)
        status = cublas.set_math_mode(handle->backend, CUBLAS_NO_REDUCED_PRECISION_REDUCTION);
    return rocblas_status(status);
}

void close_backend(Handle *handle) {
    standin_driver();
    cublas.destroy(handle->backend);
}

bool has_xf32(void) { return true; }

static CopySide copy_side(const Matrix *matrix, int64_t batch) {
    int64_t size = type_size(matrix->type);
    const char *start = (const char *)matrix->data + batch * matrix->stride * size;
    return (CopySide){.memory_type = MEMORY_DEVICE, .device = start, .pitch = matrix->ld * size};
}

// cuBLAS updates its output in place, so D must start as C.
static bool copy_c_to_d(const Driver *driver, const Gemm *g, Stream *stream) {
    for (int64_t batch = 0; batch < g->batch; batch++) {
        Copy2D copy = {copy_side(&g->c, batch), copy_side(&g->d, batch),
                       g->m * type_size(g->d.type), g->n};
        if (copy.from.device != copy.to.device && driver->copy_2d_async(&copy, stream))
            return false;
    }
    return true;
}

// When k is 0, rocBLAS allows a null factor and a leading dimension of 0. cuBLAS need not.
static Matrix factor(Matrix matrix, const Gemm *g) {
    if (g->k) return matrix;
    return strided(g->d.data, matrix.type, matrix.ld ? matrix.ld : 1, 0);
}

int submit_gemm(Handle *handle, const Gemm *g, const Scalar *alpha, const Scalar *beta) {
    // These would need a kernel, since the members' addresses are on the device.
    if (g->d.listed && (g->c.data != g->d.data || g->a.offset || g->b.offset || g->d.offset))
        return BLAS_NOT_IMPLEMENTED;
    const Driver *driver = standin_driver();
    if (!is_zero(beta, g->compute_type) && !copy_c_to_d(driver, g, handle->stream))
        return BLAS_INTERNAL_ERROR;
    int status = cublas.set_stream(handle->backend, handle->stream);
    if (status) return rocblas_status(status);

    Matrix a = factor(g->a, g), b = factor(g->b, g), d = g->d;
    int trans_a = g->trans_a - PLAIN, trans_b = g->trans_b - PLAIN;
    int input = cuda_type(a.type), output = cuda_type(d.type), compute = compute_type(handle, g);
    if (d.listed) {
        status = cublas.listed_gemm(handle->backend, trans_a, trans_b, g->m, g->n, g->k, alpha,
                                    a.data, input, a.ld, b.data, input, b.ld, beta, d.data, output,
                                    d.ld, g->batch, compute, CUBLAS_DEFAULT_ALGORITHM);
    } else if (g->batch == 1) {
        status = cublas.gemm(handle->backend, trans_a, trans_b, g->m, g->n, g->k, alpha, a.data,
                             input, a.ld, b.data, input, b.ld, beta, (void *)d.data, output, d.ld,
                             compute, CUBLAS_DEFAULT_ALGORITHM);
    } else {
        status = cublas.batched_gemm(handle->backend, trans_a, trans_b, g->m, g->n, g->k, alpha,
                                     a.data, input, a.ld, a.stride, b.data, input, b.ld, b.stride,
                                     beta, (void *)d.data, output, d.ld, d.stride, g->batch,
                                     compute, CUBLAS_DEFAULT_ALGORITHM);
    }
    return rocblas_status(status);
}

// cuBLAS has few routines for arrays of pointers, so this waits for the stream and reads one.
static const void *member_at(Handle *handle, Matrix x, int64_t member) {
    if (!x.listed || !x.data) return copy_side(&x, member).device;
    const Driver *driver = standin_driver();
    const void *pointer = NULL;
    driver->copy_async(&pointer, (const void *const *)x.data + member, sizeof pointer,
                       handle->stream);
    driver->synchronize_stream(handle->stream);
    x = strided(pointer, x.type, x.ld, x.offset);
    return copy_side(&x, 1).device;
}

static int run_member(Handle *handle, const Routine *r, const Scalar *alpha, const Scalar *beta,
                      int64_t member) {
    typedef intptr_t I;
    static const char letters[] = {[F32] = 'S', [F64] = 'D', [C32] = 'C', [C64] = 'Z'};
    char name[32];
    snprintf(name, sizeof name, "cublas%c%s_v2_64", letters[r->c.type], r->name);
    int (*f)() = find(cublas.library, name);
    void *h = handle->backend;
    const void *a = member_at(handle, r->a, member), *b = member_at(handle, r->b, member),
               *c = member_at(handle, r->c, member);
    I side = r->side == RIGHT, fill = r->fill == UPPER, trans = r->trans - PLAIN;
    I unit = r->diagonal == UNIT, lda = r->a.ld, ldb = r->b.ld, ldc = r->c.ld;
    if (is_named(r, "tr"))  // trsm ignores the last two
        return f(h, side, fill, trans, unit, r->m, r->n, alpha, a, lda, b, ldb, c, ldc);
    if (is_named(r, "mm")) return f(h, side, fill, r->m, r->n, alpha, a, lda, b, ldb, beta, c, ldc);
    if (is_named(r, "2k"))
        return f(h, fill, trans, r->n, r->k, alpha, a, lda, b, ldb, beta, c, ldc);
    return f(h, fill, trans, r->n, r->k, alpha, a, lda, beta, c, ldc);
}

int submit_routine(Handle *handle, const Routine *r, const Scalar *alpha, const Scalar *beta) {
    standin_driver();
    int status = cublas.set_stream(handle->backend, handle->stream);
    for (int64_t member = 0; !status && member < r->batch; member++)
        status = run_member(handle, r, alpha, beta, member);
    return rocblas_status(status);
}
