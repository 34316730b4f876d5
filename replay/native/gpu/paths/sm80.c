// The fused path for any NVIDIA GPU since Ampere: one kernel on `mma.sync`, in place of the
// library's products, gt_finish and gt_direct.
#include "gpu/split.h"
#include "kernels/sm80/arguments.h"

enum { PRODUCTS = GT_SPLIT_KERNELS, PRODUCT_COUNT = 4 };

static bool prepare(const gt_gpu *gpu, void *const *kernels) {
    return gt_allow_shared(gpu, kernels + PRODUCTS, PRODUCT_COUNT, GT_SM80_SHARED_BYTES);
}

static bool takes(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_fits_two_accumulators(&job->recipe);
}

static size_t scratch_bytes(const gt_image *image, const gt_job *job) {
    gt_split_layout l = gt_split_lay_out(image, job, NULL, GT_SM80_TILE);
    return gt_split_scratch_bytes(&l);
}

static gt_reason run(const gt_task *task) {
    gt_split_layout l =
        gt_split_lay_out(task->context->image, task->job, task->scratch, GT_SM80_TILE);
    int kernel = PRODUCTS + 2 * (l.a.count - 1) + l.b.count - 1;
    l.product.guarded = task->guarded;
    return gt_outcome(gt_split_factors(task, &l) &&
                      gt_launch_sharing(task, kernel,
                                        gt_output_tiles(&task->job->problem, GT_SM80_TILE),
                                        GT_SM80_SHARED_BYTES,
                                        &(gt_sm80_arguments){l.product, l.a.slices, l.b.slices}));
}

// It is priced as the vendor's GEMM over all the slices at once.
static double seconds(const gt_image *image, const gt_job *job) {
    gt_split_layout l = gt_split_lay_out(image, job, NULL, GT_SM80_TILE);
    gt_cost cost = gt_split_cost(image, job, &l);
    gt_gemm_size size = gt_gemm_size_of(image, &job->problem, GT_FORMAT_FP16);
    size.m = l.a.padded_lines, size.n = l.b.padded_lines, size.k *= job->recipe.count;
    gt_add_gemm(&cost, image, size);
    return gt_seconds_of(cost);
}

const gt_path gt_sm80_path = {
    .title = "sm80",
    .name = "sm80",
    .kernel_names = {GT_SPLIT_KERNEL_NAMES, "gt_sm80_11", "gt_sm80_12", "gt_sm80_21", "gt_sm80_22"},
    .prepare = prepare,
    .takes = takes,
    .scratch_bytes = scratch_bytes,
    .seconds = seconds,
    .run = run,
    .may_capture = true,
};
