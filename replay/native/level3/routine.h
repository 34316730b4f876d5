// Calls the library's own routine for an operation, in the library that a call went to.
#pragma once
#include "common/job.h"

// Null if the library lacks it. On the CPU it is the Fortran function.
void *gt_routine_of(const gt_call *call);

// Runs a call that is column-major and has no arrays of pointers. A product on a
// triangle, for which few libraries have a routine, goes column by column.
bool gt_run_routine(const gt_call *call);

// An estimate of its time on a GPU.
double gt_routine_seconds(const gt_image *image, const gt_call *call);
