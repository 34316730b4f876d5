// The safe path of NVIDIA's fused products: a block recomputes what it held back itself.
#pragma once
#include "../common/output.cuh"
#include "arguments.h"

struct RepairMemory {
    DirectTiles tiles;
    unsigned count;
    unsigned short outputs[GT_REPAIRED_SINGLY];
};

GT_INLINE float entry_of(const gt_factor &factor, const float *member, long long line,
                         long long k) {
    return member[factor.along_k ? line * factor.ld + k : k * factor.ld + line];
}

// By one warp.
GT_INLINE void repair_output(const gt_problem &p, long long member, long long i, long long j) {
    const float *a = member_of(p.a, member), *b = member_of(p.b, member);
    float sum = 0;
#pragma unroll 8
    for (long long k = threadIdx.x % 32; k < gt_k_of(&p, member); k += 32)
        sum += entry_of(p.a, a, i, k) * entry_of(p.b, b, j, k);
#pragma unroll
    for (int apart = 16; apart; apart /= 2) sum += __shfl_xor_sync(~0u, sum, apart);
    if (threadIdx.x % 32 == 0) store_product(p, member, i, j, sum);
}

// By one warp, for the GT_TILE squared outputs from this row and column on.
GT_INLINE void clear_square(const gt_product_arguments &args, int member, int top, int left) {
    static_assert(GT_MASK_WORDS == 32 * 4);
    ((uint4 *)mask_word(args, member, top, left))[threadIdx.x % 32] = {};
}

// By all the threads that `meet`, for the same outputs.
GT_INLINE void repair_square(const gt_product_arguments &args, RepairMemory &memory, int member,
                             int top, int left) {
    const unsigned *words = mask_word(args, member, top, left);
    unsigned word = threadIdx.x < GT_MASK_WORDS ? __ldcg(words + threadIdx.x) : 0;
    if (!threadIdx.x) memory.count = 0;
    if (!meet(word != 0)) return;
    for (unsigned at = atomicAdd(&memory.count, __popc(word)); word && at < GT_REPAIRED_SINGLY;
         word &= word - 1)
        memory.outputs[at++] = 32 * threadIdx.x + __ffs(word) - 1;
    meet();
    if (memory.count > GT_REPAIRED_SINGLY) {
        multiply_directly<float>(args, (words - args.mask) / GT_MASK_WORDS, memory.tiles);
    } else {
        if (!threadIdx.x) atomicAdd(args.guarded, (unsigned long long)memory.count);
        for (int i = threadIdx.x / 32; i < memory.count; i += GT_THREADS / 32)
            repair_output(args.problem, member, top + memory.outputs[i] % GT_TILE,
                          left + memory.outputs[i] / GT_TILE);
    }
    meet();
}
