// Each rule is written for one output, in exact double arithmetic, so every instruction set gives
// the same bits. The compiler vectorises the loop over outputs.
#include "unit_models.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LANES = 16 };  // a whole number of vectors on every processor

// The products that one output takes at once: line `i` of A and `j` of B, from `k` on.
typedef struct {
    const gt_unit_panel *a, *b;
    int i, j, k, count;
} group;

typedef union {
    double value;
    uint64_t bits;
} pun;

static const uint64_t EXPONENT = 0x7ffull << 52;

GT_INLINE double from_bits(uint64_t bits) { return (pun){.bits = bits}.value; }
GT_INLINE uint64_t bits_of(double x) { return (pun){.value = x}.bits; }
GT_INLINE double larger(double x, double y) { return x > y ? x : y; }
GT_INLINE double smaller(double x, double y) { return x < y ? x : y; }

// 2^exponent of `x`, but at least `lowest`. It is finite for Inf and NaN, so that scaling by it
// leaves them what they are.
GT_INLINE double binade(double x, double lowest) {
    return smaller(larger(from_bits(bits_of(x) & EXPONENT), lowest), 0x1p300);
}

GT_INLINE double inverse(double power_of_two) {
    return from_bits(2 * bits_of(1) - bits_of(power_of_two));
}

GT_INLINE double product(group g, int l) {
    return g.a->values[g.k + l][g.i] * g.b->values[g.k + l][g.j];
}

// The binade that the products are aligned to. A product's is that of its operands, multiplied.
GT_INLINE double top_binade(group g, double lowest) {
    double tops[2] = {lowest, lowest};  // two chains, for the processor to overlap
#pragma GCC unroll 16
    for (int l = 0; l < g.count; l++) {
        tops[l % 2] = larger(tops[l % 2], g.a->binades[g.k + l][g.i] * g.b->binades[g.k + l][g.j]);
    }
    return larger(tops[0], tops[1]);
}

// The sum of the products times `scale`, each cut toward zero to an integer. A product that times
// `lift` is past a double's range counts as Inf.
GT_INLINE double sum_of_cuts(group g, double scale, double lift) {
    double sums[2] = {0, 0};
#pragma GCC unroll 16
    for (int l = 0; l < g.count; l++) {
        double lifted = g.a->values[g.k + l][g.i] * (g.b->values[g.k + l][g.j] * lift);
        sums[l % 2] += trunc(lifted * (scale / lift));
    }
    return sums[0] + sums[1];
}

GT_INLINE float hopper(float sum, group g) {
    double top = top_binade(g, sum != 0 ? binade(sum, 0x1p-126) : 0x1p-133);
    double scale = inverse(top) * 0x1p25;
    double exact = (sum_of_cuts(g, scale, 1) + trunc(sum * scale)) * (top * 0x1p-25);
    double last_place = binade(exact, 0x1p-126) * 0x1p-23;
    return trunc(exact * inverse(last_place)) * last_place + 0.0;  // never -0
}

GT_INLINE double floor_to(double x, double last_place) {
    return floor(x * inverse(last_place)) * last_place;
}

GT_INLINE float mi300(float sum, group g) {
    // A product overflows where fp32 would, so no binade past fp32's is needed.
    double top = smaller(top_binade(g, 0x1p-300), 0x1p127);
    double dot = sum_of_cuts(g, inverse(top) * 0x1p24, 0x1p896) * (top * 0x1p-24);
    top = larger(top, binade(sum, 0x1p-126));
    double total = floor_to(dot, top * 0x1p-32) + floor_to(sum, top * 0x1p-24);
    return floor_to(total, binade(total, 0x1p-126) * 0x1p-31);
}

GT_INLINE float flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }

GT_INLINE float pair_sum(group g, int l) {
    return flushed(flushed(product(g, l)) + flushed(product(g, l + 1)));
}

GT_INLINE float mi200(float sum, group g) {
    return flushed(sum + flushed(pair_sum(g, 0) + pair_sum(g, 2)));
}

// What rounding took from x + y.
GT_INLINE double lost(double x, double y) {
    double sum = x + y, from_y = sum - x;
    return (x - (sum - from_y)) + (y - from_y);
}

// The sum, rounded once. It is held as parts that do not overlap, smallest first (Shewchuk).
__attribute__((noinline)) static float rounded_once(float sum, group g) {
    double parts[GT_UNIT_K + 1] = {sum};
    for (int l = 0; l < g.count; l++) {
        double carry = product(g, l);
        for (int p = 0; p <= l; p++) {
            double part = parts[p];
            parts[p] = lost(carry, part);
            carry += part;
        }
        parts[l + 1] = carry;
    }
    double total = parts[g.count], rest = 0;
    for (int p = g.count - 1; p >= 0 && rest == 0; p--) {
        rest = lost(total, parts[p]);
        total += parts[p];
    }
    // With an odd last bit it is no tie, and lies on the side of one that the exact sum does.
    return rest == 0 || bits_of(total) & 1 ? total : nextafter(total, copysign(INFINITY, rest));
}

// The same, quickly. `doubtful` is set where summing in doubles may have changed the rounding.
GT_INLINE float mi100(float sum, group g, int *doubtful) {
    double total = sum, error = 0;
#pragma GCC unroll 4
    for (int l = 0; l < g.count; l++) {
        error += fabs(lost(total, product(g, l)));
        total += product(g, l);
    }
    double margin = error != 0 ? 2 * error + fabs(total) * 0x1p-51 : 0;
    *doubtful = (float)(total - margin) < (float)(total + margin);
    return total;
}

