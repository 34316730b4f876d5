// A call and its recipe, in the one form that every back end takes.
#pragma once
#include "kernels/common/arithmetic.h"
#include "plan.h"

// The problem is column-major, and the recipe's operands are swapped with the problem's.
typedef struct {
    const gt_call *call;
    gt_problem problem;
    gt_recipe recipe;
    int64_t all_parts;     // how many there are, if its members are some of a job's (parts.h)
    size_t other_scratch;  // what the call holds beside this job's own, under the same cap
} gt_job;

gt_job gt_job_of(const gt_recipe *recipe, const gt_call *call);

static inline int64_t gt_at_most(int64_t value, int64_t limit) {
    return value < limit ? value : limit;
}

// The factor's lines from `first` on, but no more than `most`.
static inline gt_factor gt_some_lines(gt_factor x, int64_t first, int64_t most) {
    x.data += first * (x.along_k ? x.ld : 1);
    x.lines = gt_at_most(x.lines - first, most);
    return x;
}

// What a column-major GEMM must apply to each factor as it is stored.
static inline gt_op gt_op_of_a(const gt_problem *p) { return p->a.along_k ? GT_OP_T : GT_OP_N; }
static inline gt_op gt_op_of_b(const gt_problem *p) { return p->b.along_k ? GT_OP_N : GT_OP_T; }

// Whether the lines of B are those of A, and are split alike, as in a Gram matrix or syrk.
static inline bool gt_has_one_factor(const gt_job *job) {
    gt_factor a = job->problem.a, b = job->problem.b;
    return a.data && a.data == b.data && a.lines == b.lines && a.ld == b.ld &&
           a.stride == b.stride && a.members == b.members && a.along_k == b.along_k &&
           job->recipe.a_slices == job->recipe.b_slices;
}

// Whether the call cannot be run again once some of D is written.
static inline bool gt_job_overwrites_c(const gt_job *job) {
    return job->call->beta != 0 && (job->problem.c == job->problem.d || job->problem.indirect);
}

// Whether the products are of fp16 slices, and of two sizes at most: the leading one, and those
// with one residual. A fused kernel has an accumulator for each size.
static inline bool gt_fits_two_accumulators(const gt_recipe *recipe) {
    return recipe->format == GT_FORMAT_FP16 && !recipe->integers &&
           recipe->accumulate == GT_ACCUMULATE_CHUNKED &&
           recipe->pairs[0].a + recipe->pairs[0].b <= 1;
}

gt_numerics gt_numerics_of(const gt_job *job, bool flush);

// What the product of two slices is multiplied by before it joins the sum.
float gt_pair_weight(const gt_job *job, gt_pair pair);

// The most of k that the library may sum at once for a chunked recipe's leading product.
int64_t gt_chunk_of(const gt_image *image, const gt_recipe *recipe);
