// The CPU back end. Slices are exact in fp32, so the program's own sgemm multiplies them.
#pragma once
#include "common/general.h"

gt_reason gt_cpu_run(const gt_plan *plan, const gt_job *job, int64_t *guarded);

// The plain GEMMs of the library that a call went to.
typedef struct {
    void *sgemm, *dgemm;
    bool fortran;
} gt_cpu_blas;

typedef void gt_cblas_dgemm(int, int, int, int64_t, int64_t, int64_t, double, const void *, int64_t,
                            const void *, int64_t, double, void *, int64_t);

// Null if it has no sgemm.
const gt_cpu_blas *gt_cpu_blas_of(const gt_call *call);

// The rows of a column of D that are written.
static inline int64_t gt_first_row(const gt_problem *p, int64_t column) {
    return p->side < 0 ? column : 0;
}
static inline int64_t gt_end_row(const gt_problem *p, int64_t column) {
    return p->side > 0 ? column + 1 : p->a.lines;
}

// Runs the problem as a full product, through the program's sgemm.
void gt_cpu_native(const gt_cpu_blas *blas, const gt_problem *problem);

// Runs it through the dgemm of the same library, and rounds once.
gt_reason gt_cpu_fp64(const gt_cpu_blas *blas, const gt_problem *problem);

// One product in place on D. If it is `wide`, the problem's pointers are to doubles.
void gt_cpu_gemm(const gt_cpu_blas *blas, const gt_problem *problem, bool wide);

// Runs a complex or fp64 call, or one with integer slices.
gt_reason gt_cpu_general(const gt_plan *plan, const gt_job *job, const gt_cpu_blas *blas,
                         int64_t *guarded);

gt_reason gt_cpu_residues(const gt_job *job, const gt_cpu_blas *blas, int64_t *guarded);

// Copies a real line of a member.
void gt_cpu_load_line(gt_cut x, int64_t member, int64_t line, double *to);

// The safe path of those calls. It writes the outputs of a member that `held` marks, by column and
// row, or all if that is null. Without a `blas` it sums in a GPU's order. `room` has so many bytes.
void gt_cpu_repair(const gt_general_problem *g, const gt_cpu_blas *blas, int64_t member,
                   const bool *held, double *room);
double gt_cpu_repair_bytes(const gt_general_problem *g);

// The product of two matrices whose lines lie along k, `ld` apart.
static inline gt_problem gt_product_of_lines(const void *a, int64_t m, const void *b, int64_t n,
                                             int64_t ld, void *d) {
    return (gt_problem){.a = {.data = a, .lines = m, .ld = ld, .members = 1, .along_k = true},
                        .b = {.data = b, .lines = n, .ld = ld, .members = 1, .along_k = true},
                        .c = d,
                        .d = d,
                        .d_ld = m,
                        .k = ld,
                        .batch = 1,
                        .alpha = 1};
}

typedef struct {
    size_t size;
    _Alignas(64) float words[];
} gt_cpu_scratch;

// Memory for this thread, or null. It is to be handed back.
gt_cpu_scratch *gt_cpu_take_scratch(double words);
void gt_cpu_keep_scratch(gt_cpu_scratch *kept);

// The next `bytes` of it, of which `*used` are taken. Sizes are doubles, as they may pass 2^63.
static inline void *gt_cpu_carve(char *base, double *used, double bytes) {
    double start = *used;
    *used += 64 * ceil(bytes / 64);
    return base ? base + (size_t)start : NULL;
}

// Rounds to the format of the slices.
void gt_cpu_round(gt_numerics numerics, const float *from, float *to, int count);

// Splits one matrix into `count` slices, packed one after another and oriented as it is.
// `scratch` holds three words for each line.
void gt_cpu_split(gt_numerics numerics, gt_factor factor, int64_t k, int count, float *slices,
                  gt_scale *scales, void *scratch);

// Member `index` of a batch, as a problem of its own.
gt_problem gt_problem_member(const gt_problem *problem, int64_t index);

// A factor of the same shape and orientation at `data`, with no padding.
gt_factor gt_factor_packed(gt_factor factor, int64_t k, const float *data);

// The loops are plain C, which the compiler vectorises once for AVX2 and once for any processor.
#ifdef __x86_64__
#define GT_VECTORISED __attribute__((target_clones("avx2", "default")))
#define GT_WITH_FMA __attribute__((target_clones("fma", "default")))
#else
#define GT_VECTORISED
#define GT_WITH_FMA
#endif
