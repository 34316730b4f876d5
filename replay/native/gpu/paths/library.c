// Any recipe of floating-point slices: our kernels split and finish, and the vendor's GEMM
// multiplies.
#include "gpu/products.h"
#include "gpu/split.h"

enum { FINISH = GT_SPLIT_KERNELS, NO_JOIN = -1 };

static bool takes(const gt_image *image, const gt_job *job) {
    (void)image, (void)job;
    return true;
}

static gt_split_layout lay_out(const gt_image *image, const gt_job *job, char *base) {
    const gt_problem *p = &job->problem;
    gt_split_layout l = gt_split_lay_out(image, job, base, 0);
    l.product.sums_ld = gt_round_up(p->a.lines, 4);
    l.product.sums = gt_carve(base, &l.bytes, p->batch * p->b.lines * l.product.sums_ld * 4);
    return l;
}

static size_t scratch_bytes(const gt_image *image, const gt_job *job) {
    gt_split_layout l = lay_out(image, job, NULL);
    return gt_split_scratch_bytes(&l);
}

static gt_slices slices_of(const gt_split_arguments *x) {
    return (gt_slices){x->slices, x->factor.members, x->padded_lines, x->padded_k};
}

static gt_reason run(const gt_task *task) {
    const gt_problem *p = &task->job->problem;
    gt_split_layout l = lay_out(task->context->image, task->job, task->scratch);
    if (!gt_split_factors(task, &l)) return GT_REASON_DEVICE_ERROR;
    int64_t ld = l.product.sums_ld;
    gt_sums sums = {.last = l.product.sums, .ld = ld, .stride = ld * p->b.lines};
    gt_reason reason = gt_sum_products(task, slices_of(&l.a), slices_of(&l.b), &sums, NO_JOIN);
    if (reason != GT_REASON_REWRITTEN) return reason;
    if (!gt_launch(task, FINISH, gt_output_tiles(p, GT_TILE), &l.product))
        return GT_REASON_DEVICE_ERROR;
    return gt_repair(task, l.product);
}

static double seconds(const gt_image *image, const gt_job *job) {
    const gt_problem *p = &job->problem;
    gt_split_layout l = lay_out(image, job, NULL);
    gt_cost cost = gt_split_cost(image, job, &l);
    gt_add_products(&cost, image, job, slices_of(&l.a), slices_of(&l.b), &(gt_sums){0});
    double outputs = (double)p->batch * p->a.lines * p->b.lines;
    gt_add_kernel(&cost, image, outputs * (p->beta != 0 ? 12 : 8), GT_FINISH_SHARE);
    return gt_seconds_of(cost);
}

const gt_path gt_library_path = {
    .title = "library",
    .kernel_names = {GT_SPLIT_KERNEL_NAMES, "gt_finish"},
    .takes = takes,
    .scratch_bytes = scratch_bytes,
    .seconds = seconds,
    .run = run,
};
