// Loads tiles of a factor, and rounds and stores its slices. For HIP and CUDA alike.
#pragma once
#include "arguments.h"

#ifdef __CUDA_ARCH__
GT_INLINE unsigned short to_half(float x) {
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
}
GT_INLINE float from_half(unsigned short half) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
    return x;
}
#else
GT_INLINE unsigned short to_half(float x) {
    return __builtin_bit_cast(unsigned short, (_Float16)x);
}
GT_INLINE float from_half(unsigned short half) { return __builtin_bit_cast(_Float16, half); }
#endif

// A block's place in a three-dimensional grid that was launched flat, as only x may be large.
struct Place {
    long long x, y, z;
};

GT_INLINE Place place_of(unsigned block, unsigned xs, unsigned ys) {
    return {block % xs, block / xs % ys, block / xs / ys};
}

// The same, with x taken in bands, so that the tiles in progress share their lines in the cache.
GT_INLINE Place banded_place(unsigned block, unsigned xs, unsigned ys, unsigned band) {
    unsigned within = block % (xs * ys), top = within / (band * ys) * band;
    unsigned height = xs - top < band ? xs - top : band;
    within -= top * ys;
    return {top + within % height, within / height, block / (xs * ys)};
}

GT_INLINE const float *member_of(const gt_factor &factor, long long member) {
    return gt_member(factor.data, factor.indirect, factor.stride, member);
}

// By line, then k. The odd width spreads a column over the banks.
typedef float Tile[GT_TILE][GT_TILE + 1];

// Loads a tile with DEPTH entries along k, and zeros past the factor's edges. The caller
// synchronises.
template <int DEPTH = GT_TILE>
GT_INLINE void load_tile(float (*tile)[DEPTH + 1], const gt_factor &factor, long long k,
                         long long member, long long first_line, long long first_k) {
    constexpr int EACH = GT_TILE * DEPTH / GT_THREADS;
    int width = factor.along_k ? DEPTH : GT_TILE;
    int step = factor.along_k ? GT_THREADS / DEPTH : GT_THREADS / GT_TILE;
    int along = threadIdx.x % width, across = threadIdx.x / width;
    long long position = (factor.along_k ? first_k : first_line) + along;
    long long run = (factor.along_k ? first_line : first_k) + across;
    long long runs_left = (factor.along_k ? factor.lines : k) - run;
    if (position >= (factor.along_k ? k : factor.lines)) runs_left = 0;
    const float *from = member_of(factor, member) + run * factor.ld + position;
    float entries[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        entries[i] = i * step < runs_left ? from[i * step * factor.ld] : 0;
    }
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        int other = across + i * step;
        (factor.along_k ? tile[other][along] : tile[along][other]) = entries[i];
    }
}

struct alignas(16) Segment {
    unsigned pairs[4];
};

// Stores eight entries of a slice, in the format that lacks `dropped` of fp32's bits, or in fp16.
GT_INLINE void store_floats(void *to, const float (&slice)[8], int dropped) {
    Segment first, second;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float even = slice[2 * i], odd = slice[2 * i + 1];
        first.pairs[i] = !dropped                     ? to_half(even) | (unsigned)to_half(odd) << 16
                         : dropped == GT_BF16_DROPPED ? gt_bits(even) >> 16 | gt_bits(odd)
                                                      : gt_bits(slice[i]);
        second.pairs[i] = gt_bits(slice[4 + i]);
    }
    ((Segment *)to)[0] = first;
    if (dropped == GT_TF32_DROPPED) ((Segment *)to)[1] = second;
}

// Rounds to the format of the slices. `dropped` and `flush` are as in gt_numerics.
GT_INLINE float round_slice(float x, int dropped, int flush) {
    if (dropped) return gt_shorten(x, dropped);
    unsigned short half = to_half(x);
    return from_half(flush && !(half & 0x7c00) ? 0 : half);
}
