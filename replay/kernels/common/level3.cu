// The kernels for level3.h.
#include "level3.h"
#include "slices.cuh"

// A block takes a tile, so that what it reads across the columns stays in the cache.
extern "C" __global__ void __launch_bounds__(256) gt_level3_fill_out(gt_square x) {
    Place place = place_of(blockIdx.x, gt_tiles(x.order, GT_TILE), gt_tiles(x.order, GT_TILE));
    long long i = place.x * GT_TILE + threadIdx.x % GT_TILE;
    for (int column = threadIdx.x / GT_TILE; column < GT_TILE; column += GT_THREADS / GT_TILE) {
        long long j = place.y * GT_TILE + column;
        if (i < x.order && j < x.order) gt_fill_out(&x, place.z, i, j);
    }
}

extern "C" __global__ void __launch_bounds__(256) gt_level3_make_real(gt_square x) {
    long long item = (long long)blockIdx.x * GT_THREADS + threadIdx.x;
    if (item < x.members * x.order) gt_make_real(&x, item / x.order, item % x.order);
}
