// Estimates a job's time, and decides from that for the `profitable` pass. It goes by the shape and
// times nothing, so a program's results are the same on every run.
#pragma once
#include "common/job.h"

// By the path that would run it, on a GPU whose rates are known. Infinite if it cannot run there.
// Where a trial has timed the GPU it goes by those times, and is NaN if none stands for the job.
double gt_job_seconds(const gt_image *image, const gt_job *job);

// Whether no GPU could gain on so little work. An outlined call will do.
bool gt_is_too_small_to_pay(const gt_call *call);

// REWRITTEN if the job is to run, and else why `profitable` leaves it native. `image` is that of a
// GPU, real or emulated, or null.
typedef double gt_estimate(const gt_image *image, const gt_job *job);
gt_reason gt_profit_by(gt_estimate *seconds, const gt_image *image, const gt_job *job);
static inline gt_reason gt_profit(const gt_image *image, const gt_job *job) {
    return gt_profit_by(gt_job_seconds, image, job);
}
