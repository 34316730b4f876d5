// The fused product's epilogue: the guard, the scales, alpha, beta, bias and activation.
#pragma once
#include "../common/output.cuh"
#include "tiles.cuh"

// All that the epilogue needs to know of one tile. A spare warp fills it in ahead of time.
struct alignas(16) Sheet {
    float row_factors[GT_FUSED_TILE], column_factors[GT_FUSED_TILE], bias[GT_FUSED_TILE];
    gt_scale rows[GT_FUSED_TILE], columns[GT_FUSED_TILE];
    const float *c;
    float *d;
    int member, top, left;
    bool ordinary;  // the guard has no doubt, and multiplying by the two factors is exact
    bool whole;     // all of the tile is written, and two rows can be reached in one access
    bool plain;     // it is both of those, and there is no C and no activation
};

// A sum is zero or between 2^-59 and 2^61, so with such shifts it stays a normal number.
constexpr int ORDINARY_SHIFT = 60;

// Returns the largest shift of the tile's lines, or a huge one if some line is not ordinary. It
// keeps their scales and factors, if it is given places for them.
GT_INLINE int read_scales(gt_numerics numerics, const gt_sliced &sliced, long long tile,
                          gt_scale *scales = nullptr, float *factors = nullptr) {
    const gt_line *lines = sliced.lines + tile * GT_FUSED_TILE;
    int most = -ORDINARY_SHIFT;
#pragma unroll
    for (int i = 0; i < GT_FUSED_TILE; i += 32) {
        int line = i + threadIdx.x % 32;
        gt_scale scale = gt_scale_of(numerics, lines[line]);
        int shift = scale.nonzero ? scale.shift : 0;
        if (scales) scales[line] = scale, factors[line] = gt_pow2(shift);
        most = max(most, scale.doubt == 0 && abs(shift) <= ORDINARY_SHIFT ? shift : 1 << 20);
    }
    return __reduce_max_sync(~0u, most);
}

// What the tile's sheet says, or said.
GT_INLINE bool is_ordinary(const gt_fused_arguments &args, Work work) {
    gt_numerics numerics = args.product.numerics;
    return read_scales(numerics, args.a, work.a_tile) +
               read_scales(numerics, args.b, work.b_tile) <=
           numerics.max_shift;
}

// Returns whether the tile is ordinary.
GT_INLINE bool fill_sheet(Sheet &sheet, const gt_fused_arguments &args, Work work) {
    const gt_problem &p = args.product.problem;
    gt_numerics numerics = args.product.numerics;
    int lane = threadIdx.x % 32, top = work.row * GT_FUSED_TILE, left = work.column * GT_FUSED_TILE;
    int shift = read_scales(numerics, args.a, work.a_tile, sheet.rows, sheet.row_factors) +
                read_scales(numerics, args.b, work.b_tile, sheet.columns, sheet.column_factors);
    bool ordinary = shift <= numerics.max_shift;
    for (int i = lane; i < GT_FUSED_TILE; i += 32) {
        bool has = p.bias && top + i < p.a.lines;
        sheet.bias[i] = has ? p.bias[work.member * p.bias_stride + top + i] : 0;
    }
    float *d = gt_member(p.d, p.indirect, p.d_stride, work.member) + left * p.d_ld + top;
    const float *c =
        p.beta == 0 ? nullptr
                    : gt_member(p.c, p.indirect, p.c_stride, work.member) + left * p.c_ld + top;
    bool inside = top + GT_FUSED_TILE <= p.a.lines && left + GT_FUSED_TILE <= p.b.lines;
    if (c && inside) {
        for (int j = lane / 4; j < GT_FUSED_TILE; j += 8) prefetch(c + j * p.c_ld + lane % 4 * 32);
    }
    if (lane) return ordinary;
    sheet.c = c, sheet.d = d, sheet.member = work.member, sheet.top = top, sheet.left = left;
    sheet.ordinary = ordinary;
    sheet.whole = inside && p.side * (left - top) >= (p.side ? GT_FUSED_TILE : 0) &&
                  !(((size_t)d | (size_t)c) % 8) && !((p.d_ld | (c ? p.c_ld : 0)) % 2);
    sheet.plain = sheet.ordinary && sheet.whole && !c && !p.activation;
    return ordinary;
}

// A thread holds two neighbouring rows, by four neighbouring columns in each 16. These give its
// first in the tile, and the place of a fragment's entry from there.
GT_INLINE int first_row(int half) { return half * 64 + threadIdx.x % 128 / 4 * 2; }
GT_INLINE int first_column() { return threadIdx.x % 4 * 4; }
GT_INLINE int row_of(int e) { return e / 2 % 2; }
GT_INLINE int column_of(int e) { return e / 8 * 16 + e % 2 * 2 + e / 4 % 2; }

