// `residues` on the CPU. The program's sgemm multiplies the bytes, in runs that it sums exactly.
#include "common/residues.h"

#include <fenv.h>
#include <string.h>

#include "cpu.h"

typedef struct {
    gt_cut cut;
    int64_t count;  // of lines
    gt_residue_line *lines;
    unsigned long long *integers;  // biased, by part, line and k
    unsigned char *levels;         // likewise
    float *plane;                  // the one that is being multiplied
} factor;

typedef struct {
    const gt_job *job;
    const gt_cpu_blas *blas;
    const gt_residue_system *system;
    gt_general_problem g;
    factor a, b;
    int64_t k, outputs;
    int is_complex;
    double *line, *room;
    float *last;
    int *sums;
    unsigned char *bytes;  // by plane, column and row
    bool *held;
} workspace;

// Called with a null base to learn the size in bytes, and again with the memory.
static double lay_out(workspace *w, char *base) {
    double used = 0, parts = 1 + w->is_complex, outputs = (double)w->a.count * w->b.count;
    for (factor *x = &w->a; x; x = x == &w->a ? &w->b : NULL) {
        double entries = (double)x->count * w->k;
        x->lines = gt_cpu_carve(base, &used, x->count * sizeof *x->lines);
        x->integers = gt_cpu_carve(base, &used, parts * entries * sizeof *x->integers);
        x->levels = gt_cpu_carve(base, &used, parts * entries);
        x->plane = gt_cpu_carve(base, &used, entries * sizeof *x->plane);
    }
    w->line = gt_cpu_carve(base, &used, parts * w->k * sizeof *w->line);
    w->room = gt_cpu_carve(base, &used, gt_cpu_repair_bytes(&w->g));
    w->last = gt_cpu_carve(base, &used, outputs * sizeof *w->last);
    w->sums = gt_cpu_carve(base, &used, outputs * sizeof *w->sums);
    w->bytes = gt_cpu_carve(base, &used, outputs * gt_planes(&w->system->moduli, w->is_complex));
    w->held = gt_cpu_carve(base, &used, outputs * sizeof *w->held);
    return used;
}

GT_INLINE gt_norms norms_of(const double *line, int64_t count, int is_complex) {
    gt_norms norms = {0};
    for (int64_t first = 0; first < count; first += GT_NORM_SPAN) {
        gt_norms span = {0};
        for (int way = 0; way < GT_NORM_WAYS; way++) {
            double squares = 0, mass = 0;
            for (int64_t l = first + way; l < gt_at_most(first + GT_NORM_SPAN, count);
                 l += GT_NORM_WAYS)
                squares = fma(line[l], line[l], squares), mass += fabs(line[l]);
            gt_add_way(&span, is_complex, way, squares, mass);
        }
        gt_add_span(&norms, span);
    }
    return norms;
}

GT_WITH_FMA static void scale(const workspace *w, const factor *x, int64_t member) {
    if (member && x->cut.factor.members == 1) return;
    gt_residue_limits limits = gt_limits_of(w->job);
    int64_t k = w->k;
    for (int64_t i = 0; i < x->count; i++) {
        gt_cpu_load_line(x->cut, member, i, w->line);
        gt_residue_line line = x->lines[i] =
            gt_residue_line_of(limits, k, norms_of(w->line, x->cut.k, w->is_complex));
        for (int part = 0; part <= w->is_complex; part++) {
            unsigned long long *restrict integers = x->integers + (part * x->count + i) * k;
            unsigned char *restrict levels = x->levels + (part * x->count + i) * k;
            for (int64_t l = 0; l < k; l++) {
                double scaled =
                    line.scale != 0 ? line.scale * w->line[(l << w->is_complex) + part] : 0;
                integers[l] = gt_biased_integer(scaled);
                levels[l] = gt_level(scaled, line.levels[part]);
            }
        }
    }
}

GT_VECTORISED static void take_levels(const workspace *w, const factor *x, int part) {
    int64_t size = x->count * w->k;
    const unsigned char *restrict levels = x->levels + part * size;
    float *restrict plane = x->plane;
    for (int64_t at = 0; at < size; at++) plane[at] = levels[at];
}

// `sign` is that of the imaginary part in this plane, and 0 for a real call.
GT_VECTORISED static void take_residues(const workspace *w, const factor *x, gt_modulus p,
                                        int sign) {
    int64_t size = x->count * w->k;
    const unsigned long long *restrict re = x->integers, *restrict im = re + size;
    float *restrict plane = x->plane;
    for (int64_t at = 0; !sign && at < size; at++)
        plane[at] = (int)gt_reduce(&p, gt_fold(&p, 0, re[at])) - GT_RESIDUE_OFFSET;
    for (int64_t at = 0; sign && at < size; at++)
        plane[at] = (int)gt_reduce(&p, gt_fold(&p, 0, re[at]) + sign * gt_fold(&p, 1, im[at])) -
                    GT_RESIDUE_OFFSET;
}

// The sums of the two planes' products, over at most GT_RESIDUE_TERMS from `first` on.
GT_VECTORISED static void multiply(const workspace *w, int64_t first) {
    int64_t end = gt_at_most(first + GT_RESIDUE_TERMS, w->k), outputs = w->outputs;
    int *restrict sums = w->sums;
    const float *restrict last = w->last;
    memset(sums, 0, outputs * sizeof *sums);
    for (; first < end; first += GT_FP32_TERMS) {
        gt_problem p = gt_product_of_lines(w->a.plane + first, w->a.count, w->b.plane + first,
                                           w->b.count, w->k, w->last);
        p.k = gt_at_most(end - first, GT_FP32_TERMS);
        gt_cpu_native(w->blas, &p);
        for (int64_t at = 0; at < outputs; at++) sums[at] += (int)last[at];
    }
}

