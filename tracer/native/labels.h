// Names that a program gives to stretches of its own work.
#pragma once
#include <stdint.h>

typedef struct gt_label gt_label;

// Where the label stands in the spool, to which it is written the first time; -1 for none.
static inline int64_t gt_label_spool(gt_label *label) { return (void)label, -1; }
