// An execution path is one way to run a job on a GPU. This is what each provides, and may use.
#pragma once
#include "common/general.h"
#include "context.h"
#include "kernels/common/arguments.h"

// A job at the moment that it is queued. The context is locked.
typedef struct {
    const gt_job *job;
    gt_context *context;
    void *const *kernels;         // in the order of the path's `kernel_names`
    char *scratch;                // as much as its `scratch_bytes` asked for
    unsigned long long *guarded;  // on the device: the count of outputs sent to the safe path
    bool clears_count;            // whether NVIDIA's fused split is to zero that count first
} gt_task;

typedef struct {
    const char *title;  // by which a trial knows it
    // Set for a path that only some GPUs have: those whose row names it as their `fused_path`. Its
    // kernels are in the folder of this name.
    const char *name;
    const char *kernel_names[GT_MAX_KERNELS];
    // Optional. Sets up the loaded kernels, and returns false if the runtime cannot run them.
    bool (*prepare)(const gt_gpu *gpu, void *const *kernels);
    // These three are pure, as they also serve for a GPU that is only emulated or priced.
    bool (*takes)(const gt_image *image, const gt_job *job);
    size_t (*scratch_bytes)(const gt_image *image, const gt_job *job);  // optional
    double (*seconds)(const gt_image *image, const gt_job *job);        // an estimate
    double least_gain;  // optional: the estimated speed-up that `profitable` asks of it
    // Unless the answer is REWRITTEN or SPOILED, nothing of the program's has been changed.
    gt_reason (*run)(const gt_task *task);
    int solve_kernel;  // optional, and not the first: that for the diagonal blocks of trsm
    bool may_capture;  // whether its work may become part of a graph
} gt_path;

// What `scratch_bytes` answers for a job that does not fit the kernels' grids.
#define GT_TOO_LARGE SIZE_MAX

// HIP counts a grid's threads in 32 bits.
enum { GT_MAX_BLOCKS = UINT32_MAX / GT_THREADS };

static inline int64_t gt_round_up(int64_t size, int64_t unit) {
    return gt_tiles(size, unit) * unit;
}

// The next `bytes` of the scratch at `base`, of which `*used` are taken.
static inline void *gt_carve(char *base, size_t *used, size_t bytes) {
    size_t start = *used;
    *used += gt_round_up(bytes, 256);
    return (void *)((uintptr_t)base + start);
}

// The grid of a scan of lines that have k entries.
static inline int64_t gt_scan_tiles(gt_factor x, int64_t k) {
    return gt_tiles(x.lines, gt_scan_lines(x)) * gt_tiles(k, gt_scan_k(x)) * x.members;
}

// The `takes` of the fused paths for fp32.
static inline bool gt_fused_takes(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_fits_two_accumulators(&job->recipe);
}

// A fused path lists its products by the slices of A and of B: 11, 12, 21 and 22.
static inline int gt_product_index(int a_slices, int b_slices) {
    return 2 * (a_slices - 1) + b_slices - 1;
}

// The size of an entry of a slice.
static inline int gt_format_bytes(gt_format format) {
    return format == GT_FORMAT_INT8                               ? 1
           : format == GT_FORMAT_FP16 || format == GT_FORMAT_BF16 ? 2
                                                                  : 4;
}

static inline int64_t gt_output_tiles(const gt_problem *p, int64_t tile) {
    return gt_tiles(p->a.lines, tile) * gt_tiles(p->b.lines, tile) * p->batch;
}

// The grid of the safe path in fp64.
static inline int64_t gt_safe_tiles(const gt_general_problem *g) {
    return gt_tiles(g->a.factor.lines, GT_SAFE_TILE) *
           gt_tiles(gt_real_lines(&g->b), GT_SAFE_TILE) * g->shape.batch;
}

// Lets NVIDIA's kernels have so much dynamic shared memory. False if the GPU has less.
static inline bool gt_allow_shared(const gt_gpu *gpu, void *const *kernels, int count, int bytes) {
    enum { MAX_DYNAMIC_SHARED_BYTES = 8 };
    bool ok = gpu->function_attribute;
    for (int i = 0; ok && i < count; i++)
        ok = !gpu->function_attribute(kernels[i], MAX_DYNAMIC_SHARED_BYTES, bytes);
    return ok;
}

// Queues a kernel with blocks of GT_THREADS on the job's stream.
static inline bool gt_launch_sharing(const gt_task *task, int kernel, int64_t blocks,
                                     unsigned shared_bytes, const void *arguments) {
    const gt_gpu *gpu = task->context->gpu;
    void *parameters[] = {(void *)arguments};
    return gt_gpu_ok(
        gpu, gpu->launch(task->kernels[kernel], blocks, 1, 1, GT_THREADS, 1, 1, shared_bytes,
                         task->job->call->queue.stream, parameters, NULL));
}

static inline bool gt_launch(const gt_task *task, int kernel, int64_t blocks,
                             const void *arguments) {
    return gt_launch_sharing(task, kernel, blocks, 0, arguments);
}

// Queues the clearing of the start of the scratch.
static inline bool gt_clear_scratch(const gt_task *task, size_t bytes) {
    const gt_gpu *gpu = task->context->gpu;
    return gt_gpu_ok(gpu, gpu->fill(task->scratch, 0, bytes / 4, task->job->call->queue.stream));
}

static inline gt_reason gt_outcome(bool ok) {
    return ok ? GT_REASON_REWRITTEN : GT_REASON_DEVICE_ERROR;
}

// The answer for a step that failed after some of D was written.
static inline gt_reason gt_late_failure(const gt_job *job) {
    return gt_job_overwrites_c(job) ? GT_REASON_SPOILED : GT_REASON_DEVICE_ERROR;
}
