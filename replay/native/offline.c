// The executor as Python sees it, through ctypes (replay/executor.py).
#include "cpu.h"
#include "device.h"
#include "device_blas.h"

// The library to run on.
typedef struct {
    int backend, fortran;
    const char *symbol;  // of its sgemm
    void *sgemm, *handle;
} gt_library;

GT_EXPORT const gt_plan *gemmtrace_open(const char *path) { return gt_plan_read(path); }

static gt_operand operand(uint64_t address, int64_t ld, int64_t stride) {
    return (gt_operand){.data = (void *)address, .ld = ld, .stride = stride};
}

static gt_reason run_natively(const gt_call *call) {
    if (!call->accessible) return call->valid ? GT_REASON_NO_DEVICE : GT_REASON_INVALID;
    gt_problem problem = gt_job_of(&(gt_recipe){0}, call).problem;
    if (call->queue.gpu)
        return gt_device_gemm(call->queue.blas, call->handle, &problem, GT_DTYPE_FP32)
                   ? GT_REASON_KEPT
                   : GT_REASON_DEVICE_ERROR;
    const gt_cpu_blas *blas = gt_cpu_blas_of(call);
    if (!blas) return GT_REASON_NO_BLAS;
    gt_cpu_native(blas, &problem);
    return GT_REASON_KEPT;
}

// Runs the fp32 call that `r` describes, in place on D, by a rule of the plan or, for rule -1,
// natively. On the CPU the guard's count is added to `guarded`.
GT_EXPORT int gemmtrace_multiply(const gt_plan *plan, int rule, const gt_library *library,
                                 const gt_call_record *r, int64_t *guarded) {
    gt_entry entry = {.symbol = library->symbol,
                      .backend = library->backend,
                      .fortran = library->fortran,
                      .dtype = GT_DTYPE_FP32,
                      .plain = true};
    float alpha = creal(r->alpha), beta = creal(r->beta);
    gt_call call = {
        .entry = &entry,
        .real = library->sgemm,
        .handle = library->handle,
        .layout = r->row_major ? GT_ROW_MAJOR : GT_COLUMN_MAJOR,
        .trans_a = r->trans_a,
        .trans_b = r->trans_b,
        .m = r->m,
        .n = r->n,
        .k = r->k,
        .batch = r->batch,
        .groups = 1,
        .alpha_at = &alpha,
        .beta_at = &beta,
        .a = operand(r->a_address, r->a_ld, r->a_stride),
        .b = operand(r->b_address, r->b_ld, r->b_stride),
        .c = operand(r->d_address, r->d_ld, r->d_stride),
    };
    gt_call_complete(&call);
    return rule < 0 ? run_natively(&call)
                    : gt_rewrite(plan, &plan->rules[rule].recipe, &call, guarded);
}

// Waits for the GPU, and returns the guard's count since the last time; -1 if that fails.
GT_EXPORT int64_t gemmtrace_guarded(const gt_plan *plan, const gt_library *library) {
    const gt_gpu *gpu = gt_gpu_of(library->backend, library->sgemm);
    gt_queue queue;
    return gt_queue_of_stream(gpu, NULL, &queue) ? gt_device_guarded(plan, &queue) : -1;
}
