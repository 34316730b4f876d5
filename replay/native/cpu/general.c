// Complex and fp64 calls and integer slices on the CPU. Every slice is held in fp32, along k.
#include <fenv.h>
#include <stdlib.h>

#include "common/general.h"
#include "cpu.h"
#include "emulation/unit.h"

typedef struct {
    const gt_job *job;
    gt_general_problem g;
    gt_numerics numerics;
    const gt_cpu_blas *blas;
    gt_unit *unit;
    int64_t m, n, k;  // of the real product
    bool directly;    // whether every output takes the safe path
    gt_sums sums;
    gt_wide_scale *a_scales, *b_scales;
    double *rest, *room;
    float *a_slices, *b_slices, *last, *narrowed;
    bool *held;  // by column and row
} workspace;

// Called with a null base to learn the size in bytes, and again with the memory.
static double lay_out(workspace *w, char *base) {
    double used = 0, m = w->m, n = w->n, k = w->k, sliced = !w->directly;
    w->a_scales = gt_cpu_carve(base, &used, m * sizeof(gt_wide_scale));
    w->b_scales = gt_cpu_carve(base, &used, n * sizeof(gt_wide_scale));
    w->rest = gt_cpu_carve(base, &used, k * sizeof(double));
    w->narrowed = gt_cpu_carve(base, &used, k * sizeof(float));
    w->a_slices = gt_cpu_carve(base, &used, sliced * w->g.a.count * m * k * sizeof(float));
    w->b_slices = gt_cpu_carve(base, &used, sliced * w->g.b.count * n * k * sizeof(float));
    w->sums.last = w->last = gt_cpu_carve(base, &used, sliced * m * n * sizeof(float));
    w->sums.joined =
        gt_cpu_carve(base, &used, gt_needs_joining(w->job, w->k, false) * m * n * sizeof(double));
    w->held = gt_cpu_carve(base, &used, m * n * sizeof(bool));
    w->room = gt_cpu_carve(base, &used, gt_cpu_repair_bytes(&w->g));
    return used;
}

// Cuts the line in `w->rest` into slices that lie `apart`.
GT_VECTORISED static gt_wide_scale cut_line(const workspace *w, gt_cut x, float *restrict slice,
                                            int64_t apart) {
    double *restrict rest = w->rest;
    gt_wide_line line = {0, 0};
    for (int64_t l = 0; l < x.k; l++) {
        unsigned long long magnitude = gt_wide_magnitude(rest[l]);
        line.largest = magnitude > line.largest ? magnitude : line.largest;
    }
    double scale = 1 / gt_line_unit(&x, line.largest);
    for (int64_t l = 0; l < x.k; l++) {
        line.tiny += gt_is_wide_tiny(&x, rest[l], rest[l] * scale);
        rest[l] *= scale;
    }
    for (int s = 0; s < x.count; s++, slice += apart) {
        if (x.integer) {
            for (int64_t l = 0; l < x.k; l++) slice[l] = gt_digit(&x, rest[l]);
        } else {
            for (int64_t l = 0; l < x.k; l++) w->narrowed[l] = rest[l];
            gt_cpu_round(w->numerics, w->narrowed, slice, x.k);
        }
        for (int64_t l = 0; l < x.k; l++) rest[l] = (rest[l] - slice[l]) * x.lift;
    }
    return gt_wide_scale_of(&x, line);
}

static void cut(const workspace *w, const gt_cut *x, int64_t member, float *slices,
                gt_wide_scale *scales) {
    if (member && x->factor.members == 1) return;
    for (int64_t line = 0; line < gt_real_lines(x); line++) {
        gt_cpu_load_line(*x, member, line, w->rest);
        scales[line] = cut_line(w, *x, slices + line * x->k, gt_real_lines(x) * x->k);
    }
}

