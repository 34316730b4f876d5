// Finds operands, and checks that they lie in device memory.
#pragma once

#include "../common/rocblas.h"
#include "runtime.h"

static inline void require_operand(const Matrix *matrix, int trans, int64_t rows, int64_t columns,
                                   int64_t batch, const char *what) {
    if (matrix->listed) {
        standin_require_device_range(matrix->data, batch * sizeof(void *), what);
        return;
    }
    int64_t size = type_size(matrix->type);
    if ((uintptr_t)matrix->data % (size < 8 ? size : size / 2)) die("%s is misaligned", what);
    int64_t extent =
        trans == PLAIN ? rows + (columns - 1) * matrix->ld : columns + (rows - 1) * matrix->ld;
    int64_t last = (batch - 1) * matrix->stride;
    const char *lowest = (const char *)matrix->data + (last < 0 ? last : 0) * size;
    standin_require_device_range(lowest, (llabs(last) + extent) * size, what);
}

// Of a listed batch.
static inline Matrix member(Matrix x, int64_t at) {
    const char *start = ((const char *const *)x.data)[at];
    return strided(start + x.offset * (int64_t)type_size(x.type), x.type, x.ld, 0);
}
