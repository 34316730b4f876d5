// Hopper's split, in which a cluster of blocks shares a strip.
#include "../nvidia/split.cuh"
#include "ptx.cuh"

struct ClusterTeam : Cluster {
    static constexpr int SLICE_STEP = GT_SLICE_BYTES;
    GT_INLINE static int offset(int line, int eighth, int) {
        return gt_tiled_offset(line, 0, 0, 16 * eighth);
    }

    GT_INLINE void await() const { await_previous_kernel(); }
    GT_INLINE void meet() const {
        if (size > 1) {
            cluster_arrive(), cluster_wait();
        } else {
            __syncthreads();
        }
    }
    GT_INLINE uint4 read(const uint4 &x, unsigned block) const {
        return load_from_block(&x, block);
    }
    GT_INLINE void end_reading() const {
        if (size > 1) cluster_arrive_relaxed();
    }
    // The others may still be reading our maxima.
    GT_INLINE void end() const {
        if (size > 1) cluster_wait();
    }
};

SPLIT_KERNEL gt_sm90_split(const __grid_constant__ gt_fused_arguments args) {
    let_next_kernel_start();
    split_strips(args, ClusterTeam{this_cluster()});
}
