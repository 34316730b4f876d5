// Complex and fp64 calls, and integer slices, multiplied by the vendor's GEMM.
#include "gpu/general.h"

#include "gpu/products.h"

enum { JOIN = GT_GENERAL_KERNEL_COUNT };

static bool takes(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_is_general(job);
}

static size_t scratch_bytes(const gt_image *image, const gt_job *job) {
    return gt_general_bytes(image, job, false);
}

static gt_slices slices_of(const gt_cut_arguments *x) {
    return (gt_slices){x->slices, x->cut.factor.members, x->padded_lines, x->padded_k};
}

static gt_reason multiply(const gt_task *task, gt_general_layout *l) {
    return gt_sum_products(task, slices_of(&l->a), slices_of(&l->b), &l->finish.sums, JOIN);
}

static gt_reason run(const gt_task *task) { return gt_general_run(task, false, multiply); }

static double seconds(const gt_image *image, const gt_job *job) {
    if (gt_needs_no_slices(job)) return gt_direct_seconds(image, job);
    gt_general_layout l = gt_general_lay_out(image, job, NULL, false);
    gt_cost cost = {0};
    gt_add_products(&cost, image, job, slices_of(&l.a), slices_of(&l.b), &l.finish.sums);
    gt_add_general_steps(&cost, image, job, &l);
    return gt_seconds_of(cost);
}

const gt_path gt_general_path = {
    .title = "general",
    .kernel_names = {GT_GENERAL_KERNELS, "gt_general_join"},
    .takes = takes,
    .scratch_bytes = scratch_bytes,
    .seconds = seconds,
    .run = run,
};
