// One TF32 product, by a library that rounds the fp32 operands itself. It needs no slices.
#include "gpu/blas.h"
#include "gpu/cost.h"
#include "gpu/path.h"

static bool takes(const gt_image *image, const gt_job *job) {
    const gt_recipe *r = &job->recipe;
    const gt_problem *p = &job->problem;
    bool is_cast = r->format == GT_FORMAT_TF32 && r->count == 1 && !r->scaled &&
                   r->accumulate == GT_ACCUMULATE_PLAIN;
    bool in_place = p->c == p->d && p->c_ld == p->d_ld && p->c_stride == p->d_stride;
    return is_cast && gt_vendors[image->vendor].rounds_to_tf32 && !job->call->entry->lt &&
           in_place && !p->indirect && !p->side && (p->a.ld | p->b.ld | p->d_ld) <= INT32_MAX;
}

static gt_reason run(const gt_task *task) {
    const gt_call *call = task->job->call;
    if (!gt_use_host_scalars(call, true)) return GT_REASON_DEVICE_ERROR;
    gt_reason reason =
        gt_device_multiply(call->queue.blas, call->handle, &task->job->problem, GT_FORMAT_TF32);
    gt_use_host_scalars(call, false);
    return reason;
}

static double seconds(const gt_image *image, const gt_job *job) {
    gt_cost cost = {0};
    gt_add_gemm(&cost, image, gt_gemm_size_of(image, &job->problem, GT_FORMAT_TF32));
    return gt_seconds_of(cost);
}

const gt_path gt_cast_path = {.title = "cast", .takes = takes, .seconds = seconds, .run = run};
