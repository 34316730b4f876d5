// Times the host's part of a cuBLAS call. For each n on its input, it prints the median
// microseconds that a square sgemm takes to return: when it is called as usual, and when it is
// called past any preloaded library. Its argument is the core to run on.
#define _GNU_SOURCE
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// A burst is too short to fill the GPU's queue, which would make the host wait.
enum { LARGEST = 1024, BURST = 20, BURSTS = 5 };

static void check(int status) {
    if (!status) return;
    fprintf(stderr, "a call failed with status %d\n", status);
    exit(1);
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * now.tv_sec + 1e-3 * now.tv_nsec;
}

static int by_value(const void *x, const void *y) {
    return (*(const double *)x > *(const double *)y) - (*(const double *)x < *(const double *)y);
}

int main(int argc, char **argv) {
    static float data[LARGEST * LARGEST];
    const float one = 1, zero = 0;
    float *a, *b, *c;
    cublasHandle_t handle;
    check(cublasCreate(&handle));
    for (int i = 0; i < LARGEST * LARGEST; i++) data[i] = drand48() - 0.5;
    for (float ***each = (float **[]){&a, &b, &c, NULL}; *each; each++) {
        check(cudaMalloc((void **)*each, sizeof data));
        check(cudaMemcpy(**each, data, sizeof data, cudaMemcpyHostToDevice));
    }
    cpu_set_t core = {0};
    CPU_SET(argc > 1 ? atoi(argv[1]) : 0, &core);
    typeof(cublasSgemm) *ways[] = {cublasSgemm,
                                   dlsym(dlopen("libcublas.so.13", RTLD_LAZY), "cublasSgemm_v2")};
    for (int n; scanf("%d", &n) == 1 && n <= LARGEST;) {
        double times[2][BURSTS];
        for (int burst = 0; burst < 2 * BURSTS; burst++) {
            double started = microseconds();
            for (int i = 0; i < BURST; i++)
                check(ways[burst % 2](handle, 0, 0, n, n, n, &one, a, n, b, n, &zero, c, n));
            times[burst % 2][burst / 2] = (microseconds() - started) / BURST;
            check(cudaDeviceSynchronize());
        }
        for (int way = 0; way < 2; way++) qsort(times[way], BURSTS, sizeof **times, by_value);
        // Only now, so that many processes can load their libraries at once.
        check(sched_setaffinity(0, sizeof core, &core));
        printf("[%f, %f]\n", times[0][BURSTS / 2], times[1][BURSTS / 2]);
        fflush(stdout);
    }
}
