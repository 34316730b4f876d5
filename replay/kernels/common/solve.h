// Solves with a diagonal block of an fp32 trsm, by substitution. These are the parts that NVIDIA's
// kernel (nvidia/solve.cuh) shares with its emulation, which gives the same bits.
#pragma once
#include "arguments.h"

enum { GT_SOLVE_ORDER = 128, GT_SOLVE_LINES = 32 };  // the most that a block of threads takes

// Unknowns are numbered in the order in which they are found. So the triangle is always a lower
// one, and distances may be negative. A line is one right-hand side.
typedef struct {
    const float *a;
    long long a_row, a_column, a_member;
    float *b;
    long long b_unknown, b_line, b_member;
    long long lines, batch;
    int order, unit_diagonal;
    float alpha;
} gt_solve_arguments;

// An entry of the diagonal, ready for gt_divided. A tiny one is scaled, so that it has a
// reciprocal.
typedef struct {
    float scale, scaled, reciprocal, unused;
} gt_pivot;

GT_INLINE gt_pivot gt_pivot_of(const gt_solve_arguments *x, const float *a, int row) {
    float entry = x->unit_diagonal || row >= x->order ? 1 : a[row * (x->a_row + x->a_column)];
    float scale = gt_magnitude(entry) < gt_bits(0x1p-126f) ? 0x1p24f : 1;
    gt_pivot pivot = {scale, entry * scale, 1 / (entry * scale), 0};
    return pivot;
}

// Each unknown waits for the one before it, and this takes far less time than a division. The
// correction rounds as a division would. It is NaN where the quotient or the pivot is not finite.
GT_INLINE float gt_divided(float x, gt_pivot pivot) {
    x *= pivot.scale;
    float rough = x * pivot.reciprocal;
    float corrected = fmaf(fmaf(-rough, pivot.scaled, x), pivot.reciprocal, rough);
    return corrected == corrected ? corrected : rough;
}
