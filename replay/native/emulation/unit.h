// An emulated GPU: sums on the CPU as that GPU's execution path would sum on its matrix unit.
// A plan asks for one by an image for the CPU.
#pragma once
#include "common/job.h"

typedef struct gt_unit gt_unit;

// Sets `*unit` for the job's recipe, or to null if the CPU's own arithmetic will do. Any answer but
// REWRITTEN is why the call must stay native. After it nothing can fail. Release it with free().
// It uses as many threads as the library that has `sgemm`.
gt_reason gt_unit_open(const gt_plan *plan, const gt_job *job, void *sgemm, gt_unit **unit);

// Whether it takes fp16 subnormals for zero. `unit` may be null.
bool gt_unit_flushes(const gt_unit *unit);

// The problems below are single members of a batch, with k > 0, and all of D is written.

// If a fused kernel would run the recipe, sets D to its weighted sum of the slices' products, and
// returns true. A and B are the first slices, packed, and each is followed by its second.
bool gt_unit_fused(gt_unit *unit, const gt_job *job, const gt_problem *problem);

// D = alpha·A·B + beta·D for two slices, as the library path runs it. The `leading` product of a
// chunked recipe is cut along k.
void gt_unit_gemm(gt_unit *unit, const gt_problem *problem, bool leading);

// D = alpha·A·B + beta·C in fp32, as the safe path's kernel runs it. D must not be C.
void gt_unit_direct(gt_unit *unit, const gt_problem *problem);

// Whether its GPU would multiply the job in parts (common/parts.h). `unit` may be null.
bool gt_unit_cuts_k(const gt_unit *unit, const gt_job *job);
