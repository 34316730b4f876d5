// The arithmetic of `residues`, for the CPU (as C) and the GPUs (as C++). Each step is exact or has
// one fixed order, so all give the same bits. docs/reference/numerics.md derives it.
#pragma once
#include "general.h"

enum {
    GT_MAX_MODULI = 16,
    GT_LIMBS = 3,                        // doubles that hold one integer of the reconstruction
    GT_RESIDUE_OFFSET = 128,             // a reduced sum is kept as a byte, less this
    GT_RESIDUE_TERMS = (1 << 16) - 128,  // the most of k in a sum that is reduced
    GT_RESIDUE_MOST_K = 1 << 28,         // which keeps `gt_level` in range
    GT_GUARD_TILE = 256,                 // the guard judges squares of outputs with this side
    GT_MEAN_LEVEL = 8,                   // what a line's mean magnitude becomes in the guard's byte
    GT_NEED_LIMIT = (1 << 30) - 1,       // more than any sum of such bytes' products
    // A line's sums are made span by span. In a span, entry l joins partial sum l % GT_NORM_WAYS.
    GT_NORM_SPAN = 512,
    GT_NORM_WAYS = 8,
};

typedef struct {
    unsigned negated;            // minus the modulus
    float inverse;               // rounded up
    unsigned reciprocal, shift;  // u / modulus is u·reciprocal >> 32 >> shift, for u < 2^31
    unsigned sum_bias;           // makes any sum positive, and adds GT_RESIDUE_OFFSET to it
    // For the real and the imaginary part of an entry: the weights of its eight bytes, and a bias.
    unsigned powers[2][2], biases[2];
} gt_modulus;

// A complex modulus has a root j of -1. Then re + j·im and re - j·im multiply as real numbers do,
// so that it has two planes of residues where a real one has one.
typedef struct {
    int count;
    gt_modulus moduli[GT_MAX_MODULI];
} gt_moduli;

// The Chinese remainder theorem for some moduli, in limbs of which the last is the largest.
typedef struct {
    double weights[GT_MAX_MODULI][2][GT_LIMBS];  // by modulus and part
    double product[GT_LIMBS], inverse;           // of all the moduli
    double carrier;  // adding this rounds a number to a whole unit of the middle limb
} gt_remainders;

typedef struct {
    double most_squares;  // of a scaled line, whose products then stay under half the moduli's
    double demand;        // a line's need, times its scaled mass; 0 if the moduli were given
} gt_residue_limits;

// The sums over a line: of its squares, and of the magnitudes of each part (its masses).
typedef struct {
    double squares, masses[2];
} gt_norms;

typedef struct {
    double scale, unit;  // a power of two and its inverse; the scale is 0 for the safe path's lines
    double levels[2];    // for each part, what a scaled magnitude is multiplied by for the guard
    int needs[2];        // see gt_is_proven
} gt_residue_line;

GT_INLINE int gt_planes(const gt_moduli *moduli, int is_complex) {
    return moduli->count << is_complex;
}

// Adds one of the partial sums of a span.
GT_INLINE void gt_add_way(gt_norms *norms, int is_complex, int way, double squares, double mass) {
    norms->squares += squares;
    norms->masses[0] += way & is_complex ? 0 : mass;
    norms->masses[1] += way & is_complex ? mass : 0;
}

GT_INLINE void gt_add_span(gt_norms *norms, gt_norms span) {
    norms->squares += span.squares;
    norms->masses[0] += span.masses[0];
    norms->masses[1] += span.masses[1];
}

