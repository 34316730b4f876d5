// Our own solve with a diagonal block of trsm, which is several times as fast as cuBLAS's.
#pragma once
#include "gpu/context.h"

// Whether the GPU, which is real, emulated or null, has a kernel for this column-major call.
bool gt_can_solve(const gt_image *image, const gt_call *block);

// Queues that kernel. With no context, the CPU computes the same bits.
bool gt_solve(gt_context *context, const gt_call *block);

double gt_solve_seconds(const gt_image *image, const gt_call *block);
