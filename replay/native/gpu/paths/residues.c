// `residues` on any GPU: the vendor's int8 GEMM multiplies one plane at a time.
#include "gpu/residues.h"

#include "gpu/blas.h"
#include "gpu/products.h"

enum { CHECK = GT_RESIDUE_KERNEL_COUNT, REDUCE };

static bool takes(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_takes_residues(job);
}

static size_t scratch_bytes(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_residues_bytes(job, false);
}

static gt_factor plane_of(const gt_panel *x, int plane, int64_t first) {
    int64_t size = x->lines * x->k;
    return (gt_factor){.data = (const float *)(x->planes + plane * x->members * size + first),
                       .lines = x->lines,
                       .ld = x->k,
                       .stride = x->members > 1 ? size : 0,
                       .members = x->members,
                       .along_k = true};
}

// Multiplies two planes from entry `first` on, and hands the sums to a kernel of ours.
static gt_reason multiply_planes(const gt_task *task, gt_blas_handle vendor, int a, int b,
                                 int64_t first, int kernel, const gt_sums_arguments *x) {
    const gt_residue_product *p = &x->product;
    gt_problem product = {.a = plane_of(&p->a_panel, a, first),
                          .b = plane_of(&p->b_panel, b, first),
                          .d = (float *)x->sums,
                          .d_ld = p->a_panel.lines,
                          .d_stride = p->a_panel.lines * p->b_panel.lines,
                          .k = gt_at_most(p->a_panel.k - first, GT_RESIDUE_TERMS),
                          .batch = p->members,
                          .alpha = 1};
    gt_reason reason = gt_device_multiply(vendor.blas, vendor.handle, &product, GT_FORMAT_INT8);
    return reason == GT_REASON_REWRITTEN ? gt_outcome(gt_launch(task, kernel, gt_word_blocks(p), x))
                                         : reason;
}

static gt_reason multiply(const gt_task *task, const gt_panels *panels) {
    gt_blas_handle vendor = gt_blas_for(task);
    if (!vendor.handle) return GT_REASON_NO_BLAS;
    if (!gt_use_host_scalars(task->job->call, true)) return GT_REASON_DEVICE_ERROR;
    gt_sums_arguments x = {.product = panels->product, .sums = panels->sums};
    int planes = gt_planes(&x.product.moduli, x.product.a.cut.element.is_complex);
    gt_reason reason = GT_REASON_REWRITTEN;
    for (x.plane = 0; !reason && x.plane < gt_guard_products(task->job); x.plane++)
        reason =
            multiply_planes(task, vendor, planes + x.plane / 2, planes + x.plane % 2, 0, CHECK, &x);
    for (int64_t first = 0; first < x.product.a_panel.k;
         first += GT_RESIDUE_TERMS, x.carries = true) {
        for (x.plane = 0; !reason && x.plane < planes; x.plane++)
            reason = multiply_planes(task, vendor, x.plane, x.plane, first, REDUCE, &x);
    }
    gt_use_host_scalars(task->job->call, false);
    return reason;
}

static gt_reason run(const gt_task *task) {
    return gt_residues_run(task, (gt_multiplier){false, multiply});
}

static double seconds(const gt_image *image, const gt_job *job) {
    gt_cost cost = gt_residues_cost(image, job, false);
    gt_gemm_size size = gt_gemm_size_of(image, &job->problem, GT_FORMAT_INT8);
    size.output_bytes = 4;
    for (int i = 0; i < gt_residue_products(job) + gt_guard_products(job); i++) {
        gt_add_gemm(&cost, image, size);
        gt_add_kernel(&cost, image, 5 * size.m * size.n * size.batch, 1);
    }
    return gt_seconds_of(cost);
}

const gt_path gt_residues_path = {
    .title = "residues",
    .kernel_names = {GT_RESIDUE_KERNELS, "gt_residues_check", "gt_residues_reduce"},
    .takes = takes,
    .scratch_bytes = scratch_bytes,
    .seconds = seconds,
    .run = run,
};