// A line that holds Inf or NaN, or whose squares leave fp64's range, is left to the safe path.
GT_INLINE gt_residue_line gt_residue_line_of(gt_residue_limits limits, long long k,
                                             gt_norms norms) {
    gt_residue_line line = {1, 1, {0, 0}, {-GT_NEED_LIMIT, -GT_NEED_LIMIT}};
    if (norms.masses[0] + norms.masses[1] == 0) return line;
    if (!(norms.squares > gt_wide_pow2(-880) && norms.squares < gt_wide_pow2(880))) {
        line.scale = 0;
        return line;
    }
    int shift = gt_wide_exponent(gt_wide_bits(limits.most_squares / norms.squares)) >> 1;
    line.scale = gt_wide_pow2(shift);
    line.unit = gt_wide_pow2(-shift);
    for (int part = 0; part < 2; part++) {
        if (norms.masses[part] == 0) continue;
        double mass = fma(norms.masses[part], line.scale, 0.5 * k);  // rounding may add this much
        double need = limits.demand / mass;
        line.levels[part] = GT_MEAN_LEVEL * k / mass;
        line.needs[part] = need < GT_NEED_LIMIT - 1 ? (int)need + 1 : GT_NEED_LIMIT;
    }
    return line;
}

// A lower bound on the entry's magnitude. Before it is cut to a byte, it is at most 8k.
GT_INLINE unsigned gt_level(double scaled, double factor) {
    unsigned level = gt_wide_abs(scaled) * factor;
    return level < GT_DIGIT_MAX ? level : (unsigned)GT_DIGIT_MAX;
}

// The guard. The sum of two lines' levels is a lower bound on |A|·|B|, and each line's need stands
// for what its rounding may cost. Any part of that sum will do as a proof.
GT_INLINE int gt_is_proven(int levels, int a_need, int b_need) { return levels >= a_need + b_need; }

// The nearest integer, plus 2^63.
GT_INLINE unsigned long long gt_biased_integer(double scaled) {
    return (unsigned long long)(long long)rint(scaled) ^ 1ull << 63;
}

GT_INLINE unsigned gt_dot_bytes(unsigned x, unsigned y, unsigned sum) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
    return __dp4a(x, y, sum);
#else
#ifdef __AMDGCN__
#if __has_builtin(__builtin_amdgcn_udot4)
    return __builtin_amdgcn_udot4(x, y, sum, false);
#endif
#endif
    return sum + (x & 255) * (y & 255) + (x >> 8 & 255) * (y >> 8 & 255) +
           (x >> 16 & 255) * (y >> 16 & 255) + (x >> 24) * (y >> 24);
#endif
}

// A number under 2^21 that is congruent to the real part plus GT_RESIDUE_OFFSET, or a smaller one
// that is congruent to j times the imaginary part.
GT_INLINE unsigned gt_fold(const gt_modulus *p, int part, unsigned long long biased) {
    return gt_dot_bytes(biased >> 32, p->powers[part][1],
                        gt_dot_bytes(biased, p->powers[part][0], p->biases[part]));
}

GT_INLINE unsigned gt_reduce(const gt_modulus *p, unsigned u) {
    return u + ((unsigned)((unsigned long long)u * p->reciprocal >> 32) >> p->shift) * p->negated;
}

// The same for what `gt_fold` gives. NVIDIA's units do it faster on the bits as subnormal floats.
GT_INLINE unsigned gt_reduce_folded(const gt_modulus *p, unsigned u) {
#ifdef __CUDA_ARCH__
    return gt_bits(fmaf(__fmul_rz(gt_float(u), p->inverse), (int)p->negated, gt_float(u)));
#else
    return gt_reduce(p, u);
#endif
}

// A `sum_bias` that also adds the byte of the earlier terms.
GT_INLINE unsigned gt_carried(const gt_modulus *p, unsigned byte) {
    return p->sum_bias + byte - GT_RESIDUE_OFFSET;
}

// x - offset, with no instruction that converts.
GT_INLINE double gt_less(unsigned x, double offset) {
    return gt_double(0x433ull << 52 | x) - (gt_wide_pow2(52) + offset);
}

