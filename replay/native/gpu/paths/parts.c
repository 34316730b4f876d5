// A small output with a long k: NVIDIA's fused paths multiply its parts (common/parts.h).
#include "common/parts.h"

#include "gpu/cost.h"
#include "gpu/paths.h"
#include "gpu/scratch.h"

enum { JOIN };

static bool takes(const gt_image *image, const gt_job *job) {
    if (image->vendor != GT_BACKEND_CUDA || gt_count_parts(job) == 1) return false;
    gt_job parts = gt_parts_job(job, 0, INT64_MAX, NULL);
    return gt_paths[gt_choose_path(image, &parts)]->name;
}

typedef struct {
    int path;       // of the parts
    int64_t group;  // how many of them it takes at once
    unsigned long long *guarded;
    float *sums;
    char *inner;
    size_t bytes;
} layout;

// With a null base it gives the sizes. Groups are halved until they take half the cap at most.
static layout lay_out(const gt_image *image, const gt_job *job, char *base) {
    layout l = {.group = gt_count_parts(job)};
    l.guarded = gt_carve(base, &l.bytes, sizeof *l.guarded);
    l.sums = gt_carve(base, &l.bytes,
                      l.group * job->problem.a.lines * job->problem.b.lines * sizeof *l.sums);
    for (size_t most = gt_scratch_cap() / 2;; l.group = gt_tiles(l.group, 2)) {
        gt_job parts = gt_parts_job(job, 0, l.group, NULL);
        l.path = gt_choose_path(image, &parts);
        size_t bytes = gt_paths[l.path]->scratch_bytes(image, &parts);
        if (bytes > most && l.group > 1) continue;
        l.inner = gt_carve(base, &l.bytes, bytes);
        return l;
    }
}

static size_t scratch_bytes(const gt_image *image, const gt_job *job) {
    return lay_out(image, job, NULL).bytes;
}

static gt_reason run(const gt_task *task) {
    const gt_job *job = task->job;
    layout l = lay_out(task->context->image, job, task->scratch);
    gt_join_arguments join = gt_join_of(job, l.sums);
    if (job->recipe.guarded) {
        if (!gt_clear_scratch(task, sizeof *l.guarded)) return GT_REASON_DEVICE_ERROR;
        join.parts_guarded = l.guarded, join.guarded = task->guarded;
    }
    for (int64_t first = 0; first < join.parts; first += l.group) {
        gt_job parts = gt_parts_job(job, first, l.group, l.sums);
        gt_task inner = {&parts, task->context, task->context->kernels[l.path], l.inner, l.guarded};
        if (gt_paths[l.path]->run(&inner) != GT_REASON_REWRITTEN) return GT_REASON_DEVICE_ERROR;
    }
    int64_t blocks = gt_tiles(job->problem.a.lines, GT_THREADS) * job->problem.b.lines;
    return gt_outcome(gt_launch(task, JOIN, blocks, &join));
}

static double seconds(const gt_image *image, const gt_job *job) {
    gt_job parts = gt_parts_job(job, 0, INT64_MAX, NULL);
    gt_cost cost = {2 * image->rates.launch,
                    gt_paths[gt_choose_path(image, &parts)]->seconds(image, &parts)};
    gt_add_kernel(&cost, image, 0, 1);
    gt_add_kernel(&cost, image, 4.0 * (parts.problem.batch + 1) * parts.problem.d_stride, 1);
    return gt_seconds_of(cost);
}

const gt_path gt_parts_path = {
    .title = "parts",
    .kernel_names = {"gt_join_parts"},
    .takes = takes,
    .scratch_bytes = scratch_bytes,
    .seconds = seconds,
    .least_gain = 1.2,
    .run = run,
    .may_capture = true,
};
