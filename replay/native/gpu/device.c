#include "device.h"

#include "paths.h"
#include "profit.h"
#include "scratch.h"
#include "supply.h"

static gt_reason borrow_for_graph(gt_task *task, size_t bytes) {
    enum { ACTIVE = 1 };
    void *stream = task->job->call->queue.stream;
    int status;
    uint64_t capture;
    if (task->context->gpu->capture_info(stream, &status, &capture, NULL, NULL, NULL) ||
        status != ACTIVE)
        return GT_REASON_CAPTURING;
    // Nobody knows how often a graph runs, so what its guard takes is counted in its scratch.
    size_t with_count = bytes + sizeof *task->guarded;
    if (!(task->scratch = gt_scratch_for_graph(task->context, stream, capture, with_count)))
        return GT_REASON_NO_MEMORY;
    task->guarded = (unsigned long long *)(task->scratch + bytes);
    return GT_REASON_REWRITTEN;
}

gt_reason gt_device_borrow(gt_task *task, size_t bytes) {
    const gt_queue *queue = &task->job->call->queue;
    if (queue->capturing) return borrow_for_graph(task, bytes);
    task->guarded = task->context->counters + gt_counter_index();
    task->scratch = bytes ? gt_scratch_borrow(task->context, queue->stream, bytes) : NULL;
    return bytes && !task->scratch ? GT_REASON_NO_MEMORY : GT_REASON_REWRITTEN;
}

void gt_device_return(const gt_task *task) {
    if (task->scratch && !task->job->call->queue.capturing) gt_scratch_return(task->context);
}

gt_reason gt_device_admit(const gt_image *image, const gt_job *job, size_t *bytes) {
    if (!(image->formats >> job->recipe.format & 1)) return GT_REASON_NO_FORMAT;
    if (gt_output_tiles(&job->problem, GT_TILE) > GT_MAX_BLOCKS) return GT_REASON_TOO_LARGE;
    const gt_path *path = gt_paths[gt_choose_path(image, job)];
    if (gt_has_failed(image, path)) return GT_REASON_FAILED_TRIAL;
    if (job->call->queue.capturing && !path->may_capture) return GT_REASON_CAPTURING;
    *bytes = path->scratch_bytes ? path->scratch_bytes(image, job) : 0;
    return *bytes == GT_TOO_LARGE ? GT_REASON_TOO_LARGE : GT_REASON_REWRITTEN;
}

static gt_reason run(const gt_job *job, gt_context *context) {
    const gt_image *image = context->image;
    if (!image) return GT_REASON_NO_KERNELS;
    size_t bytes;
    gt_reason reason = gt_device_admit(image, job, &bytes);
    if (reason == GT_REASON_REWRITTEN) reason = gt_profit(image, job);
    if (reason != GT_REASON_REWRITTEN) return reason;
    int index = gt_choose_path(image, job);
    const gt_path *path = gt_paths[index];
    gt_task task = {.job = job, .context = context, .kernels = context->kernels[index]};
    if ((reason = gt_device_borrow(&task, bytes)) != GT_REASON_REWRITTEN) return reason;
    reason = path->run(&task);
    gt_device_return(&task);
    if (reason == GT_REASON_REWRITTEN && !gt_needs_no_slices(job))
        gt_context_count_path(gt_is_fused(path));
    return reason;
}

gt_reason gt_device_run(const gt_plan *plan, const gt_job *job) {
    if (job->recipe.only_if_faster && gt_is_too_small_to_pay(job->call)) return GT_REASON_SLOWER;
    gt_context *context = gt_context_lock(plan, &job->call->queue);
    if (!context) return GT_REASON_NO_MEMORY;
    gt_reason reason = run(job, context);
    pthread_mutex_unlock(&context->lock);
    return reason;
}

static bool has_capturing_path(const gt_plan *plan, const gt_job *job) {
    for (const gt_image *image = plan->images; image < plan->images + plan->image_count; image++) {
        if (image->backend == job->call->entry->backend &&
            gt_paths[gt_choose_path(image, job)]->may_capture)
            return true;
    }
    return false;
}

bool gt_device_may_capture(const gt_plan *plan, const gt_job *job) {
    return has_capturing_path(plan, job) || has_capturing_path(gt_supplied(), job);
}

int64_t gt_device_guarded(const gt_plan *plan, const gt_queue *queue) {
    gt_context *context = gt_context_lock(plan, queue);
    if (!context) return -1;
    pthread_mutex_unlock(&context->lock);
    int index = gt_counter_index();
    unsigned long long count, before = context->seen[index];
    if (!context->image || !gt_gpu_read(queue, &count, context->counters + index, sizeof count))
        return -1;
    context->seen[index] = count;
    return count - before;
}
