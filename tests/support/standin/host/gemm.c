// Checks a GEMM's operands against device memory and puts it on the handle's stream.
#include "multiply.h"
#include "operands.h"
#include "runtime.h"

enum { XF32_DROPPED_BITS = 13, BF16_DROPPED_BITS = 16 };

int open_backend(Handle *handle) {
    (void)handle;
    return BLAS_SUCCESS;
}

void close_backend(Handle *handle) { (void)handle; }

static void require_operands(const Gemm *g, const Scalar *beta) {
    if (g->k) {
        require_operand(&g->a, g->trans_a, g->m, g->k, g->batch, "GEMM operand A");
        require_operand(&g->b, g->trans_b, g->k, g->n, g->batch, "GEMM operand B");
    }
    if (!is_zero(beta, g->compute_type))
        require_operand(&g->c, PLAIN, g->m, g->n, g->batch, "GEMM operand C");
    require_operand(&g->d, PLAIN, g->m, g->n, g->batch, "GEMM output");
}

static bool is_architecture(const char *prefix) {
    return strncmp(standin_architecture(), prefix, strlen(prefix)) == 0;
}

bool has_xf32(void) { return is_architecture("gfx94"); }

static void run_product(void *payload) { multiply(payload); }

// Earlier work on the stream may fill the arrays, so only now can the members be checked.
static void run_listed_product(void *payload) {
    const Product *whole = payload;
    for (int64_t at = 0; at < whole->gemm.batch; at++) {
        Product one = *whole;
        Gemm *g = &one.gemm;
        g->batch = 1;
        if (g->k) {
            g->a = member(g->a, at);
            g->b = member(g->b, at);
        }
        if (!is_zero(&one.beta, g->compute_type)) g->c = member(g->c, at);
        g->d = member(g->d, at);
        require_operands(g, &one.beta);
        multiply(&one);
    }
}

int submit_gemm(Handle *handle, const Gemm *g, const Scalar *alpha, const Scalar *beta) {
    static _Atomic long fp16_gemms;
    const char *most = getenv("STANDIN_FP16_GEMMS");
    if (most && g->a.type == F16 && fp16_gemms++ >= atol(most)) return BLAS_NOT_IMPLEMENTED;
    require_operands(g, beta);
    Product product = {.gemm = *g, .alpha = *alpha, .beta = *beta};
    if (g->a.type == F16 && is_architecture("gfx90a")) {
        product.flush_f16_subnormals = !(g->flags & FP16_ALT_IMPL);
        product.dropped_bits = g->flags & FP16_ALT_IMPL ? BF16_DROPPED_BITS : 0;
    }
    if (g->a.type == F32 && handle->xf32) product.dropped_bits = XF32_DROPPED_BITS;
    int status = standin_submit(handle->stream, g->d.listed ? run_listed_product : run_product,
                                &product, sizeof product);
    return status == HIP_SUCCESS ? BLAS_SUCCESS : BLAS_INTERNAL_ERROR;
}
