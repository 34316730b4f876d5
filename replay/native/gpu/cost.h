// What the paths build their estimates of time from. The GPU's rates are in its image.
#pragma once
#include "common/job.h"

// The host queues work while the device runs it, so a job takes as long as the slower of the two.
typedef struct {
    double host, device;
} gt_cost;

static inline double gt_seconds_of(gt_cost cost) {
    return cost.host > cost.device ? cost.host : cost.device;
}

// The share of the memory's rate that our kernels reach when they write D from sums.
#define GT_FINISH_SHARE 0.6

// Adds a kernel of ours that moves so many bytes, at this share of the memory's rate.
void gt_add_kernel(gt_cost *cost, const gt_image *image, double bytes, double share);

// One of the vendor's GEMMs.
typedef struct {
    double m, n, k, batch;
    double a_members, b_members;       // 1 for a factor that the batch shares
    double rate;                       // multiplications and additions of its type, in a second
    double input_bytes, output_bytes;  // for an entry; the latter is doubled where C is read
    bool is_repeated;  // whether the GEMM before it left the same sums in the cache, if they fit
} gt_gemm_size;

// The GEMM of a problem's shape, in this format and with sums of four bytes.
gt_gemm_size gt_gemm_size_of(const gt_image *image, const gt_problem *p, gt_format format);

// Adds the idle share of the last wave, for a kernel of ours that has so many tiles and never cuts
// k.
void gt_fill_last_wave(gt_gemm_size *size, const gt_image *image, double tiles);

void gt_add_gemm(gt_cost *cost, const gt_image *image, gt_gemm_size size);

// Each gives the time of a safe path, for the share of outputs that the recipe's `rejected` says.
// It is an upper bound, as they are taken to spoil as many tiles as they can. In fp32, a tile is
// spoiled by more than `singly` of them.
double gt_fp32_safe_seconds(const gt_image *image, const gt_job *job, int singly);
double gt_fp64_safe_seconds(const gt_image *image, const gt_job *job);

// A kernel of ours that multiplies the operands themselves, in fp64.
double gt_direct_seconds(const gt_image *image, const gt_job *job);

// The call as the program made it. A trial's times count as for `gt_job_seconds`.
double gt_native_seconds(const gt_image *image, const gt_call *call);
