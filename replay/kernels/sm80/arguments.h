// What the portable fused kernels share with the executor that launches them.
#pragma once
#include "../nvidia/arguments.h"

enum {
    GT_SM80_PANEL_BYTES = GT_FUSED_TILE * GT_PANEL * 2,  // of one slice
    GT_SM80_SHARED_BYTES = 96 << 10,  // sm_86, 89 and 120 give a block at most 99 KiB
};
