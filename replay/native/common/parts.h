// A product with a small output and a long k is cut along k, to keep a GPU busy. The parts run as a
// batch, each with scales and a guard of its own, and are then added in order.
#pragma once
#include "job.h"
#include "kernels/common/arguments.h"

// How many there are. It depends on the shape alone, so every GPU and every run gives the same.
int64_t gt_count_parts(const gt_job *job);

// The batch of at most `most` parts from `first` on, whose bare products go to their places in
// `sums`: by part, column and row. Of a Gram matrix it computes the lower triangle.
gt_job gt_parts_job(const gt_job *job, int64_t first, int64_t most, float *sums);

gt_join_arguments gt_join_of(const gt_job *job, const float *sums);
