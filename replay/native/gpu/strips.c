#include "strips.h"

#include <math.h>

typedef struct {
    gt_fused_arguments arguments;
    size_t bytes;
} layout;

static gt_sliced sliced_of(layout *l, char *base, gt_factor factor, int count) {
    int64_t tiles = gt_tiles(factor.lines, GT_FUSED_TILE), all = tiles * factor.members;
    return (gt_sliced){
        .slices = gt_carve(base, &l->bytes, all * l->arguments.steps * count * GT_SLICE_BYTES),
        .lines = gt_carve(base, &l->bytes, all * GT_FUSED_TILE * sizeof(gt_line)),
        .count = count,
        .tiles = tiles,
        .aligned = !factor.indirect && !((uintptr_t)factor.data % 16) &&
                   !((factor.ld | factor.stride) % 4),
    };
}

// With a null base it gives the sizes.
static layout lay_out(const gt_job *job, char *base) {
    const gt_problem *p = &job->problem;
    layout l = {.arguments = {.steps = gt_tiles(p->k, GT_TILE), .strip_warps = 1}};
    gt_fused_arguments *x = &l.arguments;
    while (x->strip_warps < GT_SLICER_WARPS && x->strip_warps * GT_SLICER_DEPTH < x->steps)
        x->strip_warps *= 2;
    x->a = sliced_of(&l, base, p->a, job->recipe.a_slices);
    x->b = gt_has_one_factor(job) ? x->a : sliced_of(&l, base, p->b, job->recipe.b_slices);
    x->mask_words = job->recipe.guarded * gt_output_tiles(p, GT_TILE) * GT_MASK_WORDS;
    x->product = (gt_product_arguments){
        .problem = *p,
        .numerics = gt_numerics_of(job, false),
        .mask = gt_carve(base, &l.bytes, x->mask_words * 4),
    };
    return l;
}

size_t gt_strips_bytes(const gt_image *image, const gt_job *job) {
    (void)image;
    return lay_out(job, NULL).bytes;
}

int64_t gt_strip_teams(const gt_fused_arguments *x) {
    const gt_problem *p = &x->product.problem;
    int64_t b_tiles = x->b.slices == x->a.slices ? 0 : p->b.members * x->b.tiles;
    int64_t strips = (p->a.members * x->a.tiles + b_tiles) * (GT_FUSED_TILE / GT_STRIP);
    return strips * x->strip_warps / GT_SLICER_WARPS;
}

int gt_strip_blocks(int steps, int most) {
    return gt_at_most(gt_tiles(steps, GT_SLICER_WARPS * GT_SLICER_DEPTH), most);
}

gt_fused_arguments gt_strips_arguments(const gt_task *task) {
    gt_fused_arguments x = lay_out(task->job, task->scratch).arguments;
    x.product.guarded = task->guarded, x.clears_count = task->clears_count;
    // Small factors are spread more thinly, over multiprocessors that would be idle.
    if (x.strip_warps < gt_at_most(x.steps, GT_SLICER_WARPS) &&
        2 * gt_strip_teams(&x) <= task->context->image->multiprocessors)
        x.strip_warps *= 2;
    return x;
}

// The constants of the estimate, fitted to an H200.
static const double SHARE = 0.89;      // of the memory's rate
static const double UNALIGNED = 1.29;  // the time, where lines may not be 16 bytes apart
static const double LONG_LINES = 0.1;  // what each filling of a team's registers adds to it

double gt_strips_seconds(const gt_image *image, const gt_job *job, int most_blocks) {
    const gt_problem *p = &job->problem;
    const gt_factor *factors[] = {&p->a, &p->b};
    int slices[] = {job->recipe.a_slices, job->recipe.b_slices};
    double k = gt_round_up(p->k, GT_TILE), bytes = 0, strips = 0;
    for (int i = 0; i < 2 - gt_has_one_factor(job); i++) {
        gt_factor x = *factors[i];
        double entries = 4.0 * x.lines + 2 * slices[i] * gt_round_up(x.lines, GT_FUSED_TILE);
        bytes += x.members * k * entries * ((x.lines | p->k) % 4 ? UNALIGNED : 1);
        strips += x.members * gt_tiles(x.lines, GT_STRIP);
    }
    double fillings = k / (most_blocks * GT_SLICER_WARPS * GT_SLICER_DEPTH * GT_TILE);
    bytes *= 1 + LONG_LINES * fmin(fillings, 2);
    // Each team splits a strip of whole lines, so few long lines leave most of the GPU idle.
    double busy = fillings > 1 ? fmin(1, strips * most_blocks / image->multiprocessors) : 1;
    return bytes / (busy * SHARE * image->rates.bytes);
}
