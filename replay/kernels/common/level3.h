// The two steps of BLAS-3 that are no products, for the CPU (as C) and the GPUs (as C++).
#pragma once
#include "general.h"

// A batch of square column-major matrices. Distances are in elements.
typedef struct {
    gt_element element;
    float *data;
    long long order, ld, stride, members;
    int indirect;  // see gt_member
    int side;      // 1 if the upper triangle is stored, -1 if the lower
    int hermitian;
    float *filled;  // where gt_fill_out writes them, one after another
    long long filled_ld;
} gt_square;

GT_INLINE float *gt_square_member(const gt_square *x, long long member) {
    return gt_typed_member(x->element, x->data, x->indirect, x->stride, member);
}

GT_INLINE void gt_set_part(gt_element element, float *data, long long index, int part,
                           double value) {
    long long at = (index << element.is_complex) + part;
    if (element.wide) {
        ((double *)data)[at] = value;
    } else {
        data[at] = value;
    }
}

// Writes one entry of the whole symmetric or Hermitian matrix.
GT_INLINE void gt_fill_out(const gt_square *x, long long member, long long i, long long j) {
    const float *from = gt_square_member(x, member);
    int is_stored = gt_is_written(x->side, i, j);
    long long at = is_stored ? j * x->ld + i : i * x->ld + j;
    long long to = (member * x->order + j) * x->filled_ld + i;
    gt_set_part(x->element, x->filled, to, 0, gt_part(x->element, from, at, 0));
    if (!x->element.is_complex) return;
    double imaginary = x->hermitian && i == j ? 0 : gt_part(x->element, from, at, 1);
    gt_set_part(x->element, x->filled, to, 1, x->hermitian && !is_stored ? -imaginary : imaginary);
}

// Clears the imaginary part of one entry of the diagonal.
GT_INLINE void gt_make_real(const gt_square *x, long long member, long long i) {
    gt_set_part(x->element, gt_square_member(x, member), i * (x->ld + 1), 1, 0);
}
