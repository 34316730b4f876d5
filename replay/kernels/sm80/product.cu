// The fused product for every NVIDIA GPU since Ampere: all slice pairs, the guard, the epilogue
// and the safe path.
//
// A block of eight warps computes 128×128 outputs, one panel of k at a time, from a ring of three
// stages that asynchronous copies fill. Each warp has 64×32 of them, in strips of 16 rows.
#include "../nvidia/repair.cuh"
#include "arguments.h"

constexpr int STAGES = 3, STRIPS = 4, GROUPS = 4;  // a group is 8 columns
constexpr int LINE_BYTES = 2 * GT_PANEL, PANEL_BYTES = GT_SM80_PANEL_BYTES;

typedef unsigned Quad[4];
typedef float Sums[STRIPS][GROUPS][4];

// Where 16 bytes of a line lie in a panel. Any eight neighbouring lines then fill all the banks.
GT_INLINE unsigned swizzled(unsigned line, unsigned piece) {
    return line * LINE_BYTES + (piece ^ line / 2 % 4) * 16;
}

GT_INLINE void load_matrices(Quad &x, unsigned address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                 : "r"(address));
}

// Adds the products over one half of a panel: of 16 rows by 8 columns.
GT_INLINE void multiply_half(float (&d)[4], const Quad &a, const Quad &b, int half) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * half]), "r"(b[2 * half + 1]));
}

GT_INLINE void multiply_strip(float (&d)[GROUPS][4], const Quad (&a)[2], const Quad (&b)[GROUPS]) {
#pragma unroll
    for (int e = 0; e < 2 * GROUPS; e++)
        multiply_half(d[e % GROUPS], a[e / GROUPS], b[e % GROUPS], e / GROUPS);
}

// A thread's share of the copies of one factor's panels.
template <int SLICES>
struct Copier {
    const char *from;

    GT_INLINE Copier(const gt_sliced &x, int steps, long long tile)
        : from(x.slices + tile * steps * SLICES * GT_SLICE_BYTES + threadIdx.x * 16) {}

    // Past the last panel it copies that one again, which spares the loop a branch.
    GT_INLINE void copy(unsigned to, bool has_next) {
        constexpr int HALF = PANEL_BYTES / 2;
        to += swizzled(threadIdx.x / 4, threadIdx.x % 4);
#pragma unroll
        for (int e = 0; e < 2 * SLICES; e++)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + e * HALF),
                         "l"(from + e * HALF));
        from += has_next ? SLICES * PANEL_BYTES : 0;
    }
};

