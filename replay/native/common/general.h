// Complex and fp64 calls and integer slices, as far as the back ends share them
// (kernels/common/general.h).
#pragma once
#include "job.h"
#include "kernels/common/general.h"

// Products of two bytes are at most 2^14. These many stay exact in an fp32 sum, and short of
// overflow in an int32 one.
enum { GT_FP32_TERMS = 1 << 10, GT_INT32_TERMS = (1 << 17) - 64 };

gt_element gt_element_of(gt_dtype type);

// Whether the job needs that arithmetic.
bool gt_is_general(const gt_job *job);

// The recipe that stands for this one on an fp64 or complex128 call.
gt_recipe gt_recipe_for_fp64(const gt_recipe *recipe);

gt_general_problem gt_general_problem_of(const gt_job *job, gt_numerics numerics);

// Whether it has no product, or is the floor's: both are left to the safe path, which is in fp64.
static inline bool gt_needs_no_slices(const gt_job *job) {
    return !job->problem.k || job->recipe.accumulate == GT_ACCUMULATE_FP64;
}

// Whether the products of slices are integers, and are summed with no rounding.
static inline bool gt_is_exact(const gt_job *job) {
    return job->recipe.integers == GT_INTEGERS_BOTH;
}

// How a back end sums products of slices. Both functions return false if they fail.
typedef struct {
    // last = alpha·(entries `first` to `first + k` of this pair's slices) + beta·last
    bool (*multiply)(void *state, gt_pair pair, int64_t first, int64_t k, float alpha, float beta);
    // joined = the sum that `sums` now stands for
    bool (*join)(void *state, const gt_sums *sums);
    void *state;
    int64_t k, chunk;  // the length of the slices, and the most that the unit may sum at once
} gt_summer;

// Multiplies every pair, and sets the weight of `sums` and whether anything was joined.
bool gt_sum_pairs(const gt_job *job, const gt_summer *summer, gt_sums *sums);

// Whether that will join anything.
bool gt_needs_joining(const gt_job *job, int64_t k, bool is_int32);
