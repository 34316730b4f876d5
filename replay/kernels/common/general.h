// The arithmetic for complex and fp64 calls and for integer slices, for the CPU (as C) and the GPUs
// (as C++). Entries are cut in fp64. On real fp32 calls with float slices it would give what
// arithmetic.h gives faster. docs/reference/numerics.md derives it.
#pragma once
#include "arithmetic.h"

#ifndef __cplusplus
#include <math.h>
#endif

enum {
    GT_DIGIT_BITS = 8,
    GT_DIGIT_MAX = 127,
    GT_LOWEST_LINE = -1000,  // the scale of a line under 2^-1000 would leave fp64's range
};

typedef union {
    double value;
    unsigned long long bits;
} gt_wide_pun;

// The elements of a call. The float pointers of its gt_problem point to these.
typedef struct {
    int wide;        // whether a real number is a double
    int is_complex;  // 0 or 1
} gt_element;

// A factor as real lines of real entries, and how they are cut into slices.
//
// A complex product is a real one with twice the k: a line of A is (re, im, re, im, ...), and a
// line of B is doubled, into (re, -im, ...) for the real part and (im, re, ...) for the imaginary.
typedef struct {
    gt_factor factor;
    gt_element element;
    int doubled, conjugate;  // 0 or 1
    long long k;             // of a real line
    int count;               // of slices
    int integer, scaled;
    int dropped, flush;  // as in gt_numerics
    double lift;         // each residual is multiplied by this
    double tiny_below;   // a scaled entry under this may lose more than its share of bits
    double tiny_reach;   // the most that such an entry stands for in a sum
} gt_cut;

typedef struct {
    gt_problem shape;  // but for its alpha and beta
    gt_cut a, b;
    double alpha[2], beta[2];
    int guarded;
} gt_general_problem;

// As gt_line, of doubles. The two halves of a doubled line share one.
typedef struct {
    unsigned long long largest, tiny;
} gt_wide_line;

// As gt_scale.
typedef struct {
    double unit;  // the line was divided by this
    double doubt, nonzero;
} gt_wide_scale;

GT_INLINE double gt_double(unsigned long long bits) {
    gt_wide_pun pun;
    pun.bits = bits;
    return pun.value;
}

GT_INLINE unsigned long long gt_wide_bits(double x) {
    gt_wide_pun pun;
    pun.value = x;
    return pun.bits;
}

GT_INLINE unsigned long long gt_wide_magnitude(double x) { return gt_wide_bits(x) & ~0ull >> 1; }
GT_INLINE double gt_wide_abs(double x) { return gt_double(gt_wide_magnitude(x)); }
GT_INLINE double gt_wide_nan(void) { return gt_double(0xfffull << 51); }
GT_INLINE int gt_wide_exponent(unsigned long long bits) { return (int)(bits >> 52) - 1023; }
GT_INLINE double gt_wide_pow2(int exponent) { return gt_double((exponent + 1023ull) << 52); }

// As gt_member, with a stride in elements.
GT_INLINE float *gt_typed_member(gt_element element, const float *data, int indirect,
                                 long long stride, long long member) {
    return gt_member(data, indirect, stride * (1 << (element.wide + element.is_complex)), member);
}

// The real (0) or imaginary (1) part of an element.
GT_INLINE double gt_part(gt_element element, const float *data, long long index, int part) {
    long long at = (index << element.is_complex) + part;
    return element.wide ? ((const double *)data)[at] : data[at];
}

GT_INLINE const float *gt_cut_member(const gt_cut *x, long long member) {
    return gt_typed_member(x->element, x->factor.data, x->factor.indirect, x->factor.stride,
                           member);
}

GT_INLINE long long gt_real_lines(const gt_cut *x) { return x->factor.lines << x->doubled; }

// Entry `l` of a real line is the real number at this index of its member, or minus that. An even
// step along the line, or across lines, adds a fixed amount to the index and keeps the sign.
GT_INLINE long long gt_real_index(const gt_cut *x, long long line, long long l) {
    int part = (l & x->element.is_complex) ^ (line & x->doubled);
    line >>= x->doubled;
    l >>= x->element.is_complex;
    long long index = x->factor.along_k ? line * x->factor.ld + l : l * x->factor.ld + line;
    return (index << x->element.is_complex) + part;
}

GT_INLINE int gt_is_negated(const gt_cut *x, long long line, long long l) {
    int second = line & x->doubled;
    return ((l & x->element.is_complex) ^ second) & (x->conjugate ^ x->doubled ^ second);
}

// What a line is divided by. One integer slice uses the whole of int8's range, as quantizers do;
// several are the line's exact digits, which takes a power of two.
GT_INLINE double gt_line_unit(const gt_cut *x, unsigned long long largest) {
    const unsigned long long fraction = (1ull << 52) - 1;
    int exponent = gt_wide_exponent(largest);
    if (!x->scaled || !largest) return 1;
    if (exponent > 1023) return gt_wide_nan();
    if (exponent < GT_LOWEST_LINE) return gt_wide_pow2(GT_LOWEST_LINE);
    if (!x->integer) return gt_wide_pow2(exponent - GT_TOP);
    double unit = gt_double(largest) * (1.0 / GT_DIGIT_MAX);
    return x->count == 1 ? unit : gt_double((gt_wide_magnitude(unit) + fraction) & ~fraction);
}

GT_INLINE int gt_is_wide_tiny(const gt_cut *x, double entry, double scaled) {
    return (entry != 0) & (gt_wide_abs(scaled) < x->tiny_below);
}

