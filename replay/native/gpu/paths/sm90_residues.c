// `residues` on Hopper: one kernel of ours multiplies all planes, and reduces their sums.
#include "gpu/residues.h"
#include "gpu/sm90.h"

enum { LEVELS = GT_RESIDUE_KERNEL_COUNT, RESIDUES, KERNELS };

// The guard tries this fraction of k first, which proves the tiles of ordinary data.
enum { FIRST_TRY = 16 };

static bool prepare(const gt_gpu *gpu, void *const *kernels) {
    return gt_sm90_prepare(gpu, kernels + LEVELS, KERNELS - LEVELS);
}

static bool takes(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_takes_residues(job);
}

static size_t scratch_bytes(const gt_image *image, const gt_job *job) {
    (void)image;
    return gt_residues_bytes(job, true);
}

static bool launch(const gt_task *task, int kernel, gt_fused_residues x) {
    gt_sm90_grid grid = {task->context->image->multiprocessors / 2, 2, GT_FUSED_THREADS,
                         GT_FUSED_SHARED_BYTES, .waits = true};
    x.side = task->job->problem.side;
    return gt_sm90_launch(task, kernel, grid, &x);
}

static gt_reason multiply(const gt_task *task, const gt_panels *panels) {
    const int most = GT_RESIDUE_TERMS / GT_RESIDUE_DEPTH;
    const gt_residue_product *p = &panels->product;
    int steps = p->a_panel.k / GT_RESIDUE_DEPTH, guarded = gt_at_most(steps, most);
    int planes = gt_guard_products(task->job);
    bool ok =
        !planes ||
        (launch(task, LEVELS,
                (gt_fused_residues){*p, .planes = planes, .steps = gt_tiles(guarded, FIRST_TRY),
                                    .written = panels->spare}) &&
         launch(task, LEVELS,
                (gt_fused_residues){*p, .planes = planes, .steps = guarded, .read = panels->spare,
                                    .wanted = true, .written = p->unsafe}));
    for (int first = 0; ok && first < steps; first += most)
        ok = launch(
            task, RESIDUES,
            (gt_fused_residues){*p, .planes = gt_residue_products(task->job), .first_step = first,
                                .steps = gt_at_most(steps - first, most), .read = p->unsafe});
    return gt_outcome(ok);
}

static gt_reason run(const gt_task *task) {
    return gt_residues_run(task, (gt_multiplier){true, multiply});
}

// The constants of the estimate, fitted to an H200.
static const double SHARE = 0.87;           // of the library's best int8 rate, at the power limit
static const double TILE_SECONDS = 1.5e-6;  // to reduce and write a tile's sums

static double seconds(const gt_image *image, const gt_job *job) {
    const gt_problem *p = &job->problem;
    double rows = gt_tiles(p->a.lines, GT_GUARD_TILE),
           columns = gt_tiles(p->b.lines, GT_GUARD_TILE);
    double tiles = p->batch * (p->side ? rows * (rows + 1) / 2 : rows * columns);
    double pairs = image->multiprocessors / 2, k = gt_round_up(p->k, GT_RESIDUE_DEPTH);
    double tile = 2 * k * GT_GUARD_TILE * GT_GUARD_TILE * pairs / (SHARE * image->rates.int8);
    gt_cost cost = gt_residues_cost(image, job, true);
    for (int i = 0; i < (gt_is_bounded(job) ? 3 : 1); i++) gt_add_kernel(&cost, image, 0, 1);
    double proven = tiles * (1 - job->recipe.rejected);  // the others skip their products
    cost.device += ceil(proven * gt_residue_products(job) / pairs) * (tile + TILE_SECONDS) +
                   ceil(tiles * gt_guard_products(job) / pairs) * (tile / FIRST_TRY + TILE_SECONDS);
    return gt_seconds_of(cost);
}

const gt_path gt_sm90_residues_path = {
    .title = "sm90 residues",
    .name = "sm90",
    .kernel_names = {GT_RESIDUE_KERNELS, "gt_sm90_levels", "gt_sm90_residues"},
    .prepare = prepare,
    .takes = takes,
    .scratch_bytes = scratch_bytes,
    .seconds = seconds,
    .least_gain = 1.1,
    .run = run,
};
