// The safe path of complex and fp64 calls: an ordinary product in fp64, from the operands
// themselves. Each output is one chain of fused multiply-adds along k, which is also what Hopper's
// fp64 matrix instruction computes.
#pragma once
#include "entries.cuh"

constexpr int SAFE_DEPTH = 8;  // of k in one step

// By k, then line. The width spreads a warp's reads over the banks.
typedef double SafeStep[SAFE_DEPTH][GT_SAFE_TILE + 4];

// A thread's outputs: by 16 rows, by 8 columns, and then two rows 8 apart by two columns.
typedef double SafeSums[4][4][4];

// A thread's entries of a factor, on their way to shared memory.
template <typename Real>
struct SafeLoader {
    static constexpr int EACH = SAFE_DEPTH * GT_SAFE_TILE / GT_THREADS;
    const Real *from;
    long long step, advance;
    int at, at_step, k_left, k_step;
    int count;                // of its entries in a step, those that lie in the factor's lines
    unsigned long long sign;  // the bit that negates
    Real entries[EACH];

    GT_INLINE SafeLoader(const gt_cut &x, long long member, long long first_line) {
        bool along_k = x.factor.along_k;
        int line = along_k ? threadIdx.x / SAFE_DEPTH : threadIdx.x % GT_SAFE_TILE;
        int l = along_k ? threadIdx.x % SAFE_DEPTH : threadIdx.x / GT_SAFE_TILE;
        int line_step = along_k ? GT_SAFE_TILE / EACH : 0;
        k_step = along_k ? 0 : SAFE_DEPTH / EACH;
        from = (const Real *)gt_cut_member(&x, member) + gt_real_index(&x, first_line + line, l);
        step = gt_real_index(&x, line_step, k_step);
        advance = gt_real_index(&x, 0, SAFE_DEPTH) - (EACH - 1) * step;
        at = l * (GT_SAFE_TILE + 4) + line, at_step = k_step * (GT_SAFE_TILE + 4) + line_step;
        int lines_left = gt_real_lines(&x) - first_line - line;
        count = lines_left <= 0 ? 0 : along_k ? gt_tiles(lines_left, GT_SAFE_TILE / EACH) : EACH;
        k_left = x.k - l;
        sign = (unsigned long long)gt_is_negated(&x, line, l) << 63;
    }

    GT_INLINE void load() {
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            entries[i] = ((i < count) & (i * k_step < k_left)) ? read_only(from) : 0;
            from += i < EACH - 1 ? step : advance;
        }
        k_left -= SAFE_DEPTH;
    }

    GT_INLINE void store(SafeStep &to) const {
#pragma unroll
        for (int i = 0; i < EACH; i++)
            (&to[0][0])[at + i * at_step] = gt_double(gt_wide_bits(entries[i]) ^ sign);
    }
};

// A thread's entries of one step, for Hopper's matrix instruction: of 16 rows, or of 32 columns.
struct SafeRows {
    double entries[4];

    GT_INLINE SafeRows(const SafeStep &a, int top) {
#pragma unroll
        for (int e = 0; e < 4; e++)
            entries[e] = a[threadIdx.x % 4 + e / 2 * 4][top + threadIdx.x % 32 / 4 + e % 2 * 8];
    }
};

struct SafeColumns {
    double entries[4][2];

    GT_INLINE SafeColumns(const SafeStep &b, int left) {
#pragma unroll
        for (int e = 0; e < 8; e++)
            entries[e / 2][e % 2] =
                b[threadIdx.x % 4 + e % 2 * 4][left + threadIdx.x % 32 / 4 + e / 2 * 8];
    }
};

