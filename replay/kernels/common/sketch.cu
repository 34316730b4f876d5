// The kernels that make sketches (sketch.h). A thread takes one item.
#include "arguments.h"
#include "substitution.h"

GT_INLINE long long own_item() { return (long long)blockIdx.x * GT_THREADS + threadIdx.x; }

// In the order of the threads, so that every run gives the same.
GT_INLINE void add_up_block(gt_totals own, gt_totals *to) {
    __shared__ gt_totals all[GT_THREADS];
    all[threadIdx.x] = own;
    __syncthreads();
    if (threadIdx.x) return;
#pragma unroll 8
    for (int i = 1; i < GT_THREADS; i++) gt_add_totals(&own, all[i]);
    *to = own;
}

GT_INLINE void fold(const gt_sketch_step &step, bool is_plain) {
    gt_totals totals = {};
    if (own_item() < step.items) gt_fold(&step, is_plain, own_item(), &totals);
    add_up_block(totals, step.block_totals + blockIdx.x);
}

extern "C" __global__ void __launch_bounds__(256) gt_sketch_fold(gt_sketch_step step) {
    fold(step, false);
}

extern "C" __global__ void __launch_bounds__(256) gt_sketch_plain_fold(gt_sketch_step step) {
    fold(step, true);
}

// One block adds up the totals of a fold's blocks, whose number is `items`.
extern "C" __global__ void __launch_bounds__(256) gt_sketch_totals(gt_sketch_step step) {
    gt_totals totals = {};
    for (long long i = threadIdx.x; i < step.items; i += GT_THREADS)
        gt_add_totals(&totals, step.block_totals[i]);
    if (!threadIdx.x) *step.count = *step.counter;
    add_up_block(totals, step.totals);
}

extern "C" __global__ void __launch_bounds__(256) gt_sketch_combine(gt_sketch_step step) {
    if (own_item() < step.items) gt_combine(&step, own_item());
}

extern "C" __global__ void __launch_bounds__(256) gt_sketch_gather(gt_sketch_step step) {
    if (own_item() < step.items) gt_gather(&step, own_item());
}

extern "C" __global__ void __launch_bounds__(256) gt_sketch_substitute(gt_sketch_step step) {
    if (own_item() < step.items) gt_substitute(&step, own_item());
}
