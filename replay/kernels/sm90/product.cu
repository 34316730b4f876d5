// The fused product for Hopper: all slice pairs, the guard, the epilogue and the safe path.
//
// The grid is persistent. In each block one thread feeds a ring of shared-memory stages with bulk
// copies, one warp prepares the epilogue's sheets, and two warpgroups multiply 64×128 outputs each.
// The slices lie as the matrix unit reads them, so a stage needs no tensor map.
#include "../nvidia/repair.cuh"
#include "output.cuh"
#include "ring.cuh"

constexpr int SHEETS = 2;
constexpr int HALF_BYTES = GT_SLICE_BYTES / 2;

// One product alone would wait for its operands, so its blocks may be WIDE: the second tile of B
// then takes the place of a second slice.
template <int A_SLICES, int B_SLICES, bool WIDE>
struct Product {
    static constexpr int A_BYTES = A_SLICES * GT_SLICE_BYTES,
                         B_BYTES = (B_SLICES << WIDE) * GT_SLICE_BYTES;
    static constexpr int STAGES = (GT_FUSED_SHARED_BYTES - 1024) / (A_BYTES + B_BYTES);
    static constexpr bool REFINED = A_SLICES + B_SLICES > 2;

    const gt_fused_arguments &args;
    unsigned memory;
    Sheet *sheets;
    Ring<STAGES> stage;
    Ring<SHEETS> sheet;
    Operand operands = Operand::at(memory);
    unsigned used;  // the `empty` barrier of the stage that was multiplied last

    GT_INLINE unsigned a_stage() const { return memory + stage.index * (A_BYTES + B_BYTES); }

    GT_INLINE Operand stage_operands() const {
        return operands + stage.index * (A_BYTES + B_BYTES);
    }

    // In a pair of blocks each fetches half of B for both.
    GT_INLINE void feed() {
        Cluster cluster = this_cluster();
        constexpr int B_STEP = B_BYTES >> WIDE;
        long long second = WIDE ? (long long)args.steps * B_STEP : B_BYTES / 2;  // B's other half
        for (Schedule schedule; schedule.has_work(args); schedule.advance()) {
            Work work = schedule.work(args);
            bool is_half = schedule.is_half(args);
            const char *a = args.a.slices + (long long)work.a_tile * args.steps * A_BYTES;
            const char *b = args.b.slices + (long long)work.b_tile * args.steps * B_STEP;
            await_previous_kernel();
            // Not before the wait: the program's next kernel may count on all work before its GEMM.
            let_next_kernel_start();
#pragma unroll 1
            for (int step = 0; step < args.steps; step++, a += A_BYTES, b += B_STEP) {
                stage.await_empty();
                barrier_expect(stage.full(), (A_BYTES >> is_half) + B_BYTES);
                if (is_half) {
                    for (int at = schedule.half(args) * HALF_BYTES; at < A_BYTES;
                         at += GT_SLICE_BYTES)
                        bulk_copy(a_stage() + at, a + at, HALF_BYTES, stage.full());
                } else {
                    bulk_copy(a_stage(), a, A_BYTES, stage.full());
                }
                unsigned to = a_stage() + A_BYTES;
                if (cluster.size > 1) {
                    bulk_copy_to_pair(to + cluster.rank * B_BYTES / 2, b + cluster.rank * second,
                                      B_BYTES / 2, stage.full());
                } else {
                    bulk_copy(to, b, B_BYTES / 2, stage.full());
                    bulk_copy(to + B_BYTES / 2, b + second, B_BYTES / 2, stage.full());
                }
                stage.advance();
            }
        }
        // The block must outlive its partner's last arrivals at its barriers.
        for (int i = 0; i < STAGES; i++, stage.advance()) stage.await_empty();
    }

    // An ordinary tile holds nothing back, so its part of the mask is neither cleared nor read.
    GT_INLINE void prepare_sheets() {
        for (Schedule schedule; schedule.has_work(args); schedule.advance()) {
            Work work = schedule.work(args);
            await_previous_kernel();
#pragma unroll 1
            for (int tile = 0; tile <= WIDE; tile++, work.move_right(), sheet.advance()) {
                sheet.await_empty();
                if (!fill_sheet(sheets[sheet.index], args, work) && args.product.numerics.guarded) {
                    schedule.walk_squares(args, work, [&](int top, int left) {
                        clear_square(args.product, work.member, top, left);
                    });
                }
                barrier_arrive(sheet.full());
            }
        }
    }

    // A warp frees the `used` stage in each block of the cluster, for an absent warpgroup too.
    GT_INLINE void release(Rows rows) const {
        unsigned lane = threadIdx.x % 32, blocks = this_cluster().size;
        if (lane < blocks << rows.alone) barrier_arrive_in(used, lane & (blocks - 1));
    }

    GT_INLINE bool write(Fragment &sums, int half) {
        return write_out(args, sheets[sheet.index], sums, half);
    }

    GT_INLINE void return_sheet() {
        barrier_arrive(sheet.empty());
        sheet.advance();
    }

    // Both return whether this thread held any output back.
    GT_INLINE bool compute_wide(int warpgroup) {
        bool held = false;
        for (Schedule schedule; schedule.has_work(args, warpgroup); schedule.advance()) {
            Rows rows = schedule.rows(args, warpgroup);
            Fragment left, right;
            __builtin_assume(args.steps > 0);
#pragma unroll 1
            for (int step = 0; step < args.steps; step++, stage.advance()) {
                stage.await_full();
                begin_products();
                multiply(left, right, stage_operands() + rows.half * HALF_BYTES,
                         stage_operands() + A_BYTES, step);
                commit();
                await<1>();  // for the step before
                if (step) release(rows);
                used = stage.empty();
            }
            await<0>(left), await<0>(right);
            release(rows);
            sheet.await_full(), held |= write(left, rows.half), return_sheet();
            sheet.await_full(), held |= write(right, rows.half), return_sheet();
            __syncwarp();  // so that the stage stays `uniform`
        }
        return held;
    }

