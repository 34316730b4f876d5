// The safe path of complex and fp64 calls on the CPU: an ordinary product in fp64, tile by tile.
#include "cpu.h"

enum { SAFE_TILE = 256, ROWS = 8, COLUMNS = 4 };  // all of real lines

typedef struct {
    const gt_general_problem *g;
    int64_t member, top, left, rows, columns;
    double *a, *b, *sums, *packed;
} tile;

void gt_cpu_load_line(gt_cut x, int64_t member, int64_t line, double *restrict to) {
    const float *data = gt_cut_member(&x, member);
    int64_t step = gt_real_index(&x, 0, 2);
    for (int odd = 0; odd < 2; odd++) {
        int64_t at = gt_real_index(&x, line, odd);
        double sign = gt_is_negated(&x, line, odd) ? -1 : 1;
        for (int64_t l = odd; l < x.k; l += 2, at += step)
            to[l] = sign * (x.element.wide ? ((const double *)data)[at] : data[at]);
    }
}

// Each sum is one chain of fused multiply-adds, as on a GPU (kernels/common/safe.cuh).
GT_WITH_FMA static void multiply_in_order(const tile *t) {
    int64_t k = t->g->a.k;
    double *restrict packed = t->packed;
    for (int64_t top = 0; top < t->rows; top += ROWS) {
        for (int i = 0; i < ROWS; i++) {
            const double *line = t->a + gt_at_most(top + i, t->rows - 1) * k;
            for (int64_t l = 0; l < k; l++) packed[l * ROWS + i] = line[l];
        }
        for (int64_t left = 0; left < t->columns; left += COLUMNS) {
            double sums[COLUMNS][ROWS] = {0};
            const double *b[COLUMNS];
            for (int j = 0; j < COLUMNS; j++)
                b[j] = t->b + gt_at_most(left + j, t->columns - 1) * k;
            for (int64_t l = 0; l < k; l++) {
                for (int j = 0; j < COLUMNS; j++) {
#pragma GCC unroll 1
                    for (int i = 0; i < ROWS; i++)
                        sums[j][i] = fma(packed[l * ROWS + i], b[j][l], sums[j][i]);
                }
            }
            for (int j = 0; j < gt_at_most(COLUMNS, t->columns - left); j++) {
                for (int i = 0; i < gt_at_most(ROWS, t->rows - top); i++)
                    t->sums[(left + j) * t->rows + top + i] = sums[j][i];
            }
        }
    }
}

static void multiply(const tile *t, const gt_cpu_blas *blas) {
    int64_t k = t->g->a.k;
    for (int64_t i = 0; i < t->rows; i++)
        gt_cpu_load_line(t->g->a, t->member, t->top + i, t->a + i * k);
    for (int64_t j = 0; j < t->columns; j++)
        gt_cpu_load_line(t->g->b, t->member, t->left + j, t->b + j * k);
    gt_problem p = gt_product_of_lines(t->a, t->rows, t->b, t->columns, k, t->sums);
    if (blas) {
        gt_cpu_gemm(blas, &p, true);
    } else {
        multiply_in_order(t);
    }
}

static void repair(const tile *t, const gt_cpu_blas *blas, const bool *held) {
    const gt_general_problem *g = t->g;
    int doubled = g->b.doubled;
    bool computed = !g->a.k;
    for (int64_t column = 0; column < t->columns; column += 1 + doubled) {
        for (int64_t row = 0; row < t->rows; row++) {
            int64_t i = t->top + row, j = (t->left + column) >> doubled;
            if (!gt_is_written(g->shape.side, i, j) || (held && !held[j * g->a.factor.lines + i]))
                continue;
            if (!computed) multiply(t, blas);
            computed = true;
            const double *sum = t->sums + column * t->rows + row;
            gt_general_store(g, t->member, i, j, g->a.k ? sum[0] : 0,
                             g->a.k && doubled ? sum[t->rows] : 0);
        }
    }
}

static int64_t side_of(const gt_cut *x) { return gt_at_most(gt_real_lines(x), SAFE_TILE); }

double gt_cpu_repair_bytes(const gt_general_problem *g) {
    double rows = side_of(&g->a), columns = side_of(&g->b);
    return ((rows + columns + ROWS) * g->a.k + rows * columns) * sizeof(double);
}

void gt_cpu_repair(const gt_general_problem *g, const gt_cpu_blas *blas, int64_t member,
                   const bool *held, double *room) {
    tile t = {g, member, .a = room};
    t.b = t.a + side_of(&g->a) * g->a.k;
    t.packed = t.b + side_of(&g->b) * g->a.k;
    t.sums = t.packed + ROWS * g->a.k;
    for (t.left = 0; t.left < gt_real_lines(&g->b); t.left += SAFE_TILE) {
        t.columns = gt_at_most(gt_real_lines(&g->b) - t.left, SAFE_TILE);
        for (t.top = 0; t.top < gt_real_lines(&g->a); t.top += SAFE_TILE) {
            t.rows = gt_at_most(gt_real_lines(&g->a) - t.top, SAFE_TILE);
            repair(&t, blas, held);
        }
    }
}
