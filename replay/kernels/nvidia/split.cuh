// Scales, checks and splits both factors for a fused product, reading each entry once.
//
// A line's scale needs the whole line. So a team of blocks holds a strip of 16 lines in its
// registers, and its warps exchange their maxima through shared memory. Of a strip that is too
// long for that, the rest is read twice.
#pragma once
#include "ptx.cuh"

#define SPLIT_KERNEL extern "C" __global__ void __launch_bounds__(32 * GT_SLICER_WARPS, 2)

constexpr int TILE_STRIPS = GT_FUSED_TILE / GT_STRIP;

// A thread's part of one step of a strip: 4 lines by 8 entries.
typedef float Patch[4][8];

struct Strip {
    const float *data;  // at the thread's first line
    long long ld;
    int lines_left, k;
    bool along_k, aligned;
};

// A strip across k has half of each cache line. The other half is fetched too, for its neighbour.
GT_INLINE float4 load_four(const float *from) {
    float4 x;
    asm volatile("ld.global.L2::128B.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(x.x), "=f"(x.y), "=f"(x.z), "=f"(x.w)
                 : "l"(from));
    return x;
}

// Loads eight runs of four entries, in the order that they have in memory.
GT_INLINE void load_patch(Patch &patch, const Strip &strip, int k) {
    const float *from = strip.data + (strip.along_k ? k : k * strip.ld);
    long long second = strip.along_k ? 4 : strip.ld, pair = strip.ld << !strip.along_k;
    int k_left = strip.k - k;
    if (k_left <= 0) {
#pragma unroll
        for (int e = 0; e < 32; e++) patch[e / 8][e % 8] = 0;
    } else if (!strip.aligned || strip.lines_left < 4 || k_left < 8) {
#pragma unroll
        for (int run = 0; run < 8; run++) {
            const float *at = from + run / 2 * pair + run % 2 * second;
            int left = strip.along_k ? (run / 2 < strip.lines_left) * (k_left - run % 2 * 4)
                                     : (run < k_left) * strip.lines_left;
#pragma unroll
            for (int i = 0; i < 4; i++) patch[run / 2][run % 2 * 4 + i] = i < left ? at[i] : 0;
        }
    } else {
#pragma unroll
        for (int run = 0; run < 8; run++) {
            float4 x = load_four(from + run / 2 * pair + run % 2 * second);
            float *to = &patch[run / 2][run % 2 * 4];
            to[0] = x.x, to[1] = x.y, to[2] = x.z, to[3] = x.w;
        }
    }
}

// Sorts by line what was loaded across k. It waits for the loads, so all should have started.
GT_INLINE void transpose(Patch &patch) {
    float loaded[32];
#pragma unroll
    for (int e = 0; e < 32; e++) loaded[e] = patch[e / 8][e % 8];
#pragma unroll
    for (int e = 0; e < 32; e++) patch[e % 4][e / 4] = loaded[e];
}

// Has the L2 cache fetch one step of the strip of this index, in whole cache lines. So across k the
// strips of a tile each fetch some entries of k for all of them.
GT_INLINE void prefetch_step(const gt_problem &p, const gt_factor &factor, unsigned tiles,
                             unsigned index, long long step) {
    constexpr int RUN = 32;
    unsigned tile = index / TILE_STRIPS, member = tile / tiles;
    unsigned run = index % TILE_STRIPS * 32 + threadIdx.x % 32;
    unsigned line = tile % tiles * GT_FUSED_TILE + (factor.along_k ? run / 2 : run % 4 * RUN);
    long long k = step * GT_TILE + (factor.along_k ? run % 2 * RUN : run / 4);
    if (line < factor.lines && k < gt_k_of(&p, member))
        prefetch(factor.data + member * factor.stride +
                 (factor.along_k ? line * factor.ld + k : k * factor.ld + line));
}

// Rounds two numbers to fp16, and leaves their residuals.
GT_INLINE unsigned take_halves(float &first, float &second) {
    unsigned pair;
    asm("{ .reg .f16 low, high; .reg .f32 taken;\n"
        "cvt.rn.f16x2.f32 %0, %2, %1; mov.b32 {low, high}, %0;\n"
        "cvt.f32.f16 taken, low; sub.rn.f32 %1, %1, taken;\n"
        "cvt.f32.f16 taken, high; sub.rn.f32 %2, %2, taken; }"
        : "=&r"(pair), "+f"(first), "+f"(second));
    return pair;
}

// `to` is the start of the tile and step, and `line` is the thread's first in the tile. It has the
// `eighth` of each line.
template <typename Team>
GT_INLINE void store_patch(Patch &patch, gt_numerics numerics, const unsigned (&largest)[4],
                           int count, char *to, int line, int eighth, gt_line *found) {
#pragma unroll
    for (int l = 0; l < 4; l++) {
        float scale = gt_pow2(-gt_shift(numerics, largest[l])), *x = patch[l];
        unsigned tiny = 0;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            tiny += gt_is_tiny(numerics, x[i], x[i] * scale);
            x[i] *= scale;
        }
        if (tiny) atomicAdd(&found[l].tiny, tiny);
        char *at = to + Team::offset(line + l, eighth, count);
#pragma unroll
        for (int slice = 0; slice < 2; slice++) {
            if (slice >= count) continue;
            *(uint4 *)(at + slice * Team::SLICE_STEP) = {
                take_halves(x[0], x[1]), take_halves(x[2], x[3]), take_halves(x[4], x[5]),
                take_halves(x[6], x[7])};
#pragma unroll
            for (int i = 0; i < 8; i++) x[i] *= gt_lift(numerics);
        }
    }
}

