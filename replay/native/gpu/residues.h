// The steps of `residues` on a GPU, which its two paths share: all but the products of bytes.
#pragma once
#include "common/residues.h"
#include "cost.h"
#include "path.h"

// A path lists these kernels first, and then its own.
#define GT_RESIDUE_KERNELS                                                                         \
    "gt_residues_scan", "gt_residues_scale", "gt_residues_convert", "gt_residues_convert_complex", \
        "gt_residues_rebuild", "gt_residues_rebuild_complex", "gt_residues_repair"
enum { GT_RESIDUE_KERNEL_COUNT = 7 };

// What a path gets for two panels.
typedef struct {
    gt_residue_product product;
    gt_tile_marks spare;  // zeroed, like `product.unsafe`
    int *sums;            // room for one plane's, unless the path is `tiled`
} gt_panels;

// How a path multiplies.
typedef struct {
    bool tiled;  // whether it takes Hopper's layout, and lines in whole tiles
    // Queues the guard, if the job is bounded, and the products that fill `product.bytes`.
    gt_reason (*multiply)(const gt_task *task, const gt_panels *panels);
} gt_multiplier;

size_t gt_residues_bytes(const gt_job *job, bool tiled);

gt_reason gt_residues_run(const gt_task *task, gt_multiplier multiplier);

// The blocks of a kernel that gives a thread to each word of one plane of `bytes`.
static inline int64_t gt_word_blocks(const gt_residue_product *p) {
    return gt_tiles(p->a_panel.lines, GT_THREADS) * (p->b_panel.lines / 4) * p->members;
}

// The cost of those shared steps, where the safe path has no work.
gt_cost gt_residues_cost(const gt_image *image, const gt_job *job, bool tiled);
