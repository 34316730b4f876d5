// The table of execution paths. Running, pricing and emulating a job all choose from it.
#pragma once
#include "path.h"

extern const gt_path gt_parts_path, gt_sm90_path, gt_sm90_general_path,
    gt_cdna_path;  // the emulation follows their order of sums
extern const gt_path *const gt_paths[];

// The index of the first path that the GPU has and that takes the job. There is always one.
int gt_choose_path(const gt_image *image, const gt_job *job);

// Loads the kernels of every path that the GPU has. Returns the runtime's status, which is not 0
// if the image is for another device.
int gt_load_paths(const gt_image *image, gt_context *context);
