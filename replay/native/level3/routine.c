#include "routine.h"

#include <stdio.h>
#include <string.h>

#include "blocks.h"
#include "common/general.h"
#include "core/map.h"
#include "core/symbols.h"
#include "gpu/blas.h"
#include "gpu/cost.h"

// The letters of `arguments` are: Side, Uplo, the transposes of A and B (T and t), Diagonal; m, n
// and k; the scalars alpha (x) and beta (y); and each matrix, with its leading dimension. Only the
// GPUs' trmm has a D apart from B.
static const struct {
    const char *name, *arguments;
} routines[GT_OPERATION_COUNT] = {
    [GT_OPERATION_GEMM] = {"gemm", "Ttmnkxabyd"},  [GT_OPERATION_SYRK] = {"syrk", "UTnkxayd"},
    [GT_OPERATION_HERK] = {"herk", "UTnkxayd"},    [GT_OPERATION_SYR2K] = {"syr2k", "UTnkxabyd"},
    [GT_OPERATION_HER2K] = {"her2k", "UTnkxabyd"}, [GT_OPERATION_SYMM] = {"symm", "SUmnxabyd"},
    [GT_OPERATION_HEMM] = {"hemm", "SUmnxabyd"},   [GT_OPERATION_TRMM] = {"trmm", "SUTDmnxabd"},
    [GT_OPERATION_TRSM] = {"trsm", "SUTDmnxab"},
};

// Whether a vendor's routines take a strided batch at once, and not member by member.
static bool takes_batches(gt_backend vendor) { return vendor == GT_BACKEND_ROCM; }

static void *find(const gt_call *call) {
    gt_element element = gt_element_of(call->d.type);
    const char *name = routines[call->entry->operation].name;
    int type = element.wide + 2 * element.is_complex;
    char symbol[64];
    void *found = NULL;
    if (!name) return NULL;
    if (call->entry->backend == GT_BACKEND_CUDA) {
        snprintf(symbol, sizeof symbol, "cublas%c%s_v2", "SDCZ"[type], name);
        return gt_symbol_near(call->real, symbol);
    }
    if (call->entry->backend == GT_BACKEND_ROCM) {
        const char *forms[] = {"_outofplace", ""};  // ROCm 5's plain trmm has no D
        for (int i = 0; i < 2 && !found; i++) {
            snprintf(symbol, sizeof symbol, "rocblas_%c%s%s_strided_batched", "sdcz"[type], name,
                     forms[i]);
            found = gt_symbol_near(call->real, symbol);
        }
        return found;
    }
    for (const gt_entry *sgemm = gt_cpu_sgemms; sgemm->symbol && !found; sgemm++) {
        const char *stem = strstr(sgemm->symbol, "sgemm");
        snprintf(symbol, sizeof symbol, "%.*s%c%s%s", (int)(stem - sgemm->symbol), sgemm->symbol,
                 "sdcz"[type], name, stem + strlen("sgemm"));
        if (sgemm->fortran) found = gt_symbol_near(call->real, symbol);
    }
    return found;
}

void *gt_routine_of(const gt_call *call) {
    static gt_map known;
    uint64_t kind = call->entry->operation * GT_DTYPE_COUNT + call->d.type;
    uint64_t key = (uintptr_t)call->real ^ kind << 56;
    void *found = gt_map_get(&known, key);
    if (!found && (found = find(call))) gt_map_add(&known, key, found);
    return found;
}

// Every argument is an integer or a pointer, and so takes one word. As in cpu/blas.c, a library
// with 32-bit integers reads the low half of each.
typedef intptr_t word;
enum { MOST_WORDS = 18 };
typedef int routine(word, word, word, word, word, word, word, word, word, word, word, word, word,
                    word, word, word, word, word);

typedef struct {
    const gt_vendor *vendor;  // null for Fortran, which takes everything by its address
    word words[MOST_WORDS], numbers[MOST_WORDS];
    bool is_strided;
    int count;
} arguments;

static void add_pointer(arguments *x, const void *pointer) { x->words[x->count++] = (word)pointer; }

static void add_number(arguments *x, int64_t number) {
    x->numbers[x->count] = number;
    add_pointer(x, x->vendor ? (void *)number : &x->numbers[x->count]);
}

