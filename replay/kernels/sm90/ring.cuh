// What Hopper's product kernels share: one warpgroup feeds buffers, and two multiply from them.
#pragma once
#include "ptx.cuh"

#define SM90_KERNEL extern "C" __global__ void __launch_bounds__(GT_FUSED_THREADS, 1)

constexpr int WARPGROUP = 128, MULTIPLYING_WARPS = 2 * WARPGROUP / 32;

// A position in a ring of buffers. Each has a `full` and an `empty` barrier.
template <int SIZE>
struct Ring {
    unsigned barriers;
    int index = 0, phase = 0;

    GT_INLINE unsigned full() const { return barriers + 16 * index; }
    GT_INLINE unsigned empty() const { return full() + 8; }
    GT_INLINE void await_full() const { barrier_wait(full(), phase); }
    GT_INLINE void await_empty() const { barrier_wait(empty(), phase ^ 1); }
    GT_INLINE void advance() {
        if (++index == SIZE) index = 0, phase ^= 1;
    }
    GT_INLINE void create(int writers, int readers) const {
        for (int i = 0; i < SIZE; i++)
            barrier_init(barriers + 16 * i, writers), barrier_init(barriers + 16 * i + 8, readers);
    }
};
