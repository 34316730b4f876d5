// The arguments and geometry of Hopper's kernels, shared with the executor that launches them.
#pragma once
#include "../common/residues.h"
#include "../nvidia/arguments.h"

enum {
    GT_FUSED_THREADS = 384,
    GT_FUSED_SHARED_BYTES = 193 << 10,
    GT_MAX_CLUSTER = 8,
};

// The products of some steps of k: of the residues, or of the guard's levels.
typedef struct {
    gt_residue_product product;
    int side, planes, first_step, steps;
    gt_tile_marks read;     // if it has marks, only the tiles whose mark is `wanted` are taken
    gt_tile_marks written;  // where the guard marks the tiles that it cannot prove
    int wanted;
} gt_fused_residues;
