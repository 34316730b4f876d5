// Remembers what `profitable` decided for each shape, so that a GPU call needs no lock and no cost
// model the next time. The plan must last as long as the process.
#pragma once
#include "common/plan.h"

// The reason for which a call stays native, REWRITTEN if it may pay, or GT_UNDECIDED if its context
// has yet to load its kernels. The call must be one that gt_call_glance has accepted, or complete.
enum { GT_UNDECIDED = -1 };
int gt_decision(const gt_plan *plan, const gt_recipe *recipe, const gt_call *call);
