// Complex and fp64 calls on Hopper: its fused product multiplies their slices, as a real fp32 call.
#include "gpu/general.h"
#include "gpu/sm90.h"

enum { PRODUCTS = GT_GENERAL_KERNEL_COUNT };

static bool prepare(const gt_gpu *gpu, void *const *kernels) {
    return gt_sm90_prepare(gpu, kernels + PRODUCTS, GT_SM90_PRODUCT_COUNT);
}

static bool takes(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_is_general(job) && job->problem.k && gt_fits_two_accumulators(&job->recipe);
}

static size_t scratch_bytes(const gt_image *image, const gt_job *job) {
    return gt_general_bytes(image, job, true);
}

// The product that writes the sums as they are: the scales and the guard come after it.
static gt_problem sums_problem(const gt_general_layout *l) {
    const gt_problem *shape = &l->finish.problem.shape;
    return (gt_problem){.a = {.lines = l->a.padded_lines, .members = shape->a.members},
                        .b = {.lines = l->b.padded_lines, .members = shape->b.members},
                        .d = (float *)l->finish.sums.last,
                        .d_ld = l->finish.sums.ld,
                        .d_stride = l->finish.sums.stride,
                        .k = l->a.padded_k,
                        .batch = shape->batch,
                        .alpha = 1};
}

static gt_sliced sliced_of(const gt_cut_arguments *x, gt_line *lines) {
    return (gt_sliced){x->slices, lines, x->cut.count, x->padded_lines / GT_FUSED_TILE, true};
}

static gt_reason multiply(const gt_task *task, gt_general_layout *l) {
    gt_fused_arguments x = {
        .product = {.problem = sums_problem(l), .numerics.scaled = task->job->recipe.scaled},
        .a = sliced_of(&l->a, l->unscaled),
        .b = sliced_of(&l->b, l->unscaled),
        .steps = l->a.padded_k / GT_TILE,
        .triangle = task->job->problem.side,
    };
    l->finish.sums.weight = 1;
    return gt_outcome(gt_sm90_multiply(task, PRODUCTS, &x));
}

static gt_reason run(const gt_task *task) { return gt_general_run(task, true, multiply); }

static double seconds(const gt_image *image, const gt_job *job) {
    gt_general_layout l = gt_general_lay_out(image, job, NULL, true);
    gt_problem problem = sums_problem(&l);
    gt_cost cost = {image->rates.launch, gt_sm90_product_seconds(image, &problem, job)};
    gt_add_general_steps(&cost, image, job, &l);
    return gt_seconds_of(cost);
}

const gt_path gt_sm90_general_path = {
    .title = "sm90 general",
    .name = "sm90",
    .kernel_names = {GT_GENERAL_KERNELS, GT_SM90_PRODUCTS},
    .prepare = prepare,
    .takes = takes,
    .scratch_bytes = scratch_bytes,
    .seconds = seconds,
    .run = run,
};
