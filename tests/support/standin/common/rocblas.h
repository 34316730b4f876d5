// A rocBLAS GEMM in one form, between the entry points and whatever computes it.
#pragma once

#include "hip.h"

enum {
    BLAS_SUCCESS = 0,
    BLAS_INVALID_HANDLE = 1,
    BLAS_NOT_IMPLEMENTED = 2,
    BLAS_INVALID_POINTER = 3,
    BLAS_INVALID_SIZE = 4,
    BLAS_MEMORY_ERROR = 5,
    BLAS_INTERNAL_ERROR = 6,
    BLAS_SIZE_QUERY_MISMATCH = 8,
    BLAS_SIZE_UNCHANGED = 10,
    BLAS_INVALID_VALUE = 11,
    BLAS_CONTINUE = 12,
};

enum { PLAIN = 111, TRANSPOSE = 112, CONJUGATE_TRANSPOSE = 113 };

enum { FULL = 0, UPPER = 121, LOWER = 122 };

enum { FP16_ALT_IMPL = 4, CHECK_SOLUTION_INDEX = 8 };

// It has so many kernels, which are all the same.
enum { BY_SOLUTION_INDEX = 1, SOLUTIONS = 2 };

enum { F16 = 150, F32 = 151, F64 = 152, C32 = 154, C64 = 155, I8 = 160, I32 = 162, BF16 = 168 };

typedef struct {
    Stream *stream;
    int device_scalars;
    int xf32;
    bool size_query;
    void *backend;
} Handle;

typedef struct {
    const void *data;
    int type;
    int64_t ld, stride;
    bool listed;     // The data is an array, in device memory, of pointers to the members.
    int64_t offset;  // Elements to add to each of those pointers.
} Matrix;

static inline Matrix strided(const void *data, int type, int64_t ld, int64_t stride) {
    return (Matrix){data, type, ld, stride, false, 0};
}

static inline Matrix listed(const void *array, int type, int64_t ld, int64_t offset) {
    return (Matrix){array, type, ld, 0, true, offset};
}

typedef struct {
    int trans_a, trans_b;
    int64_t m, n, k, batch;
    Matrix a, b, c, d;
    int compute_type;
    uint32_t flags;
    bool extended;  // One of the _ex forms, whose checks differ.
    int fill;       // The part of D that is written.
    int solution;   // The kernel that was asked for, or 0.
} Gemm;

enum { NON_UNIT = 131, UNIT = 132, LEFT = 141, RIGHT = 142 };

// One of the other routines of BLAS-3. Each has a triangle: of C where it has no side, else of A.
typedef struct {
    const char *name;  // Such as "trsm".
    int side, fill, trans, diagonal;
    int64_t m, n, k, batch;  // m and n are those of C, which for trsm is B.
    Matrix a, b, c;
} Routine;

static inline bool is_named(const Routine *routine, const char *part) {
    return strstr(routine->name, part);
}

// A value of the compute type.
typedef struct {
    _Alignas(16) unsigned char bytes[16];
} Scalar;

size_t type_size(int type);
bool is_zero(const Scalar *scalar, int type);
bool is_one(const Scalar *scalar, int type);

// Reads a scalar from the host or the device, as the handle says. A null one is left alone.
bool fetch(const Handle *handle, Scalar *to, const void *from, int type);

// Validates a call in rocBLAS's order and, unless it is a quick return, submits it.
int checked_gemm(Handle *handle, Gemm gemm, const void *alpha, const void *beta);

// checked_gemm for the forms whose types are all that of C, and for the _ex forms.
int typed_gemm(Handle *handle, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
               const void *alpha, Matrix a, Matrix b, const void *beta, Matrix c, int64_t batch);
int extended_gemm(Handle *handle, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                  const void *alpha, Matrix a, Matrix b, const void *beta, Matrix c, Matrix d,
                  int64_t batch, int compute_type, int algo, int32_t solution, uint32_t flags);

// Each stand-in supplies these. A submitted GEMM is valid and not empty, and its k is 0 whenever
// A and B must not be read.
int open_backend(Handle *handle);
void close_backend(Handle *handle);
bool has_xf32(void);
int submit_gemm(Handle *handle, const Gemm *gemm, const Scalar *alpha, const Scalar *beta);
int submit_routine(Handle *handle, const Routine *routine, const Scalar *alpha, const Scalar *beta);
