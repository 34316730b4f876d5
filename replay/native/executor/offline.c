// The executor as Python sees it, through ctypes (replay/executor/executor.py).
#include "common/general.h"
#include "cpu/cpu.h"
#include "gpu/blas.h"
#include "gpu/cost.h"
#include "gpu/device.h"
#include "gpu/paths.h"
#include "gpu/profit.h"
#include "level3/blocks.h"
#include "level3/lower.h"
#include "level3/price.h"
#include "level3/routine.h"
#include "rewrite.h"

// The library to run on.
typedef struct {
    int backend, fortran;
    const char *symbol;  // of its sgemm
    void *sgemm, *handle;
    void *typed;  // on the CPU, its CBLAS GEMM for the call's type
    int tf32;     // on a GPU, whether a native fp32 call is the vendor's own TF32
} gt_library;

GT_EXPORT const gt_plan *gemmtrace_open(const char *path) { return gt_plan_read(path, false); }

static gt_operand operand(uint64_t address, int64_t ld, int64_t stride) {
    return (gt_operand){.data = (void *)address, .ld = ld, .stride = stride};
}

// A scalar as a call of any type takes it.
typedef union {
    float complex single;
    _Alignas(16) double complex twice;  // as cuBLAS reads it
} scalar;

static scalar scalar_of(gt_dtype type, double complex value) {
    return gt_element_of(type).wide ? (scalar){.twice = value} : (scalar){.single = value};
}

typedef void cblas_complex_gemm(int, int, int, int64_t, int64_t, int64_t, const void *,
                                const void *, int64_t, const void *, int64_t, const void *, void *,
                                int64_t);

static void run_typed(void *gemm, const gt_call *call, const gt_problem *p) {
    gt_element element = gt_element_of(call->d.type);
    int op_a = GT_CBLAS_N + gt_op_of_a(p), op_b = GT_CBLAS_N + gt_op_of_b(p);
    for (int64_t member = 0; member < p->batch; member++) {
        const float *a = gt_typed_member(element, p->a.data, false, p->a.stride, member);
        const float *b = gt_typed_member(element, p->b.data, false, p->b.stride, member);
        float *d = gt_typed_member(element, p->d, false, p->d_stride, member);
        if (element.is_complex) {
            ((cblas_complex_gemm *)gemm)(GT_COLUMN_MAJOR, op_a, op_b, p->a.lines, p->b.lines, p->k,
                                         call->alpha_at, a, p->a.ld, b, p->b.ld, call->beta_at, d,
                                         p->d_ld);
        } else {
            ((gt_cblas_dgemm *)gemm)(GT_COLUMN_MAJOR, op_a, op_b, p->a.lines, p->b.lines, p->k,
                                     creal(call->alpha), a, p->a.ld, b, p->b.ld, creal(call->beta),
                                     d, p->d_ld);
        }
    }
}

typedef int device_sgemm(void *, int, int, int, int, int, const void *, const void *, int,
                         const void *, int, const void *, void *, int);

// What programs call. The strided `_ex` form is slower, which would flatter every recipe.
static bool run_device_sgemm(void *sgemm, const gt_call *call, const gt_problem *p) {
    const int *ops = call->queue.blas->vendor->ops;
    return !((device_sgemm *)sgemm)(call->handle, ops[gt_op_of_a(p)], ops[gt_op_of_b(p)],
                                    p->a.lines, p->b.lines, p->k, call->alpha_at, p->a.data,
                                    p->a.ld, p->b.data, p->b.ld, call->beta_at, p->d, p->d_ld);
}

static gt_reason run_natively(const gt_library *library, const gt_call *call) {
    if (!call->accessible) return call->valid ? GT_REASON_NO_DEVICE : GT_REASON_INVALID;
    if (gt_is_lowered(call)) {
        gt_call routine = gt_column_major(call);
        if (!gt_routine_of(&routine)) return GT_REASON_NO_BLAS;
        return gt_run_routine(&routine) ? GT_REASON_KEPT : GT_REASON_DEVICE_ERROR;
    }
    gt_problem problem = gt_job_of(&(gt_recipe){0}, call).problem;
    gt_dtype type = call->d.type;
    if (call->queue.gpu && type == GT_DTYPE_FP32 && problem.batch == 1 && !library->tf32)
        return run_device_sgemm(library->sgemm, call, &problem) ? GT_REASON_KEPT
                                                                : GT_REASON_DEVICE_ERROR;
    if (call->queue.gpu) {
        gt_gemm_types types = {type, type, library->tf32 && !gt_element_of(type).wide,
                               call->alpha_at, call->beta_at};
        gt_reason reason = gt_device_gemm(call->queue.blas, call->handle, &problem, types);
        return reason == GT_REASON_REWRITTEN ? GT_REASON_KEPT : reason;
    }
    const gt_cpu_blas *blas = gt_cpu_blas_of(call);
    if (!blas || !library->typed) return GT_REASON_NO_BLAS;
    if (type == GT_DTYPE_FP32) {
        gt_cpu_native(blas, &problem);
    } else {
        run_typed(library->typed, call, &problem);
    }
    return GT_REASON_KEPT;
}