// The matrix unit rounds toward zero as it accumulates. So the leading product starts afresh in
// each panel and joins `sums` by an ordinary addition, while the small products stay in the unit.
template <int A_SLICES, int B_SLICES>
GT_INLINE void accumulate(const gt_fused_arguments &args, Place tile, unsigned memory, Sums &sums) {
    constexpr int A_BYTES = A_SLICES * PANEL_BYTES, STAGE_BYTES = A_BYTES + B_SLICES * PANEL_BYTES;
    const gt_problem &p = args.product.problem;
    int panels = gt_tiles(p.k, GT_PANEL), copied = 0;
    Copier<A_SLICES> a_copier(args.a, args.steps, gt_among_members(&p.a, &args.a, tile.z, tile.x));
    Copier<B_SLICES> b_copier(args.b, args.steps, gt_among_members(&p.b, &args.b, tile.z, tile.y));
    auto copy = [&](unsigned stage) {
        copied++;
        a_copier.copy(stage, copied < panels), b_copier.copy(stage + A_BYTES, copied < panels);
        asm volatile("cp.async.commit_group;");
    };
    unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    unsigned last_stage = memory + (STAGES - 1) * STAGE_BYTES, stage = last_stage;
    unsigned a_at = swizzled(warp % 2 * 64 + lane % 16, lane / 16);
    unsigned b_at = A_BYTES + swizzled(warp / 2 * 32 + lane % 8, lane / 8);
    Quad a[2][A_SLICES][2] = {}, b[B_SLICES][GROUPS] = {}, next_b[GROUPS];
    auto load_a = [&](int strip) {
#pragma unroll
        for (int e = 0; e < 2 * A_SLICES; e++)
            load_matrices(
                a[strip % 2][e / 2][e % 2],
                stage + (a_at ^ e % 2 * 32) + e / 2 * PANEL_BYTES + strip * 16 * LINE_BYTES);
    };
    auto load_b = [&](Quad(&to)[GROUPS], int slice) {
#pragma unroll
        for (int e = 0; e < GROUPS; e++)
            load_matrices(to[e], stage + b_at + slice * PANEL_BYTES + e * 8 * LINE_BYTES);
    };
    Sums small = {};
    auto multiply = [&](int strip) {
        float leading[GROUPS][4] = {};
        multiply_strip(leading, a[strip % 2][0], b[0]);
        if (A_SLICES > 1) multiply_strip(small[strip], a[strip % 2][A_SLICES - 1], b[0]);
        if (B_SLICES > 1) multiply_strip(small[strip], a[strip % 2][0], b[B_SLICES - 1]);
#pragma unroll
        for (int e = 0; e < 4 * GROUPS; e++) sums[strip][e / 4][e % 4] += leading[e / 4][e % 4];
    };
#pragma unroll
    for (int i = 0; i < STAGES - 1; i++) copy(memory + i * STAGE_BYTES);
#pragma unroll 1
    while (copied < panels + STAGES - 1) {  // a panel each time
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        unsigned emptied = stage;
        stage = stage == last_stage ? memory : stage + STAGE_BYTES;
        load_a(0), load_b(next_b, 0);
        copy(emptied);
        // The last strip of the panel before is in registers, and hides those loads.
        multiply(STRIPS - 1);
#pragma unroll
        for (int e = 0; e < 4 * GROUPS; e++) b[0][e / 4][e % 4] = next_b[e / 4][e % 4];
        if (B_SLICES > 1) load_b(b[B_SLICES - 1], 1);
#pragma unroll
        for (int strip = 0; strip < STRIPS - 1; strip++) load_a(strip + 1), multiply(strip);
    }
    multiply(STRIPS - 1);
    asm volatile("cp.async.wait_all;" ::: "memory");
    float weight = 1 / gt_lift(args.product.numerics);
#pragma unroll
    for (int e = 0; e < 64; e++) {
        float &sum = sums[e / 16][e / 4 % 4][e % 4];
        sum = fmaf(weight, small[e / 16][e / 4 % 4][e % 4], sum);
    }
}

// The tile on its way out, which takes the place of the stages.
struct Finished {
    float sums[GT_FUSED_TILE][GT_FUSED_TILE + 4];  // by column, then row
    gt_scale rows[GT_FUSED_TILE], columns[GT_FUSED_TILE];
};
static_assert(sizeof(Finished) <= GT_SM80_SHARED_BYTES);

// A thread writes one row of half the columns, a few at a time. It reads their C first: D may be C,
// so the compiler would not move a load above a store. Returns whether it held any output back.
GT_INLINE bool write_tile(const gt_product_arguments &args, Place tile, const Finished &finished) {
    constexpr int TOGETHER = 16, HALF = GT_FUSED_TILE / 2;
    const gt_problem &p = args.problem;
    int row = threadIdx.x % GT_FUSED_TILE, first = threadIdx.x / GT_FUSED_TILE * HALF;
    int i = tile.x * GT_FUSED_TILE + row, left = tile.y * GT_FUSED_TILE;
    if (i >= p.a.lines) return false;
    gt_scale a = finished.rows[row];
    float bias = p.bias ? p.bias[tile.z * p.bias_stride + i] : 0;
    const float *c = p.beta != 0 ? gt_member(p.c, p.indirect, p.c_stride, tile.z) + i : nullptr;
    float *d = gt_member(p.d, p.indirect, p.d_stride, tile.z) + i;
    int begin = p.side > 0 ? i : 0, end = p.side < 0 ? i + 1 : p.b.lines;  // the columns to write
    auto bits_below = [](int count) { return (1u << min(max(count, 0), TOGETHER)) - 1; };
    bool has_held = false;
#pragma unroll 1
    for (int column = first; column < first + HALF; column += TOGETHER) {
        int j = left + column;
        unsigned written = bits_below(end - j) & ~bits_below(begin - j), held = 0;
        float results[TOGETHER];
#pragma unroll
        for (int e = 0; e < TOGETHER; e++) {
            float sum = finished.sums[column + e][row];
            gt_scale b = finished.columns[column + e];
            held |= is_held_back(args.numerics, sum, a, b) << e;
            results[e] = fmaf(p.alpha, gt_unscale(sum, a, b), bias);
        }
        if (c) {
#pragma unroll
            for (int e = 0; e < TOGETHER; e++)
                results[e] = fmaf(p.beta, written >> e & 1 ? c[(j + e) * p.c_ld] : 0, results[e]);
        }
        if (p.activation) {
#pragma unroll
            for (float &result : results) result = activated(result, p.activation);
        }
        float *to = d + j * p.d_ld;
#pragma unroll
        for (int e = 0; e < TOGETHER; e++, to += p.d_ld) {
            if ((written & ~held) >> e & 1) __stwb(to, results[e]);
        }
        for (held &= written, has_held |= held; held; held &= held - 1)
            hold_back(args, tile.z, i, j + __ffs(held) - 1);
    }
    return has_held;
}

