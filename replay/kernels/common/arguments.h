// The arguments and geometry of the kernels, shared with the executor that launches them.
#pragma once
#include "arithmetic.h"

enum {
    GT_THREADS = 256,
    GT_TILE = 64,
    GT_MASK_WORDS = GT_TILE * GT_TILE / 32,  // for one tile of the output
    GT_SCAN_DEPTH = 32,                      // entries that one thread scans
    GT_PANEL = 32,
    GT_SAFE_TILE = 128,   // real lines of each factor that a block multiplies in fp64
    GT_FUSED_TILE = 128,  // lines of each factor that one of NVIDIA's blocks multiplies
    GT_SLICE_BYTES = GT_FUSED_TILE * 128,  // of one such tile and step of k
};

typedef struct {
    gt_factor factor;
    gt_numerics numerics;
    gt_line *lines;          // by member, then line; zeroed beforehand
    unsigned short *slices;  // by slice, member, line and k
    long long k, padded_lines, padded_k;
    int count;   // of slices
    int panels;  // whether k is cut into panels of GT_PANEL, each stored by line
} gt_split_arguments;

typedef struct {
    gt_problem problem;
    gt_numerics numerics;
    const gt_line *a_lines, *b_lines;
    const float *sums;  // the library's, by member, column and row
    long long sums_ld;
    unsigned *mask;  // one bit for each output that the guard holds back; null stands for all
    unsigned long long *guarded;
} gt_product_arguments;

// The sum of the parts of a product that was cut along k.
typedef struct {
    gt_problem problem;
    const float *sums;  // by part, column and row
    int parts;
    int mirrored;  // whether they hold only the lower triangle of a symmetric product
    const unsigned long long *parts_guarded;
    unsigned long long *guarded;  // gets the mean count of a part
} gt_join_arguments;

GT_INLINE float gt_joined(const gt_join_arguments *x, long long i, long long j) {
    long long rows = x->problem.a.lines, size = rows * x->problem.b.lines;
    const float *part = x->sums + (x->mirrored && i < j ? i * rows + j : j * rows + i);
    double sum = 0;
#ifdef __cplusplus
#pragma unroll 32
#endif
    for (int index = 0; index < x->parts; index++) sum += part[index * size];
    return sum;
}

// The count for the whole product. A mirrored output stands for two.
GT_INLINE unsigned long long gt_joined_count(const gt_join_arguments *x, unsigned long long count) {
    unsigned long long all = x->problem.a.lines * x->problem.b.lines;
    count = ((count << x->mirrored) + x->parts - 1) / x->parts;
    return count < all ? count : all;
}

// A column-major copy in fp64 of part of a batch of matrices. Its sides are whole tiles.
typedef struct {
    double *data;
    long long first_row, first_column, first_member;
    long long rows, columns, members;
} gt_piece;

typedef struct {
    gt_factor factor;
    long long k;
    gt_piece piece;  // whose columns are the factor's lines
} gt_widen_arguments;

typedef struct {
    gt_problem problem;
    gt_piece piece;
} gt_narrow_arguments;

GT_INLINE long long gt_tiles(long long size, long long tile) { return (size + tile - 1) / tile; }

// Where Hopper's matrix unit wants some 16 bytes of a line. Tiles lie one after another, each with
// so many `pieces` of GT_SLICE_BYTES. In a piece, the even lines of each 16 go before the odd ones,
// so that a thread of the product holds neighbouring outputs, and each has the unit's swizzle.
GT_INLINE long long gt_tiled_offset(long long line, long long pieces, long long piece, int byte) {
    int within = line & (GT_FUSED_TILE - 1);
    int row = within / 16 * 16 + within % 2 * 8 + within % 16 / 2;
    return ((unsigned long long)line / GT_FUSED_TILE * pieces + piece) * GT_SLICE_BYTES +
           row * 128 + (byte ^ row % 8 * 16);
}

// The 32 lanes of a scan lie along whichever direction is contiguous.
GT_INLINE int gt_scan_lines(gt_factor factor) { return factor.along_k ? GT_THREADS / 32 : 32; }
GT_INLINE int gt_scan_k(gt_factor factor) {
    return GT_THREADS / gt_scan_lines(factor) * GT_SCAN_DEPTH;
}
