// One call of level 3 BLAS, whatever its entry point, and the rules for what it reads and writes.
//
// With A' for op(A) and B' for op(B), as `trans_a` and `trans_b` say, and * for the conjugate
// transpose, D is m×n and:
//
//   gemm, gemmt   alpha·A'·B' + beta·C
//   syrk, herk    the same, where `b` is a copy of `a`, and `trans_b` makes B' its transpose or A'*
//   syr2k         P + transpose(P) + beta·C, where P is alpha·A'·B', and `trans_b` is set likewise
//   her2k         P + P* + beta·C
//   symm, hemm    alpha·A·B + beta·C, or alpha·B·A + beta·C if `side` is right
//   trmm          alpha·A'·B, or alpha·B·A'
//   trsm          alpha·inverse(A')·B, or alpha·B·inverse(A')
//
// Where there is a side, A is k×k and B is m×n. trmm and trsm have a beta of 0 and no `beta_at`,
// and their `c` is an unused copy of `d`. Unless the entry point has a D, it is C, or else B.
#pragma once
#include <complex.h>
#include <stdbool.h>
#include <stddef.h>

#include "abi.h"
#include "gpu.h"

enum { GT_ROW_MAJOR = 101, GT_COLUMN_MAJOR = 102, GT_CBLAS_N = 111, GT_CBLAS_T = 112 };

typedef struct {
    int index;  // in ENTRY_POINTS
    const char *symbol;
    gt_backend backend;
    bool fortran;
    gt_dtype dtype;  // unknown where the arguments give the compute type
    gt_operation operation;
    bool opt_in;  // only a rule that names its operation rewrites it
    bool has_types, has_d;
    const char *in_place_beside;  // or null; see EntryPoint
    bool plain;                   // one ordinary GEMM
    bool indirect;                // its matrices are arrays of pointers
    bool symmetric;               // D is symmetric or Hermitian
    bool lt;                      // descriptors stand for most of its arguments
} gt_entry;

// The plain sgemm of every CPU BLAS that we know. The last has no symbol.
extern const gt_entry gt_cpu_sgemms[];

// `members` matrices, `stride` elements apart, each `lines` runs of `run` elements, `ld` apart.
typedef struct {
    void *data;
    gt_dtype type;
    int64_t ld, stride;
    int64_t offset;  // of each member from its pointer, where `data` is an array of pointers
    void *layout;    // an Lt library's descriptor
    int64_t members, lines, run;
    bool by_rows;  // whether a run is a row of op(X)
    bool used;     // read (A, B, C) or written (D)
} gt_operand;

typedef struct {
    // From the wrapper's arguments.
    const gt_entry *entry;
    void *handle, *description, *stream;
    int layout;
    gt_op trans_a, trans_b;
    int64_t m, n, k, batch, groups;
    gt_fill fill;  // the part of C that is read, and of D that is written
    gt_side side;
    gt_fill a_fill;     // the part of A that is read: of A as it is stored, before `trans_a`
    int unit_diagonal;  // 1 if A's diagonal is taken for ones
    const void *alpha_at, *beta_at;  // to real numbers, for herk's two and her2k's beta
    gt_operand a, b, c, d;
    int compute_code, algorithm, solution, flags;
    bool opaque;  // it is only counted

    // From an Lt library's descriptors, which also give much of the above.
    gt_operand bias;
    gt_epilogue epilogue;
    bool device_scalars;

    // From gt_call_complete.
    void *real;      // the library's own function
    gt_queue queue;  // `gpu` is null on the CPU, and where the GPU is out of our reach
    gt_dtype compute_type, scalar_type;
    double complex alpha, beta;  // NaN where they could not be read
    bool reduced_math;
    bool valid;       // the library will accept it
    bool accessible;  // valid, and its operands can be read now
} gt_call;

gt_op gt_fortran_op(char letter);
gt_op gt_cblas_op(int code);
gt_fill gt_fortran_fill(char letter);
gt_fill gt_cblas_fill(int code);
gt_side gt_fortran_side(char letter);
gt_side gt_cblas_side(int code);
int gt_fortran_diagonal(char letter);
int gt_cblas_diagonal(int code);
size_t gt_dtype_size(gt_dtype dtype);

static inline bool gt_is_rank_2k(gt_operation x) {
    return x == GT_OPERATION_SYR2K || x == GT_OPERATION_HER2K;
}

static inline bool gt_is_hermitian(gt_operation x) {
    return x == GT_OPERATION_HERK || x == GT_OPERATION_HER2K || x == GT_OPERATION_HEMM;
}

// Whether it is trmm or trsm.
static inline bool gt_is_triangular(gt_operation x) { return x >= GT_OPERATION_TRMM; }

static inline bool gt_has_side(gt_operation x) { return x >= GT_OPERATION_SYMM; }

// Works out all that follows from the arguments. Reads nothing through those of an invalid call.
// Returns false for a call that only asks the library a question.
bool gt_call_complete(gt_call *call);

// The same in two steps. The first gives the types and shapes, and asks the library nothing.
void gt_call_outline(gt_call *call);
bool gt_call_fill_in(gt_call *call);

// A cheap part of the second step, for a valid GPU call: its context, its math mode, and its
// scalars if they are on the host. It asks nothing about the stream. Returns whether that worked.
bool gt_call_glance(gt_call *call);

// Whether a call only asks the library a question.
bool gt_call_is_query(const gt_call *call);

// Makes a call that is being captured accessible, for work that will be captured in its place.
// Fails where its scalars are not known until the graph runs.
bool gt_call_open_captured(gt_call *call);

// Whether it asks for one of the library's kernels by its index.
bool gt_call_names_solution(const gt_call *call);

// Whether two members of the batch write the same element.
bool gt_call_outputs_overlap(const gt_call *call);
