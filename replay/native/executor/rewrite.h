// Runs one call by a recipe. Live replay, offline replay and `apply` all come through here.
#pragma once
#include "common/job.h"

// Unless the answer is REWRITTEN, PARTLY or SPOILED, nothing of the program's has been changed.
// `guarded` gets the number of outputs sent to the safe path; on a GPU see gt_device_guarded.
gt_reason gt_rewrite(const gt_plan *plan, const gt_recipe *recipe, const gt_call *call,
                     int64_t *guarded);

// The reason, if its outline shows one, why the recipe cannot take the call. Otherwise REWRITTEN.
gt_reason gt_obstacle(const gt_recipe *recipe, const gt_call *call);

// The job that gt_rewrite would make of the call.
gt_job gt_rewritten_job(const gt_recipe *recipe, const gt_call *call);
