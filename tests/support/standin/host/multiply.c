#include "multiply.h"

#include <math.h>

enum { GROUP = 4 };

static float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static uint16_t to_bf16(float value) {
    uint32_t bits = to_bits(value);
    return isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline Wide load_element(const void *data, int type, int64_t at) {
    switch (type) {
        case I8:
            return ((const int8_t *)data)[at];
        case I32:
            return ((const int32_t *)data)[at];
        case F16:
            return (float)((const _Float16 *)data)[at];
        case BF16:
            return from_bits((uint32_t)((const uint16_t *)data)[at] << 16);
        case F32:
            return ((const float *)data)[at];
        case F64:
            return ((const double *)data)[at];
        case C32:
            return ((const float complex *)data)[at];
        default:
            return ((const Wide *)data)[at];
    }
}

void store_element(void *data, int type, int64_t at, Wide value) {
    switch (type) {
        case I32:
            ((int32_t *)data)[at] = (int64_t)creal(value);
            break;
        case F16:
            ((_Float16 *)data)[at] = creal(value);
            break;
        case BF16:
            ((uint16_t *)data)[at] = to_bf16(value);
            break;
        case F32:
            ((float *)data)[at] = value;
            break;
        case F64:
            ((double *)data)[at] = value;
            break;
        case C32:
            ((float complex *)data)[at] = value;
            break;
        default:
            ((Wide *)data)[at] = value;
    }
}

static inline Wide element(const Matrix *matrix, int trans, int64_t batch, int64_t row,
                           int64_t column) {
    int64_t at = trans == PLAIN ? row + column * matrix->ld : column + row * matrix->ld;
    Wide value = load_element(matrix->data, matrix->type, batch * matrix->stride + at);
    return trans == CONJUGATE_TRANSPOSE ? conj(value) : value;
}

static bool accumulates_in_f32(const Gemm *g) {
    return g->compute_type == F32 || g->compute_type == F16;
}

static void finish(const Product *product, int64_t batch, int64_t row, int64_t column, Wide sum) {
    const Gemm *g = &product->gemm;
    if ((g->fill == UPPER && row > column) || (g->fill == LOWER && row < column)) return;
    Wide alpha = load_element(&product->alpha, g->compute_type, 0);
    Wide beta = load_element(&product->beta, g->compute_type, 0);
    Wide result = g->k ? times(alpha, sum, g->compute_type) : 0;
    if (accumulates_in_f32(g)) result = (float)result;
    if (beta != 0)
        result += times(beta, element(&g->c, PLAIN, batch, row, column), g->compute_type);
    store_element((void *)g->d.data, g->d.type, batch * g->d.stride + row + column * g->d.ld,
                  result);
}

static void multiply_wide(const Product *product, int64_t batch) {
    const Gemm *g = &product->gemm;
    Wide *a = allocate(g->m * g->k * sizeof *a), *b = allocate(g->k * sizeof *b);
    for (int64_t i = 0; i < g->m; i++) {
        for (int64_t l = 0; l < g->k; l++)
            a[i * g->k + l] = element(&g->a, g->trans_a, batch, i, l);
    }
    for (int64_t j = 0; j < g->n; j++) {
        for (int64_t l = 0; l < g->k; l++) b[l] = element(&g->b, g->trans_b, batch, l, j);
        for (int64_t i = 0; i < g->m; i++) {
            Wide sum = 0;
            for (int64_t l = 0; l < g->k; l++) sum += times(a[i * g->k + l], b[l], g->compute_type);
            finish(product, batch, i, j, sum);
        }
    }
    free(a);
    free(b);
}

// Writes op(matrix) column by column, as the matrix cores would see its values.
static void pack(const Product *product, const Matrix *matrix, int trans, int64_t batch,
                 int64_t rows, int64_t columns, float *packed, int64_t ld) {
    for (int64_t j = 0; j < columns; j++) {
        for (int64_t i = 0; i < rows; i++) {
            float value = element(matrix, trans, batch, i, j);
            if (product->flush_f16_subnormals && fabsf(value) < 0x1p-14f) value = 0;
            if (!isnan(value)) value = from_bits(to_bits(value) & ~0u << product->dropped_bits);
            packed[i + j * ld] = value;
        }
    }
}

static void add_chain(float *restrict sums, const float *a, const float *b, int64_t m, int64_t k) {
    for (int64_t l = 0; l < k; l++) {
        for (int64_t i = 0; i < m; i++) sums[i] = fmaf(a[i + l * m], b[l], sums[i]);
    }
}

static void add_groups(float *restrict sums, const float *a, const float *b, int64_t m, int64_t k) {
    for (int64_t l = 0; l < k; l += GROUP, a += GROUP * m, b += GROUP) {
        for (int64_t i = 0; i < m; i++)
            sums[i] +=
                (a[i] * b[0] + a[i + m] * b[1]) + (a[i + 2 * m] * b[2] + a[i + 3 * m] * b[3]);
    }
}

static void multiply_f32(const Product *product, int64_t batch) {
    const Gemm *g = &product->gemm;
    int64_t depth = (g->k + GROUP - 1) / GROUP * GROUP;
    float *a = allocate(g->m * depth * sizeof *a), *b = allocate(depth * g->n * sizeof *b);
    float *sums = allocate(g->m * sizeof *sums);
    pack(product, &g->a, g->trans_a, batch, g->m, g->k, a, g->m);
    pack(product, &g->b, g->trans_b, batch, g->k, g->n, b, depth);
    for (int64_t j = 0; j < g->n; j++) {
        memset(sums, 0, g->m * sizeof *sums);
        (g->a.type == F32 ? add_chain : add_groups)(sums, a, b + j * depth, g->m, g->k);
        for (int64_t i = 0; i < g->m; i++) finish(product, batch, i, j, sums[i]);
    }
    free(a);
    free(b);
    free(sums);
}

void multiply(const Product *product) {
    for (int64_t batch = 0; batch < product->gemm.batch; batch++)
        (accumulates_in_f32(&product->gemm) ? multiply_f32 : multiply_wide)(product, batch);
}
