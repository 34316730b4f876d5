#include "general.h"

enum { SCAN, CUT, FINISH, REPAIR };

// cuBLAS takes int8 only with leading dimensions that are multiples of 4, and uses its matrix
// units at their best with multiples of 16.
enum { LINE_MULTIPLE = 4, K_MULTIPLE = 16 };

static int64_t finish_blocks(const gt_general_problem *g) {
    return gt_tiles(g->a.factor.lines, GT_THREADS) *
           gt_tiles(gt_real_lines(&g->b), GT_FINISH_COLUMNS) * g->shape.batch;
}

static int64_t cut_tiles(const gt_cut_arguments *x) {
    return gt_tiles(x->padded_lines, GT_TILE) * gt_tiles(x->padded_k, GT_CUT_DEPTH) *
           x->cut.factor.members;
}

static gt_cut_arguments cut_of(gt_general_layout *l, char *base, gt_cut cut, gt_format format,
                               bool tiled) {
    size_t bytes = cut.factor.members * cut.factor.lines * sizeof(gt_wide_line);
    return (gt_cut_arguments){
        .cut = cut,
        .lines = gt_carve(base, &l->bytes, bytes),
        .padded_lines =
            gt_round_up(gt_real_lines(&cut), tiled ? GT_FUSED_TILE << cut.doubled : LINE_MULTIPLE),
        .padded_k = gt_round_up(cut.k, tiled ? GT_TILE : K_MULTIPLE),
        .bytes = gt_format_bytes(format),
        .tiled = tiled};
}

static size_t slice_bytes(const gt_cut_arguments *x) {
    return x->cut.count * x->cut.factor.members * x->padded_lines * x->padded_k * x->bytes;
}

gt_general_layout gt_general_lay_out(const gt_image *image, const gt_job *job, char *base,
                                     bool tiled) {
    gt_general_layout l = {.finish.problem =
                               gt_general_problem_of(job, gt_numerics_of(job, image->flush))};
    if (gt_needs_no_slices(job)) return l;
    const gt_general_problem *g = &l.finish.problem;
    l.a = cut_of(&l, base, g->a, job->recipe.format, tiled);
    l.b = cut_of(&l, base, g->b, job->recipe.format, tiled);
    l.finish.marks = gt_carve(base, &l.bytes, gt_safe_tiles(g));
    int64_t lines =
        fmax(l.a.padded_lines * g->a.factor.members, l.b.padded_lines * g->b.factor.members);
    l.unscaled = gt_carve(base, &l.bytes, tiled * lines * sizeof(gt_line));
    l.zeroed_bytes = l.bytes;
    l.a.slices = gt_carve(base, &l.bytes, slice_bytes(&l.a));
    l.b.slices = gt_carve(base, &l.bytes, slice_bytes(&l.b));
    gt_sums sums = {.is_int32 = job->recipe.format == GT_FORMAT_INT8,
                    .ld = l.a.padded_lines,
                    .stride = l.a.padded_lines * l.b.padded_lines};
    sums.size = sums.stride * g->shape.batch;
    sums.last = gt_carve(base, &l.bytes, sums.size * 4);
    sums.joined = gt_carve(base, &l.bytes,
                           gt_needs_joining(job, l.a.padded_k, sums.is_int32) * sums.size * 8);
    l.finish.sums = sums;
    l.finish.a_lines = l.a.lines;
    l.finish.b_lines = l.b.lines;
    return l;
}

static bool fits_grid(const gt_cut_arguments *x) {
    return cut_tiles(x) + gt_scan_tiles(x->cut.factor, x->cut.k) <= GT_MAX_BLOCKS;
}

size_t gt_general_bytes(const gt_image *image, const gt_job *job, bool tiled) {
    gt_general_layout l = gt_general_lay_out(image, job, NULL, tiled);
    bool fits =
        finish_blocks(&l.finish.problem) <= GT_MAX_BLOCKS && fits_grid(&l.a) && fits_grid(&l.b);
    return fits ? l.bytes : GT_TOO_LARGE;
}

static bool cut(const gt_task *task, const gt_cut_arguments *x) {
    return (!x->cut.scaled || gt_launch(task, SCAN, gt_scan_tiles(x->cut.factor, x->cut.k), x)) &&
           gt_launch(task, CUT, cut_tiles(x), x);
}

gt_reason gt_general_run(const gt_task *task, bool tiled,
                         gt_reason (*multiply)(const gt_task *, gt_general_layout *)) {
    gt_general_layout l = gt_general_lay_out(task->context->image, task->job, task->scratch, tiled);
    const gt_general_problem *g = &l.finish.problem;
    if (gt_needs_no_slices(task->job))
        return gt_outcome(gt_launch(task, REPAIR, gt_safe_tiles(g), &l.finish));
    if (!gt_clear_scratch(task, l.zeroed_bytes) || !cut(task, &l.a) || !cut(task, &l.b))
        return GT_REASON_DEVICE_ERROR;
    gt_reason reason = multiply(task, &l);
    if (reason != GT_REASON_REWRITTEN) return reason;
    l.finish.guarded = task->guarded;
    if (!gt_launch(task, FINISH, finish_blocks(g), &l.finish)) return GT_REASON_DEVICE_ERROR;
    if (!g->guarded || gt_launch(task, REPAIR, gt_safe_tiles(g), &l.finish))
        return GT_REASON_REWRITTEN;
    return gt_late_failure(task->job);
}

static void add_cut(gt_cost *cost, const gt_image *image, const gt_cut_arguments *x) {
    const double share = 0.6;  // of the memory's rate, as these kernels compute in fp64
    const gt_cut *cut = &x->cut;
    double factor_bytes =
        (cut->element.wide ? 8.0 : 4.0) * cut->factor.members * cut->factor.lines * cut->k;
    if (cut->scaled) gt_add_kernel(cost, image, factor_bytes, share);
    gt_add_kernel(cost, image, factor_bytes + slice_bytes(x), share);
}

void gt_add_general_steps(gt_cost *cost, const gt_image *image, const gt_job *job,
                          const gt_general_layout *l) {
    gt_add_kernel(cost, image, l->zeroed_bytes, 1);
    add_cut(cost, image, &l->a);
    add_cut(cost, image, &l->b);
    double read = l->finish.sums.has_joined ? 12 : 4;
    double written = (l->a.cut.element.wide ? 8 : 4) * (job->call->beta != 0 ? 2 : 1);
    gt_add_kernel(cost, image, l->finish.sums.size * (read + written), GT_FINISH_SHARE);
    if (job->recipe.guarded) gt_add_kernel(cost, image, 0, 1);
    cost->device += gt_fp64_safe_seconds(image, job);
}
