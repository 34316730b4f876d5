// Hopper's fused path: one kernel splits both factors, one multiplies, and one is the safe path.
#include <math.h>

#include "gpu/path.h"
#include "kernels/sm90/arguments.h"
#include "kernels/sm90/triangle.h"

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

enum { SPLIT, REPAIR, PRODUCTS, KERNELS = PRODUCTS + 4 };

static bool prepare(const gt_gpu *gpu, void *const *kernels) {
    enum { MAX_DYNAMIC_SHARED_BYTES = 8 };
    bool ok = gpu->launch_with && gpu->capture_info;
    for (int i = PRODUCTS; ok && i < KERNELS; i++)
        ok = !gpu->function_attribute(kernels[i], MAX_DYNAMIC_SHARED_BYTES, GT_FUSED_SHARED_BYTES);
    return ok;
}

static bool takes(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_fits_two_accumulators(&job->recipe);
}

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
    x->b = sliced_of(&l, base, p->b, job->recipe.b_slices);
    x->mask_words = job->recipe.guarded * gt_output_tiles(p, GT_TILE) * GT_MASK_WORDS;
    x->any_held = gt_carve(base, &l.bytes, sizeof *x->any_held);
    x->product = (gt_product_arguments){
        .problem = *p,
        .numerics = gt_numerics_of(job, false),
        .mask = gt_carve(base, &l.bytes, x->mask_words * 4),
    };
    return l;
}

static size_t scratch_bytes(const gt_image *image, const gt_job *job) {
    (void)image;
    return lay_out(job, NULL).bytes;
}

typedef struct {
    int64_t clusters;
    unsigned cluster, threads, shared_bytes;
} grid;

static grid split_grid(const gt_fused_arguments *x) {
    const gt_problem *p = &x->product.problem;
    int64_t strips =
        (p->a.members * x->a.tiles + p->b.members * x->b.tiles) * (GT_FUSED_TILE / GT_STRIP);
    return (grid){strips * x->strip_warps / GT_SLICER_WARPS,
                  gt_at_most(gt_tiles(x->steps, GT_SLICER_WARPS * GT_SLICER_DEPTH), GT_MAX_CLUSTER),
                  32 * GT_SLICER_WARPS, 0};
}

// For one member, where each takes `height` tiles.
static int64_t count_tasks(const gt_fused_arguments *x, int height) {
    bool is_triangle = x->product.problem.side && x->a.tiles == x->b.tiles;
    int64_t rows = x->a.tiles / height;
    return is_triangle ? gt_triangle_tasks(rows, height) : rows * x->b.tiles;
}

// Blocks work in pairs where the rows of tiles are even.
static grid product_grid(gt_fused_arguments *x, int blocks) {
    int cluster = x->a.tiles % 2 || blocks < 2 ? 1 : 2, clusters = blocks / cluster;
    x->member_tasks = count_tasks(x, cluster);
    int64_t tasks = x->member_tasks * x->product.problem.batch;
    int64_t cut = tasks % clusters <= clusters / 2 ? tasks % clusters : 0;
    x->whole_tasks = tasks - cut;
    x->tasks = tasks + cut;
    return (grid){gt_at_most(x->tasks, clusters), cluster, GT_FUSED_THREADS, GT_FUSED_SHARED_BYTES};
}

static bool launch(const gt_task *task, int kernel, grid g, gt_fused_arguments *arguments) {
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
    if (!queue->capturing) attributes[c.attribute_count++] = (attribute){MAY_START_EARLY, {true}};
    return !queue->gpu->launch_with(&c, task->kernels[kernel], (void *[]){arguments}, NULL);
}

static gt_reason run(const gt_task *task) {
    gt_fused_arguments x = lay_out(task->job, task->scratch).arguments;
    x.product.guarded = task->guarded;
    int blocks = task->context->image->multiprocessors;
    int product = PRODUCTS + 2 * (x.a.count - 1) + x.b.count - 1;
    if (!launch(task, SPLIT, split_grid(&x), &x) ||
        !launch(task, product, product_grid(&x, blocks), &x))
        return GT_REASON_DEVICE_ERROR;
    grid repair = {gt_at_most(x.mask_words / GT_MASK_WORDS, 2 * blocks), 1, GT_THREADS, 0};
    if (!task->job->recipe.guarded || launch(task, REPAIR, repair, &x)) return GT_REASON_REWRITTEN;
    return gt_late_failure(task->job);
}

// The constants of the estimate, fitted to an H200.
static const double UNALIGNED = 1.37;   // the split's time, where lines may not be 16 bytes apart
static const double READ_TWICE = 1.25;  // and where a line is too long for a cluster's registers
static const double SHARE = 0.866;      // of the library's best fp16 rate
static const double LEAST_PRODUCTS = 1.68;            // one product waits for its operands
static const double COOL_SECONDS = 1e-3, HOT = 1.21;  // then the power limit slows the clock
static const double WAVE_SECONDS = 2.6e-6;            // to write a wave of tiles, and to read C's

static double split_seconds(const gt_image *image, const gt_job *job) {
    const gt_problem *p = &job->problem;
    const gt_factor *factors[] = {&p->a, &p->b};
    int slices[] = {job->recipe.a_slices, job->recipe.b_slices};
    double k = gt_round_up(p->k, GT_TILE), bytes = 0, strips = 0;
    for (int i = 0; i < 2; i++) {
        double lines = factors[i]->members * gt_round_up(factors[i]->lines, GT_FUSED_TILE);
        bytes += lines * k * (4 + 2 * slices[i]) * ((factors[i]->lines | p->k) % 4 ? UNALIGNED : 1);
        strips += lines / GT_STRIP;
    }
    if (k > GT_MAX_CLUSTER * GT_SLICER_WARPS * GT_SLICER_DEPTH * GT_TILE) bytes *= READ_TWICE;
    // Each cluster splits a strip of whole lines, so few long lines leave most of the GPU idle.
    double busy = fmin(1, strips * GT_MAX_CLUSTER / (2 * image->multiprocessors));
    return bytes / (busy * image->rates.bytes);
}

static double seconds(const gt_image *image, const gt_job *job) {
    const gt_problem *p = &job->problem;
    const gt_rates_record *rates = &image->rates;
    layout l = lay_out(job, NULL);
    double waves = ceil(2.0 * p->batch * count_tasks(&l.arguments, 1) / image->multiprocessors) / 2;
    double outputs = waves * image->multiprocessors * GT_FUSED_TILE * GT_FUSED_TILE;
    double products = 2 * outputs * gt_round_up(p->k, GT_TILE) *
                      fmax(job->recipe.count, LEAST_PRODUCTS) / (SHARE * rates->fp16);
    products += (HOT - 1) * fmax(products - COOL_SECONDS, 0);
    double writing = ceil(waves) * WAVE_SECONDS * (p->beta != 0 ? 2 : 1);
    return fmax(3 * rates->launch,
                2 * rates->latency + split_seconds(image, job) + products + writing);
}

const gt_path gt_sm90_path = {
    .name = "sm90",
    .kernel_names = {"gt_sm90_split", "gt_sm90_repair", "gt_sm90_11", "gt_sm90_12", "gt_sm90_21",
                     "gt_sm90_22"},
    .prepare = prepare,
    .takes = takes,
    .scratch_bytes = scratch_bytes,
    .seconds = seconds,
    .run = run,
    .may_capture = true,
};