// The next integer slice, from -128 to 127. Rounding up from 127/255, and not from a half, leaves
// a residual whose own digits fit that lopsided range.
GT_INLINE double gt_digit(const gt_cut *x, double rest) {
    double biased = rest + (x->count > 1 ? 1.0 / 510 : 0);
    double held = biased > GT_DIGIT_MAX ? GT_DIGIT_MAX : biased > -128 ? biased : -128;
    return held + 6755399441055744.0 - 6755399441055744.0;  // 1.5·2^52 pushes the fraction out
}

GT_INLINE gt_wide_scale gt_wide_scale_of(const gt_cut *x, gt_wide_line line) {
    int exponent = gt_wide_exponent(line.largest);
    int in_range = !line.largest || (exponent >= GT_LOWEST_LINE && exponent <= 1023);
    gt_wide_scale scale;
    scale.unit = gt_line_unit(x, line.largest);
    scale.doubt = in_range ? line.tiny * x->tiny_reach : gt_wide_nan();
    scale.nonzero = line.largest != 0;
    return scale;
}

// The guard, as gt_is_safe. Each part of a complex output must pass; a real one's `im` is ignored.
GT_INLINE int gt_is_wide_safe(const gt_general_problem *g, double re, double im, gt_wide_scale a,
                              gt_wide_scale b) {
    double doubt = a.doubt * b.nonzero + b.doubt * a.nonzero;
    return !g->guarded || (gt_wide_abs(re) >= doubt && (!g->b.doubled || gt_wide_abs(im) >= doubt));
}

// The smaller unit comes first, so that nothing overflows unless the result does.
GT_INLINE double gt_wide_unscale(double sum, gt_wide_scale a, gt_wide_scale b) {
    return a.unit < b.unit ? sum * a.unit * b.unit : sum * b.unit * a.unit;
}

// Adds scalar·(re + i·im). A real scalar must not turn an infinite part into NaN in the other.
// The roundings are spelled out, so that every compiler makes the same.
GT_INLINE void gt_add_product(double *sum, const double *scalar, double re, double im) {
    sum[0] = fma(scalar[0], re, sum[0]);
    sum[1] = fma(scalar[0], im, sum[1]);
    if (scalar[1] == 0) return;
    sum[0] = fma(-scalar[1], im, sum[0]);
    sum[1] = fma(scalar[1], re, sum[1]);
}

// Writes one output, given that entry of A·B.
GT_INLINE void gt_general_store(const gt_general_problem *g, long long member, long long i,
                                long long j, double re, double im) {
    const gt_problem *p = &g->shape;
    gt_element element = g->a.element;
    double sum[2] = {0, 0};
    if (p->k) gt_add_product(sum, g->alpha, re, im);
    if (g->beta[0] != 0 || g->beta[1] != 0) {
        const float *c = gt_typed_member(element, p->c, p->indirect, p->c_stride, member);
        long long at = j * p->c_ld + i;
        gt_add_product(sum, g->beta, gt_part(element, c, at, 0),
                       element.is_complex ? gt_part(element, c, at, 1) : 0);
    }
    double x = sum[0] + (p->bias ? gt_part(element, p->bias, member * p->bias_stride + i, 0) : 0);
    if (p->activation == GT_ACTIVATION_RELU) x = x < 0 ? 0 : x;
    if (p->activation == GT_ACTIVATION_GELU)
        x /= 1 + exp(-1.5957691216057308 * (x + 0.044715 * x * x * x));
    float *d = gt_typed_member(element, p->d, p->indirect, p->d_stride, member);
    long long at = (j * p->d_ld + i) << element.is_complex;
    if (element.wide) {
        ((double *)d)[at] = x;
        if (element.is_complex) ((double *)d)[at + 1] = sum[1];
    } else {
        d[at] = x;
        if (element.is_complex) d[at + 1] = sum[1];
    }
}

// The arguments of the kernels in general.cu.

enum {
    GT_CUT_DEPTH = 32,       // a tile is GT_TILE lines of this many entries
    GT_FINISH_COLUMNS = 16,  // the real ones that a thread finishes
};

typedef struct {
    gt_cut cut;
    gt_wide_line *lines;  // by member, then line; zeroed beforehand
    char *slices;         // by slice, member, real line and k
    long long padded_lines, padded_k;
    int bytes;  // of an entry of a slice
    int tiled;  // whether they lie as Hopper's fused product reads them instead
} gt_cut_arguments;

// The sum of all products is `joined`, if there is one, plus `weight` times `last`. Both lie by
// member, real column and row.
typedef struct {
    const void *last;  // the library's output
    double *joined;
    double weight;
    int is_int32, has_joined;
    long long ld, stride, size;
} gt_sums;

typedef struct {
    gt_general_problem problem;
    gt_sums sums;  // with no `last`, every output takes the safe path
    const gt_wide_line *a_lines, *b_lines;
    unsigned char
        *marks;  // for each of the safe path's tiles, whether it has work; zeroed beforehand
    unsigned long long *guarded;
} gt_general_arguments;

GT_INLINE double gt_sum_of(const gt_sums *sums, unsigned last_bits, double joined) {
    return sums->weight * (sums->is_int32 ? (double)(int)last_bits : gt_float(last_bits)) + joined;
}

GT_INLINE double gt_sum_at(const gt_sums *sums, long long at) {
    unsigned last_bits = sums->is_int32 ? ((const unsigned *)sums->last)[at]
                                        : gt_bits(((const float *)sums->last)[at]);
    return gt_sum_of(sums, last_bits, sums->has_joined ? sums->joined[at] : 0);
}