// Runs the call that `r` describes, in place on D, by a rule of the plan or, for rule -1, natively.
// All its operands have D's type, and B of trmm and trsm is D. On the CPU the guard's count is
// added to `guarded`.
GT_EXPORT int gemmtrace_multiply(const gt_plan *plan, int rule, const gt_library *library,
                                 const gt_call_record *r, int64_t *guarded) {
    gt_entry entry = {.symbol = library->symbol,
                      .backend = library->backend,
                      .fortran = library->fortran,
                      .dtype = r->d_type,
                      .operation = r->operation,
                      .symmetric = r->fill != GT_FILL_FULL,
                      .plain = true};
    scalar alpha = scalar_of(r->d_type, r->alpha), beta = scalar_of(r->d_type, r->beta);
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
        .fill = r->fill,
        .side = r->side,
        .a_fill = r->a_fill,
        .unit_diagonal = r->unit_diagonal,
        .alpha_at = &alpha,
        .beta_at = gt_is_triangular(r->operation) ? NULL : &beta,
        .a = operand(r->a_address, r->a_ld, r->a_stride),
        .b = operand(r->b_address, r->b_ld, r->b_stride),
        .c = operand(r->d_address, r->d_ld, r->d_stride),
    };
    if (gt_is_triangular(r->operation)) call.b = call.c;
    gt_call_complete(&call);
    return rule < 0 ? run_natively(library, &call)
                    : gt_rewrite(plan, &plan->rules[rule].recipe, &call, guarded);
}

// As much of a recorded call as its time depends on. One with no addresses shares no factor.
static gt_call outline_of(const gt_call_record *r, gt_entry *entry) {
    *entry = (gt_entry){.operation = r->operation, .plain = true};
    bool multiplies = r->k && r->alpha != 0;
    return (gt_call){
        .entry = entry,
        .m = r->m,
        .n = r->n,
        .k = r->k,
        .batch = r->batch,
        .fill = r->fill,
        .side = r->side,
        .alpha = r->alpha,
        .beta = r->beta,
        .reduced_math = r->reduced_math,
        .layout = r->row_major ? GT_ROW_MAJOR : GT_COLUMN_MAJOR,
        .a = {.type = r->d_type,
              .members = r->a_stride || !r->a_address ? r->batch : 1,
              .used = multiplies},
        .b = {.type = r->d_type,
              .members = r->b_stride || !r->b_address ? r->batch : 1,
              .used = multiplies},
        .d = {.type = r->d_type, .members = r->batch},
    };
}

// What `profitable` says of a recorded call by a rule of the plan, on the plan's one GPU.
GT_EXPORT int gemmtrace_profit(const gt_plan *plan, int rule, const gt_call_record *r) {
    gt_entry entry;
    gt_call call = outline_of(r, &entry);
    gt_job job = gt_rewritten_job(&plan->rules[rule].recipe, &call);
    job.recipe.only_if_faster = true;
    return gt_call_profit(plan->image_count ? plan->images : NULL, &job);
}

// The title of the path that would run it there, and in `way` whether that is a fused one.
GT_EXPORT const char *gemmtrace_path(const gt_plan *plan, int rule, const gt_call_record *r,
                                     int *way) {
    gt_entry entry;
    gt_call call = outline_of(r, &entry);
    gt_job job = gt_rewritten_job(&plan->rules[rule].recipe, &call);
    const gt_path *path = gt_paths[gt_choose_path(plan->images, &job)];
    *way = gt_is_fused(path) ? GT_WAY_FUSED : GT_WAY_LIBRARY;
    return path->title;
}

// Estimates the time of each call by a rule of the plan or, for rule -1, natively, on that GPU.
// `rejected` has the share of each one's outputs that a guard sends to the safe path.
GT_EXPORT void gemmtrace_seconds(const gt_plan *plan, int rule, const gt_call_record *records,
                                 const double *rejected, int64_t count, double *seconds) {
    for (int64_t i = 0; i < count; i++) {
        gt_entry entry;
        gt_call call = outline_of(&records[i], &entry);
        if (!call.m || !call.n || !call.batch) {
            seconds[i] = 0;
        } else if (rule < 0) {
            seconds[i] = gt_native_seconds(plan->images, &call);
        } else {
            gt_job job = gt_rewritten_job(&plan->rules[rule].recipe, &call);
            job.recipe.rejected = job.recipe.guarded ? rejected[i] : 0;
            seconds[i] = gt_call_seconds(plan->images, &job);
        }
    }
}

// Waits for the GPU, and returns the guard's count since the last time; -1 if that fails.
GT_EXPORT int64_t gemmtrace_guarded(const gt_plan *plan, const gt_library *library) {
    const gt_gpu *gpu = gt_gpu_of(library->backend, library->sgemm);
    gt_queue queue;
    return gt_queue_of_stream(gpu, NULL, &queue) ? gt_device_guarded(plan, &queue) : -1;
}
