// What NVIDIA's fused kernels share with each other, and with the executor that launches them.
#pragma once
#include "../common/arguments.h"

enum {
    GT_STRIP = 16,  // lines that a warp splits
    GT_SLICER_WARPS = 8,
    GT_SLICER_DEPTH = 2,      // steps that each holds in its registers
    GT_REPAIRED_SINGLY = 32,  // up to this many outputs of a tile are recomputed one by one
};

// A factor's slices lie by member, tile, step and slice, and a step as its product reads it.
typedef struct {
    char *slices;
    gt_line *lines;  // by member, then line, padded to whole tiles
    int count;       // of slices
    int tiles;       // in one member
    int aligned;     // whether the factor may be read 16 bytes at a time
} gt_sliced;

// A tile's place among those of all the factor's members.
GT_INLINE long long gt_among_members(const gt_factor *x, const gt_sliced *sliced, int member,
                                     int tile) {
    return (x->members > 1) * member * sliced->tiles + tile;
}

typedef struct {
    gt_product_arguments product;
    gt_sliced a, b;
    int steps;
    int strip_warps;       // the warps of a block that share one strip: a power of two
    int clears_count;      // whether the split zeroes the product's count of guarded outputs
    long long mask_words;  // which the portable split zeroes
    // The rest is for Hopper's kernels.
    unsigned ahead;  // the strips that the split prefetches: half of those that it holds at once
    int wide;  // 1 if a block takes two tiles side by side, which it sums in the matrix unit alone
    int triangle;                 // the side of D, as gt_problem has it, whose tiles are computed
    unsigned tasks, whole_tasks;  // see Schedule
    unsigned member_tasks;        // those of one member, before any is cut in two
} gt_fused_arguments;
