// Makes smaller calls out of the blocks of a call's matrices. Their scalars are values alone.
#pragma once
#include "common/job.h"

typedef struct {
    int64_t first, count;
} gt_range;

// The same call in column-major form, which the functions below need. Its D is the transpose of a
// row-major call's, and its factors are swapped as gt_job_of swaps them.
gt_call gt_column_major(const gt_call *call);

// These rows and columns of op(X).
gt_operand gt_block(const gt_call *call, gt_operand x, gt_range rows, gt_range columns);

// These rows and columns of a product's D, with all of its k. Off the diagonal it is a full GEMM.
gt_call gt_product_part(const gt_call *product, gt_range rows, gt_range columns);

// The lines of B or D that meet this range of A: rows if A is on the left, and else columns.
gt_operand gt_lines(const gt_call *call, gt_operand x, gt_range range);

// The call on one diagonal block of its square A, and on the lines that meet it.
gt_call gt_diagonal_part(const gt_call *call, gt_range range);

// Whether each line of the result of trsm or trmm depends on those before it, and not those after.
bool gt_is_forward(const gt_call *call);

// Turns a call with a side into the product of `square`, a block of op(A), with `lines` of B, which
// is written to `output`. `entry` is that of a GEMM.
gt_call gt_side_product(const gt_call *call, const gt_entry *entry, gt_operand square,
                        gt_operand lines, gt_operand output);

// Sets them, and with beta whether C is read.
void gt_set_scalars(gt_call *call, double complex alpha, double complex beta);
