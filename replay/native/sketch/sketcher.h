// Sketches each recorded call, and hands the results to the recorder as the device finishes them.
#pragma once
#include "common/plan.h"

// Null if it cannot work.
const gt_sketcher *gt_the_sketcher(void);

// From now on it uses this plan's kernels, and stores at most `bytes` of cells.
void gt_sketcher_start(const gt_plan *plan, int64_t bytes);

// Delivers the sketches that are under way in this thread's context, and drops any others.
void gt_sketcher_stop(void);
