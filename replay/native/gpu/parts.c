#include "parts.h"

#include "common/parts.h"
#include "cost.h"
#include "scratch.h"
#include "strips.h"

enum { JOIN, FUSED };

bool gt_parts_take(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_count_parts(job) > 1;
}

typedef struct {
    int64_t group;  // how many parts are multiplied at once
    unsigned long long *guarded;
    float *sums;
    char *inner;
    size_t bytes;
} layout;

// With a null base it gives the sizes. Groups are halved until they take half the cap at most,
// and no more than the sums have left of it.
static layout lay_out(const gt_image *image, const gt_job *job, char *base) {
    layout l = {.group = gt_count_parts(job)};
    l.guarded = gt_carve(base, &l.bytes, sizeof *l.guarded);
    l.sums = gt_carve(base, &l.bytes,
                      l.group * job->problem.a.lines * job->problem.b.lines * sizeof *l.sums);
    for (size_t cap = gt_scratch_cap();; l.group = gt_tiles(l.group, 2)) {
        gt_job parts = gt_parts_job(job, 0, l.group, NULL);
        size_t bytes = gt_strips_bytes(image, &parts);
        if ((bytes > cap / 2 || l.bytes + bytes > cap) && l.group > 1) continue;
        l.inner = gt_carve(base, &l.bytes, bytes);
        return l;
    }
}

size_t gt_parts_bytes(const gt_image *image, const gt_job *job) {
    return lay_out(image, job, NULL).bytes;
}

gt_reason gt_parts_run(const gt_task *task, const gt_path *fused) {
    const gt_job *job = task->job;
    layout l = lay_out(task->context->image, job, task->scratch);
    gt_join_arguments join = gt_join_of(job, l.sums);
    if (job->recipe.guarded) join.parts_guarded = l.guarded, join.guarded = task->guarded;
    for (int64_t first = 0; first < join.parts; first += l.group) {
        gt_job parts = gt_parts_job(job, first, l.group, l.sums);
        gt_task inner = {&parts,  task->context, task->kernels + FUSED,
                         l.inner, l.guarded,     first == 0};
        if (fused->run(&inner) != GT_REASON_REWRITTEN) return GT_REASON_DEVICE_ERROR;
    }
    int64_t blocks = gt_tiles(job->problem.a.lines, GT_THREADS) * job->problem.b.lines;
    return gt_outcome(gt_launch(task, JOIN, blocks, &join));
}

double gt_parts_seconds(const gt_image *image, const gt_job *job, const gt_path *fused) {
    gt_job parts = gt_parts_job(job, 0, INT64_MAX, NULL);
    gt_cost cost = {2 * image->rates.launch, fused->seconds(image, &parts)};
    gt_add_kernel(&cost, image, 4.0 * (parts.problem.batch + 1) * parts.problem.d_stride, 1);
    return gt_seconds_of(cost);
}
