// Gives each calling stack an id, and counts its calls.
#pragma once
#include "frames.h"
#include "hook.h"

typedef struct {
    gt_site site;
    _Atomic int64_t calls;
    _Atomic int64_t spooled;  // where this process wrote it in the spool, or -1
    int count;
    gt_frame frames[];
} gt_stack;

// The calling thread's site, and which of its calls this is. Null if there is no memory.
gt_stack *gt_site_here(int64_t *occurrence);

// Where the site stands in the spool, to which it is written the first time; -1 if it cannot be.
int64_t gt_site_spool(gt_stack *stack);
