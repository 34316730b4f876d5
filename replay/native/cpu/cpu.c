#include "cpu.h"

#include <fenv.h>
#include <math.h>
#include <stdlib.h>

#include "common/parts.h"
#include "common/residues.h"
#include "emulation/unit.h"

enum { SAFE_TILE = 256 };

typedef struct {
    float *a_slices, *b_slices, *sums, *tile, *spare;
    gt_scale *a_scales, *b_scales;
    const gt_cpu_blas *blas;
    gt_unit *unit;  // null unless a GPU is emulated
} workspace;

static float *carve(float **next, int64_t words) { return (*next += words) - words; }

static gt_cpu_scratch *lay_out(const gt_job *job, workspace *w) {
    int64_t m = job->problem.a.lines, n = job->problem.b.lines, k = job->problem.k;
    int64_t tile = gt_at_most(m, SAFE_TILE) * gt_at_most(n, SAFE_TILE);
    double slices = ((double)job->recipe.a_slices * m + (double)job->recipe.b_slices * n) * k;
    gt_cpu_scratch *memory = gt_cpu_take_scratch(slices + (double)m * n + tile + 6 * (m + n));
    if (!memory) return NULL;
    float *next = memory->words;
    w->a_slices = carve(&next, job->recipe.a_slices * m * k);
    w->b_slices = carve(&next, job->recipe.b_slices * n * k);
    w->sums = carve(&next, m * n);
    w->tile = carve(&next, tile);
    w->a_scales = (gt_scale *)carve(&next, 3 * m);
    w->b_scales = (gt_scale *)carve(&next, 3 * n);
    w->spare = next;
    return memory;
}

static void multiply_slices(const gt_job *job, const gt_problem *p, const workspace *w) {
    int64_t m = p->a.lines, n = p->b.lines, k = p->k;
    gt_problem product = {
        .a = gt_factor_packed(p->a, k, w->a_slices),
        .b = gt_factor_packed(p->b, k, w->b_slices),
        .c = w->sums,
        .d = w->sums,
        .d_ld = m,
        .k = k,
        .batch = 1,
    };
    if (w->unit && gt_unit_fused(w->unit, job, &product)) return;
    for (int i = 0; i < job->recipe.count; i++, product.beta = 1) {
        gt_pair pair = job->recipe.pairs[i];
        product.a.data = w->a_slices + pair.a * m * k;
        product.b.data = w->b_slices + pair.b * n * k;
        product.alpha = gt_pair_weight(job, pair);
        if (w->unit) {
            gt_unit_gemm(w->unit, &product, !pair.a && !pair.b);
        } else {
            gt_cpu_native(w->blas, &product);
        }
    }
}

// Undoes the scales of one column. A sum that the guard holds back becomes NaN, which no other
// can then be. Returns how many do.
GT_INLINE int unscale(gt_numerics numerics, float *restrict sums, int64_t m,
                      const gt_scale *restrict a, gt_scale b) {
    int held = 0;
    for (int64_t i = 0; i < m; i++) {
        gt_scale row = {a[i].shift, a[i].doubt, a[i].nonzero};
        int unsafe = numerics.guarded & !gt_is_safe(numerics, sums[i], row, b);
        float product = gt_unscale(sums[i], row, b);
        sums[i] = unsafe ? NAN : product;
        held += unsafe;
    }
    return held;
}

// D = alpha·sums + beta·C, but for the outputs that the guard holds back. Returns their number.
GT_VECTORISED static int64_t finish(gt_numerics numerics, const gt_problem *p, const workspace *w) {
    float alpha = p->alpha, beta = p->beta;
    int64_t total = 0;
    for (int64_t j = 0; j < p->b.lines; j++) {
        int64_t top = gt_first_row(p, j), m = gt_end_row(p, j) - top;
        const float *c = p->c + j * p->c_ld + top;
        float *d = p->d + j * p->d_ld + top, *sums = w->sums + j * p->a.lines + top;
        int held =
            numerics.scaled ? unscale(numerics, sums, m, w->a_scales + top, w->b_scales[j]) : 0;
        bool fma = w->unit && beta != 0;  // as a GPU does
        for (int64_t i = 0; fma && i < m; i++) {
            if (!held || !isnan(sums[i])) d[i] = fmaf(beta, c[i], alpha * sums[i]);
        }
        for (int64_t i = 0; !fma && i < m; i++) {
            if (held && isnan(sums[i])) continue;
            d[i] = beta != 0 ? alpha * sums[i] + beta * c[i] : alpha * sums[i];
        }
        total += held;
    }
    return total;
}

