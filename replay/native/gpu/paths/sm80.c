// The fused path for any NVIDIA GPU since Ampere: one kernel splits both factors, and one
// multiplies with `mma.sync`.
#include "gpu/cost.h"
#include "gpu/parts.h"
#include "gpu/strips.h"
#include "kernels/sm80/arguments.h"

#define KERNELS \
    "gt_sm80_split", "gt_sm80_solve", "gt_sm80_11", "gt_sm80_12", "gt_sm80_21", "gt_sm80_22"
enum { SPLIT, SOLVE, PRODUCTS, PRODUCT_COUNT = 4 };

static bool prepare(const gt_gpu *gpu, void *const *kernels) {
    return gt_allow_shared(gpu, kernels + PRODUCTS, PRODUCT_COUNT, GT_SM80_SHARED_BYTES);
}

static gt_reason run(const gt_task *task) {
    gt_fused_arguments x = gt_strips_arguments(task);
    int kernel = PRODUCTS + gt_product_index(x.a.count, x.b.count);
    int64_t tiles = gt_output_tiles(&task->job->problem, GT_FUSED_TILE);
    return gt_outcome(gt_launch(task, SPLIT, gt_strip_teams(&x), &x) &&
                      gt_launch_sharing(task, kernel, tiles, GT_SM80_SHARED_BYTES, &x));
}

// The product is priced as the vendor's GEMM over all the slices at once.
static double seconds(const gt_image *image, const gt_job *job) {
    const double tile_k = 460;  // on an H200, starting and writing a tile take as long as so much k
    gt_gemm_size size = gt_gemm_size_of(image, &job->problem, GT_FORMAT_FP16);
    size.m = gt_round_up(size.m, GT_FUSED_TILE), size.n = gt_round_up(size.n, GT_FUSED_TILE);
    size.k = size.k * job->recipe.count + tile_k;
    gt_fill_last_wave(&size, image, gt_output_tiles(&job->problem, GT_FUSED_TILE));
    gt_cost cost = {0};
    gt_add_gemm(&cost, image, size);
    cost.host = 2 * image->rates.launch;
    cost.device += image->rates.latency + gt_strips_seconds(image, job, 1) +
                   gt_fp32_safe_seconds(image, job, GT_REPAIRED_SINGLY);
    return gt_seconds_of(cost);
}

const gt_path gt_sm80_path = {
    .title = "sm80",
    .name = "sm80",
    .kernel_names = {KERNELS},
    .prepare = prepare,
    .takes = gt_fused_takes,
    .scratch_bytes = gt_strips_bytes,
    .seconds = seconds,
    .run = run,
    .solve_kernel = SOLVE,
    .may_capture = true,
};

static gt_reason run_in_parts(const gt_task *task) { return gt_parts_run(task, &gt_sm80_path); }

static double seconds_in_parts(const gt_image *image, const gt_job *job) {
    return gt_parts_seconds(image, job, &gt_sm80_path);
}

const gt_path gt_sm80_parts_path = {
    .title = "parts",
    .name = "sm80",
    .kernel_names = {GT_PARTS_KERNEL, KERNELS},
    .takes = gt_parts_take,
    .scratch_bytes = gt_parts_bytes,
    .seconds = seconds_in_parts,
    .run = run_in_parts,
    .may_capture = true,
};