GT_INLINE void activate(Fragment &sums, int activation) {
    if (activation == GT_ACTIVATION_RELU) {
#pragma unroll
        for (int e = 0; e < 64; e++) sums[e] = relu(sums[e]);
    } else if (activation == GT_ACTIVATION_GELU) {
#pragma unroll
        for (int e = 0; e < 64; e++) sums[e] = __fdividef(sums[e], gelu_divisor(sums[e]));
    }
}

// Calls visit(e, address) for the entries in the thread's first row.
template <typename Float, typename Visit>
GT_INLINE void walk_columns(Float *at, long long ld, Visit visit) {
#pragma unroll
    for (int j = 0; j < 32; j++) {
        visit(j / 4 * 8 + j % 2 * 4 + j / 2 % 2, at);
        at += j % 4 == 3 ? 13 * ld : ld;
    }
}

// It needs few registers, so products may be running meanwhile.
GT_INLINE void write_plain(const gt_fused_arguments &args, const Sheet &sheet, const Fragment &sums,
                           int half) {
    const gt_problem &p = args.product.problem;
    int row = first_row(half), column = first_column();
    float2 factors = (const float2 &)sheet.row_factors[row], bias = (const float2 &)sheet.bias[row];
    walk_columns(sheet.d + column * p.d_ld + row, p.d_ld, [&](int e, float *at) {
        float factor = sheet.column_factors[column + column_of(e)];
        __stwb((float2 *)at, make_float2(fmaf(p.alpha, sums[e] * factors.x * factor, bias.x),
                                         fmaf(p.alpha, sums[e + 2] * factors.y * factor, bias.y)));
    });
}

// For any tile. Returns whether the thread held any output back.
GT_INLINE bool write_out(const gt_fused_arguments &args, const Sheet &sheet, Fragment &sums,
                         int half) {
    const gt_problem &p = args.product.problem;
    int row = first_row(half), column = first_column();
    unsigned held[2] = {};
    if (sheet.ordinary) {
#pragma unroll
        for (int e = 0; e < 64; e++)
            sums[e] = sums[e] * sheet.row_factors[row + row_of(e)] *
                      sheet.column_factors[column + column_of(e)];
    } else {
#pragma unroll
        for (int e = 0; e < 64; e++) {
            gt_scale a = sheet.rows[row + row_of(e)], b = sheet.columns[column + column_of(e)];
            held[e / 32] |= unsigned(is_held_back(args.product.numerics, sums[e], a, b)) << e % 32;
            sums[e] = gt_unscale(sums[e], a, b);
        }
    }
#pragma unroll
    for (int e = 0; e < 64; e++) sums[e] = fmaf(p.alpha, sums[e], sheet.bias[row + row_of(e)]);

    // All of C is read first: D may be C, so the compiler would not move a load above a store.
    const float *c = sheet.c + column * p.c_ld + row;
    float *d = sheet.d + column * p.d_ld + row;
    int top = sheet.top + row, left = sheet.left + column;
    auto inside = [&](int e) {
        return (row_of(e) < int(p.a.lines) - top) & (column_of(e) < int(p.b.lines) - left) &
               gt_is_written(p.side, top + row_of(e), left + column_of(e));
    };
    if (p.beta != 0 && sheet.whole) {
        walk_columns(c, p.c_ld, [&](int e, const float *at) {
            float2 x = __ldcs((const float2 *)at);
            sums[e] = fmaf(p.beta, x.x, sums[e]), sums[e + 2] = fmaf(p.beta, x.y, sums[e + 2]);
        });
    } else if (p.beta != 0) {
        walk_columns(c, p.c_ld, [&](int e, const float *at) {
            sums[e] = fmaf(p.beta, inside(e) ? __ldcg(at) : 0, sums[e]);
            sums[e + 2] = fmaf(p.beta, inside(e + 2) ? __ldcg(at + 1) : 0, sums[e + 2]);
        });
    }
    activate(sums, p.activation);
    if (sheet.whole && !(held[0] | held[1])) {
        walk_columns(d, p.d_ld, [&](int e, float *at) {
            __stwb((float2 *)at, make_float2(sums[e], sums[e + 2]));
        });
        return false;
    }
    walk_columns(d, p.d_ld, [&](int e, float *at) {
        if (inside(e) & !(held[e / 32] >> e % 32 & 1)) __stwb(at, sums[e]);
        if (inside(e + 2) & !(held[e / 32] >> (e + 2) % 32 & 1)) __stwb(at + 1, sums[e + 2]);
    });
    for (auto rest = (unsigned long long)held[1] << 32 | held[0]; rest; rest &= rest - 1) {
        int e = __ffsll(rest) - 1;
        if (!inside(e)) continue;
        hold_back(args.product, sheet.member, top + row_of(e), left + column_of(e));
    }
    return held[0] | held[1];
}
