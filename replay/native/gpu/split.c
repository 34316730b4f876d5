#include "split.h"

enum { SCAN, SPLIT, DIRECT };

static int64_t split_tiles(const gt_split_arguments *x) {
    return gt_tiles(x->padded_lines, GT_TILE) * gt_tiles(x->padded_k, GT_TILE) * x->factor.members;
}

static int64_t scan_tiles(const gt_split_arguments *x) { return gt_scan_tiles(x->factor, x->k); }

static gt_split_arguments split_of(gt_split_layout *l, char *base, gt_factor factor, int count,
                                   int tile) {
    int64_t k = l->product.problem.k;
    return (gt_split_arguments){
        .factor = factor,
        .numerics = l->product.numerics,
        .lines = gt_carve(base, &l->bytes, factor.members * factor.lines * sizeof(gt_line)),
        .k = k,
        .padded_lines = tile ? gt_round_up(factor.lines, tile) : factor.lines,
        .padded_k = gt_round_up(k, tile ? GT_PANEL : 8),
        .count = count,
        .panels = tile > 0,
    };
}

static size_t slice_bytes(const gt_job *job, const gt_split_arguments *x) {
    return x->count * x->factor.members * x->padded_lines * x->padded_k *
           gt_format_bytes(job->recipe.format);
}

gt_split_layout gt_split_lay_out(const gt_image *image, const gt_job *job, char *base, int tile) {
    const gt_problem *p = &job->problem;
    gt_split_layout l = {.product = {.problem = *p, .numerics = gt_numerics_of(job, image->flush)}};
    l.a = split_of(&l, base, p->a, job->recipe.a_slices, tile);
    l.b = split_of(&l, base, p->b, job->recipe.b_slices, tile);
    l.product.a_lines = l.a.lines;
    l.product.b_lines = l.b.lines;
    l.product.mask = gt_carve(
        base, &l.bytes, job->recipe.guarded * gt_output_tiles(p, GT_TILE) * GT_MASK_WORDS * 4);
    l.zeroed_bytes = l.bytes;
    l.a.slices = gt_carve(base, &l.bytes, slice_bytes(job, &l.a));
    l.b.slices = gt_carve(base, &l.bytes, slice_bytes(job, &l.b));
    return l;
}

static bool fits_grid(const gt_split_arguments *x) {
    return split_tiles(x) + scan_tiles(x) <= GT_MAX_BLOCKS;
}

size_t gt_split_scratch_bytes(const gt_split_layout *l) {
    return fits_grid(&l->a) && fits_grid(&l->b) ? l->bytes : GT_TOO_LARGE;
}

static bool split(const gt_task *task, const gt_split_arguments *x) {
    return (!x->numerics.scaled || gt_launch(task, SCAN, scan_tiles(x), x)) &&
           gt_launch(task, SPLIT, split_tiles(x), x);
}

bool gt_split_factors(const gt_task *task, const gt_split_layout *l) {
    return gt_clear_scratch(task, l->zeroed_bytes) && split(task, &l->a) && split(task, &l->b);
}

gt_reason gt_repair(const gt_task *task, gt_product_arguments product) {
    if (!task->job->recipe.guarded) return GT_REASON_REWRITTEN;
    product.guarded = task->guarded;
    bool ok = gt_launch(task, DIRECT, gt_output_tiles(&product.problem, GT_TILE), &product);
    return ok ? GT_REASON_REWRITTEN : gt_late_failure(task->job);
}

static void add_split(gt_cost *cost, const gt_image *image, const gt_job *job,
                      const gt_split_arguments *x) {
    double factor_bytes = 4.0 * x->factor.members * x->factor.lines * x->k;
    if (x->numerics.scaled) gt_add_kernel(cost, image, factor_bytes, 1);
    gt_add_kernel(cost, image, factor_bytes + slice_bytes(job, x), 1);
}

gt_cost gt_split_cost(const gt_image *image, const gt_job *job, const gt_split_layout *l) {
    gt_cost cost = {0};
    gt_add_kernel(&cost, image, l->zeroed_bytes, 1);
    add_split(&cost, image, job, &l->a);
    add_split(&cost, image, job, &l->b);
    if (job->recipe.guarded) gt_add_kernel(&cost, image, l->zeroed_bytes, 1);
    cost.device += gt_fp32_safe_seconds(image, job, 0);
    return cost;
}
