// The sketch of a triangular solve (sketch.h), for the CPU (as C) and the GPUs (as C++).
//
// A solution is linear in B. So B's lines are folded as for a product, and the folded lines and the
// sampled ones are then solved for, in the sketch's own precision. That gives the exact solution's
// folded and sampled lines.
//
// In these steps `left` is B, and `right` is the triangle, whose line i is the equation for
// position i of B's lines. The unknowns are in `to`: by member, position and line.
#pragma once
#include "sketch.h"

enum { GT_SOLVED_AT_ONCE = 32 };  // positions

// After the load, the last two take turns for each run of positions, from `first` on.
enum { GT_LOAD_LINES, GT_SOLVE_RUN, GT_CARRY_RUN };

// The position that is solved for after so many others.
GT_INLINE long long gt_position_after(const gt_sketch_step *s, long long count) {
    return s->right.side > 0 ? s->left.length - 1 - count : count;
}

GT_INLINE long long gt_unknown_at(const gt_sketch_step *s, long long member, long long position) {
    return (member * s->left.length + position) * gt_solved_lines(s);
}

// One entry of the right-hand sides: of a folded line, a sampled one, or the padding.
GT_INLINE void gt_load_line(const gt_sketch_step *s, long long item) {
    const gt_view *b = &s->left;
    int slots = gt_slots(b->lines), line = item % gt_solved_lines(s);
    long long place = item / gt_solved_lines(s);
    gt_sum entry = {{0, 0}, {0, 0}};
    if (line < slots) {
        entry = gt_load_sum(s->sums, s->from, place * slots + line);
    } else if (line < slots + GT_SAMPLE_LINES) {
        entry = gt_entry_of(b, 0, gt_view_member(b, place / b->length),
                            gt_sample_bits(b->axis, line - slots) % b->lines, place % b->length);
    }
    gt_store_sum(s->sums, s->to, item, entry);
}

GT_INLINE gt_sum gt_negated(gt_sum x) {
    gt_sum negated = {{-x.high[0], -x.high[1]}, {-x.low[0], -x.low[1]}};
    return negated;
}

// x / y in fp64, for a y that is an entry. It is scaled, as its square might overflow.
GT_INLINE gt_sum gt_rough_quotient(gt_sum x, gt_sum y) {
    double scale = fmax(fabs(y.high[0]), fabs(y.high[1]));
    double a = (x.high[0] + x.low[0]) / scale, b = (x.high[1] + x.low[1]) / scale;
    double c = y.high[0] / scale, d = y.high[1] / scale, size = c * c + d * d;
    gt_sum quotient = {{(a * c + b * d) / size, (b * c - a * d) / size}, {0, 0}};
    return quotient;
}

GT_INLINE gt_sum gt_quotient(gt_element sums, gt_sum x, gt_sum y) {
    gt_sum quotient = gt_rough_quotient(x, y);
    if (!sums.wide) return quotient;
    gt_add_product_of(sums, &x, gt_negated(y), quotient);
    gt_add_sum(sums, &quotient, 1, gt_rough_quotient(x, y));
    return quotient;
}

// For a group of lines, takes from one position's right-hand sides what the run's first `known`
// positions add to its equation. If `solves`, those are all that are left, and it is divided.
GT_INLINE void gt_eliminate(const gt_sketch_step *s, gt_element sums, long long member, int group,
                            long long position, int known, int solves) {
    const gt_view *a = &s->right;
    const char *data = gt_view_member(a, member);
    long long line = group * GT_SOLVED_TOGETHER, own = gt_unknown_at(s, member, position) + line;
    gt_sum rest[GT_SOLVED_TOGETHER];
    GT_UNROLLED for (int i = 0; i < GT_SOLVED_TOGETHER; i++) rest[i] =
        gt_load_sum(sums, s->to, own + i);
    GT_ROLLED for (int count = 0; count < known; count++) {
        long long other = gt_position_after(s, s->first + count);
        long long at = gt_unknown_at(s, member, other) + line;
        gt_sum factor = gt_negated(gt_entry_of(a, 0, data, position, other));
        GT_UNROLLED for (int i = 0; i < GT_SOLVED_TOGETHER; i++)
            gt_add_product_of(sums, &rest[i], factor, gt_load_sum(sums, s->to, at + i));
    }
    GT_UNROLLED for (int i = 0; i < GT_SOLVED_TOGETHER; i++)
        gt_store_sum(sums, s->to, own + i, rest[i]);
    GT_ROLLED for (long long at = own; solves && at < own + GT_SOLVED_TOGETHER; at++) {
        gt_sum pivot = gt_entry_of(a, 0, data, position, position);
        gt_store_sum(sums, s->to, at, gt_quotient(sums, gt_load_sum(sums, s->to, at), pivot));
    }
}

GT_INLINE long long gt_substitution_items(const gt_sketch_step *s) {
    long long lines = s->batch * gt_solved_lines(s), groups = lines / GT_SOLVED_TOGETHER;
    if (s->phase == GT_LOAD_LINES) return lines * s->left.length;
    return s->phase == GT_SOLVE_RUN ? groups
                                    : groups * (s->left.length - s->first - GT_SOLVED_AT_ONCE);
}

GT_INLINE void gt_substitute_as(const gt_sketch_step *s, gt_element sums, long long item) {
    int groups = gt_solved_lines(s) / GT_SOLVED_TOGETHER, solves = s->phase == GT_SOLVE_RUN;
    long long member = item / groups % s->batch, later = item / groups / s->batch;
    // The item has each position of the run in turn, or else one that comes after the run.
    long long first = solves ? s->first : s->first + GT_SOLVED_AT_ONCE + later;
    for (int i = 0; i < (solves ? GT_SOLVED_AT_ONCE : 1) && first + i < s->left.length; i++)
        gt_eliminate(s, sums, member, item % groups, gt_position_after(s, first + i),
                     solves ? i : GT_SOLVED_AT_ONCE, solves);
}

GT_INLINE void gt_substitute(const gt_sketch_step *s, long long item) {
    gt_element plain = {0, 0};
    if (s->phase == GT_LOAD_LINES) {
        gt_load_line(s, item);
    } else if (gt_has_plain_sums(s)) {
        gt_substitute_as(s, plain, item);
    } else {
        gt_substitute_as(s, s->sums, item);
    }
}