// The largest of each of four values among the eight lanes that hold the same lines.
GT_INLINE void share_among_lanes(unsigned (&largest)[4], int apart) {
#pragma unroll
    for (int e = 0; e < 12; e++)
        largest[e % 4] = max(largest[e % 4], __shfl_xor_sync(~0u, largest[e % 4], apart << e / 4));
}

// A Team has a `rank`, `size`, `index` and `count`, and says how the product wants its slices.
template <typename Team>
GT_INLINE void split_strips(const gt_fused_arguments &args, Team team) {
    __shared__ uint4 maxima[GT_SLICER_WARPS][4];
    const gt_problem &p = args.product.problem;
    unsigned warp = threadIdx.x / 32;
    unsigned sharing = args.strip_warps, first_warp = warp & -sharing;
    // Backwards, so that the product starts with the slices that are still in the cache.
    unsigned index =
        ((team.count - 1 - team.index) * GT_SLICER_WARPS + warp) >> (__ffs(sharing) - 1);
    unsigned a_strips = p.a.members * args.a.tiles * TILE_STRIPS;
    const gt_factor &factor = index < a_strips ? p.a : p.b;
    const gt_sliced &sliced = index < a_strips ? args.a : args.b;
    if (index >= a_strips) index -= a_strips;
    // Neighbouring lanes read neighbouring entries. Those of one line are this far apart.
    unsigned apart = factor.along_k ? 1 : 4;
    unsigned quad = threadIdx.x / (factor.along_k ? 8 : 1) % 4, lane = threadIdx.x / apart % 8;
    unsigned tile = index / TILE_STRIPS, member = tile / sliced.tiles;
    int within = index % TILE_STRIPS * GT_STRIP + 4 * quad;
    int line = tile % sliced.tiles * GT_FUSED_TILE + within;
    gt_line *found = sliced.lines + (long long)tile * GT_FUSED_TILE + within;

    // The warps that share the strip take its steps in turn, a round of DEPTH steps at a time.
    int first = team.rank * sharing + warp - first_warp, stride = team.size * sharing;
    if (factor.indirect) team.await();
    Strip strip{gt_member(factor.data, factor.indirect, factor.stride, member) +
                    (factor.along_k ? line * factor.ld : line),
                factor.ld,
                int(factor.lines) - line,
                int(gt_k_of(&p, member)),
                bool(factor.along_k),
                bool(sliced.aligned)};
    auto prefetch_strip = [&](unsigned index) __attribute__((always_inline)) {
        // It would slow long strips across k by a tenth.
        if (factor.indirect || (!factor.along_k && team.size > 1)) return;
#pragma unroll
        for (int i = 0; i < GT_SLICER_DEPTH; i++)
            prefetch_step(p, factor, sliced.tiles, index, first + i * stride);
    };
    // The cache follows all writes, so the kernel before need not have ended.
    if (team.index * GT_SLICER_WARPS < 2 * args.ahead * sharing) prefetch_strip(index);
    team.await();
    Patch patches[GT_SLICER_DEPTH];
    auto load_round = [&](int step) __attribute__((always_inline)) {
#pragma unroll
        for (int i = 0; i < GT_SLICER_DEPTH; i++)
            load_patch(patches[i], strip, min(step + i * stride, args.steps) * GT_TILE + 8 * lane);
        if (factor.along_k) return;
#pragma unroll
        for (Patch &patch : patches) transpose(patch);
    };
    unsigned largest[4] = {};
    int step = first;
    for (;; step += GT_SLICER_DEPTH * stride) {
        load_round(step);
#pragma unroll
        for (int e = 0; e < 32 * GT_SLICER_DEPTH; e++)
            largest[e / 8 % 4] =
                max(largest[e / 8 % 4], gt_magnitude(patches[e / 32][e / 8 % 4][e % 8]));
        if (step + GT_SLICER_DEPTH * stride >= args.steps) break;
    }

    // Else the memory would be idle while this strip is split.
    if (args.ahead && index >= args.ahead) prefetch_strip(index - args.ahead);

    share_among_lanes(largest, apart);
    if (!lane) maxima[warp][quad] = {largest[0], largest[1], largest[2], largest[3]};
    if (!first && lane < 4) found[lane].tiny = 0;
    team.meet();
    for (unsigned i = lane; i < stride; i += 8) {
        uint4 x =
            team.read(maxima[first_warp + (i & (sharing - 1))][quad], i >> (__ffs(sharing) - 1));
        largest[0] = max(largest[0], x.x), largest[1] = max(largest[1], x.y);
        largest[2] = max(largest[2], x.z), largest[3] = max(largest[3], x.w);
    }
    share_among_lanes(largest, apart);
    team.end_reading();
    if (!first && !lane) {
#pragma unroll
        for (int l = 0; l < 4; l++) found[l].largest = largest[l];
    }

    for (;; load_round(step)) {
#pragma unroll
        for (int i = 0; i < GT_SLICER_DEPTH; i++) {
            long long at = step + i * stride;
            if (at >= args.steps) continue;
            char *to =
                sliced.slices + ((long long)tile * args.steps + at) * sliced.count * GT_SLICE_BYTES;
            store_patch<Team>(patches[i], args.product.numerics, largest, sliced.count, to, within,
                              lane, found);
        }
        if ((step -= GT_SLICER_DEPTH * stride) < 0) break;
    }
    if (args.clears_count && !blockIdx.x && !threadIdx.x) *args.product.guarded = 0;
    team.end();
}
