// The int8 products of `residues` for Hopper: all planes of two panels in one launch.
//
// The grid is persistent. A pair of blocks takes one tile of GT_GUARD_TILE squared outputs at a
// time. In each, one thread feeds a ring of stages with its own half of A and, for both, half of B.
// Two warpgroups multiply 64×256 outputs each.
#include "../common/bytes.cuh"
#include "../common/slices.cuh"
#include "ring.cuh"

constexpr int RESIDUE_STAGE_BYTES = 3 * GT_SLICE_BYTES;
constexpr int RESIDUE_STAGES = GT_FUSED_SHARED_BYTES / RESIDUE_STAGE_BYTES;

struct ResidueTask {
    int plane;       // of levels, twice A's part and B's
    int member;      // of the panels
    int top, left;   // in the panels
    long long i, j;  // in D
};

// Calls visit(task) for each that this pair of blocks takes, which is the same in all its threads.
template <typename Visit>
GT_INLINE void for_each_task(const gt_fused_residues &args, Visit visit) {
    const gt_residue_product &p = args.product;
    unsigned rows = p.a_panel.lines / GT_GUARD_TILE, columns = p.b_panel.lines / GT_GUARD_TILE;
    unsigned members = p.members, count = rows * columns * members * args.planes;
#pragma unroll 1
    for (unsigned index = this_cluster().index; index < count; index += this_cluster().count) {
        Place place = banded_place(index, rows, columns, 8);
        ResidueTask task{int(unsigned(place.z) / members), int(unsigned(place.z) % members),
                         int(place.x) * GT_GUARD_TILE, int(place.y) * GT_GUARD_TILE};
        task.i = p.a_panel.first_line + task.top, task.j = p.b_panel.first_line + task.left;
        if (!gt_is_written(args.side, task.i, task.j)) continue;
        if (!args.read.marks || __ldg(gt_mark_at(args.read, p.first_member + task.member, task.i,
                                                 task.j)) == args.wanted)
            visit(task);
    }
}

GT_INLINE const signed char *lines_of(const gt_panel &panel, int plane, int member, int line) {
    long long matrix = plane * panel.members + (panel.members > 1 ? member : 0);
    return panel.planes + (matrix * panel.lines + line) * panel.k;
}

template <bool GUARD>
GT_INLINE void feed_residues(const gt_fused_residues &args, unsigned memory,
                             Ring<RESIDUE_STAGES> stage) {
    const gt_residue_product &p = args.product;
    int rank = this_cluster().rank, levels = gt_planes(&p.moduli, p.a.cut.element.is_complex);
    for_each_task(args, [&](ResidueTask task) {
        long long start = args.first_step * (long long)GT_SLICE_BYTES;
        const signed char *a = lines_of(p.a_panel, GUARD ? levels + task.plane / 2 : task.plane,
                                        task.member, task.top + rank * GT_FUSED_TILE) +
                               start;
        const signed char *b = lines_of(p.b_panel, GUARD ? levels + task.plane % 2 : task.plane,
                                        task.member, task.left + rank * GT_FUSED_TILE) +
                               start;
#pragma unroll 1
        for (int step = 0; step < args.steps; step++, a += GT_SLICE_BYTES, b += GT_SLICE_BYTES) {
            unsigned to = memory + stage.index * RESIDUE_STAGE_BYTES;
            stage.await_empty();
            barrier_expect(stage.full(), RESIDUE_STAGE_BYTES);
            bulk_copy(to, a, GT_SLICE_BYTES, stage.full());
            bulk_copy_to_pair(to + (1 + rank) * GT_SLICE_BYTES, b, GT_SLICE_BYTES, stage.full());
            stage.advance();
        }
    });
    // The block must outlive its partner's last arrivals at its barriers.
    for (int i = 0; i < RESIDUE_STAGES; i++, stage.advance()) stage.await_empty();
}

// A thread holds two neighbouring rows, by four neighbouring columns in each 16.
GT_INLINE int sum_at(const WideFragment &sums, int sixteen, int row, int column) {
    return sums[8 * sixteen + 2 * row + column % 2 * 4 + column / 2];
}