static bool multiply(void *state, gt_pair pair, int64_t first, int64_t k, float alpha, float beta) {
    const workspace *w = state;
    gt_problem p =
        gt_product_of_lines(w->a_slices + pair.a * w->m * w->k + first, w->m,
                            w->b_slices + pair.b * w->n * w->k + first, w->n, w->k, w->last);
    p.k = k;
    p.alpha = alpha;
    p.beta = beta;
    if (w->unit && !gt_is_exact(w->job)) {
        gt_unit_gemm(w->unit, &p, !pair.a && !pair.b);
    } else {
        gt_cpu_native(w->blas, &p);
    }
    return true;
}

GT_VECTORISED static bool join(void *state, const gt_sums *sums) {
    (void)state;
    gt_sums fixed = *sums;
    for (int64_t at = 0; at < fixed.size; at++) fixed.joined[at] = gt_sum_at(&fixed, at);
    return true;
}

// Writes the outputs that the guard keeps, and marks the others. Returns their number.
GT_WITH_FMA static int64_t finish(const workspace *w, int64_t member) {
    const gt_general_problem g = w->g;
    int64_t total = 0;
    for (int64_t column = 0; column < w->n; column += 1 + g.b.doubled) {
        int64_t j = column >> g.b.doubled;
        for (int64_t i = gt_first_row(&g.shape, j); i < gt_end_row(&g.shape, j); i++) {
            int64_t at = column * w->m + i;
            double re = gt_sum_at(&w->sums, at),
                   im = g.b.doubled ? gt_sum_at(&w->sums, at + w->m) : 0;
            gt_wide_scale a = w->a_scales[i], b = w->b_scales[column];
            bool is_safe = gt_is_wide_safe(&g, re, im, a, b);
            total += w->held[j * w->m + i] = !is_safe;
            if (is_safe)
                gt_general_store(&g, member, i, j, gt_wide_unscale(re, a, b),
                                 gt_wide_unscale(im, a, b));
        }
    }
    return total;
}

static int64_t run_member(workspace *w, int64_t member) {
    int64_t held = 0;
    if (!w->directly) {
        cut(w, &w->g.a, member, w->a_slices, w->a_scales);
        cut(w, &w->g.b, member, w->b_slices, w->b_scales);
        gt_problem product =
            gt_product_of_lines(w->a_slices, w->m, w->b_slices, w->n, w->k, w->last);
        w->sums.weight = 1;
        if (!w->unit || !gt_unit_fused(w->unit, w->job, &product))
            gt_sum_pairs(w->job, &(gt_summer){multiply, join, w, w->k, w->k}, &w->sums);
        held = finish(w, member);
    }
    if (held || w->directly)
        gt_cpu_repair(&w->g, w->unit ? NULL : w->blas, member, w->directly ? NULL : w->held,
                      w->room);
    return held;
}

gt_reason gt_cpu_general(const gt_plan *plan, const gt_job *job, const gt_cpu_blas *blas,
                         int64_t *guarded) {
    workspace w = {.job = job, .blas = blas};
    if (!blas->dgemm) return GT_REASON_NO_DGEMM;
    gt_reason reason = gt_unit_open(plan, job, blas->sgemm, &w.unit);
    if (reason != GT_REASON_REWRITTEN) return reason;
    // NumPy turns floating-point flags into warnings, and the slices raise some that the product
    // does not.
    fenv_t environment;
    feholdexcept(&environment);
    fesetround(FE_TONEAREST);
    w.numerics = gt_numerics_of(job, gt_unit_flushes(w.unit));
    w.g = gt_general_problem_of(job, w.numerics);
    w.m = gt_real_lines(&w.g.a);
    w.n = gt_real_lines(&w.g.b);
    w.k = w.g.a.k;
    w.directly = gt_needs_no_slices(job);
    gt_cpu_scratch *memory = gt_cpu_take_scratch(lay_out(&w, NULL) / sizeof(float));
    if (memory) {
        lay_out(&w, (char *)memory->words);
        w.sums.size = w.m * w.n;
        for (int64_t member = 0; member < job->problem.batch; member++)
            *guarded += run_member(&w, member);
        gt_cpu_keep_scratch(memory);
    }
    fesetenv(&environment);
    free(w.unit);
    return memory ? GT_REASON_REWRITTEN : GT_REASON_NO_MEMORY;
}
