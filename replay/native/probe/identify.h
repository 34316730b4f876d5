// Tells which recorded call a call of the re-run is.
#pragma once
#include "inputs.h"

// Takes the call's pin out of its site's pool. A wrong pin would make false edges, so any doubt
// gives null.
gt_pin *gt_take_pin(const gt_board *board, gt_board_pool_record *pool, const gt_call *call,
                    const gt_input inputs[GT_PROBE_INPUTS]);
