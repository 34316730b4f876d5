// How each GPU's matrix unit adds products to its accumulator. docs/arithmetic.md states the rules.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "arithmetic.h"

enum { GT_UNIT_LINES = 64, GT_UNIT_K = 16 };

// The accumulators for up to GT_UNIT_LINES lines of each factor, by B's line and then A's.
typedef float gt_unit_sums[GT_UNIT_LINES][GT_UNIT_LINES];

// A block of one factor, by k and then by line. Doubles hold any product of two entries exactly.
typedef struct {
    _Alignas(64) double values[GT_UNIT_K][GT_UNIT_LINES];
    double binades[GT_UNIT_K][GT_UNIT_LINES];  // 2^exponent of each value, or 0 for zero
} gt_unit_panel;

typedef enum {
    GT_MODEL_NONE,
    GT_MODEL_FMA,  // ordinary fp32, one fused multiply-add at a time
    // The number is how many products join the accumulator at once.
    GT_MODEL_HOPPER_16,
    GT_MODEL_HOPPER_8,
    GT_MODEL_MI100_4,
    GT_MODEL_MI100_2,
    GT_MODEL_MI200_4,
    GT_MODEL_MI300_8,
    GT_MODEL_MI300_4,
} gt_model;

// One run of a matrix unit along k.
typedef struct {
    gt_model model;
    float lowest_normal;  // of the entries' format
    gt_factor a, b;       // at most GT_UNIT_LINES lines each
    int64_t first, end;   // along k
} gt_unit_run;

// Adds the run's products to `sums`, whose entries past the factors' lines mean nothing. The
// thread must be in the default floating-point mode. `panels` is scratch.
void gt_unit_add(const gt_unit_run *run, gt_unit_sums sums, gt_unit_panel panels[2]);
