// What the portable fused kernel shares with the executor that launches it.
#pragma once
#include "../common/arguments.h"

enum {
    GT_SM80_TILE = 128,
    GT_SM80_SHARED_BYTES = 96 << 10,  // sm_86, 89 and 120 give a block at most 99 KiB
};

typedef struct {
    gt_product_arguments product;
    const unsigned short *a_slices, *b_slices;  // in panels, with lines padded to whole tiles
} gt_sm80_arguments;