    // The matrix unit rounds toward zero as it accumulates. So the leading product starts afresh at
    // each step and joins the sums by an ordinary addition, made while the small products run.
    // Their own drift is 2^-11 of that, and they stay in the unit.
    GT_INLINE void start_step(Fragment &leading, Fragment &small, Rows rows, bool is_first) {
        Operand a = stage_operands() + rows.half * HALF_BYTES, b = stage_operands() + A_BYTES;
        stage.await_full();
        begin_products();
        multiply(leading, a, b, false);
        commit();
        if (!REFINED) return;
        if (!is_first) await<1>(), release(rows);  // after the small products of the step before
        if (B_SLICES > 1) multiply(small, a, b + GT_SLICE_BYTES, !is_first);
        if (A_SLICES > 1) multiply(small, a + GT_SLICE_BYTES, b, !is_first || B_SLICES > 1);
        commit();
    }

    GT_INLINE void end_step(Fragment &sums, Fragment &leading, Rows rows) {
        await<REFINED>(leading);
        used = stage.empty();
        stage.advance();
        if (!REFINED) release(rows);
#pragma unroll
        for (int e = 0; e < 64; e++) sums[e] += leading[e];
    }

    // A plain tile is written while the first step of the next one runs.
    GT_INLINE bool compute(int warpgroup) {
        Schedule schedule;
        Fragment sums, leading, small;
        bool held = false, is_pending = false;
        for (Rows written;; schedule.advance()) {
            if (!schedule.has_work(args, warpgroup)) {
                if (is_pending) write_plain(args, sheets[sheet.index], sums, written.half);
                return held;
            }
            Rows rows = schedule.rows(args, warpgroup);
            start_step(leading, small, rows, true);
            if (is_pending) {
                write_plain(args, sheets[sheet.index], sums, written.half);
                return_sheet();
            }
#pragma unroll
            for (float &sum : sums) sum = 0;
            end_step(sums, leading, rows);
#pragma unroll 1
            for (int step = 1; step < args.steps; step++)
                start_step(leading, small, rows, false), end_step(sums, leading, rows);
            if (REFINED) {
                await<0>(small);
                release(rows);
                float weight = args.product.numerics.scaled ? 1.0f / (1 << GT_LIFT) : 1;
#pragma unroll
                for (int e = 0; e < 64; e++) sums[e] = fmaf(weight, small[e], sums[e]);
            }
            sheet.await_full();
            is_pending = __any_sync(~0u, sheets[sheet.index].plain), written = rows;
            if (!is_pending) held |= write(sums, rows.half), return_sheet();
            __syncwarp();  // so that the stage stays `uniform`
        }
    }
};

// By the two warpgroups that multiply.
GT_INLINE void repair_own_tiles(const gt_fused_arguments &args, RepairMemory &memory) {
    for (Schedule schedule; schedule.has_work(args); schedule.advance()) {
        Work work = schedule.work(args);
        auto repair = [&](int top, int left) __attribute__((always_inline)) {
            repair_square(args.product, memory, work.member, top, left);
        };
#pragma unroll 1
        for (int tile = 0; tile <= args.wide; tile++, work.move_right()) {
            if (!is_ordinary(args, work)) schedule.walk_squares(args, work, repair);
        }
    }
}

template <int A_SLICES, int B_SLICES, bool WIDE = false>
GT_INLINE void fused(const gt_fused_arguments &args) {
    using Block = Product<A_SLICES, B_SLICES, WIDE>;
    extern __shared__ __align__(16) char memory[];
    __shared__ Sheet sheets[SHEETS];
    __shared__ unsigned long long stage_barriers[2 * Block::STAGES], sheet_barriers[2 * SHEETS];
    Block block{args,
                (shared_address(memory) + 1023) & ~1023u,
                sheets,
                {shared_address(stage_barriers)},
                {shared_address(sheet_barriers)}};
    if (threadIdx.x == 0) {
        block.stage.create(1, MULTIPLYING_WARPS * this_cluster().size);
        block.sheet.create(32, 2 * WARPGROUP);
        publish_barriers();
    }
    __syncwarp();
    cluster_arrive(), cluster_wait();

    // Each role waits for the kernel before only when it has done all that it can without.
    int role = uniform(threadIdx.x / WARPGROUP);
    if (role == 2) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
        if (threadIdx.x == 2 * WARPGROUP) block.feed();
        if (threadIdx.x / 32 == MULTIPLYING_WARPS + 1) block.prepare_sheets();
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
        await_previous_kernel();
        bool held = WIDE ? block.compute_wide(role) : block.compute(role);
        if (!args.product.numerics.guarded) return;
        // Once both warpgroups are here, every copy into the stages has arrived and been read.
        if (meet(held)) repair_own_tiles(args, *(RepairMemory *)memory);
    }
}

// The digits are the number of slices of A and of B.
SM90_KERNEL gt_sm90_11(const __grid_constant__ gt_fused_arguments args) { fused<1, 1>(args); }
SM90_KERNEL gt_sm90_12(const __grid_constant__ gt_fused_arguments args) { fused<1, 2>(args); }
SM90_KERNEL gt_sm90_21(const __grid_constant__ gt_fused_arguments args) { fused<2, 1>(args); }
SM90_KERNEL gt_sm90_22(const __grid_constant__ gt_fused_arguments args) { fused<2, 2>(args); }
SM90_KERNEL gt_sm90_wide(const __grid_constant__ gt_fused_arguments args) {
    fused<1, 1, true>(args);
}
