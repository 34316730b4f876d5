// Counts of what became of the calls, as replay/apply/main.py lays them out.
#pragma once
#include "plan.h"

typedef struct {
    gt_tally_record totals;
    int64_t reasons[GT_REASON_COUNT];
    int64_t rules[];  // and after them, the calls from each sought site
} gt_tally;

static inline size_t gt_tally_bytes(const gt_plan *plan) {
    return sizeof(gt_tally) + (plan->rule_count + plan->sought_count) * sizeof(int64_t);
}
