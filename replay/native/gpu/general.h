// The steps of complex and fp64 calls and of integer slices, which two paths share: all but the
// products of the slices (kernels/common/general.cu).
#pragma once
#include "cost.h"
#include "path.h"

// A path lists these kernels first, and then its own.
#define GT_GENERAL_KERNELS \
    "gt_general_scan", "gt_general_cut", "gt_general_finish", "gt_general_repair"
enum { GT_GENERAL_KERNEL_COUNT = 4 };

// Where the parts of a job lie in scratch.
typedef struct {
    gt_cut_arguments a, b;
    gt_general_arguments finish;
    gt_line *unscaled;  // zeros, for as many lines as either factor has in Hopper's layout
    size_t zeroed_bytes, bytes;
} gt_general_layout;

// With a null base it gives the sizes. A job with no slices has only its problem. If `tiled`, the
// slices lie as Hopper's fused product reads them.
gt_general_layout gt_general_lay_out(const gt_image *image, const gt_job *job, char *base,
                                     bool tiled);

size_t gt_general_bytes(const gt_image *image, const gt_job *job, bool tiled);

// `multiply` queues the products of the slices, into the layout's sums.
gt_reason gt_general_run(const gt_task *task, bool tiled,
                         gt_reason (*multiply)(const gt_task *, gt_general_layout *));

// Adds the cost of all but those products, where the safe path has no work.
void gt_add_general_steps(gt_cost *cost, const gt_image *image, const gt_job *job,
                          const gt_general_layout *l);
