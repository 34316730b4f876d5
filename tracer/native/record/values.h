// Puts operand values in the spool, without their padding, and a repeated value once.
//
// Every value is kept until `limit` bytes are stored. After that only each site's first calls are
// captured, over the values of later calls. A record with a hash of 0 announces each overwriting:
// the earlier values that it overlaps are lost.
#pragma once
#include "core/operands.h"

void gt_values_start(int64_t limit);
void gt_values_stop(void);

// Names the call whose values this thread captures next.
void gt_values_begin(const gt_call *call, uint64_t site_id);

// Whether it is known that there is no room for that call's values.
bool gt_values_full(void);

// Returns the value's number in this process, or -1 if it is unused or was not captured. `fill`
// is the part of it that the call touches.
int64_t gt_value_capture(const gt_call *call, const gt_located *operand, gt_fill fill);
