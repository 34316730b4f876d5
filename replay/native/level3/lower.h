// Lowers every operation but gemm to steps, most of which are jobs of gemm or gemmt. Running a
// call, finding what it needs beforehand, and pricing it all walk these same steps.
#pragma once
#include "common/job.h"
#include "kernels/common/level3.h"

typedef enum {
    GT_STEP_JOB,
    GT_STEP_NATIVE,     // the library's own trsm or trmm, on a diagonal block
    GT_STEP_SOLVE,      // our own trsm (solve.h), on a diagonal block
    GT_STEP_FILL_OUT,   // gt_fill_out, on every entry
    GT_STEP_MAKE_REAL,  // gt_make_real, on every entry of the diagonal
} gt_step_kind;

typedef struct {
    gt_step_kind kind;
    const gt_call *call;  // column-major
    const gt_job *job;    // of that call, in a step of that kind
    gt_square square;     // in the last two kinds
} gt_step;

typedef struct {
    const gt_image *image;  // of the GPU, real or emulated, or null
    void *scratch;          // gt_lowering_bytes of it, where the steps are to be run
    bool (*visit)(void *state, const gt_step *step);  // returns false to stop
    void *state;
} gt_walk;

static inline bool gt_is_lowered(const gt_call *call) {
    return call->entry->operation != GT_OPERATION_GEMM;
}

// The memory that the steps share, beside what each job takes for itself.
size_t gt_lowering_bytes(const gt_call *call);

// Visits the steps in order, and returns whether it came to the end. `whole` is the call's job, of
// which only the call and the recipe count. A call with a side must not have arrays of pointers.
bool gt_lower(const gt_job *whole, const gt_walk *walk);
