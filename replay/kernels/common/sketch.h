// Sketches of matrices and of products, for the CPU (as C) and the GPUs (as C++).
//
// Each row and each column gets one of 32 buckets and a sign. A sketch's cells are the signed sums
// over pairs of buckets, so every entry counts in one cell. It is linear: that of A·B comes from A
// and B in one pass over each. docs/reference/errors.md gives the method and its accuracy.
//
// The work is cut into items that share nothing, so a sketch is the same in every run.
#pragma once
#include "general.h"

#if defined(__CUDACC__) || defined(__clang__)
#define GT_UNROLLED _Pragma("unroll 4")
#define GT_ROLLED _Pragma("unroll 1")  // which is quicker to compile
#else
#define GT_UNROLLED _Pragma("GCC unroll 4")
#define GT_ROLLED
#endif

enum {
    GT_BUCKETS = 32,
    GT_SAMPLE_LINES = 16,  // the samples are the entries where so many rows and columns meet
    GT_SAMPLES = GT_SAMPLE_LINES * GT_SAMPLE_LINES,
    GT_FOLD_WIDTH = 4,       // positions along a line that one item folds
    GT_SOLVED_TOGETHER = 4,  // lines that one item of substitution.h solves for
};
enum { GT_ROWS, GT_COLUMNS };
enum {
    GT_NUMBER_FP32,
    GT_NUMBER_FP64,
    GT_NUMBER_FP16,
    GT_NUMBER_BF16,
    GT_NUMBER_INT8,
    GT_NUMBER_INT32
};

// A batch of matrices as `lines` lines of `length` entries. With no data, every entry is 1.
typedef struct {
    const char *data;
    long long lines, length;
    long long line_step, position_step, member_step;  // in bytes
    int indirect;  // whether `data` is an array of pointers, and `member_step` an offset from each
    int number;    // the type of an entry's real part
    int part_bytes;  // how far past that its imaginary part lies, or 0
    int conjugate;
    int side;       // as in gt_problem, with lines for rows
    int mirrored;   // whether the other triangle is this one's mirror image, and not zeros
    int hermitian;  // whether that image is conjugate, and the diagonal real
    int unit;       // whether the diagonal is taken for ones
    int axis;       // whether its lines are the product's rows or its columns
} gt_view;

// What is known exactly of all the entries of a view. Sums leave out NaN and Inf.
typedef struct {
    double squares;
    unsigned long long hash;
    unsigned long long non_finite, pattern;  // their count, and a hash of their kinds and places
    unsigned largest;  // the high word of the largest magnitude, which orders as that does
} gt_totals;

// A sum. `low` holds what fp64 rounds away, and is used only for calls that are in fp64 themselves.
typedef struct {
    double high[2], low[2];
} gt_sum;

// One pass. `left` alone is a matrix to sketch; with `right` it is a factor of a product.
typedef struct {
    gt_view left, right;
    int has_right;
    int is_solved;  // whether `from` has a solution's lines, made from `left` (substitution.h)
    int phase;      // of the substitution
    long long first;
    gt_element sums;    // whether sums are compensated, and complex
    int is_whole;       // whether each cell is one entry, with no sign, and there are no samples
    int side;           // the triangle in which the samples lie
    int rows, columns;  // of cells
    long long batch, items;
    long long parts;  // into which each sum is cut, to be added up by gt_gather
    const double *from, *from_right;
    double *to;
    gt_totals *block_totals, *totals;
    const unsigned long long *counter;  // copied to `count` when the totals are
    unsigned long long *count;
} gt_sketch_step;

GT_INLINE unsigned long long gt_scramble(unsigned long long x) {
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15ull;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9ull;
    return x ^ x >> 32;
}

// The random bits of a block of 32 lines: the low ones are their signs.
GT_INLINE unsigned long long gt_block_bits(int axis, long long member, long long block) {
    return gt_scramble(((unsigned long long)member << 28 ^ block) * 2 + axis + 1);
}

