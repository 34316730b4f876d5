// gpu/profit.h for a call of any operation: one that is lowered takes as long as its steps.
#pragma once
#include "common/job.h"

double gt_call_seconds(const gt_image *image, const gt_job *whole);
gt_reason gt_call_profit(const gt_image *image, const gt_job *whole);
