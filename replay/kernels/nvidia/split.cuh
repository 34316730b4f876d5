// Scales, checks and splits both factors for a fused product, reading each entry once.
//
// A line's scale needs the whole line. So a team of blocks holds a strip of 16 lines in its
// registers, and its warps exchange their maxima through shared memory. Of a strip that is too
// long for that, the rest is read twice.
#pragma once
#include "ptx.cuh"

#define SPLIT_KERNEL extern "C" __global__ void __launch_bounds__(32 * GT_SLICER_WARPS, 2)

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

GT_INLINE void load_patch(Patch &patch, const Strip &strip, int k) {
    const float *from = strip.data + (strip.along_k ? k : k * strip.ld);
    if (k >= strip.k) {
#pragma unroll
        for (int e = 0; e < 32; e++) patch[e / 8][e % 8] = 0;
    } else if (!strip.aligned || strip.lines_left < 4 || k + 8 > strip.k) {
        long long k_step = strip.along_k ? 1 : strip.ld, line_step = strip.along_k ? strip.ld : 1;
#pragma unroll
        for (int line = 0; line < 4; line++, from += line_step) {
            const float *at = from;
            int left = line < strip.lines_left ? strip.k - k : 0;
#pragma unroll
            for (int i = 0; i < 8; i++, at += k_step) patch[line][i] = i < left ? *at : 0;
        }
    } else if (strip.along_k) {
#pragma unroll
        for (int e = 0; e < 32; e += 4) {
            float4 x = load_four(from + e / 8 * strip.ld + e % 8);
            float *to = &patch[e / 8][e % 8];
            to[0] = x.x, to[1] = x.y, to[2] = x.z, to[3] = x.w;
        }
    } else {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            float4 x = load_four(from + i * strip.ld);
            patch[0][i] = x.x, patch[1][i] = x.y, patch[2][i] = x.z, patch[3][i] = x.w;
        }
    }
}

// Has the L2 cache fetch what the warp will load from entry `k` on. The cache follows all writes,
// so the kernel before need not have ended.
GT_INLINE void prefetch_patches(const Strip &strip, int k, int quad, int lane) {
    int line = strip.along_k ? lane / 2 : 0;
    k += strip.along_k ? lane % 2 * 32 : 8 * lane + 2 * quad;
    const float *at = strip.data + (strip.along_k ? line * strip.ld + k : k * strip.ld);
    if (line >= strip.lines_left || k + 1 >= strip.k) return;
    prefetch(at);
    if (!strip.along_k) prefetch(at + strip.ld);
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

GT_INLINE void clear_mask(const gt_fused_arguments &args) {
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    for (long long i = thread; i < args.mask_words / 4; i += gridDim.x * blockDim.x)
        ((uint4 *)args.product.mask)[i] = {};
    if (args.clears_count && !thread) *args.product.guarded = 0;
}

// A Team has a `rank`, `size`, `index` and `count`, and says how the product wants its slices.
template <typename Team>
GT_INLINE void split_strips(const gt_fused_arguments &args, Team team) {
    constexpr int STRIPS = GT_FUSED_TILE / GT_STRIP;
    __shared__ uint4 maxima[GT_SLICER_WARPS][4];
    const gt_problem &p = args.product.problem;
    unsigned warp = threadIdx.x / 32;
    unsigned sharing = args.strip_warps, first_warp = warp & -sharing;
    // Backwards, so that the product starts with the slices that are still in the cache.
    unsigned index =
        ((team.count - 1 - team.index) * GT_SLICER_WARPS + warp) >> (__ffs(sharing) - 1);
    unsigned a_strips = p.a.members * args.a.tiles * STRIPS;
    const gt_factor &factor = index < a_strips ? p.a : p.b;
    const gt_sliced &sliced = index < a_strips ? args.a : args.b;
    if (index >= a_strips) index -= a_strips;
    // Neighbouring lanes read neighbouring entries. Those of one line are this far apart.
    unsigned apart = factor.along_k ? 1 : 4;
    unsigned quad = threadIdx.x / (factor.along_k ? 8 : 1) % 4, lane = threadIdx.x / apart % 8;
    unsigned tile = index / STRIPS, member = tile / sliced.tiles;
    int within = index % STRIPS * GT_STRIP + 4 * quad;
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
    if (factor.along_k || team.size == 1) {  // it slows long strips across k by a tenth
#pragma unroll
        for (int i = 0; i < GT_SLICER_DEPTH; i++)
            prefetch_patches(strip, min(first + i * stride, args.steps) * GT_TILE, quad, lane);
    }
    team.await();
    Patch patches[GT_SLICER_DEPTH];
    auto load_round = [&](int step) __attribute__((always_inline)) {
#pragma unroll
        for (int i = 0; i < GT_SLICER_DEPTH; i++)
            load_patch(patches[i], strip, min(step + i * stride, args.steps) * GT_TILE + 8 * lane);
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
    clear_mask(args);
    team.end();
}
