// AMD's fused path: one kernel in place of the library's products and gt_finish.
#include "gpu/split.h"
#include "kernels/cdna/arguments.h"
#include "kernels/common/triangle.h"

enum { PRODUCTS = GT_SPLIT_KERNELS, TILE_BYTES = GT_CDNA_TILE * GT_CDNA_TILE * sizeof(float) };

typedef struct {
    gt_split_layout split;
    gt_cdna_arguments arguments;
    int64_t tiles, chunks;
} layout;

static layout lay_out(const gt_image *image, const gt_job *job, char *base) {
    gt_split_layout split = gt_split_lay_out(image, job, base, GT_CDNA_TILE);
    const gt_problem *p = &job->problem;
    int64_t tiles = p->side ? p->batch * gt_triangle_tasks(gt_tiles(p->a.lines, GT_CDNA_TILE), 1)
                            : gt_output_tiles(p, GT_CDNA_TILE);
    int64_t chunks = gt_tiles(job->problem.k, image->chunk);
    float *totals = gt_carve(base, &split.bytes, chunks > 1 ? tiles * TILE_BYTES : 0);
    gt_cdna_arguments arguments = {split.product, split.a.slices, split.b.slices, totals,
                                   image->chunk / GT_PANEL};
    return (layout){split, arguments, tiles, chunks};
}

static size_t scratch_bytes(const gt_image *image, const gt_job *job) {
    layout l = lay_out(image, job, NULL);
    return gt_split_scratch_bytes(&l.split);
}

static gt_reason run(const gt_task *task) {
    layout l = lay_out(task->context->image, task->job, task->scratch);
    int kernel = PRODUCTS + gt_product_index(l.split.a.count, l.split.b.count);
    if (!gt_split_factors(task, &l.split) || !gt_launch(task, kernel, l.tiles, &l.arguments))
        return GT_REASON_DEVICE_ERROR;
    return gt_repair(task, l.split.product);
}

// It has never been timed on a GPU. It is priced as the vendor's GEMM over all the slices at once,
// which also writes and reads its totals between chunks.
static double seconds(const gt_image *image, const gt_job *job) {
    layout l = lay_out(image, job, NULL);
    gt_cost cost = gt_split_cost(image, job, &l.split);
    gt_gemm_size size = gt_gemm_size_of(image, &job->problem, GT_FORMAT_FP16);
    size.m = l.split.a.padded_lines, size.n = l.split.b.padded_lines, size.k *= job->recipe.count;
    size.output_bytes += 2 * sizeof(float) * (l.chunks - 1);
    size.batch *= (double)l.tiles / gt_output_tiles(&job->problem, GT_CDNA_TILE);  // of a triangle
    gt_fill_last_wave(&size, image, l.tiles);
    gt_add_gemm(&cost, image, size);
    return gt_seconds_of(cost);
}

const gt_path gt_cdna_path = {
    .title = "cdna",
    .name = "cdna",
    .kernel_names = {GT_SPLIT_KERNEL_NAMES, "gt_cdna_11", "gt_cdna_12", "gt_cdna_21", "gt_cdna_22"},
    .takes = gt_fused_takes,
    .scratch_bytes = scratch_bytes,
    .seconds = seconds,
    .run = run,
};