// A block's lines fall in the buckets in turn, from a random one on. A member's first block keeps
// its lines in the first slots, and its turn moves the whole member.
GT_INLINE int gt_turn(unsigned long long bits) { return bits >> 59; }
GT_INLINE int gt_member_turn(int axis, long long member) {
    return member ? gt_turn(gt_block_bits(axis, member, 0)) : 0;
}
GT_INLINE long long gt_line_in(unsigned long long bits, long long block, int slot) {
    return block * GT_BUCKETS + ((slot - (block ? gt_turn(bits) : 0)) & (GT_BUCKETS - 1));
}
GT_INLINE double gt_sign(const gt_sketch_step *s, unsigned long long bits, long long line) {
    return !s->is_whole && bits >> (line & (GT_BUCKETS - 1)) & 1 ? -1 : 1;
}

// The random bits that choose one of the sampled rows or columns.
GT_INLINE unsigned long long gt_sample_bits(int axis, int index) {
    return gt_scramble(~(axis * GT_SAMPLE_LINES + index));
}

GT_INLINE int gt_slots(long long lines) {
    return lines < GT_BUCKETS ? lines : (long long)GT_BUCKETS;
}
GT_INLINE long long gt_pieces(long long size, long long piece) {
    return (size + piece - 1) / piece;
}
GT_INLINE int gt_solved_lines(const gt_sketch_step *s) {
    int lines = gt_slots(s->left.lines) + (s->is_whole ? 0 : GT_SAMPLE_LINES);
    return gt_pieces(lines, GT_SOLVED_TOGETHER) * GT_SOLVED_TOGETHER;
}
GT_INLINE int gt_sum_width(gt_element sums) { return 1 << (sums.wide + sums.is_complex); }
GT_INLINE int gt_cell_count(const gt_sketch_step *s) {
    return s->rows * s->columns + (s->is_whole ? 0 : GT_SAMPLES);
}

