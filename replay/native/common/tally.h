// Counts of what became of the calls, as replay/apply/main.py lays them out.
#pragma once
#include "plan.h"

typedef struct {
    gt_tally_record totals;
    int64_t reasons[GT_REASON_COUNT];
    int64_t rules[];  // and after them, the calls from each sought site
} gt_tally;

// Last come the calls of PyTorch's backward pass, by their rule. The first count is for rule -1.
static inline int64_t *gt_tally_backward(gt_tally *tally, const gt_plan *plan, int rule) {
    return tally->rules + plan->rule_count + plan->sought_count + 1 + rule;
}

static inline size_t gt_tally_bytes(const gt_plan *plan) {
    return sizeof(gt_tally) + (2 * plan->rule_count + plan->sought_count + 1) * sizeof(int64_t);
}
