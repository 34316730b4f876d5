// The portable split, in which a strip has one block at most.
#include "../nvidia/split.cuh"
#include "arguments.h"

struct BlockTeam {
    static constexpr unsigned rank = 0, size = 1;
    unsigned index, count;

    // A step lies by panel, slice and line.
    static constexpr int SLICE_STEP = GT_SM80_PANEL_BYTES;
    GT_INLINE static int offset(int line, int eighth, int slices) {
        return eighth / 4 * slices * SLICE_STEP + line * 2 * GT_PANEL + eighth % 4 * 16;
    }

    GT_INLINE void await() const {}
    GT_INLINE void meet() const { __syncthreads(); }
    GT_INLINE uint4 read(const uint4 &x, unsigned) const { return x; }
    GT_INLINE void end_reading() const {}
    GT_INLINE void end() const {}
};

SPLIT_KERNEL gt_sm80_split(const __grid_constant__ gt_fused_arguments args) {
    split_strips(args, BlockTeam{blockIdx.x, gridDim.x});
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
    for (long long i = thread; i < args.mask_words / 4; i += gridDim.x * blockDim.x)
        ((uint4 *)args.product.mask)[i] = {};
}