template <int A_SLICES, int B_SLICES>
GT_INLINE void portable(const gt_fused_arguments &args) {
    extern __shared__ __align__(128) char memory[];
    const gt_problem &p = args.product.problem;
    Place tile = banded_place(blockIdx.x, gt_tiles(p.a.lines, GT_FUSED_TILE),
                              gt_tiles(p.b.lines, GT_FUSED_TILE), 8);
    if (!gt_is_written(p.side, tile.x, tile.y)) return;
    Sums sums = {};
    accumulate<A_SLICES, B_SLICES>(args, tile, __cvta_generic_to_shared(memory), sums);
    int is_b = threadIdx.x / GT_FUSED_TILE, line = threadIdx.x % GT_FUSED_TILE;
    gt_line found =
        is_b ? args.b.lines[gt_among_members(&p.b, &args.b, tile.z, tile.y) * GT_FUSED_TILE + line]
             : args.a.lines[gt_among_members(&p.a, &args.a, tile.z, tile.x) * GT_FUSED_TILE + line];
    __syncthreads();
    Finished &finished = *(Finished *)memory;
    int row = threadIdx.x / 32 % 2 * 64 + threadIdx.x % 32 / 4;
    int column = threadIdx.x / 64 * 32 + threadIdx.x % 4 * 2;
#pragma unroll
    for (int e = 0; e < 64; e++)
        finished.sums[column + e / 4 % 4 * 8 + e % 2][row + e / 16 * 16 + e / 2 % 2 * 8] =
            sums[e / 16][e / 4 % 4][e % 4];
    (is_b ? finished.columns : finished.rows)[line] = gt_scale_of(args.product.numerics, found);
    __syncthreads();
    if (!meet(write_tile(args.product, tile, finished))) return;
#pragma unroll 1
    for (int square = 0; square < 4; square++) {
        int top = tile.x * GT_FUSED_TILE + square % 2 * GT_TILE;
        int left = tile.y * GT_FUSED_TILE + square / 2 * GT_TILE;
        if (top < p.a.lines && left < p.b.lines)
            repair_square(args.product, *(RepairMemory *)memory, tile.z, top, left);
    }
}

#define SM80_KERNEL extern "C" __global__ void __launch_bounds__(GT_THREADS, 1)

// The digits are the number of slices of A and of B.
SM80_KERNEL gt_sm80_11(const __grid_constant__ gt_fused_arguments args) { portable<1, 1>(args); }
SM80_KERNEL gt_sm80_12(const __grid_constant__ gt_fused_arguments args) { portable<1, 2>(args); }
SM80_KERNEL gt_sm80_21(const __grid_constant__ gt_fused_arguments args) { portable<2, 1>(args); }
SM80_KERNEL gt_sm80_22(const __grid_constant__ gt_fused_arguments args) { portable<2, 2>(args); }
