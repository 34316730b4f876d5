// The rest of BLAS-3, by its definitions, with sums in fp64. It reads only what BLAS references.
#include "multiply.h"
#include "operands.h"

typedef struct {
    Routine r;
    Scalar alpha, beta;
} Call;

static bool is_stored(const Routine *r, int64_t i, int64_t j) {
    return r->fill == UPPER ? i <= j : i >= j;
}

static Wide entry(const Matrix *x, int trans, int64_t i, int64_t j) {
    Wide value = load_element(x->data, x->type, trans == PLAIN ? i + j * x->ld : j + i * x->ld);
    return trans == CONJUGATE_TRANSPOSE ? conj(value) : value;
}

// Writes an output, given all of it but beta·C.
static void finish(const Call *call, int64_t i, int64_t j, Wide sum) {
    const Matrix *c = &call->r.c;
    bool is_real = is_named(&call->r, "her") && i == j;
    Wide beta = load_element(&call->beta, c->type, 0), old = beta != 0 ? entry(c, PLAIN, i, j) : 0;
    sum += times(beta, is_real ? creal(old) : old, c->type);
    store_element((void *)c->data, c->type, i + j * c->ld, is_real ? creal(sum) : sum);
}

// Entry (i, j) of op(X)·op(Y)', where the prime is a transpose, conjugate for a Hermitian routine.
static Wide outer(const Routine *r, const Matrix *x, const Matrix *y, int64_t i, int64_t j) {
    bool is_hermitian = is_named(r, "he");
    Wide sum = 0;
    for (int64_t l = 0; l < r->k; l++) {
        Wide right = entry(y, r->trans, j, l);
        sum += times(entry(x, r->trans, i, l), is_hermitian ? conj(right) : right, x->type);
    }
    return sum;
}

static void update(const Call *call, Wide alpha) {
    const Routine *r = &call->r;
    Wide second = is_named(r, "he") ? conj(alpha) : alpha;
    for (int64_t j = 0; j < r->n; j++) {
        for (int64_t i = 0; i < r->n; i++) {
            if (!is_stored(r, i, j)) continue;
            Wide sum = alpha != 0 ? times(alpha, outer(r, &r->a, &r->b, i, j), r->c.type) : 0;
            if (alpha != 0 && is_named(r, "2k"))
                sum += times(second, outer(r, &r->b, &r->a, i, j), r->c.type);
            finish(call, i, j, sum);
        }
    }
}

// The matrix that multiplies each column of B, or each row, stored by rows. `has` marks the entries
// that lie within it.
static void fill_out(const Routine *r, Wide *matrix, bool *has) {
    int mirror = is_named(r, "he") ? CONJUGATE_TRANSPOSE : TRANSPOSE;
    bool is_triangular = is_named(r, "tr"), is_turned = (r->trans != PLAIN) != (r->side == RIGHT);
    for (int64_t i = 0; i < r->k; i++) {
        for (int64_t j = 0; j < r->k; j++) {
            int64_t at = is_turned ? j * r->k + i : i * r->k + j;
            if (!(has[at] = !is_triangular || is_stored(r, i, j))) continue;
            Wide value = i == j && r->diagonal == UNIT
                             ? 1
                             : entry(&r->a, is_stored(r, i, j) ? PLAIN : mirror, i, j);
            if (i == j && mirror == CONJUGATE_TRANSPOSE) value = creal(value);
            matrix[at] = r->trans == CONJUGATE_TRANSPOSE ? conj(value) : value;
        }
    }
}

static void apply(const Call *call, Wide alpha) {
    const Routine *r = &call->r;
    int64_t k = r->k;
    int type = r->c.type, lines = r->side == LEFT ? PLAIN : TRANSPOSE;
    Wide *matrix = allocate(k * k * sizeof *matrix), *x = allocate(k * sizeof *x);
    bool *has = allocate(k * k), solves = is_named(r, "trsm");
    if (alpha != 0) fill_out(r, matrix, has);
    for (int64_t line = 0; line < (r->side == LEFT ? r->n : r->m); line++) {
        for (int64_t l = 0; alpha != 0 && l < k; l++) x[l] = entry(&r->b, lines, l, line);
        for (int64_t step = 0; step < k; step++) {
            int64_t i = has[k - 1] ? k - 1 - step : step;
            Wide sum = 0;
            for (int64_t l = 0; l < k; l++) {
                if (has[i * k + l] && !(solves && l == i))
                    sum += times(matrix[i * k + l], x[l], type);
            }
            if (alpha != 0 && solves) {
                sum = x[i] = times(times(alpha, x[i], type) - sum, 1 / matrix[i * k + i], type);
            } else {
                sum = times(alpha, sum, type);
            }
            finish(call, r->side == LEFT ? i : line, r->side == LEFT ? line : i, sum);
        }
    }
    free(matrix);
    free(x);
    free(has);
}

static Matrix member_of(Matrix x, int64_t at) {
    if (x.listed) return member(x, at);
    return strided((const char *)x.data + at * x.stride * (int64_t)type_size(x.type), x.type, x.ld,
                   0);
}

static void run(void *payload) {
    const Call *whole = payload;
    for (int64_t at = 0; at < whole->r.batch; at++) {
        Call one = *whole;
        Routine *r = &one.r;
        Wide alpha = load_element(&one.alpha, r->c.type, 0);
        bool is_update = is_named(r, "k");
        if (alpha != 0) {
            r->a = member_of(r->a, at);
            r->b = member_of(r->b, at);
            require_operand(&r->a, r->trans, is_update ? r->n : r->k, r->k, 1, "operand A");
            require_operand(&r->b, is_update ? r->trans : PLAIN, r->m, is_update ? r->k : r->n, 1,
                            "operand B");
        }
        r->c = member_of(r->c, at);
        require_operand(&r->c, PLAIN, r->m, r->n, 1, "the output");
        (is_update ? update : apply)(&one, alpha);
    }
}

int submit_routine(Handle *handle, const Routine *routine, const Scalar *alpha,
                   const Scalar *beta) {
    Call call = {*routine, *alpha, *beta};
    int status = standin_submit(handle->stream, run, &call, sizeof call);
    if (status != HIP_SUCCESS) return BLAS_INTERNAL_ERROR;
    const char *forced = is_named(routine, "trsm") ? getenv("STANDIN_TRSM_STATUS") : NULL;
    return forced ? atoi(forced) : BLAS_SUCCESS;
}
