// Solves with a diagonal block of a trsm. The triangle is in shared memory, and the lines of B are
// in registers: eight lanes share a line, and take its unknowns in turn.
#pragma once
#include "../common/slices.cuh"
#include "../common/solve.h"

#define SOLVE_KERNEL extern "C" __global__ void __launch_bounds__(GT_THREADS)

constexpr int SOLVE_LANES = 8, SOLVE_ROWS = GT_SOLVE_ORDER / SOLVE_LANES;
constexpr int WARP_LINES = 32 / SOLVE_LANES;
static_assert(GT_SOLVE_LINES * SOLVE_LANES == GT_THREADS);

// A thread's place among those that share its line. Neighbours have one place, so they read the
// same entries of the triangle, which takes shared memory half the time.
GT_INLINE int solve_lane() { return threadIdx.x % 32 / WARP_LINES; }

// The triangle lies in squares of 32, by column. A lane's four rows of a square lie side by side.
struct Triangle {
    static constexpr int SIDE = 32, SQUARES = GT_SOLVE_ORDER / SIDE;
    alignas(16) float squares[SQUARES * (SQUARES + 1) / 2][SIDE][SIDE + 4];
    alignas(16) gt_pivot pivots[GT_SOLVE_ORDER];

    GT_INLINE static int index(int down, int across) { return down * (down + 1) / 2 + across; }

    // Only the entries under the diagonal are read from A.
    GT_INLINE void load(const gt_solve_arguments &x, const float *a) {
        int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        bool by_columns = llabs(x.a_row) == 1;
        int row = by_columns ? lane : lane / 8 * 8 + warp, column = by_columns ? warp : lane % 8;
        float entries[SQUARES][4 * SQUARES];
#pragma unroll
        for (int down = 0; down < SQUARES; down++) {
            int i = SIDE * down + row;
            const float *at = a + i * x.a_row + column * x.a_column;
#pragma unroll
            for (int e = 0; e < 4 * (down + 1); e++, at += 8 * x.a_column)
                entries[down][e] = i < x.order && (e < 4 * down || column + 8 * e < i) ? *at : 0;
        }
        if (threadIdx.x < GT_SOLVE_ORDER) pivots[threadIdx.x] = gt_pivot_of(&x, a, threadIdx.x);
#pragma unroll
        for (int down = 0; down < SQUARES; down++) {
#pragma unroll
            for (int e = 0; e < 4 * (down + 1); e++)
                squares[index(down, e / 4)][column + e % 4 * 8][row % 8 * 4 + row / 8] =
                    entries[down][e];
        }
        __syncthreads();
    }
};

struct Line {
    float x[SOLVE_ROWS];  // the right-hand side, and then the unknown
    // What the earlier unknowns take from it. Summed apart, its terms round at their own size.
    float taken[SOLVE_ROWS];
};

// Finds the unknown that lane `owner` has in `row`, and takes it from all later ones.
GT_INLINE void eliminate(Line &line, const Triangle &triangle, float alpha, int row, int owner) {
    int lane = solve_lane();
    float factors[SOLVE_ROWS];
#pragma unroll
    for (int down = row / 4; down < Triangle::SQUARES; down++) {
        (float4 &)factors[4 * down] =
            (const float4 &)
                triangle.squares[Triangle::index(down, row / 4)][row % 4 * 8 + owner][4 * lane];
    }
    float rest = __shfl_sync(~0u, fmaf(alpha, line.x[row], -line.taken[row]),
                             WARP_LINES * owner + threadIdx.x % WARP_LINES);
    float found = gt_divided(rest, triangle.pivots[SOLVE_LANES * row + owner]);
    if (lane == owner) line.x[row] = found;
#pragma unroll
    for (int later = row; later < SOLVE_ROWS; later++)  // those that are found ignore it
        line.taken[later] = fmaf(factors[later], found, line.taken[later]);
}

GT_INLINE void solve(const gt_solve_arguments &args) {
    __shared__ Triangle triangle;
    Place block = place_of(blockIdx.x, gt_tiles(args.lines, GT_SOLVE_LINES), args.batch);
    long long line =
        block.x * GT_SOLVE_LINES + threadIdx.x / 32 * WARP_LINES + threadIdx.x % WARP_LINES;
    float *b =
        args.b + block.y * args.b_member + line * args.b_line + solve_lane() * args.b_unknown;
    long long step = SOLVE_LANES * args.b_unknown;
    int left = line < args.lines ? args.order - solve_lane() : 0;
    Line own = {};
#pragma unroll
    for (int row = 0; row < SOLVE_ROWS; row++)
        own.x[row] = SOLVE_LANES * row < left ? b[row * step] : 0;
    triangle.load(args, args.a + block.y * args.a_member);
#pragma unroll
    for (int row = 0; row < SOLVE_ROWS; row++) {
        if (SOLVE_LANES * row >= args.order) break;
#pragma unroll 2
        for (int owner = 0; owner < SOLVE_LANES; owner++)
            eliminate(own, triangle, args.alpha, row, owner);
    }
#pragma unroll
    for (int row = 0; row < SOLVE_ROWS; row++) {
        if (SOLVE_LANES * row < left) b[row * step] = own.x[row];
    }
}
