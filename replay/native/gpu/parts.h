// A small output with a long k, whose parts (common/parts.h) one of NVIDIA's fused paths
// multiplies. Such a path has a second row for these jobs, with these functions.
#pragma once
#include "path.h"

// That row's first kernel, before those of the fused path.
#define GT_PARTS_KERNEL "gt_join_parts"

bool gt_parts_take(const gt_image *image, const gt_job *job);
size_t gt_parts_bytes(const gt_image *image, const gt_job *job);
gt_reason gt_parts_run(const gt_task *task, const gt_path *fused);
double gt_parts_seconds(const gt_image *image, const gt_job *job, const gt_path *fused);
