// Calls the vendor's own GEMM.
#pragma once
#include "rewrite.h"

// In place on D, with fp32 sums. The problem's A and B point to elements of type `inputs`.
bool gt_device_gemm(const gt_blas *blas, void *handle, const gt_problem *problem, gt_dtype inputs);

// The plain BLAS that goes with a call to an Lt library, loaded if need be; or null.
const gt_blas *gt_device_blas_for(const gt_call *call);