static void add_choice(arguments *x, const char *letters, const int *codes, int choice) {
    add_number(x, x->vendor ? codes[choice] : letters[choice]);
}

static void add_matrix(arguments *x, const gt_operand *matrix, int64_t member) {
    add_pointer(
        x, (char *)matrix->data + member * matrix->stride * (int64_t)gt_dtype_size(matrix->type));
    add_number(x, matrix->ld);
    if (x->is_strided) add_number(x, matrix->stride);
}

static bool run_member(routine *function, const gt_call *call, int64_t member) {
    const gt_vendor *codes = &gt_vendors[call->entry->backend];
    bool on_gpu = call->queue.gpu, wide = gt_element_of(call->d.type).wide;
    // A real scalar is the first part of one. cuBLAS reads a complex one with an aligned load.
    _Alignas(16) double complex doubles[] = {call->alpha, call->beta};
    _Alignas(16) float complex singles[] = {call->alpha, call->beta};
    arguments x = {.vendor = on_gpu ? codes : NULL,
                   .is_strided = takes_batches(call->entry->backend)};
    if (on_gpu) add_pointer(&x, call->handle);
    for (const char *role = routines[call->entry->operation].arguments; *role; role++) {
        if (*role == 'S') add_choice(&x, "LR", codes->sides, call->side == GT_SIDE_RIGHT);
        if (*role == 'U')
            add_choice(&x, "UL", codes->fills, (call->fill ?: call->a_fill) == GT_FILL_LOWER);
        if (*role == 'T') add_choice(&x, "NTC", codes->ops, call->trans_a);
        if (*role == 't') add_choice(&x, "NTC", codes->ops, call->trans_b);
        if (*role == 'D') add_choice(&x, "NU", codes->diagonals, call->unit_diagonal);
        if (*role == 'm') add_number(&x, call->m);
        if (*role == 'n') add_number(&x, call->n);
        if (*role == 'k') add_number(&x, call->k);
        if (*role == 'x') add_pointer(&x, wide ? (void *)&doubles[0] : &singles[0]);
        if (*role == 'y') add_pointer(&x, wide ? (void *)&doubles[1] : &singles[1]);
        if (*role == 'a') add_matrix(&x, &call->a, member);
        if (*role == 'b') add_matrix(&x, &call->b, member);
        if (*role == 'd' && (on_gpu || !gt_is_triangular(call->entry->operation)))
            add_matrix(&x, &call->d, member);
    }
    if (x.is_strided) add_number(&x, call->batch);
    while (x.count < MOST_WORDS) x.words[x.count++] = 1;  // the lengths of Fortran's characters
    const word *w = x.words;
    int status = function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11],
                          w[12], w[13], w[14], w[15], w[16], w[17]);
    return !on_gpu || !status || status == codes->done_slowly;
}

static bool run_by_columns(const gt_call *product) {
    bool ok = true, is_lower = product->fill == GT_FILL_LOWER;
    for (int64_t j = 0; ok && j < product->n; j++) {
        gt_range rows = is_lower ? (gt_range){j, product->n - j} : (gt_range){0, j + 1};
        gt_call column = gt_product_part(product, rows, (gt_range){j, 1});
        column.fill = GT_FILL_FULL;
        ok = gt_run_routine(&column);
    }
    return ok;
}

bool gt_run_routine(const gt_call *call) {
    if (call->fill && call->entry->operation == GT_OPERATION_GEMM) return run_by_columns(call);
    routine *function = gt_routine_of(call);
    bool ok = function && gt_use_host_scalars(call, true);
    int64_t calls = takes_batches(call->entry->backend) ? 1 : call->batch;
    for (int64_t member = 0; ok && member < calls; member++)
        ok = run_member(function, call, member);
    gt_use_host_scalars(call, false);
    return ok;
}

double gt_routine_seconds(const gt_image *image, const gt_call *call) {
    if (takes_batches(image->vendor)) return gt_native_seconds(image, call);
    gt_call member = *call;
    member.batch = member.a.members = member.b.members = 1;
    return call->batch * gt_native_seconds(image, &member);
}