// The safe path is the native call, on the tile's part of the operands.
static void repair_tile(const gt_problem *p, const workspace *w, int64_t top, int64_t left) {
    gt_problem part = *p;
    part.a = gt_some_lines(p->a, top, SAFE_TILE);
    part.b = gt_some_lines(p->b, left, SAFE_TILE);
    part.c += left * p->c_ld + top;
    part.d = w->tile;
    part.d_ld = part.a.lines;
    bool computed = false;
    for (int64_t j = 0; j < part.b.lines; j++) {
        for (int64_t i = 0; i < part.a.lines; i++) {
            if (!gt_is_written(p->side, top + i, left + j)) continue;
            if (!isnan(w->sums[(left + j) * p->a.lines + top + i])) continue;
            if (!computed && w->unit) gt_unit_direct(w->unit, &part);
            if (!computed && !w->unit) gt_cpu_native(w->blas, &part);
            computed = true;
            p->d[(left + j) * p->d_ld + top + i] = w->tile[j * part.d_ld + i];
        }
    }
}

static int64_t refine(const gt_job *job, const gt_problem *p, const workspace *w) {
    gt_numerics numerics = gt_numerics_of(job, gt_unit_flushes(w->unit));
    // NumPy turns floating-point flags into warnings, and the slices raise some that the product
    // does not.
    fenv_t environment;
    feholdexcept(&environment);
    fesetround(FE_TONEAREST);
    gt_cpu_split(numerics, p->a, p->k, job->recipe.a_slices, w->a_slices, w->a_scales, w->spare);
    gt_cpu_split(numerics, p->b, p->k, job->recipe.b_slices, w->b_slices, w->b_scales, w->spare);
    multiply_slices(job, p, w);
    int64_t held = finish(numerics, p, w);
    fesetenv(&environment);
    for (int64_t left = 0; held && left < p->b.lines; left += SAFE_TILE) {
        for (int64_t top = 0; top < p->a.lines; top += SAFE_TILE) repair_tile(p, w, top, left);
    }
    return held;
}

static void scale_c(const gt_problem *p) {
    for (int64_t j = 0; j < p->b.lines; j++) {
        for (int64_t i = gt_first_row(p, j); i < gt_end_row(p, j); i++) {
            p->d[j * p->d_ld + i] = p->beta != 0 ? p->beta * p->c[j * p->c_ld + i] : 0;
        }
    }
}

// As an emulated GPU does it.
static gt_reason run_in_parts(const gt_plan *plan, const gt_job *job, int64_t *guarded) {
    const gt_problem *p = &job->problem;
    float *sums = malloc(gt_count_parts(job) * p->a.lines * p->b.lines * sizeof *sums);
    if (!sums) return GT_REASON_NO_MEMORY;
    gt_job parts = gt_parts_job(job, 0, INT64_MAX, sums);
    gt_join_arguments join = gt_join_of(job, sums);
    int64_t count = 0;
    gt_reason reason = gt_cpu_run(plan, &parts, &count);
    for (int64_t j = 0; reason == GT_REASON_REWRITTEN && j < p->b.lines; j++) {
        for (int64_t i = gt_first_row(p, j); i < gt_end_row(p, j); i++) {
            float sum = fmaf(p->alpha, gt_joined(&join, i, j), 0);
            p->d[j * p->d_ld + i] = p->beta != 0 ? fmaf(p->beta, p->c[j * p->c_ld + i], sum) : sum;
        }
    }
    *guarded += gt_joined_count(&join, count);
    free(sums);
    return reason;
}

gt_reason gt_cpu_run(const gt_plan *plan, const gt_job *job, int64_t *guarded) {
    const gt_problem *problem = &job->problem;
    workspace w = {.blas = gt_cpu_blas_of(job->call)};
    if (!w.blas) return GT_REASON_NO_BLAS;
    if (gt_takes_residues(job)) return gt_cpu_residues(job, w.blas, guarded);
    if (gt_is_general(job)) return gt_cpu_general(plan, job, w.blas, guarded);
    if (problem->k && job->recipe.accumulate == GT_ACCUMULATE_FP64)
        return gt_cpu_fp64(w.blas, problem);
    gt_reason reason = gt_unit_open(plan, job, w.blas->sgemm, &w.unit);
    if (reason != GT_REASON_REWRITTEN) return reason;
    if (gt_unit_cuts_k(w.unit, job)) {
        free(w.unit);
        return run_in_parts(plan, job, guarded);
    }
    gt_cpu_scratch *memory = lay_out(job, &w);
    if (!memory) {
        free(w.unit);
        return GT_REASON_NO_MEMORY;
    }
    for (int64_t member = 0; member < problem->batch; member++) {
        gt_problem p = gt_problem_member(problem, member);
        if (p.k) {
            *guarded += refine(job, &p, &w);
        } else {
            scale_c(&p);
        }
    }
    gt_cpu_keep_scratch(memory);
    free(w.unit);
    return GT_REASON_REWRITTEN;
}
