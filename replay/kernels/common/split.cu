// Scales an fp32 factor and splits it into slices. Compiled for HIP and CUDA alike.
#include "slices.cuh"

// Finds each line's largest magnitude.
extern "C" __global__ void __launch_bounds__(256) gt_scan(gt_split_arguments args) {
    __shared__ unsigned partial[GT_THREADS];
    const gt_factor &factor = args.factor;
    int lines = gt_scan_lines(factor), parts = GT_THREADS / lines;
    Place place =
        place_of(blockIdx.x, gt_tiles(args.k, gt_scan_k(factor)), gt_tiles(factor.lines, lines));
    int row = factor.along_k ? threadIdx.x / parts : threadIdx.x % lines;
    int part = factor.along_k ? threadIdx.x % parts : threadIdx.x / lines;
    long long line = place.y * lines + row, k = place.x * gt_scan_k(factor) + part;
    long long k_step = factor.along_k ? 1 : factor.ld, line_step = factor.along_k ? factor.ld : 1;
    long long left = line < factor.lines ? args.k - k : 0;
    const float *from = member_of(factor, place.z) + line * line_step + k * k_step;
    unsigned largest = 0;
#pragma unroll
    for (int i = 0; i < GT_SCAN_DEPTH; i++) {
        unsigned magnitude = gt_magnitude(i * parts < left ? from[i * parts * k_step] : 0);
        largest = magnitude > largest ? magnitude : largest;
    }
    partial[part * lines + row] = largest;
    __syncthreads();
    if (part || line >= factor.lines) return;
    for (int i = 1; i < parts; i++) {
        largest = partial[i * lines + row] > largest ? partial[i * lines + row] : largest;
    }
    atomicMax(&args.lines[place.z * factor.lines + line].largest, largest);
}

// In entries.
GT_INLINE long long slice_offset(const gt_split_arguments &args, int slice, long long member,
                                 long long line, long long k) {
    long long matrix = slice * args.factor.members + member;
    if (args.panels)
        return (matrix * args.padded_k + k - k % GT_PANEL) * args.padded_lines + line * GT_PANEL +
               k % GT_PANEL;
    return (matrix * args.padded_lines + line) * args.padded_k + k;
}

// Writes the slices, contiguous along k and padded with zeros, and counts tiny entries.
extern "C" __global__ void __launch_bounds__(256) gt_split(gt_split_arguments args) {
    __shared__ Tile tile;
    const gt_factor &factor = args.factor;
    // Backwards, to start with what the scan left in the cache.
    Place place = place_of(gridDim.x - 1 - blockIdx.x, gt_tiles(args.padded_k, GT_TILE),
                           gt_tiles(args.padded_lines, GT_TILE));
    load_tile(tile, factor, args.k, place.z, place.y * GT_TILE, place.x * GT_TILE);
    __syncthreads();
#pragma unroll
    for (int pass = 0; pass < GT_TILE * GT_TILE / 8 / GT_THREADS; pass++) {
        int row = (pass * GT_THREADS + threadIdx.x) / 8, column = threadIdx.x % 8 * 8;
        long long line = place.y * GT_TILE + row, k = place.x * GT_TILE + column;
        if (line >= args.padded_lines || k >= args.padded_k) continue;
        gt_line *found = args.lines + place.z * factor.lines + line;
        float scale = gt_pow2(-gt_shift(args.numerics, line < factor.lines ? found->largest : 0));
        float rest[8];
        unsigned tiny = 0;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            rest[i] = tile[row][column + i] * scale;
            tiny += gt_is_tiny(args.numerics, tile[row][column + i], rest[i]);
        }
        if (tiny) atomicAdd(&found->tiny, tiny);
        int dropped = args.numerics.dropped, halves = dropped == GT_TF32_DROPPED ? 2 : 1;
        for (int s = 0; s < args.count; s++) {
            float slice[8];
#pragma unroll
            for (int i = 0; i < 8; i++) {
                slice[i] = round_slice(rest[i], dropped, args.numerics.flush);
                rest[i] = (rest[i] - slice[i]) * gt_lift(args.numerics);
            }
            store_floats(args.slices + slice_offset(args, s, place.z, line, k) * halves, slice,
                         dropped);
        }
    }
}
