// Gives each calling stack an id, and counts its calls.
#pragma once
#include "core/hook.h"
#include "stacks/frames.h"

// Mirrors MAX_LAYERS in tracer/record/layers.py.
enum { GT_MAX_LAYERS = 16 };

typedef struct gt_stack {
    gt_site site;
    struct gt_stack *counted_as;  // itself, or under torch.compile the stack of the user's line
    _Atomic int64_t calls;
    int64_t calls_before[GT_MAX_LAYERS];  // each layer (intercept/layers.h) was added
    _Atomic int64_t spooled;              // where this process wrote it in the spool, or -1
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

// Has every site written again, for a new spool.
void gt_sites_forget_spool(void);

// Sets every stack's `calls_before` for a new layer.
void gt_sites_count_from_here(int depth);
