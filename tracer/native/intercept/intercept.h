// What every wrapper does before and after the library's own function.
#pragma once
#include "layers.h"
#include "record/record.h"

typedef struct {
    bool outermost;
    const gt_layer *layer;  // which it holds, or null
    const gt_gpu *relaxed;  // set if the thread's own `capture_mode` is to be put back
    int capture_mode;
    gt_recording recording;
} gt_visit;

// Returns the call's status, or GT_RUN_NATIVELY if the wrapper is to call `call->real`.
int gt_enter(gt_visit *visit, gt_call *call, const void *caller);
void gt_leave(gt_visit *visit, gt_call *call, int status);
