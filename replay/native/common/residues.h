// The moduli of a job by `residues`, and their constants (kernels/common/residues.h).
#pragma once
#include "general.h"
#include "kernels/common/residues.h"

typedef struct {
    gt_moduli moduli;
    gt_remainders remainders;
    double product;
} gt_residue_system;

// Whether the job is one by `residues` that has something to multiply.
static inline bool gt_takes_residues(const gt_job *job) {
    return job->recipe.moduli && job->problem.k;
}

// Whether the guard holds each output to the native call's bound.
static inline bool gt_is_bounded(const gt_job *job) { return job->recipe.moduli == GT_MODULI_AUTO; }

// The products of planes of residues, and of levels.
int gt_residue_products(const gt_job *job);
int gt_guard_products(const gt_job *job);

// It depends on the call's type and shape alone, and lasts as long as the process.
const gt_residue_system *gt_system_of(const gt_job *job);

gt_residue_limits gt_limits_of(const gt_job *job);

// A factor as lines of its own elements, which the products of residues take.
static inline gt_cut gt_undoubled(gt_cut cut) {
    cut.doubled = 0;
    return cut;
}
