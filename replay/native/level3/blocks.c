#include "blocks.h"

static gt_fill flipped(gt_fill fill) {
    return fill == GT_FILL_FULL ? fill : fill == GT_FILL_UPPER ? GT_FILL_LOWER : GT_FILL_UPPER;
}

static gt_call transposed(const gt_call *call) {
    gt_call x = *call;
    x.layout = GT_COLUMN_MAJOR;
    x.m = call->n, x.n = call->m;
    x.fill = flipped(call->fill), x.a_fill = flipped(call->a_fill);
    if (call->side) {
        x.side = call->side == GT_SIDE_LEFT ? GT_SIDE_RIGHT : GT_SIDE_LEFT;
    } else {
        x.a = call->b, x.trans_a = call->trans_b;
        x.b = call->a, x.trans_b = call->trans_a;
    }
    return x;
}

static void set_extents(gt_operand *x, gt_op op, int64_t rows, int64_t columns) {
    x->by_rows = op != GT_OP_N;
    x->lines = x->by_rows ? rows : columns, x->run = x->by_rows ? columns : rows;
}

gt_call gt_column_major(const gt_call *call) {
    gt_call x = call->layout == GT_ROW_MAJOR ? transposed(call) : *call;
    bool right = x.side == GT_SIDE_RIGHT;
    x.alpha_at = x.beta_at = NULL;
    set_extents(&x.a, x.trans_a, right ? x.k : x.m, x.k);
    set_extents(&x.b, x.trans_b, right ? x.m : x.k, x.n);
    set_extents(&x.c, GT_OP_N, x.m, x.n);
    set_extents(&x.d, GT_OP_N, x.m, x.n);
    return x;
}

gt_operand gt_block(const gt_call *call, gt_operand x, gt_range rows, gt_range columns) {
    gt_range lines = x.by_rows ? rows : columns, run = x.by_rows ? columns : rows;
    int64_t offset = lines.first * x.ld + run.first;
    x.lines = lines.count, x.run = run.count;
    if (call->entry->indirect) {
        x.offset += offset;
    } else {  // as a number, since a call that is only priced has no data
        x.data = (void *)((uintptr_t)x.data + offset * gt_dtype_size(x.type));
    }
    return x;
}

gt_call gt_product_part(const gt_call *product, gt_range rows, gt_range columns) {
    gt_call part = *product;
    gt_range depth = {0, product->k};
    part.m = rows.count, part.n = columns.count;
    part.a = gt_block(product, product->a, rows, depth);
    part.b = gt_block(product, product->b, depth, columns);
    part.c = gt_block(product, product->c, rows, columns);
    part.d = gt_block(product, product->d, rows, columns);
    if (rows.first != columns.first) part.fill = GT_FILL_FULL;
    return part;
}

gt_operand gt_lines(const gt_call *call, gt_operand x, gt_range range) {
    return call->side == GT_SIDE_LEFT ? gt_block(call, x, range, (gt_range){0, call->n})
                                      : gt_block(call, x, (gt_range){0, call->m}, range);
}

gt_call gt_diagonal_part(const gt_call *call, gt_range range) {
    gt_call part = *call;
    part.k = *(call->side == GT_SIDE_LEFT ? &part.m : &part.n) = range.count;
    part.a = gt_block(call, call->a, range, range);
    part.b = gt_lines(call, call->b, range);
    part.c = gt_lines(call, call->c, range);
    part.d = gt_lines(call, call->d, range);
    return part;
}

bool gt_is_forward(const gt_call *call) {
    bool is_lower = (call->a_fill == GT_FILL_LOWER) == (call->trans_a == GT_OP_N);
    return is_lower == (call->side == GT_SIDE_LEFT);
}

gt_call gt_side_product(const gt_call *call, const gt_entry *entry, gt_operand square,
                        gt_operand lines, gt_operand output) {
    gt_call x = *call;
    bool left = call->side == GT_SIDE_LEFT;
    x.entry = entry;
    x.side = GT_SIDE_NONE, x.a_fill = GT_FILL_FULL, x.unit_diagonal = false;
    x.m = output.run, x.n = output.lines, x.k = left ? lines.run : lines.lines;
    x.a = left ? square : lines, x.trans_a = left ? call->trans_a : GT_OP_N;
    x.b = left ? lines : square, x.trans_b = left ? GT_OP_N : call->trans_a;
    x.c = x.d = output;
    gt_set_scalars(&x, x.alpha, x.beta);
    return x;
}

void gt_set_scalars(gt_call *call, double complex alpha, double complex beta) {
    call->alpha = alpha, call->beta = beta;
    call->c.used = beta != 0;
}