GT_INLINE void add_exactly(float *restrict sums, int lines, group g) {
    float before[GT_UNIT_LINES];
    int doubtful[GT_UNIT_LINES], any = 0;
    for (g.i = 0; g.i < lines; g.i++) {
        before[g.i] = sums[g.i];
        sums[g.i] = mi100(sums[g.i], g, &doubtful[g.i]);
        any |= doubtful[g.i];
    }
    for (g.i = 0; any && g.i < lines; g.i++) {
        if (doubtful[g.i]) sums[g.i] = rounded_once(before[g.i], g);
    }
}

GT_INLINE void add_group(gt_model model, float *restrict sums, int lines, group g) {
    if (model == GT_MODEL_MI100_4 || model == GT_MODEL_MI100_2) return add_exactly(sums, lines, g);
    for (g.i = 0; g.i < lines; g.i++) {
        float sum = sums[g.i];
        sums[g.i] = model == GT_MODEL_HOPPER_16 || model == GT_MODEL_HOPPER_8 ? hopper(sum, g)
                    : model == GT_MODEL_MI300_8 || model == GT_MODEL_MI300_4  ? mi300(sum, g)
                    : model == GT_MODEL_MI200_4
                        ? mi200(sum, g)
                        : fmaf(g.a->values[g.k][g.i], g.b->values[g.k][g.j], sum);
    }
}

GT_INLINE int padded(int lines) { return (lines + LANES - 1) / LANES * LANES; }

// The block from `first` on, padded with zeros, which change no accumulator.
GT_INLINE void pack(const gt_unit_run *run, gt_factor x, int64_t first,
                    gt_unit_panel *restrict to) {
    int depth = run->end - first < GT_UNIT_K ? run->end - first : GT_UNIT_K;
    int lines = x.lines, width = padded(lines);
    double lowest = run->lowest_normal, zero_below = run->model == GT_MODEL_MI200_4 ? lowest : 0;
    for (int l = 0; l < GT_UNIT_K; l++) {
        double *values = to->values[l];
        int filled = l < depth ? lines : 0;
        if (x.along_k) {
            for (int i = 0; i < filled; i++) values[i] = x.data[i * x.ld + first + l];
        } else {
            for (int i = 0; i < filled; i++) values[i] = x.data[(first + l) * x.ld + i];
        }
        for (int i = filled; i < width; i++) values[i] = 0;
        for (int i = 0; i < width; i++) {
            values[i] = fabs(values[i]) < zero_below ? 0 : values[i];
            to->binades[l][i] = values[i] != 0 ? binade(values[i], lowest) : 0;
        }
    }
}

// Inlined with constants for `model` and `count`, which makes a loop for each.
GT_INLINE void add_block(gt_model model, int count, const gt_unit_run *run, int64_t depth,
                         gt_unit_sums sums, const gt_unit_panel *panels) {
    group g = {.a = panels, .b = panels + 1, .count = count};
    for (g.k = 0; g.k < GT_UNIT_K && g.k < depth; g.k += count) {
        for (g.j = 0; g.j < run->b.lines; g.j++)
            add_group(model, sums[g.j], padded(run->a.lines), g);
    }
}

GT_INLINE void add_run(const gt_unit_run *run, gt_unit_sums sums, gt_unit_panel *panels) {
    for (int64_t first = run->first; first < run->end; first += GT_UNIT_K) {
        pack(run, run->a, first, panels);
        pack(run, run->b, first, panels + 1);
        int64_t depth = run->end - first;
        gt_model model = run->model;
        if (model == GT_MODEL_FMA) add_block(model, 1, run, depth, sums, panels);
        if (model == GT_MODEL_HOPPER_16) add_block(model, 16, run, depth, sums, panels);
        if (model == GT_MODEL_HOPPER_8) add_block(model, 8, run, depth, sums, panels);
        if (model == GT_MODEL_MI100_4) add_block(model, 4, run, depth, sums, panels);
        if (model == GT_MODEL_MI100_2) add_block(model, 2, run, depth, sums, panels);
        if (model == GT_MODEL_MI200_4) add_block(model, 4, run, depth, sums, panels);
        if (model == GT_MODEL_MI300_8) add_block(model, 8, run, depth, sums, panels);
        if (model == GT_MODEL_MI300_4) add_block(model, 4, run, depth, sums, panels);
    }
}

static void add_portably(const gt_unit_run *run, gt_unit_sums sums, gt_unit_panel *panels) {
    add_run(run, sums, panels);
}

static void (*add)(const gt_unit_run *, gt_unit_sums, gt_unit_panel *) = add_portably;

#ifdef __x86_64__
__attribute__((target("avx2,fma"))) static void add_with_avx2(const gt_unit_run *run,
                                                              gt_unit_sums sums,
                                                              gt_unit_panel *panels) {
    add_run(run, sums, panels);
}

__attribute__((target("avx512f,avx512dq,fma"))) static void add_with_avx512(const gt_unit_run *run,
                                                                            gt_unit_sums sums,
                                                                            gt_unit_panel *panels) {
    add_run(run, sums, panels);
}

__attribute__((constructor)) static void choose_instructions(void) {
    const char *limit = getenv("GEMMTRACE_INSTRUCTIONS");
    __builtin_cpu_init();
    if (limit && !strcmp(limit, "portable")) return;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
    add = add_with_avx2;
    if (limit && !strcmp(limit, "avx2")) return;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
        add = add_with_avx512;
}
#endif

void gt_unit_add(const gt_unit_run *run, gt_unit_sums sums, gt_unit_panel panels[2]) {
    add(run, sums, panels);
}
