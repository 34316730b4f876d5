// Turns arrays of pointers into calls that have none, as the library's routines cannot take blocks
// of such a batch. On a GPU this waits for the stream, to read them.
#pragma once
#include "core/operands.h"

typedef struct {
    gt_entry entry;
    gt_call call;
    int64_t count;  // of calls: one if the members are evenly spaced, and else one for each
    gt_located a, b, d;
} gt_members;

// False if the pointers cannot be read. Either way it is to be closed.
bool gt_members_open(gt_members *members, const gt_call *call);
void gt_members_close(gt_members *members);

// Lasts until the next one is asked for.
const gt_call *gt_members_call(gt_members *members, int64_t index);
