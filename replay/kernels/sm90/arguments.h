// The arguments and geometry of Hopper's kernels, shared with the executor that launches them.
#pragma once
#include "../common/arguments.h"
#include "../common/residues.h"

enum {
    GT_FUSED_THREADS = 384,
    GT_FUSED_SHARED_BYTES = 193 << 10,
    GT_STRIP = 16,  // lines that a warp splits
    GT_SLICER_WARPS = 8,
    GT_SLICER_DEPTH = 2,  // steps that each holds in its registers
    GT_MAX_CLUSTER = 8,
};

// A factor's slices lie by member, tile, step and slice, as the matrix unit reads them.
typedef struct {
    char *slices;
    gt_line *lines;  // by member, then line, padded to whole tiles
    int count;       // of slices
    int tiles;       // in one member
    int aligned;     // whether the factor may be read 16 bytes at a time
} gt_sliced;

typedef struct {
    gt_product_arguments product;
    gt_sliced a, b;
    int steps;
    int strip_warps;  // the warps of a block that share one strip: a power of two
    int wide;  // 1 if a block takes two tiles side by side, which it sums in the matrix unit alone
    int triangle;                 // the side of D, as gt_problem has it, whose tiles are computed
    unsigned tasks, whole_tasks;  // see Schedule
    unsigned member_tasks;        // those of one member, before any is cut in two
    long long mask_words;
} gt_fused_arguments;

// The products of some steps of k: of the residues, or of the guard's levels.
typedef struct {
    gt_residue_product product;
    int side, planes, first_step, steps;
    gt_tile_marks read;     // if it has marks, only the tiles whose mark is `wanted` are taken
    gt_tile_marks written;  // where the guard marks the tiles that it cannot prove
    int wanted;
} gt_fused_residues;
