// Launches Hopper's kernels, for the paths that have them.
#pragma once
#include "kernels/sm90/arguments.h"
#include "path.h"

typedef struct {
    int64_t clusters;
    unsigned cluster, threads, shared_bytes;
    bool waits;  // whether the kernel needs the one before it to have ended when it starts
} gt_sm90_grid;

// Gives product kernels their shared memory. False if the runtime cannot run them.
bool gt_sm90_prepare(const gt_gpu *gpu, void *const *kernels, int count);

bool gt_sm90_launch(const gt_task *task, int kernel, gt_sm90_grid grid, const void *arguments);

// The fused products of fp16 slices, in the order that gt_sm90_multiply takes them.
#define GT_SM90_PRODUCTS "gt_sm90_11", "gt_sm90_12", "gt_sm90_21", "gt_sm90_22", "gt_sm90_wide"
enum { GT_SM90_PRODUCT_COUNT = 5 };

// Whether the job takes the last of them. It depends on the recipe and the shape alone.
bool gt_sm90_is_wide(const gt_job *job);

// Queues the one of those that suits the slices. `first_kernel` is their place in the path's list.
bool gt_sm90_multiply(const gt_task *task, int first_kernel, gt_fused_arguments *x);

// Its time, for a job as this problem of real lines.
double gt_sm90_product_seconds(const gt_image *image, const gt_problem *p, const gt_job *job);
