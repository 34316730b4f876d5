// Gives each calling stack an id, and counts its calls.
#pragma once
#include "core/hook.h"
#include "stacks/frames.h"

typedef struct {
    gt_site site;
    _Atomic int64_t calls;
    _Atomic int64_t spooled;  // where this process wrote it in the spool, or -1
    int count;
    gt_frame frames[];
} gt_stack;

// The calling thread's stack, or null if there is no memory. Sets `site` to the stack's own with
// this call's label, and `occurrence` to which of its calls this is.
//
// Through a function pointer, one stack may reach several entry points. Each opt-in operation then
// has a site of its own, so that it does not shift the occurrences that an older plan names.
gt_stack *gt_stack_here(const gt_entry *entry, gt_site *site, int64_t *occurrence);

// Where the site stands in the spool, to which it is written the first time; -1 if it cannot be.
int64_t gt_site_spool(gt_stack *stack);
