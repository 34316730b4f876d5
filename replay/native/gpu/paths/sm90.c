// Hopper's fused path: one kernel splits both factors, and one multiplies.
#include <math.h>

#include "gpu/cost.h"
#include "gpu/parts.h"
#include "gpu/sm90.h"
#include "gpu/strips.h"

#define KERNELS "gt_sm90_split", "gt_sm90_solve", GT_SM90_PRODUCTS
enum { SPLIT, SOLVE, PRODUCTS };

static bool prepare(const gt_gpu *gpu, void *const *kernels) {
    return gt_sm90_prepare(gpu, kernels + PRODUCTS, GT_SM90_PRODUCT_COUNT);
}

static gt_reason run(const gt_task *task) {
    gt_fused_arguments x = gt_strips_arguments(task);
    x.wide = gt_sm90_is_wide(task->job), x.triangle = task->job->problem.side;
    gt_sm90_grid grid = {gt_strip_teams(&x), gt_strip_blocks(x.steps, GT_MAX_CLUSTER),
                         32 * GT_SLICER_WARPS, 0, false};
    x.ahead =
        task->context->image->multiprocessors / grid.cluster * GT_SLICER_WARPS / x.strip_warps;
    return gt_outcome(gt_sm90_launch(task, SPLIT, grid, &x) &&
                      gt_sm90_multiply(task, PRODUCTS, &x));
}

// The two kernels hide most of each other's latency.
static double seconds(const gt_image *image, const gt_job *job) {
    return fmax(2 * image->rates.launch, 1.25 * image->rates.latency +
                                             gt_strips_seconds(image, job, GT_MAX_CLUSTER) +
                                             gt_sm90_product_seconds(image, &job->problem, job) +
                                             gt_fp32_safe_seconds(image, job, GT_REPAIRED_SINGLY));
}

const gt_path gt_sm90_path = {
    .title = "sm90",
    .name = "sm90",
    .kernel_names = {KERNELS},
    .prepare = prepare,
    .takes = gt_fused_takes,
    .scratch_bytes = gt_strips_bytes,
    .seconds = seconds,
    .least_gain = 1.2,
    .run = run,
    .solve_kernel = SOLVE,
    .may_capture = true,
};

static gt_reason run_in_parts(const gt_task *task) { return gt_parts_run(task, &gt_sm90_path); }

static double seconds_in_parts(const gt_image *image, const gt_job *job) {
    return gt_parts_seconds(image, job, &gt_sm90_path);
}

const gt_path gt_sm90_parts_path = {
    .title = "parts",
    .name = "sm90",
    .kernel_names = {GT_PARTS_KERNEL, KERNELS},
    .takes = gt_parts_take,
    .scratch_bytes = gt_parts_bytes,
    .seconds = seconds_in_parts,
    .least_gain = 1.2,
    .run = run_in_parts,
    .may_capture = true,
};
