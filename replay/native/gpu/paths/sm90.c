// Hopper's fused path: one kernel splits both factors, and one multiplies.
#include <math.h>

#include "gpu/cost.h"
#include "gpu/sm90.h"
#include "gpu/strips.h"

enum { SPLIT, PRODUCTS };

static bool prepare(const gt_gpu *gpu, void *const *kernels) {
    return gt_sm90_prepare(gpu, kernels + PRODUCTS, GT_SM90_PRODUCT_COUNT);
}

static gt_reason run(const gt_task *task) {
    gt_fused_arguments x = gt_strips_arguments(task);
    x.wide = gt_sm90_is_wide(task->job), x.triangle = task->job->problem.side;
    gt_sm90_grid grid = {gt_strip_teams(&x), gt_strip_blocks(x.steps, GT_MAX_CLUSTER),
                         32 * GT_SLICER_WARPS, 0, false};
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
    .kernel_names = {"gt_sm90_split", GT_SM90_PRODUCTS},
    .prepare = prepare,
    .takes = gt_strips_take,
    .scratch_bytes = gt_strips_bytes,
    .seconds = seconds,
    .least_gain = 1.2,
    .run = run,
    .may_capture = true,
};
