// Calls the library's own routine for an operation, in the library that a call went to.
#pragma once
#include "common/job.h"

// Null if the library lacks it. On the CPU it is the Fortran function.
void *gt_routine_of(const gt_call *call);

// Whether a vendor's routines take a strided batch at once, and not member by member.
static inline bool gt_takes_batches(gt_backend vendor) { return vendor == GT_BACKEND_ROCM; }

// Runs a call that is column-major and has no arrays of pointers. A product on a
// triangle, for which few libraries have a routine, goes column by column.
bool gt_run_routine(const gt_call *call);
