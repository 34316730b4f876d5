// Solves with a diagonal block of a trsm. The triangle is in shared memory, and the lines of B are
// in registers: eight lanes share two lines, and take their unknowns in turn.
#pragma once
#include "../common/slices.cuh"
#include "../common/solve.h"

#define SOLVE_KERNEL extern "C" __global__ void __launch_bounds__(GT_THREADS)

constexpr int SOLVE_LANES = 8, SOLVE_ROWS = GT_SOLVE_ORDER / SOLVE_LANES;
constexpr int OWN_LINES = GT_SOLVE_LINES * SOLVE_LANES / GT_THREADS;

// A thread's place among those that share its lines, and its lines' place in the warp. Neighbours
// then read the same entries of the triangle, which takes shared memory half the time.
constexpr int SOLVE_GROUPS = 32 / SOLVE_LANES;
GT_INLINE int solve_lane() { return threadIdx.x % 32 / SOLVE_GROUPS; }
GT_INLINE int solve_group() { return threadIdx.x % SOLVE_GROUPS; }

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

typedef float Unknowns[SOLVE_ROWS][OWN_LINES];

// Finds the unknown that lane `owner` has in `row`, and takes it from all later ones.
GT_INLINE void eliminate(Unknowns &x, const Triangle &triangle, int row, int owner) {
    int lane = solve_lane(), j = SOLVE_LANES * row + owner;
    float factors[SOLVE_ROWS];
#pragma unroll
    for (int down = row / 4; down < Triangle::SQUARES; down++) {
        (float4 &)factors[4 * down] =
            (const float4 &)
                triangle.squares[Triangle::index(down, row / 4)][row % 4 * 8 + owner][4 * lane];
    }
    gt_pivot pivot = triangle.pivots[j];
#pragma unroll
    for (int line = 0; line < OWN_LINES; line++) {
        float found =
            gt_divided(__shfl_sync(~0u, x[row][line], SOLVE_GROUPS * owner + solve_group()), pivot);
        if (lane == owner) x[row][line] = found;
#pragma unroll
        for (int later = row; later < SOLVE_ROWS; later++) {
            if (later > row || lane > owner)
                x[later][line] = fmaf(-factors[later], found, x[later][line]);
        }
    }
}

// Calls visit(unknown, entry of B) for those of the thread's unknowns that exist.
template <typename Visit>
GT_INLINE void each_unknown(const gt_solve_arguments &args, Unknowns &x, Visit visit) {
    int lane = solve_lane();
    Place block = place_of(blockIdx.x, gt_tiles(args.lines, GT_SOLVE_LINES), args.batch);
    long long first =
        block.x * GT_SOLVE_LINES + threadIdx.x / 32 * SOLVE_GROUPS * OWN_LINES + solve_group();
    float *b = args.b + block.y * args.b_member + first * args.b_line + lane * args.b_unknown;
#pragma unroll
    for (int line = 0; line < OWN_LINES; line++) {
        float *at = b + SOLVE_GROUPS * line * args.b_line;
        int left = first + SOLVE_GROUPS * line < args.lines ? args.order - lane : 0;
#pragma unroll
        for (int row = 0; row < SOLVE_ROWS; row++, at += SOLVE_LANES * args.b_unknown) {
            if (SOLVE_LANES * row < left) visit(x[row][line], *at);
        }
    }
}

GT_INLINE void solve(const gt_solve_arguments &args) {
    __shared__ Triangle triangle;
    Unknowns x = {};
    each_unknown(args, x, [](float &unknown, float &entry) { unknown = entry; });
    unsigned member = blockIdx.x / unsigned(gt_tiles(args.lines, GT_SOLVE_LINES));
    triangle.load(args, args.a + member * args.a_member);
#pragma unroll
    for (int e = 0; e < SOLVE_ROWS * OWN_LINES; e++) {
        float &unknown = x[e / OWN_LINES][e % OWN_LINES];
        unknown = __fmul_rn(args.alpha, unknown);
    }
#pragma unroll
    for (int row = 0; row < SOLVE_ROWS; row++) {
        if (SOLVE_LANES * row >= args.order) break;
#pragma unroll 2
        for (int owner = 0; owner < SOLVE_LANES; owner++) eliminate(x, triangle, row, owner);
    }
    each_unknown(args, x, [](float &unknown, float &entry) { entry = unknown; });
}
