// What every path does with an output: the guard, the epilogue and the safe path.
#pragma once
#include "slices.cuh"

GT_INLINE gt_scale scale_at(gt_numerics numerics, const gt_factor &factor, const gt_line *lines,
                            long long member, long long line) {
    return gt_scale_of(numerics, lines[(factor.members > 1 ? member * factor.lines : 0) + line]);
}

GT_INLINE unsigned *mask_word(const gt_product_arguments &args, long long member, long long i,
                              long long j) {
    const gt_problem &p = args.problem;
    long long tile =
        (member * gt_tiles(p.b.lines, GT_TILE) + j / GT_TILE) * gt_tiles(p.a.lines, GT_TILE) +
        i / GT_TILE;
    return args.mask + tile * GT_MASK_WORDS + (j % GT_TILE * GT_TILE + i % GT_TILE) / 32;
}

GT_INLINE float relu(float x) { return x < 0 ? 0 : x; }

// x·(1 + tanh(u)) / 2, in a form that keeps its accuracy where tanh(u) is near -1.
GT_INLINE float gelu_divisor(float x) {
    return 1 + expf(-1.5957691216f * (x + 0.044715f * x * x * x));
}
GT_INLINE float gelu(float x) { return x / gelu_divisor(x); }

GT_INLINE float activated(float x, int activation) {
    return !activation ? x : activation == GT_ACTIVATION_RELU ? relu(x) : gelu(x);
}

template <typename Real>
GT_INLINE void store_product(const gt_problem &p, long long member, long long i, long long j,
                             Real product) {
    Real sum = p.alpha * product;
    if (p.beta != 0)
        sum += (Real)p.beta * gt_member(p.c, p.indirect, p.c_stride, member)[j * p.c_ld + i];
    float result = p.bias ? sum + p.bias[member * p.bias_stride + i] : sum;
    gt_member(p.d, p.indirect, p.d_stride, member)[j * p.d_ld + i] =
        activated(result, p.activation);
}

GT_INLINE bool is_held_back(gt_numerics numerics, float sum, gt_scale a, gt_scale b) {
    return numerics.guarded & !gt_is_safe(numerics, sum, a, b);
}

// The output is left alone, as it may be C, which the safe path has yet to read.
GT_INLINE void hold_back(const gt_product_arguments &args, long long member, long long i,
                         long long j) {
    atomicOr(mask_word(args, member, i, j), 1u << i % 32);
}

GT_INLINE Place output_tile(const gt_problem &p, unsigned tile) {
    return place_of(tile, gt_tiles(p.a.lines, GT_TILE), gt_tiles(p.b.lines, GT_TILE));
}

// A barrier for the block's first GT_THREADS, which says whether any of them voted. NVIDIA's names
// its count, as Hopper's product has further threads, which may still be running.
#ifdef __CUDA_ARCH__
GT_INLINE bool meet(bool vote = false) {
    int any;
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %1, 0; bar.red.or.pred p, 1, %2, p; selp.b32 %0, 1, 0, p; }"
        : "=r"(any)
        : "r"(int(vote)), "n"(int(GT_THREADS))
        : "memory");
    return any;
}
#else
GT_INLINE bool meet(bool vote) { return __syncthreads_or(vote); }
GT_INLINE void meet() { __syncthreads(); }
#endif

// How much of k the safe path holds in shared memory. Two whole tiles are just over half of an AMD
// compute unit's, so only one block would run on it.
#ifdef __CUDA_ARCH__
enum { DIRECT_DEPTH = GT_TILE };
#else
enum { DIRECT_DEPTH = GT_TILE / 2 };
#endif

typedef float DirectTiles[2][GT_TILE][DIRECT_DEPTH + 1];

// An ordinary product of one tile, from the operands themselves. Each thread has 4×4 outputs.
template <typename Real>
GT_INLINE void multiply_directly(const gt_product_arguments &args, unsigned tile,
                                 DirectTiles &tiles) {
    auto &a = tiles[0], &b = tiles[1];
    const gt_problem &p = args.problem;
    Place place = output_tile(p, tile);
    if (args.mask) {
        const unsigned *words = args.mask + (long long)tile * GT_MASK_WORDS;
        unsigned word = threadIdx.x < GT_MASK_WORDS ? words[threadIdx.x] : 0;
        if (!meet(word != 0)) return;
        if (word) atomicAdd(args.guarded, (unsigned long long)__popc(word));
    }
    int row = threadIdx.x % 16, column = threadIdx.x / 16;
    Real sums[16] = {};
    long long length = gt_k_of(&p, place.z);
    for (long long k = 0; k < length; k += GT_TILE) {
        // Summing in two levels is as accurate as a library that splits k.
        Real parts[16] = {};
#pragma unroll 1
        for (int first = 0; first < GT_TILE; first += DIRECT_DEPTH) {
            if (first) meet();
            load_tile<DIRECT_DEPTH>(a, p.a, length, place.z, place.x * GT_TILE, k + first);
            load_tile<DIRECT_DEPTH>(b, p.b, length, place.z, place.y * GT_TILE, k + first);
            meet();
#pragma unroll 8
            for (int l = 0; l < DIRECT_DEPTH; l++) {
#pragma unroll
                for (int e = 0; e < 16; e++) {
                    parts[e] += (Real)a[row + e % 4 * 16][l] * b[column + e / 4 * 16][l];
                }
            }
        }
#pragma unroll
        for (int e = 0; e < 16; e++) sums[e] += parts[e];
        meet();
    }
#pragma unroll
    for (int e = 0; e < 16; e++) {
        long long i = place.x * GT_TILE + row + e % 4 * 16,
                  j = place.y * GT_TILE + column + e / 4 * 16;
        if (i >= p.a.lines || j >= p.b.lines || !gt_is_written(p.side, i, j)) continue;
        if (!args.mask || *mask_word(args, place.z, i, j) >> i % 32 & 1)
            store_product(p, place.z, i, j, sums[e]);
    }
}
