// A product is solved for in place, multiplied by a triangle, and used as a symmetric matrix.
#include "client.h"

#ifdef CLIENT_CUDA
enum { LEFT = 0, RIGHT = 1, LOWER = 0, UPPER = 1, UNIT = 1 };
#define ROUTINE(name) int name() __asm__("cublasS" #name "_v2")
#else
enum { LEFT = 141, RIGHT = 142, LOWER = 122, UPPER = 121, UNIT = 132 };
#define ROUTINE(name) int name() __asm__("rocblas_s" #name)
#endif
ROUTINE(trsm);
ROUTINE(trmm);
ROUTINE(symm);

enum { SIZE = 6, COUNT = SIZE * SIZE };

static float *matrix(uint64_t seed) {
    return upload(random_values(COUNT, seed), COUNT * sizeof(float));
}

int main(void) {
    hipStream_t stream = new_stream();
    rocblas_handle h = new_handle(stream);
    float *p = matrix(1), *a = matrix(2), *x = matrix(3), *y = matrix(4), *z = matrix(5);
    const float one = 1, zero = 0;
    const int n = SIZE;
    ok(rocblas_sgemm(h, N, N, n, n, n, &one, p, n, p, n, &zero, a, n), "0");
    ok(rocblas_sgemm(h, N, T, n, n, n, &one, p, n, z, n, &zero, x, n), "1");
    ok(trsm(h, LEFT, LOWER, N, UNIT, n, n, &one, a, n, x, n), "2");
    ok(trmm(h, RIGHT, UPPER, T, UNIT, n, n, &one, a, n, x, n, y, n), "3");
    ok(symm(h, LEFT, UPPER, n, n, &one, y, n, x, n, &zero, z, n), "4");
    ok(hipStreamSynchronize(stream), "hipStreamSynchronize");
    return 0;
}
