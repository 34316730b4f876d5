// The split of NVIDIA's fused paths for fp32 (kernels/nvidia/split.cuh).
#pragma once
#include "kernels/nvidia/arguments.h"
#include "path.h"

// The `scratch_bytes` of those paths.
size_t gt_strips_bytes(const gt_image *image, const gt_job *job);

// For the split and the product, but for the fields that only Hopper's has.
gt_fused_arguments gt_strips_arguments(const gt_task *task);

// The split's grid: its teams, and the blocks of each if it may have `most`.
int64_t gt_strip_teams(const gt_fused_arguments *x);
int gt_strip_blocks(int steps, int most);

double gt_strips_seconds(const gt_image *image, const gt_job *job, int most_blocks);
