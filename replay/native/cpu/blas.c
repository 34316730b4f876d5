// Calls the BLAS that the program called. Integers go at 64 bits, by value or by address: on a
// little-endian machine a library with 32-bit integers reads the low half of each.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/map.h"
#include "core/symbols.h"
#include "cpu.h"

typedef void fortran_gemm(const char *, const char *, const int64_t *, const int64_t *,
                          const int64_t *, const void *, const void *, const int64_t *,
                          const void *, const int64_t *, const void *, void *, const int64_t *,
                          size_t, size_t);
typedef void cblas_sgemm(int, int, int, int64_t, int64_t, int64_t, float, const void *, int64_t,
                         const void *, int64_t, float, void *, int64_t);

static void find_gemms(gt_cpu_blas *blas, const gt_call *call) {
    bool is_sgemm = call->entry->plain && call->entry->dtype == GT_DTYPE_FP32;
    const gt_entry *entry = is_sgemm ? call->entry : gt_cpu_sgemms;
    if (is_sgemm) blas->sgemm = call->real;
    while (!blas->sgemm && entry->symbol &&
           !(blas->sgemm = gt_symbol_near(call->real, entry->symbol)))
        entry++;
    if (!blas->sgemm) return;
    char name[64];
    snprintf(name, sizeof name, "%s", entry->symbol);
    *strstr(name, "sgemm") = 'd';
    blas->dgemm = gt_symbol_near(blas->sgemm, name);
    blas->fortran = entry->fortran;
}

const gt_cpu_blas *gt_cpu_blas_of(const gt_call *call) {
    static gt_map known;
    gt_cpu_blas *blas = gt_map_get(&known, (uintptr_t)call->real);
    if (!blas && (blas = calloc(1, sizeof *blas))) {
        find_gemms(blas, call);
        blas = gt_map_add(&known, (uintptr_t)call->real, blas);
    }
    return blas && blas->sgemm ? blas : NULL;
}

void gt_cpu_gemm(const gt_cpu_blas *blas, const gt_problem *p, bool wide) {
    int64_t m = p->a.lines, n = p->b.lines, k = p->k, lda = p->a.ld, ldb = p->b.ld, ldd = p->d_ld;
    int op_a = GT_CBLAS_N + gt_op_of_a(p), op_b = GT_CBLAS_N + gt_op_of_b(p);
    double alpha = p->alpha, beta = p->beta;
    if (blas->fortran) {
        fortran_gemm *function = wide ? blas->dgemm : blas->sgemm;
        function(op_a == GT_CBLAS_T ? "T" : "N", op_b == GT_CBLAS_T ? "T" : "N", &m, &n, &k,
                 wide ? (void *)&alpha : (void *)&p->alpha, p->a.data, &lda, p->b.data, &ldb,
                 wide ? (void *)&beta : (void *)&p->beta, p->d, &ldd, 1, 1);
    } else if (wide) {
        ((gt_cblas_dgemm *)blas->dgemm)(GT_COLUMN_MAJOR, op_a, op_b, m, n, k, alpha, p->a.data, lda,
                                        p->b.data, ldb, beta, p->d, ldd);
    } else {
        ((cblas_sgemm *)blas->sgemm)(GT_COLUMN_MAJOR, op_a, op_b, m, n, k, alpha, p->a.data, lda,
                                     p->b.data, ldb, beta, p->d, ldd);
    }
}

gt_problem gt_problem_member(const gt_problem *problem, int64_t index) {
    gt_problem p = *problem;
    if (p.k) p.a.data = gt_member(p.a.data, p.indirect, p.a.stride, index);
    if (p.k) p.b.data = gt_member(p.b.data, p.indirect, p.b.stride, index);
    p.d = gt_member(p.d, p.indirect, p.d_stride, index);
    p.c = p.beta != 0 ? gt_member(p.c, p.indirect, p.c_stride, index) : p.d;
    p.indirect = p.a.indirect = p.b.indirect = false;
    p.k = gt_k_of(problem, index), p.missing_k = 0;
    p.batch = 1;
    return p;
}

gt_factor gt_factor_packed(gt_factor factor, int64_t k, const float *data) {
    return (gt_factor){data,           factor.lines, factor.along_k ? k : factor.lines, 0, 1,
                       factor.along_k, false};
}

void gt_cpu_native(const gt_cpu_blas *blas, const gt_problem *problem) {
    for (int64_t member = 0; member < problem->batch; member++) {
        gt_problem p = gt_problem_member(problem, member);
        for (int64_t j = 0; p.beta != 0 && p.c != p.d && j < p.b.lines; j++) {
            memcpy(p.d + j * p.d_ld, p.c + j * p.c_ld, p.a.lines * sizeof(float));
        }
        gt_cpu_gemm(blas, &p, false);
    }
}

static gt_factor widen(gt_factor x, int64_t k, double *to) {
    gt_factor packed = gt_factor_packed(x, k, (const float *)to);
    for (int64_t run = 0; run < (x.along_k ? x.lines : k); run++) {
        for (int64_t i = 0; i < packed.ld; i++) *to++ = x.data[run * x.ld + i];
    }
    return packed;
}

gt_reason gt_cpu_fp64(const gt_cpu_blas *blas, const gt_problem *problem) {
    int64_t m = problem->a.lines, n = problem->b.lines, k = problem->k;
    if (!blas->dgemm) return GT_REASON_NO_DGEMM;
    double *sums = calloc(m * n + (m + n) * k, sizeof(double));
    if (!sums) return GT_REASON_NO_MEMORY;
    for (int64_t member = 0; member < problem->batch; member++) {
        gt_problem p = gt_problem_member(problem, member);
        gt_problem wide = {.a = widen(p.a, k, sums + m * n),
                           .b = widen(p.b, k, sums + m * (n + k)),
                           .d = (float *)sums,
                           .d_ld = m,
                           .k = k,
                           .alpha = p.alpha};
        gt_cpu_gemm(blas, &wide, true);
        for (int64_t j = 0; j < n; j++) {
            for (int64_t i = gt_first_row(&p, j); i < gt_end_row(&p, j); i++) {
                double c = p.beta != 0 ? p.c[j * p.c_ld + i] : 0;
                p.d[j * p.d_ld + i] = sums[j * m + i] + p.beta * c;
            }
        }
    }
    free(sums);
    return GT_REASON_REWRITTEN;
}
