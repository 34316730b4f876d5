// Turns sums of slice products into D, and recomputes in fp32 what the guard holds back.
#include "output.cuh"

extern "C" __global__ void __launch_bounds__(256) gt_finish(gt_product_arguments args) {
    const gt_problem &p = args.problem;
    Place place = output_tile(p, blockIdx.x);
    long long i = place.x * GT_TILE + threadIdx.x % GT_TILE;
    if (i >= p.a.lines) return;
    gt_scale a = scale_at(args.numerics, p.a, args.a_lines, place.z, i);
    for (int column = threadIdx.x / GT_TILE; column < GT_TILE; column += GT_THREADS / GT_TILE) {
        long long j = place.y * GT_TILE + column;
        if (j >= p.b.lines || !gt_is_written(p.side, i, j)) continue;
        gt_scale b = scale_at(args.numerics, p.b, args.b_lines, place.z, j);
        float sum = args.sums[(place.z * p.b.lines + j) * args.sums_ld + i];
        if (is_held_back(args.numerics, sum, a, b)) {
            hold_back(args, place.z, i, j);
        } else {
            store_product(p, place.z, i, j, gt_unscale(sum, a, b));
        }
    }
}

extern "C" __global__ void __launch_bounds__(256) gt_direct(gt_product_arguments args) {
    __shared__ DirectTiles tiles;
    multiply_directly<float>(args, blockIdx.x, tiles);
}

extern "C" __global__ void __launch_bounds__(256) gt_direct_fp64(gt_product_arguments args) {
    __shared__ DirectTiles tiles;
    multiply_directly<double>(args, blockIdx.x, tiles);
}

extern "C" __global__ void __launch_bounds__(256) gt_join_parts(gt_join_arguments args) {
    const gt_problem &p = args.problem;
    Place place = place_of(blockIdx.x, gt_tiles(p.a.lines, GT_THREADS), p.b.lines);
    long long i = place.x * GT_THREADS + threadIdx.x, j = place.y;
    if (args.guarded && !i && !j && *args.parts_guarded)
        atomicAdd(args.guarded, gt_joined_count(&args, *args.parts_guarded));
    if (i >= p.a.lines || !gt_is_written(p.side - args.mirrored, i, j)) return;
    float sum = gt_joined(&args, i, j);
    auto store = [&](long long row, long long column) {
        float result = fmaf(p.alpha, sum, p.bias ? p.bias[row] : 0);
        if (p.beta != 0) result = fmaf(p.beta, p.c[column * p.c_ld + row], result);
        p.d[column * p.d_ld + row] = activated(result, p.activation);
    };
    store(i, j);
    if (args.mirrored && i != j) store(j, i);
}
