// One kernel that works from the operands themselves: for k = 0, and for sums in fp64.
#include "gpu/cost.h"
#include "gpu/path.h"

enum { IN_FP32, IN_FP64 };

static bool takes(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_needs_no_slices(job);
}

static gt_reason run(const gt_task *task) {
    const gt_problem *p = &task->job->problem;
    gt_product_arguments all = {.problem = *p};
    return gt_outcome(gt_launch(task, p->k ? IN_FP64 : IN_FP32, gt_output_tiles(p, GT_TILE), &all));
}

const gt_path gt_direct_path = {
    .title = "direct",
    .kernel_names = {"gt_direct", "gt_direct_fp64"},
    .takes = takes,
    .seconds = gt_direct_seconds,
    .run = run,
};
