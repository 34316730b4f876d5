// Runs the steps of a lowered call, on the CPU or on a GPU.
#pragma once
#include "common/job.h"

// As gt_rewrite. Every job is admitted, and the scratch is taken, before the first step runs.
gt_reason gt_run_lowered(const gt_plan *plan, const gt_job *whole, int64_t *guarded);
