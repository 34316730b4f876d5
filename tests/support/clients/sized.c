// Three square fp32 GEMMs at one site. It prints the start of their result.
// Usage: sized N [fp64], where the second word adds one fp64 GEMM.
#include "client.h"

enum { TURNS = 3, PRINTED = 16 };

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: sized N [fp64]\n", stderr);
        return 2;
    }
    const int n = atoi(argv[1]);
    const size_t count = (size_t)n * n;
    hipStream_t stream = new_stream();
    rocblas_handle handle = new_handle(stream);
    float *values = random_values(count, 1);
    float *a = upload(values, count * sizeof *values), *d = upload(values, count * sizeof *values);
    const float one = 1, zero = 0;
    for (volatile int turn = 0; turn < TURNS; turn++)
        ok(rocblas_sgemm(handle, N, N, n, n, n, &one, a, n, a, n, &zero, d, n), "the GEMM");

    float result[PRINTED];
    ok(hipMemcpyAsync(result, d, sizeof result, hipMemcpyDeviceToHost, stream), "download");
    ok(hipStreamSynchronize(stream), "hipStreamSynchronize");
    for (int i = 0; i < PRINTED; i++) printf("%.9g\n", result[i]);
    if (argc > 2) {
        double *wide = malloc(count * sizeof *wide);
        for (size_t i = 0; i < count; i++) wide[i] = values[i] / 3.0;
        double *x = upload(wide, count * sizeof *wide), *y = upload(wide, count * sizeof *wide);
        const double alpha = 1, beta = 0;
        ok(rocblas_dgemm(handle, N, N, n, n, n, &alpha, x, n, x, n, &beta, y, n), "the fp64 GEMM");
        free(wide);
    }
    free(values);
    return 0;
}
