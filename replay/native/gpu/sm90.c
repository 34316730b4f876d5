#include "sm90.h"

#include "kernels/common/triangle.h"

// CUlaunchAttribute and CUlaunchConfig.
typedef struct {
    enum { CLUSTER_DIMENSION = 4, MAY_START_EARLY = 6 } id;
    _Alignas(8) unsigned value[16];
} attribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    attribute *attributes;
    unsigned attribute_count;
} configuration;

bool gt_sm90_prepare(const gt_gpu *gpu, void *const *kernels, int count) {
    return gpu->launch_with && gpu->capture_info &&
           gt_allow_shared(gpu, kernels, count, GT_FUSED_SHARED_BYTES);
}

bool gt_sm90_launch(const gt_task *task, int kernel, gt_sm90_grid g, const void *arguments) {
    const gt_queue *queue = &task->job->call->queue;
    attribute attributes[2];
    configuration c = {{g.clusters * g.cluster, 1, 1},
                       {g.threads, 1, 1},
                       g.shared_bytes,
                       queue->stream,
                       attributes,
                       0};
    if (g.cluster > 1)
        attributes[c.attribute_count++] = (attribute){CLUSTER_DIMENSION, {g.cluster, 1, 1}};
    // In a graph this would make a kind of edge that some of CUDA's queries refuse.
    if (!queue->capturing && !g.waits)
        attributes[c.attribute_count++] = (attribute){MAY_START_EARLY, {true}};
    return !queue->gpu->launch_with(&c, task->kernels[kernel], (void *[]){(void *)arguments}, NULL);
}

// For one member of so many tiles, where each takes `height` of them.
static int64_t count_tasks(int64_t rows, int64_t columns, int height, bool is_triangle) {
    return is_triangle ? gt_triangle_tasks(rows / height, height) * (columns / rows)
                       : rows / height * columns;
}

// Over so long a k the unit's drift stays far under the error of one product.
enum { LONGEST_WIDE = 8192, FEWEST_WIDE_TILES = 192 };

// All parts count, so that the bits do not depend on how many the scratch cap lets run at once.
bool gt_sm90_is_wide(const gt_job *job) {
    const gt_problem *p = &job->problem;
    int64_t rows = gt_tiles(p->a.lines, GT_FUSED_TILE),
            columns = gt_tiles(p->b.lines, GT_FUSED_TILE);
    return job->recipe.count == 1 && !gt_is_general(job) && !p->side && p->k <= LONGEST_WIDE &&
           columns % 2 == 0 && rows * columns * (job->all_parts ?: p->batch) >= FEWEST_WIDE_TILES;
}

static gt_sm90_grid product_grid(gt_fused_arguments *x, int blocks) {
    int cluster = gt_at_most(gt_task_height(x->a.tiles, x->triangle), blocks),
        clusters = blocks / cluster;
    x->member_tasks = count_tasks(x->a.tiles, x->b.tiles >> x->wide, cluster, x->triangle);
    int64_t tasks = x->member_tasks * x->product.problem.batch;
    int64_t cut = tasks % clusters <= clusters / 2 ? tasks % clusters : 0;
    x->whole_tasks = tasks - cut;
    x->tasks = tasks + cut;
    return (gt_sm90_grid){gt_at_most(x->tasks, clusters), cluster, GT_FUSED_THREADS,
                          GT_FUSED_SHARED_BYTES, false};
}

bool gt_sm90_multiply(const gt_task *task, int first_kernel, gt_fused_arguments *x) {
    gt_sm90_grid grid = product_grid(x, task->context->image->multiprocessors);
    return gt_sm90_launch(
        task, first_kernel + (x->wide ? 4 : gt_product_index(x->a.count, x->b.count)), grid, x);
}

// The constants of the estimate, fitted to an H200.
static const double SHARE = 0.97;                             // of the library's best fp16 rate
static const double ONE_PRODUCT = 1.88, WIDE_PRODUCT = 1.35;  // which wait for their operands
static const double UNPAIRED = 1.09;                          // where blocks do not share B
static const double COOL_SECONDS = 3e-4, HOT = 1.33;  // then the power limit slows several products
static const double WAVE_SECONDS = 2.6e-6;            // to write a wave of tiles, and to read C's
static const double RAGGED = 1.7;                     // more, for tiles written an entry at a time

double gt_sm90_product_seconds(const gt_image *image, const gt_problem *p, const gt_job *job) {
    int64_t rows = gt_tiles(p->a.lines, GT_FUSED_TILE),
            columns = gt_tiles(p->b.lines, GT_FUSED_TILE);
    int side = job->problem.side;
    int64_t tiles = count_tasks(rows, columns, 1, side);
    double waves = ceil(2.0 * p->batch * tiles / image->multiprocessors) / 2;
    double outputs = waves * image->multiprocessors * GT_FUSED_TILE * GT_FUSED_TILE;
    double products = fmax(job->recipe.count, gt_sm90_is_wide(job) ? WIDE_PRODUCT : ONE_PRODUCT);
    double seconds = 2 * outputs * gt_round_up(p->k, GT_TILE) * products *
                     (gt_task_height(rows, side) > 1 ? 1 : UNPAIRED) / (SHARE * image->rates.fp16);
    if (job->recipe.count > 1) seconds += (HOT - 1) * fmax(seconds - COOL_SECONDS, 0);
    double whole =
        (double)(p->a.lines / GT_FUSED_TILE) * (p->b.lines / GT_FUSED_TILE) / rows / columns;
    double writing = WAVE_SECONDS * (RAGGED - (RAGGED - 1) * (p->a.lines % 2 ? 0 : whole));
    return seconds + waves * writing * (p->beta != 0 ? 2 : 1);
}