// Adds a modulus's share to the limbs of both parts of an output. A real one has no `second` byte.
GT_INLINE void gt_add_residue(double (*limbs)[GT_LIMBS], const double (*weights)[GT_LIMBS],
                              int is_complex, unsigned first, unsigned second) {
    double re = gt_less(first + is_complex * second, GT_RESIDUE_OFFSET << is_complex);
    for (int l = 0; l < GT_LIMBS; l++) limbs[0][l] += re * weights[0][l];
    if (!is_complex) return;
    double im = gt_less(first + 256 - second, 256);
    for (int l = 0; l < GT_LIMBS; l++) limbs[1][l] += im * weights[1][l];
}

// The part of an output that these limbs stand for. Only the last two additions round.
GT_INLINE double gt_rebuild(const gt_remainders *r, const double *limbs, double a_unit,
                            double b_unit) {
    double turns = rint(limbs[2] * r->inverse), low = limbs[0] - turns * r->product[0];
    double carry = low + r->carrier - r->carrier;
    double middle = limbs[1] - turns * r->product[1] + carry;
    return (limbs[2] - turns * r->product[2] + middle + (low - carry)) * a_unit * b_unit;
}

// The arguments of the kernels in residues.cu and sm90/residues.cu.

enum {
    GT_RESIDUE_LINES = 32,   // that a block scans or converts
    GT_RESIDUE_DEPTH = 128,  // the entries of each that it converts
};

// Which tiles of D take the safe path: a byte for each, by member, column and row.
typedef struct {
    unsigned char *marks;
    long long rows, columns;
} gt_tile_marks;

GT_INLINE unsigned char *gt_mark_at(gt_tile_marks tiles, long long member, long long i,
                                    long long j) {
    return tiles.marks + (member * tiles.columns + j / GT_GUARD_TILE) * tiles.rows +
           i / GT_GUARD_TILE;
}

typedef struct {
    gt_cut cut;              // which is not doubled
    gt_norms *spans;         // by member, span and line
    gt_residue_line *lines;  // by member, then line
    long long padded_lines;
} gt_residue_factor;

GT_INLINE gt_residue_line *gt_line_at(const gt_residue_factor *x, long long member,
                                      long long line) {
    return x->lines + (x->cut.factor.members > 1 ? member * x->padded_lines : 0) + line;
}

typedef struct {
    gt_residue_factor factor;
    gt_residue_limits limits;
    gt_tile_marks unsafe;
    long long batch;
    int is_b;
} gt_survey_arguments;

// Some lines of some members of a factor, as bytes: by plane, member, line and k. The planes of the
// residues come first, and then those of the guard's levels, one for each part.
typedef struct {
    signed char *planes;
    long long first_member, members, first_line, lines, k;  // the last two are padded
} gt_panel;

typedef struct {
    gt_residue_factor factor;
    gt_panel panel;
    gt_moduli moduli;
    int has_levels;
    int tiled;  // whether lines lie as gt_tiled_offset says
} gt_convert_arguments;

// The product of two panels.
typedef struct {
    gt_residue_factor a, b;
    gt_panel a_panel, b_panel;
    long long first_member, members;
    unsigned *bytes;  // by plane, member, column / 4 and row. A word holds four columns.
    gt_tile_marks unsafe;
    gt_moduli moduli;
} gt_residue_product;

// Where the bytes of this row and four columns of the panels lie.
GT_INLINE unsigned *gt_bytes_at(const gt_residue_product *p, long long plane, long long member,
                                long long i, long long j) {
    return p->bytes +
           ((plane * p->members + member) * p->b_panel.lines + j) / 4 * p->a_panel.lines + i;
}

// One of the vendor's products.
typedef struct {
    gt_residue_product product;
    const int *sums;  // by member, column and row
    int plane;        // of levels, twice A's part and B's
    int carries;      // whether the bytes hold earlier terms
} gt_sums_arguments;

typedef struct {
    gt_residue_product product;
    gt_general_problem problem;
    gt_remainders remainders;
} gt_rebuild_arguments;

typedef struct {
    gt_general_problem problem;
    gt_tile_marks unsafe;
    unsigned long long *guarded;
} gt_unsafe_arguments;
