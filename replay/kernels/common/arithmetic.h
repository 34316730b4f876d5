// The scaling and the guard of the refined path, for the CPU (as C) and the GPUs (as C++).
// docs/reference/numerics.md derives them.
#pragma once
#ifdef __cplusplus
#define GT_INLINE __device__ __forceinline__
GT_INLINE float gt_float(unsigned bits) { return __uint_as_float(bits); }
GT_INLINE unsigned gt_bits(float x) { return __float_as_uint(x); }
#else
#define GT_INLINE static inline __attribute__((always_inline))
typedef union {
    float value;
    unsigned bits;
} gt_pun;
GT_INLINE float gt_float(unsigned bits) { return (gt_pun){.bits = bits}.value; }
GT_INLINE unsigned gt_bits(float x) { return (gt_pun){.value = x}.bits; }
#endif

GT_INLINE unsigned gt_magnitude(float x) { return gt_bits(x) & 0x7fffffff; }

enum {
    GT_TOP = 14,   // a line's largest entry is scaled into [2^14, 2^15)
    GT_LIFT = 11,  // each residual is scaled by a further 2^11
    GT_LOWEST_NORMAL = -14,
    GT_INFINITY_BITS = 0x7f800000,
    GT_BF16_DROPPED = 16,  // bits of fp32's significand
    GT_TF32_DROPPED = 13,
};

// One factor of a product. A line is a row of op(A) or a column of op(B), and has k entries.
typedef struct {
    const float *data;
    long long lines, ld, stride;
    long long members;  // 1 where the whole batch shares it
    int along_k;        // whether a line is contiguous
    int indirect;       // see gt_member
} gt_factor;

enum { GT_ACTIVATION_RELU = 1, GT_ACTIVATION_GELU = 2 };

// D = activation(alpha·A·B + beta·C + bias), with C and D column-major. k is 0 where A and B must
// not be read.
typedef struct {
    gt_factor a, b;
    const float *c;
    float *d;
    long long c_ld, c_stride, d_ld, d_stride, k, batch;
    long long missing_k;  // how much shorter the last member is, in a batch of parts
    float alpha, beta;
    int indirect;
    int side;  // 0 for all of D, 1 for its upper triangle alone, -1 for its lower
    const float *bias;
    long long bias_stride;
    int activation;
} gt_problem;

typedef struct {
    int scaled, guarded;
    int flush;         // whether subnormal slices become zero, as the matrix unit would make them
    float tiny_below;  // a scaled entry under this may lose more than its share of bits
    int max_shift;     // past this, fp32 itself might overflow
    int dropped;       // the bits of fp32 that a bf16 or TF32 slice lacks; 0 for fp16
} gt_numerics;

// What splitting learns of a line.
typedef struct {
    unsigned largest;  // the bits of its largest magnitude, which NaN's exceed
    unsigned tiny;     // how many of its entries are tiny and not zero
} gt_line;

// The same, ready for the loop over outputs.
typedef struct {
    int shift;      // the line was divided by 2^shift
    float doubt;    // the most that its tiny entries stand for in a sum; NaN if it is not finite
    float nonzero;  // 0 or 1
} gt_scale;

// A member of a batch. If `indirect`, `data` is an array of pointers and `stride` is added to each.
GT_INLINE float *gt_member(const float *data, int indirect, long long stride, long long member) {
    return indirect ? ((float *const *)data)[member] + stride : (float *)data + member * stride;
}

GT_INLINE long long gt_k_of(const gt_problem *p, long long member) {
    return p->k - (member == p->batch - 1 ? p->missing_k : 0);
}

GT_INLINE int gt_is_written(int side, int row, int column) { return side * (column - row) >= 0; }

GT_INLINE float gt_pow2(int exponent) { return gt_float((unsigned)(exponent + 127) << 23); }

// Rounds to nearest, with ties to even, in a format that has fp32's range and fewer bits.
GT_INLINE float gt_shorten(float x, int dropped) {
    unsigned bits = gt_bits(x), unit = 1u << dropped;
    unsigned rounded = bits + unit / 2 - 1 + (bits >> dropped & 1);
    return gt_float((gt_magnitude(x) > GT_INFINITY_BITS ? 0x7fc00000 : rounded) & -unit);
}

GT_INLINE int gt_shift(gt_numerics numerics, unsigned largest) {
    int shift = (int)(largest >> 23) - 127 - GT_TOP;
    return !numerics.scaled ? 0 : shift < -126 ? -126 : shift;
}

GT_INLINE float gt_lift(gt_numerics numerics) { return numerics.scaled ? 1 << GT_LIFT : 1; }

GT_INLINE int gt_is_tiny(gt_numerics numerics, float entry, float scaled) {
    return (entry != 0) & (gt_float(gt_magnitude(scaled)) < numerics.tiny_below);
}

GT_INLINE gt_scale gt_scale_of(gt_numerics numerics, gt_line line) {
    gt_scale scale;
    scale.shift = gt_shift(numerics, line.largest);
    scale.doubt = line.largest < GT_INFINITY_BITS ? line.tiny * numerics.tiny_below * (2 << GT_TOP)
                                                  : gt_float(0x7fc00000);
    scale.nonzero = line.largest != 0;
    return scale;
}

// The guard. A tiny entry errs as one of size `tiny_below` would, so a sum may be kept if it is
// at least as large as all that such entries could have added to it.
GT_INLINE int gt_is_safe(gt_numerics numerics, float sum, gt_scale a, gt_scale b) {
    return (gt_float(gt_magnitude(sum)) >= a.doubt * b.nonzero + b.doubt * a.nonzero) &
           (a.shift + b.shift <= numerics.max_shift);
}

// In two steps, as 2^shift itself may lie outside fp32's range.
GT_INLINE float gt_unscale(float sum, gt_scale a, gt_scale b) {
    int shift = a.shift + b.shift;
    return sum * gt_pow2(shift >> 1) * gt_pow2(shift - (shift >> 1));
}