// `row` and `column` are the thread's first in the tile.
GT_INLINE void check_levels(const gt_fused_residues &args, ResidueTask task,
                            const WideFragment &sums, int row, int column) {
    const gt_residue_product &p = args.product;
    long long member = p.first_member + task.member;
    const gt_residue_line *a = gt_line_at(&p.a, member, task.i + row);
    const gt_residue_line *b = gt_line_at(&p.b, member, task.j + column);
    int needs[] = {__ldg(&a[0].needs[task.plane / 2]), __ldg(&a[1].needs[task.plane / 2])};
    bool proven = true;
#pragma unroll
    for (int e = 0; e < 64; e++) {
        int need = __ldg(&b[e / 4 * 16 + e % 4].needs[task.plane % 2]);
        proven &= gt_is_proven(sum_at(sums, e / 4, 0, e % 4), needs[0], need) &
                  gt_is_proven(sum_at(sums, e / 4, 1, e % 4), needs[1], need);
    }
    if (!proven) *gt_mark_at(args.written, member, task.i, task.j) = 1;
}

template <bool CARRIES>
GT_INLINE void write_bytes(const gt_residue_product &p, ResidueTask task, const WideFragment &sums,
                           int row, int column) {
    gt_modulus modulus = p.moduli.moduli[task.plane >> p.a.cut.element.is_complex];
    unsigned *to = gt_bytes_at(&p, task.plane, task.member, task.top + row, task.left + column);
#pragma unroll
    for (int e = 0; e < 16; e++, to += 4 * p.a_panel.lines) {
        auto word = [&](int r) {
            return reduce_four(modulus, sum_at(sums, e, r, 0), sum_at(sums, e, r, 1),
                               sum_at(sums, e, r, 2), sum_at(sums, e, r, 3), CARRIES, to + r);
        };
        __stcs((uint2 *)to, make_uint2(word(0), word(1)));
    }
}

template <bool GUARD>
GT_INLINE void multiply_residues(const gt_fused_residues &args, unsigned memory,
                                 Ring<RESIDUE_STAGES> stage, int warpgroup) {
    Operand operands = Operand::at(memory);
    unsigned lane = threadIdx.x % 32;
    int row =
        this_cluster().rank * GT_FUSED_TILE + warpgroup * 64 + threadIdx.x % WARPGROUP / 4 * 2;
    for_each_task(args, [&](ResidueTask task) {
        WideFragment sums;
        unsigned used;
        __builtin_assume(args.steps > 0);
#pragma unroll 1
        for (int step = 0; step < args.steps; step++, stage.advance()) {
            Operand a = operands + stage.index * RESIDUE_STAGE_BYTES;
            stage.await_full();
            begin_products();
            multiply_bytes(sums, a + warpgroup * GT_SLICE_BYTES / 2, a + GT_SLICE_BYTES, step);
            commit();
            await<1>();  // for the step before
            if (step && lane < 2) barrier_arrive_in(used, lane);
            used = stage.empty();
        }
        await_bytes(sums);
        if (lane < 2) barrier_arrive_in(used, lane);
        if (GUARD) {
            check_levels(args, task, sums, row, lane % 4 * 4);
        } else if (args.first_step) {
            write_bytes<true>(args.product, task, sums, row, lane % 4 * 4);
        } else {
            write_bytes<false>(args.product, task, sums, row, lane % 4 * 4);
        }
    });
}

template <bool GUARD>
GT_INLINE void fused_residues(const gt_fused_residues &args) {
    extern __shared__ __align__(16) char memory[];
    __shared__ unsigned long long barriers[2 * RESIDUE_STAGES];
    Ring<RESIDUE_STAGES> stage{shared_address(barriers)};
    unsigned start = (shared_address(memory) + 1023) & ~1023u;
    if (threadIdx.x == 0) {
        stage.create(1, 2 * MULTIPLYING_WARPS);
        publish_barriers();
    }
    __syncwarp();
    cluster_arrive(), cluster_wait();
    int role = __shfl_sync(~0u, threadIdx.x / WARPGROUP, 0);
    if (role == 0) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (threadIdx.x == 0) feed_residues<GUARD>(args, start, stage);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        multiply_residues<GUARD>(args, start, stage, role - 1);
    }
}

SM90_KERNEL gt_sm90_levels(const __grid_constant__ gt_fused_residues args) {
    fused_residues<true>(args);
}
SM90_KERNEL gt_sm90_residues(const __grid_constant__ gt_fused_residues args) {
    fused_residues<false>(args);
}
