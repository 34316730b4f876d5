// Sketches the terms of a call, D = alpha·A·B + beta·C + bias, on the call's own device. syr2k and
// her2k have a second product, with A and B swapped. trsm's product is that with A's inverse.
#pragma once
#include "gpu/context.h"
#include "kernels/common/sketch.h"

typedef enum {
    GT_TERM_D,
    GT_TERM_PRODUCT,
    GT_TERM_C,
    GT_TERM_BIAS,
    GT_TERM_SECOND,
    GT_TERMS
} gt_term;
enum { GT_MAX_CELLS = GT_BUCKETS * GT_BUCKETS + GT_SAMPLES };

// What the device writes. On a GPU this is host memory that its kernels can reach.
typedef struct {
    gt_totals totals[GT_TERMS][2];  // of a term's matrix, or of its two factors
    unsigned long long guarded;     // the thread's count of the guard, so far
    double cells[GT_TERMS][GT_MAX_CELLS * 4];
} gt_sketched;

// The layout of the call's sketches, with no view yet.
gt_sketch_step gt_sketch_layout(const gt_call *call);

bool gt_has_term(const gt_call *call, gt_term term);

static inline bool gt_is_product(gt_term term) {
    return term == GT_TERM_PRODUCT || term == GT_TERM_SECOND;
}

// On a GPU this only queues the work, and `context` is locked; on the CPU that is null.
bool gt_sketch_term(const gt_call *call, gt_term term, gt_context *context, gt_sketched *to);
