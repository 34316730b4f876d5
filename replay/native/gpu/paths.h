// The table of execution paths. Running, pricing and emulating a job all choose from it.
#pragma once
#include "path.h"

extern const gt_path gt_sm90_parts_path, gt_sm90_path, gt_sm90_general_path,
    gt_cdna_path;  // the emulation follows their order of sums
extern const gt_path *const gt_paths[];

// The index of the first path that the GPU has and that takes the job, but for a fused one that
// failed its trial or was slower there on such a shape. There is always one.
int gt_choose_path(const gt_image *image, const gt_job *job);

// The index of a path that the GPU has, that has not failed, and that has a `solve_kernel`; or -1.
int gt_solving_path(const gt_image *image);

// Whether a kernel of ours multiplies the slices, in place of the vendor's GEMM.
bool gt_is_fused(const gt_path *path);

// Whether the path was wrong, crashed or hung in this GPU's trial.
bool gt_has_failed(const gt_image *image, const gt_path *path);

// What that trial measured of the path, on the shape that is nearest to the job's.
gt_nearest gt_timing_of(const gt_image *image, const gt_job *job, const gt_path *path);

// Loads the kernels of every path that the GPU has. Returns the runtime's status, which is not 0
// if the image is for another device.
int gt_load_paths(const gt_image *image, gt_context *context);