// Holds back the whole tile of an output, and returns how many that are.
static int64_t hold_tile(const workspace *w, int64_t i, int64_t j) {
    int64_t top = i & -GT_GUARD_TILE, left = j & -GT_GUARD_TILE, count = 0;
    for (j = left; j < gt_at_most(left + GT_GUARD_TILE, w->b.count); j++) {
        for (i = top; i < gt_at_most(top + GT_GUARD_TILE, w->a.count); i++) {
            w->held[j * w->a.count + i] = true;
            count += gt_is_written(w->g.shape.side, i, j);
        }
    }
    return count;
}

// Marks the outputs that the safe path takes, and returns their number.
static int64_t guard(const workspace *w) {
    bool bounded = gt_is_bounded(w->job);
    int64_t count = 0;
    memset(w->held, 0, w->outputs);
    for (int parts = 0; parts < (bounded ? gt_guard_products(w->job) : 1); parts++) {
        if (bounded)
            take_levels(w, &w->a, parts / 2), take_levels(w, &w->b, parts % 2), multiply(w, 0);
        for (int64_t j = 0, at = 0; j < w->b.count; j++) {
            for (int64_t i = 0; i < w->a.count; i++, at++) {
                const gt_residue_line *a = &w->a.lines[i], *b = &w->b.lines[j];
                bool is_safe = a->scale != 0 && b->scale != 0 &&
                               (!bounded || gt_is_proven(w->sums[at], a->needs[parts / 2],
                                                         b->needs[parts % 2]));
                if (!is_safe && !w->held[at]) count += hold_tile(w, i, j);
            }
        }
    }
    return count;
}

GT_VECTORISED static void multiply_plane(const workspace *w, int plane) {
    gt_modulus p = w->system->moduli.moduli[plane >> w->is_complex];
    int sign = w->is_complex ? 1 - plane % 2 * 2 : 0;
    int64_t outputs = w->outputs;
    unsigned char *restrict bytes = w->bytes + plane * outputs;
    take_residues(w, &w->a, p, sign);
    take_residues(w, &w->b, p, sign);
    memset(bytes, GT_RESIDUE_OFFSET, outputs);
    for (int64_t first = 0; first < w->k; first += GT_RESIDUE_TERMS) {
        multiply(w, first);
        const int *sums = w->sums;
        for (int64_t at = 0; at < outputs; at++)
            bytes[at] = gt_reduce(&p, sums[at] + gt_carried(&p, bytes[at]));
    }
}

GT_WITH_FMA static void rebuild(const workspace *w, int64_t member) {
    const gt_remainders *r = &w->system->remainders;
    for (int64_t j = 0; j < w->b.count; j++) {
        for (int64_t i = gt_first_row(&w->g.shape, j); i < gt_end_row(&w->g.shape, j); i++) {
            int64_t at = j * w->a.count + i;
            if (w->held[at]) continue;
            double limbs[2][GT_LIMBS] = {0}, a = w->a.lines[i].unit, b = w->b.lines[j].unit;
            for (int index = 0; index < w->system->moduli.count; index++) {
                const unsigned char *byte = w->bytes + (index << w->is_complex) * w->outputs + at;
                gt_add_residue(limbs, r->weights[index], w->is_complex, *byte,
                               byte[w->is_complex * w->outputs]);
            }
            gt_general_store(&w->g, member, i, j, gt_rebuild(r, limbs[0], a, b),
                             w->is_complex ? gt_rebuild(r, limbs[1], a, b) : 0);
        }
    }
}

static int64_t run_member(const workspace *w, int64_t member) {
    scale(w, &w->a, member);
    scale(w, &w->b, member);
    int64_t held = guard(w);
    if (memchr(w->held, false, w->outputs)) {
        for (int plane = 0; plane < gt_planes(&w->system->moduli, w->is_complex); plane++)
            multiply_plane(w, plane);
        rebuild(w, member);
    }
    if (held) gt_cpu_repair(&w->g, NULL, member, w->held, w->room);
    return held;
}

gt_reason gt_cpu_residues(const gt_job *job, const gt_cpu_blas *blas, int64_t *guarded) {
    if (job->problem.k > GT_RESIDUE_MOST_K) return GT_REASON_TOO_LARGE;
    // NumPy turns floating-point flags into warnings, and we raise some that the product does not.
    fenv_t environment;
    feholdexcept(&environment);
    fesetround(FE_TONEAREST);
    workspace w = {job, blas, gt_system_of(job),
                   .g = gt_general_problem_of(job, gt_numerics_of(job, false))};
    w.a = (factor){.cut = w.g.a, .count = w.g.a.factor.lines};
    w.b = (factor){.cut = gt_undoubled(w.g.b), .count = w.g.b.factor.lines};
    w.k = job->problem.k;
    w.outputs = w.a.count * w.b.count;
    w.is_complex = w.g.a.element.is_complex;
    gt_cpu_scratch *memory = gt_cpu_take_scratch(lay_out(&w, NULL) / sizeof(float));
    if (memory) {
        lay_out(&w, (char *)memory->words);
        for (int64_t member = 0; member < job->problem.batch; member++)
            *guarded += run_member(&w, member);
        gt_cpu_keep_scratch(memory);
    }
    fesetenv(&environment);
    return memory ? GT_REASON_REWRITTEN : GT_REASON_NO_MEMORY;
}