// `stage(turn)` fills a pair of steps, and `top` and `left` are the warp's first row and column.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
template <typename Stage>
GT_INLINE void multiply_steps(SafeSums &sums, SafeStep (&steps)[2][2], int k, int top, int left,
                              Stage stage) {
    __syncthreads();
    SafeRows next_a(steps[0][0], top);
    SafeColumns next_b(steps[0][1], left);
#pragma unroll 1
    for (int turn = 0; k > 0; k -= SAFE_DEPTH, turn ^= 1) {
        SafeColumns b = next_b;
#pragma unroll
        for (int strip = 0; strip < 4; strip++) {
            SafeRows a = next_a;
            if (strip < 3) {
                next_a = SafeRows(steps[turn][0], top + 16 * (strip + 1));
            } else {
                // The rest of this step is in registers, and hides the start of the next.
                __syncthreads();
                next_a = SafeRows(steps[turn ^ 1][0], top);
                next_b = SafeColumns(steps[turn ^ 1][1], left);
            }
#pragma unroll
            for (int e = 0; e < 4; e++) {
                double *d = sums[strip][e];
                asm volatile(
                    "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, "
                    "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                    : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
                    : "d"(a.entries[0]), "d"(a.entries[1]), "d"(a.entries[2]), "d"(a.entries[3]),
                      "d"(b.entries[e][0]), "d"(b.entries[e][1]));
            }
            if (strip == 1) stage(turn ^ 1);
        }
    }
}
#else
template <typename Stage>
GT_INLINE void multiply_steps(SafeSums &sums, SafeStep (&steps)[2][2], int k, int top, int left,
                              Stage stage) {
    top += threadIdx.x % 32 / 4, left += threadIdx.x % 4 * 2;
#pragma unroll 1
    for (int turn = 0; k > 0; k -= SAFE_DEPTH, turn ^= 1) {
        __syncthreads();
#pragma unroll 1
        for (int l = 0; l < SAFE_DEPTH; l++) {
#pragma unroll
            for (int e = 0; e < 64; e++) {
                double &sum = sums[e / 16][e / 4 % 4][e % 4];
                sum = fma(steps[turn][0][l][top + e / 16 * 16 + e / 2 % 2 * 8],
                          steps[turn][1][l][left + e / 4 % 4 * 8 + e % 2], sum);
            }
        }
        stage(turn ^ 1);
    }
}
#endif

template <typename Real>
GT_INLINE void multiply_safely(SafeSums &sums, SafeStep (&steps)[2][2], const gt_general_problem &g,
                               Place tile, int top, int left) {
    SafeLoader<Real> a(g.a, tile.z, tile.x * GT_SAFE_TILE), b(g.b, tile.z, tile.y * GT_SAFE_TILE);
    auto stage = [&](int turn) {
        a.store(steps[turn][0]), b.store(steps[turn][1]);
        a.load(), b.load();
    };
    a.load(), b.load();
    stage(0);
    multiply_steps(sums, steps, g.a.k, top, left, stage);
}

// The tile of real lines that this block takes.
GT_INLINE Place safe_tile(const gt_general_problem &g) {
    return banded_place(blockIdx.x, gt_tiles(g.a.factor.lines, GT_SAFE_TILE),
                        gt_tiles(gt_real_lines(&g.b), GT_SAFE_TILE), 12);
}

// Computes a tile, and writes and counts the outputs for which `is_held(row, column)`.
template <typename IsHeld>
GT_INLINE void repair_tile(const gt_general_problem &g, Place tile, unsigned long long *count,
                           IsHeld is_held) {
    __shared__ SafeStep steps[2][2];
    int top = threadIdx.x / 32 % 2 * 64, left = threadIdx.x / 64 * 32, doubled = g.b.doubled;
    if (!gt_is_written(g.shape.side, tile.x, tile.y >> doubled)) return;
    SafeSums sums = {};
    if (g.a.k && g.a.element.wide) multiply_safely<double>(sums, steps, g, tile, top, left);
    if (g.a.k && !g.a.element.wide) multiply_safely<float>(sums, steps, g, tile, top, left);
    unsigned written = 0;
#pragma unroll 1
    for (int e = 0; e < 64; e += 2) {
        long long i =
            tile.x * GT_SAFE_TILE + top + e / 16 * 16 + e / 2 % 2 * 8 + threadIdx.x % 32 / 4;
        long long column = tile.y * GT_SAFE_TILE + left + e / 4 % 4 * 8 + threadIdx.x % 4 * 2;
#pragma unroll 1
        for (int second = 0; second < 2 - doubled; second++) {
            long long j = (column + second) >> doubled;
            if (i >= g.a.factor.lines || j >= g.b.factor.lines ||
                !gt_is_written(g.shape.side, i, j) || !is_held(i, j))
                continue;
            gt_general_store(&g, tile.z, i, j, second ? sums[0][0][1] : sums[0][0][0],
                             doubled ? sums[0][0][1] : 0);
            written++;
        }
        // Moving them down keeps every index constant, and so the sums in registers.
#pragma unroll
        for (int next = 2; next < 64; next++)
            sums[(next - 2) / 16][(next - 2) / 4 % 4][(next - 2) % 4] =
                sums[next / 16][next / 4 % 4][next % 4];
    }
    if (count && written) atomicAdd(count, (unsigned long long)written);
}
