#include "paths.h"

#include <string.h>

extern const gt_path gt_sm80_parts_path, gt_sm80_path, gt_sm90_residues_path, gt_residues_path,
    gt_general_path, gt_dgemm_path, gt_direct_path, gt_cast_path, gt_library_path;

// In order of preference. A path sees only the jobs that those above it have left.
const gt_path *const gt_paths[] = {
    &gt_sm90_residues_path,  // `residues`, by Hopper's int8 kernel
    &gt_residues_path,       // `residues`, by the vendor's int8 GEMM
    &gt_sm90_general_path,   // complex and fp64 calls, by Hopper's fused kernel
    &gt_general_path,        // complex and fp64 calls, and integer slices
    &gt_dgemm_path,          // sums in fp64, for large calls
    &gt_direct_path,         // no slices: k = 0, or sums in fp64 for small calls
    &gt_sm90_parts_path,     // a small output with a long k, in parts that the next one multiplies
    &gt_sm90_path,           // Hopper's fused kernel
    &gt_sm80_parts_path,     // likewise
    &gt_sm80_path,           // the fused kernel of the other NVIDIA GPUs since Ampere
    &gt_cdna_path,           // AMD's fused kernel
    &gt_cast_path,           // one TF32 product, which the library rounds for us
    &gt_library_path,        // all else: our slices, multiplied by the vendor's GEMM
};

enum { PATH_COUNT = sizeof gt_paths / sizeof *gt_paths };
_Static_assert((int)PATH_COUNT <= GT_MAX_PATHS, "a context has room for every path's kernels");

bool gt_is_fused(const gt_path *path) { return path->name; }

bool gt_has_failed(const gt_image *image, const gt_path *path) {
    for (int64_t i = 0; i < image->failed_count; i++) {
        if (!strcmp(image->failed_paths[i], path->title)) return true;
    }
    return false;
}

gt_nearest gt_timing_of(const gt_image *image, const gt_job *job, const gt_path *path) {
    const gt_recipe *recipe = &job->recipe;
    gt_series_key key = {gt_is_fused(path) ? GT_WAY_FUSED : GT_WAY_LIBRARY, job->call->d.type,
                         recipe->format, recipe->moduli != 0};
    return gt_nearest_timing(&image->timings, key, job->call, recipe->count);
}

static bool has_path(const gt_image *image, const gt_path *path) {
    return !path->name || !strcmp(path->name, image->fused_path);
}

// Only a fused path can be passed over, as the rows below it take the same jobs.
static bool is_chosen(const gt_image *image, const gt_job *job, const gt_path *path) {
    if (!has_path(image, path) || !path->takes(image, job)) return false;
    return !gt_is_fused(path) ||
           !(gt_has_failed(image, path) || gt_timing_of(image, job, path).loses);
}

int gt_choose_path(const gt_image *image, const gt_job *job) {
    int index = 0;
    while (!is_chosen(image, job, gt_paths[index])) index++;
    return index;
}

int gt_solving_path(const gt_image *image) {
    for (int i = 0; i < PATH_COUNT; i++) {
        const gt_path *path = gt_paths[i];
        if (path->solve_kernel && has_path(image, path) && !gt_has_failed(image, path)) return i;
    }
    return -1;
}

static int load_path(const gt_gpu *gpu, void *module, const gt_path *path, void **kernels) {
    enum { NOT_SUPPORTED = 801 };  // for both vendors
    for (int i = 0; i < GT_MAX_KERNELS && path->kernel_names[i]; i++) {
        int status = gpu->module_function(&kernels[i], module, path->kernel_names[i]);
        if (status) return status;
    }
    return !path->prepare || path->prepare(gpu, kernels) ? 0 : NOT_SUPPORTED;
}

int gt_load_paths(const gt_image *image, gt_context *context) {
    const gt_gpu *gpu = context->gpu;
    int status = gpu->module_load(&context->module, image->code);
    for (int i = 0; !status && i < PATH_COUNT; i++) {
        if (has_path(image, gt_paths[i]))
            status = load_path(gpu, context->module, gt_paths[i], context->kernels[i]);
    }
    gt_gpu_ok(gpu, status);
    return status;
}
