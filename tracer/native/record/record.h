// Writes each finished call to the spool that GEMMTRACE_SPOOL names.
#pragma once
#include "core/operands.h"
#include "sites.h"
#include "timer.h"

typedef struct {
    gt_stack *stack;
    gt_site site;
    int64_t occurrence;
    gt_capture capture;
    int64_t entered_ns, start_ns;
    gt_located a, b, c, d, bias;
    int64_t a_value, b_value, c_value, bias_value;
    gt_timer *timer;
    gt_sketch *sketch;
    gt_note_record note;
} gt_recording;

// Returns whether the settings ask for a recording. They must last until it is stopped.
bool gt_record_start(gt_settings settings);

// Completes the spool, so that another recording may start. No call may be under way.
void gt_record_stop(void);

// Before the call: captures what it reads, and starts its clock. `hook` may be null.
void gt_record_inputs(gt_recording *recording, const gt_call *call, const gt_hook *hook);

// After it.
void gt_record_result(gt_recording *recording, const gt_call *call, int status,
                      const gt_hook *hook);
