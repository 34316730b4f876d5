// An ordinary cuBLAS program. For each n it prints n, the median milliseconds of a square sgemm on
// standard normal data, and its relative Frobenius error against dgemm.
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UP = 10, REPEATS = 41 };

static void check(int status) {
    if (!status) return;
    fprintf(stderr, "a CUDA call failed with status %d\n", status);
    exit(1);
}

static void *on_device(const void *host, size_t bytes) {
    void *device;
    check(cudaMalloc(&device, bytes));
    check(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice));
    return device;
}

static int by_value(const void *x, const void *y) {
    return (*(const float *)x > *(const float *)y) - (*(const float *)x < *(const float *)y);
}

static float median_time(cublasHandle_t handle, int n, const float *a, const float *b, float *c) {
    const float one = 1, zero = 0;
    cudaEvent_t events[REPEATS + 1];
    for (int i = 0; i <= REPEATS; i++) check(cudaEventCreate(&events[i]));
    for (int i = -WARM_UP; i <= REPEATS; i++) {
        check(
            cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &zero, c, n));
        if (i >= 0) check(cudaEventRecord(events[i], 0));
    }
    check(cudaDeviceSynchronize());
    float times[REPEATS];
    for (int i = 0; i < REPEATS; i++)
        check(cudaEventElapsedTime(&times[i], events[i], events[i + 1]));
    qsort(times, REPEATS, sizeof *times, by_value);
    return times[REPEATS / 2];
}

static void measure(cublasHandle_t handle, int n) {
    size_t count = (size_t)n * n;
    float *singles = calloc(3 * count, sizeof *singles);
    double *doubles = calloc(3 * count, sizeof *doubles);
    check(!singles || !doubles);
    for (size_t i = 0; i < count; i++) {
        float radius = sqrtf(-2 * logf(1 - drand48())), angle = 2 * M_PI * drand48();
        doubles[i] = singles[i] = radius * cosf(angle);
        doubles[count + i] = singles[count + i] = radius * sinf(angle);
    }
    float *s = on_device(singles, 3 * count * sizeof *s);
    double *d = on_device(doubles, 3 * count * sizeof *d);
    float milliseconds = median_time(handle, n, s, s + count, s + 2 * count);
    const double one = 1, zero = 0;
    check(cublasDgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, d, n, d + count, n, &zero,
                      d + 2 * count, n));
    check(cudaMemcpy(singles, s + 2 * count, count * sizeof *s, cudaMemcpyDeviceToHost));
    check(cudaMemcpy(doubles, d + 2 * count, count * sizeof *d, cudaMemcpyDeviceToHost));
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        error += (singles[i] - doubles[i]) * (singles[i] - doubles[i]);
        size += doubles[i] * doubles[i];
    }
    printf("%d %g %g\n", n, milliseconds, sqrt(error / size));
    check(cudaFree(s)), check(cudaFree(d));
    free(singles), free(doubles);
}

int main(int argc, char **argv) {
    cublasHandle_t handle;
    check(cublasCreate(&handle));
    for (int i = 1; i < argc; i++) measure(handle, atoi(argv[i]));
    check(cublasDestroy(handle));
}
