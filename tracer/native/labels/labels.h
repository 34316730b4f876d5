// Names that a program gives to stretches of its own work. Each thread has its own.
#pragma once
#include <stdint.h>

enum { GT_MAX_RANGES = 32, GT_MAX_LABEL = 512 };

// The interfaces that open ranges. They nest in one label, and each closes only its own.
typedef enum { GT_RANGE_REGION, GT_RANGE_NVTX, GT_RANGE_ROCTX, GT_RANGE_KINDS } gt_range_kind;

// A null or empty name adds nothing to the label, but is still popped.
void gt_range_push(gt_range_kind kind, const char *name);
void gt_range_pop(gt_range_kind kind);

// The thread's open ranges and then `last`, which may be null, joined by slashes. Null if that is
// empty. It is good until the thread asks again.
const char *gt_label_here(const char *last);

// Where the label stands in the spool, to which it is written if need be; -1 for none.
int64_t gt_label_spool(const char *label);

// Has every label written again, for a new spool.
void gt_labels_forget_spool(void);