GT_INLINE double gt_read_number_at(int number, const char *at) {
    if (number == GT_NUMBER_FP32) return *(const float *)at;
    if (number == GT_NUMBER_FP64) return *(const double *)at;
    if (number == GT_NUMBER_INT8) return *(const signed char *)at;
    if (number == GT_NUMBER_INT32) return *(const int *)at;
    unsigned bits = *(const unsigned short *)at;
    if (number == GT_NUMBER_BF16) return gt_float(bits << 16);
    unsigned sign = bits >> 15 << 31, exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent)
        return gt_float(sign | (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
    return gt_float(sign | gt_bits(fraction * gt_pow2(-24)));
}

GT_INLINE const char *gt_view_member(const gt_view *x, long long member) {
    if (!x->data) return x->data;
    return x->indirect ? ((const char *const *)x->data)[member] + x->member_step
                       : x->data + member * x->member_step;
}

// `is_plain` promises a whole matrix of fp32, which is most of the work and is read faster.
GT_INLINE gt_sum gt_entry_of(const gt_view *x, int is_plain, const char *member, long long line,
                             long long position) {
    gt_sum entry = {{0, 0}, {0, 0}};
    long long at = line * x->line_step + position * x->position_step;
    if (is_plain) {
        entry.high[0] = *(const float *)(member + at);
        return entry;
    }
    int conjugate = x->conjugate, is_one = !member || (x->unit && line == position);
    if (x->side && !gt_is_written(x->side, line, position)) {
        if (!x->mirrored) return entry;
        at = position * x->line_step + line * x->position_step;
        conjugate ^= x->hermitian;
    }
    entry.high[0] = is_one ? 1 : gt_read_number_at(x->number, member + at);
    if (x->part_bytes && !is_one && !(x->hermitian && line == position)) {
        entry.high[1] =
            (conjugate ? -1 : 1) * gt_read_number_at(x->number, member + at + x->part_bytes);
    }
    return entry;
}

GT_INLINE int gt_is_plain(const gt_view *x) {
    return x->data && x->number == GT_NUMBER_FP32 && !x->part_bytes && !x->side;
}

GT_INLINE void gt_add_part(gt_element sums, gt_sum *sum, int part, double high, double low) {
    double before = sum->high[part], after = sum->high[part] = before + high;
    if (!sums.wide) return;
    double taken = after - before;
    sum->low[part] += (before - (after - taken)) + (high - taken) + low;
}

GT_INLINE void gt_add_sum(gt_element sums, gt_sum *sum, double sign, gt_sum x) {
    gt_add_part(sums, sum, 0, sign * x.high[0], sign * x.low[0]);
    if (sums.is_complex) gt_add_part(sums, sum, 1, sign * x.high[1], sign * x.low[1]);
}

GT_INLINE void gt_add_times(gt_element sums, gt_sum *sum, int part, double a, double a_low,
                            double b, double b_low) {
    if (!sums.wide) {
        sum->high[part] += a * b;
        return;
    }
    double product = fma(a, b, 0.0);  // a plain product might be fused with the addition
    gt_add_part(sums, sum, part, product, fma(a, b, -product) + a * b_low + a_low * b);
}

GT_INLINE void gt_add_product_of(gt_element sums, gt_sum *sum, gt_sum a, gt_sum b) {
    gt_add_times(sums, sum, 0, a.high[0], a.low[0], b.high[0], b.low[0]);
    if (!sums.is_complex) return;
    gt_add_times(sums, sum, 0, -a.high[1], -a.low[1], b.high[1], b.low[1]);
    gt_add_times(sums, sum, 1, a.high[0], a.low[0], b.high[1], b.low[1]);
    gt_add_times(sums, sum, 1, a.high[1], a.low[1], b.high[0], b.low[0]);
}

// A stored sum has its high parts, and then any low ones.
GT_INLINE gt_sum gt_load_sum(gt_element sums, const double *all, long long index) {
    const double *at = all + index * gt_sum_width(sums), *low = at + 1 + sums.is_complex;
    gt_sum sum = {{at[0], sums.is_complex ? at[1] : 0},
                  {sums.wide ? low[0] : 0, sums.wide && sums.is_complex ? low[1] : 0}};
    return sum;
}

GT_INLINE void gt_store_sum(gt_element sums, double *all, long long index, gt_sum sum) {
    double *at = all + index * gt_sum_width(sums), *low = at + 1 + sums.is_complex;
    at[0] = sum.high[0];
    if (sums.is_complex) at[1] = sum.high[1];
    if (sums.wide) low[0] = sum.low[0];
    if (sums.wide && sums.is_complex) low[1] = sum.low[1];
}

GT_INLINE void gt_add_totals(gt_totals *totals, gt_totals more) {
    totals->squares += more.squares;
    totals->hash += more.hash;
    totals->non_finite += more.non_finite;
    totals->pattern += more.pattern;
    if (more.largest > totals->largest) totals->largest = more.largest;
}

// Counts one number, and returns it, or 0 for NaN and Inf. replay/accuracy/sketches.py has the same
// hash.
GT_INLINE double gt_count_number(gt_totals *totals, double x, unsigned long long index) {
    unsigned long long bits = gt_wide_bits(x), infinity = 0x7ffull << 52,
                       place = (index + 1) * 0x9e3779b97f4a7c15ull;
    if ((bits & infinity) == infinity) {
        totals->non_finite++;
        totals->pattern += gt_scramble(place ^ (x != x ? 1 : bits));
        return 0;
    }
    unsigned long long mixed = (bits ^ bits >> 32 ^ place) * 0xbf58476d1ce4e5b9ull;
    totals->hash += mixed ^ mixed >> 32;
    totals->squares += x * x;
    unsigned magnitude = bits >> 32 & 0x7fffffff;
    if (magnitude > totals->largest) totals->largest = magnitude;
    return x;
}

GT_INLINE long long gt_fold_items(const gt_view *x, long long batch) {
    return batch * gt_slots(x->lines) * gt_pieces(x->length, GT_FOLD_WIDTH);
}

// Adds up the lines of `left` that share a slot, into `to`: by part, member, position and slot.
GT_INLINE void gt_fold_as(const gt_sketch_step *s, gt_element sums, int is_plain, long long item,
                          gt_totals *totals) {
    const gt_view *x = &s->left;
    unsigned slots = gt_slots(x->lines), groups = gt_pieces(x->length, GT_FOLD_WIDTH);
    long long matrix = item / ((long long)slots * groups), within = item - matrix * slots * groups;
    // Neighbouring items read neighbouring memory.
    int by_slot = x->line_step < x->position_step,
        slot = by_slot ? within % slots : within / groups;
    long long first = (by_slot ? within / slots : within % groups) * GT_FOLD_WIDTH;
    long long member = matrix % s->batch, part = matrix / s->batch;
    long long blocks = gt_pieces(x->lines, GT_BUCKETS), each = gt_pieces(blocks, s->parts);
    const char *data = gt_view_member(x, member);
    gt_sum folded[GT_FOLD_WIDTH] = {{{0, 0}, {0, 0}}};
    for (long long block = part * each; block < blocks && block < (part + 1) * each; block++) {
        unsigned long long bits = gt_block_bits(x->axis, member, block);
        long long line = gt_line_in(bits, block, slot);
        if (line >= x->lines) continue;
        double sign = gt_sign(s, bits, line);
        long long index = (member * x->lines + line) * x->length + first;
        gt_sum entries[GT_FOLD_WIDTH];
        GT_UNROLLED for (int i = 0; i < GT_FOLD_WIDTH; i++) {
            entries[i] =
                gt_entry_of(x, is_plain, data, line, first + i < x->length ? first + i : first);
        }
        GT_UNROLLED for (int i = 0; i < GT_FOLD_WIDTH; i++) {
            if (first + i >= x->length) continue;
            gt_sum entry = entries[i];
            entry.high[0] = gt_count_number(totals, entry.high[0], (index + i) << sums.is_complex);
            if (sums.is_complex)
                entry.high[1] = gt_count_number(totals, entry.high[1], 2 * (index + i) + 1);
            gt_add_sum(sums, &folded[i], sign, entry);
        }
    }
    GT_UNROLLED for (int i = 0; i < GT_FOLD_WIDTH; i++) {
        if (first + i < x->length)
            gt_store_sum(sums, s->to, (matrix * x->length + first + i) * slots + slot, folded[i]);
    }
}

// One part of a cell, from the folded factors, or from the folded lines of a matrix. Those may be
// a solution's columns, which are then called its rows here.
GT_INLINE gt_sum gt_cell_part(const gt_sketch_step *s, gt_element sums, int cell, long long part) {
    long long length = s->left.length, blocks = gt_pieces(length, GT_BUCKETS);
    long long each = gt_pieces(s->batch * blocks, s->parts), left = s->batch * blocks - part * each;
    int rows = gt_slots(s->left.lines), columns = gt_slots(s->has_right ? s->right.lines : length);
    long long member = part * each / blocks, block = part * each % blocks;
    int axis = s->left.axis, stride = s->is_solved ? gt_solved_lines(s) : rows;
    int own = axis == GT_ROWS ? cell % s->rows : cell / s->rows;
    int across = axis == GT_ROWS ? cell / s->rows : cell % s->rows;
    gt_sum sum = {{0, 0}, {0, 0}};
    for (left = left < each ? left : each; left > 0; left--, block++) {
        if (block == blocks) block = 0, member++;
        int row = (own - gt_member_turn(axis, member)) & (GT_BUCKETS - 1);
        int column = (across - gt_member_turn(!axis, member)) & (GT_BUCKETS - 1);
        if (row >= rows || column >= columns) continue;
        if (!s->has_right) {
            unsigned long long bits = gt_block_bits(!axis, member, block);
            long long l = gt_line_in(bits, block, column);
            if (l < length)
                gt_add_sum(sums, &sum, gt_sign(s, bits, l),
                           gt_load_sum(sums, s->from, (member * length + l) * stride + row));
            continue;
        }
        long long first = block * GT_BUCKETS, end = first + gt_slots(length - first);
        GT_UNROLLED for (long long l = first; l < end; l++) {
            gt_add_product_of(
                sums, &sum, gt_load_sum(sums, s->from, (member * length + l) * rows + row),
                gt_load_sum(sums, s->from_right, (member * length + l) * columns + column));
        }
    }
    return sum;
}

// One part of a sampled entry, from the operands themselves.
GT_INLINE gt_sum gt_sample_part(const gt_sketch_step *s, gt_element sums, int is_plain, int sample,
                                long long part) {
    const gt_view *a = &s->left, *b = &s->right;
    int sampled_row = sample % GT_SAMPLE_LINES, sampled_column = sample / GT_SAMPLE_LINES;
    unsigned long long by_row = gt_sample_bits(GT_ROWS, sampled_row),
                       by_column = gt_sample_bits(GT_COLUMNS, sampled_column);
    long long member = gt_scramble(by_row) % s->batch, row = by_row % a->lines;
    gt_sum sum = {{0, 0}, {0, 0}};
    if (s->is_solved) {
        long long place =
            member * a->length + (a->axis == GT_ROWS ? by_column : by_row) % a->length;
        int line = gt_slots(a->lines) + (a->axis == GT_ROWS ? sampled_row : sampled_column);
        return part ? sum : gt_load_sum(sums, s->from, place * gt_solved_lines(s) + line);
    }
    long long column = by_column % (s->has_right ? b->lines : a->length);
    if (!gt_is_written(s->side, row, column)) {
        long long other = row;
        row = column, column = other;
    }
    const char *a_data = gt_view_member(a, member);
    if (!s->has_right) return part ? sum : gt_entry_of(a, 0, a_data, row, column);
    const char *b_data = gt_view_member(b, member);
    long long each = gt_pieces(a->length, s->parts);
    long long end = (part + 1) * each < a->length ? (part + 1) * each : a->length;
    GT_UNROLLED for (long long l = part * each; l < end; l++) {
        gt_add_product_of(sums, &sum, gt_entry_of(a, is_plain, a_data, row, l),
                          gt_entry_of(b, is_plain, b_data, column, l));
    }
    return sum;
}

// Writes `to` by part, and then cell. The samples follow the sketch's cells.
GT_INLINE void gt_combine_as(const gt_sketch_step *s, gt_element sums, int is_plain,
                             long long item) {
    int cells = gt_cell_count(s), cell = (unsigned)item % cells,
        sample = cell - s->rows * s->columns;
    long long part = (unsigned)item / cells;
    gt_store_sum(sums, s->to, item,
                 sample < 0 ? gt_cell_part(s, sums, cell, part)
                            : gt_sample_part(s, sums, is_plain, sample, part));
}

GT_INLINE void gt_gather_as(const gt_sketch_step *s, gt_element sums, long long item) {
    gt_sum sum = {{0, 0}, {0, 0}};
    GT_UNROLLED for (long long part = 0; part < s->parts; part++)
        gt_add_sum(sums, &sum, 1, gt_load_sum(sums, s->from, part * s->items + item));
    gt_store_sum(sums, s->to, item, sum);
}

// The three steps. Each has a copy of its own for the commonest sums, which are plain and real.
GT_INLINE int gt_has_plain_sums(const gt_sketch_step *s) {
    return !s->sums.wide && !s->sums.is_complex;
}

// The plain fold is a kernel of its own, as it then takes far fewer registers.
GT_INLINE int gt_folds_plainly(const gt_sketch_step *s) {
    return gt_has_plain_sums(s) && gt_is_plain(&s->left);
}

GT_INLINE void gt_fold(const gt_sketch_step *s, int is_plain, long long item, gt_totals *totals) {
    gt_element plain = {0, 0};
    gt_fold_as(s, is_plain ? plain : s->sums, is_plain, item, totals);
}

GT_INLINE void gt_combine(const gt_sketch_step *s, long long item) {
    gt_element plain = {0, 0};
    if (gt_folds_plainly(s) && (!s->has_right || gt_is_plain(&s->right))) {
        gt_combine_as(s, plain, 1, item);
    } else {
        gt_combine_as(s, s->sums, 0, item);
    }
}

GT_INLINE void gt_gather(const gt_sketch_step *s, long long item) {
    gt_element plain = {0, 0};
    if (gt_has_plain_sums(s)) {
        gt_gather_as(s, plain, item);
    } else {
        gt_gather_as(s, s->sums, item);
    }
}
