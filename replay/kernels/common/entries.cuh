// Loads the entries of a complex or fp64 factor.
#pragma once
#include "general.h"
#include "slices.cuh"

// Tells NVIDIA's compiler that this is global memory, whose loads may pass any store.
template <typename Real>
GT_INLINE Real read_only(const Real *at) {
#ifdef __CUDA_ARCH__
    return __ldg(at);
#else
    return *at;
#endif
}

// Loads COUNT entries, from entry `l` of a real line on, by even steps across lines or along k.
// Those past the edges are 0, and none has been negated.
template <typename Real, int COUNT>
GT_INLINE void load_entries(Real (&entries)[COUNT], const gt_cut &x, long long member,
                            long long line, long long l, int line_step, int k_step) {
    const Real *from = (const Real *)gt_cut_member(&x, member) + gt_real_index(&x, line, l);
    long long step = gt_real_index(&x, line_step, k_step);
    int lines_left = gt_real_lines(&x) - line, k_left = x.k - l;
    int left = lines_left <= 0 || k_left <= 0 ? 0 : line_step ? lines_left : k_left;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        entries[i] = i * (line_step + k_step) < left ? read_only(from + i * step) : 0;
}
