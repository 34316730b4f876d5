// An ordinary cuBLAS program. Each argument is a case: "M N K TRANSPOSES BATCH ALPHA BETA PAD MS".
// The transposes GT and GN stand for the Gram matrices XᵀX and XXᵀ, with one operand twice.
// PAD is added to each leading dimension and pointer, and a round of calls lasts MS milliseconds.
// The argument --tf32 lets cuBLAS use TF32 in the cases after it.
// For each case it prints the median microseconds of a call on standard normal data, its relative
// error against fp64, the bytes of device memory in use, and what `direct_ratio` gives.
// With no arguments it reads cases from its input, a line each, and prints only their microseconds.
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PERIOD = 5000011,     // of the data, and a prime, so that no two lines are alike
    POOL = 220 * PERIOD,  // floats in which operands are placed
    MAX_SETS = 64,        // calls take turns on several sets of operands, not to measure the cache
    ROUNDS = 9,
    SHORT_MICROSECONDS = 25,
    SAMPLES = 2048,  // outputs that are checked
};

typedef struct {
    long rows, cols, ld, start;
    int turned;
} matrix;

typedef struct {
    int m, n, k, batch, milliseconds;
    float alpha, beta;
    matrix a, b, c;
    long size, sets;
} gemm;

static float normals[PERIOD], *inputs, *outputs;
static cublasHandle_t handle;
static typeof(cublasSgemm) *sgemm = cublasSgemm;
static typeof(cublasSgemmStridedBatched) *batched_sgemm = cublasSgemmStridedBatched;

static void check(int status) {
    if (!status) return;
    fprintf(stderr, "a CUDA call failed with status %d\n", status);
    exit(1);
}

static long stride(matrix x) { return x.ld * (x.turned ? x.rows : x.cols); }

static long place(matrix x, long member, long i, long j) {
    return x.start + member * stride(x) + (x.turned ? i * x.ld + j : j * x.ld + i);
}

static matrix next_matrix(gemm *g, long rows, long cols, char op, int pad) {
    matrix x = {rows, cols, (op == 'T' ? cols : rows) + pad, g->size + pad, op == 'T'};
    g->size = (place(x, g->batch, 0, 0) + 63) / 64 * 64;
    return x;
}

static gemm parse(const char *text) {
    gemm g = {0};
    char ops[2];
    int pad;
    if (sscanf(text, "%d %d %d %2c %d %f %f %d %d", &g.m, &g.n, &g.k, ops, &g.batch, &g.alpha,
               &g.beta, &pad, &g.milliseconds) == 9) {
        int is_gram = ops[0] == 'G';
        g.a = next_matrix(&g, g.m, g.k, ops[is_gram], pad);
        g.b = is_gram ? (matrix){g.k, g.n, g.a.ld, g.a.start, !g.a.turned}
                      : next_matrix(&g, g.k, g.n, ops[1], pad);
        g.c = next_matrix(&g, g.m, g.n, 'N', pad);
        if ((g.sets = fmin(POOL / g.size, MAX_SETS))) return g;
    }
    fprintf(stderr, "not a case, or too large: %s\n", text);
    exit(2);
}

static void multiply(const gemm *g, long set) {
    const float *a = inputs + set * g->size + g->a.start, *b = inputs + set * g->size + g->b.start;
    float *c = outputs + set * g->size + g->c.start;
    if (g->batch == 1) {
        check(sgemm(handle, g->a.turned, g->b.turned, g->m, g->n, g->k, &g->alpha, a, g->a.ld, b,
                    g->b.ld, &g->beta, c, g->c.ld));
    } else {
        check(batched_sgemm(handle, g->a.turned, g->b.turned, g->m, g->n, g->k, &g->alpha, a,
                            g->a.ld, stride(g->a), b, g->b.ld, stride(g->b), &g->beta, c, g->c.ld,
                            stride(g->c), g->batch));
    }
}

static void reset_c(const gemm *g) {
    check(
        cudaMemcpy(outputs, inputs, g->sets * g->size * sizeof *inputs, cudaMemcpyDeviceToDevice));
}

static float milliseconds_a_call(const gemm *g, int calls) {
    static cudaEvent_t start, stop;
    if (!start) check(cudaEventCreate(&start)), check(cudaEventCreate(&stop));
    if (g->beta != 0) reset_c(g);
    check(cudaEventRecord(start, 0));
    for (int i = 0; i < calls; i++) multiply(g, i % g->sets);
    check(cudaEventRecord(stop, 0));
    check(cudaEventSynchronize(stop));
    float elapsed;
    check(cudaEventElapsedTime(&elapsed, start, stop));
    return elapsed / calls;
}

static int by_value(const void *x, const void *y) {
    return (*(const float *)x > *(const float *)y) - (*(const float *)x < *(const float *)y);
}

static float median_microseconds(const gemm *g) {
    milliseconds_a_call(g, 2);
    int calls = 1 + g->milliseconds / milliseconds_a_call(g, 4);
    float times[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) times[i] = milliseconds_a_call(g, calls);
    qsort(times, ROUNDS, sizeof *times, by_value);
    return 1000 * times[ROUNDS / 2];
}

// A short call takes as long as the host needs to launch it, which varies by a third from one
// process to the next. So this compares, in quick turns, calls that go straight to cuBLAS with
// ordinary ones, which a preloaded library sees. It gives the median ratio of their times.
static float direct_ratio(const gemm *g, float microseconds) {
    enum { TURNS = 41 };
    void *library = dlopen("libcublas.so.13", RTLD_LAZY);
    int calls = 1 + 1000 / microseconds;
    float ratios[TURNS];
    for (int i = 0; i < TURNS; i++) {
        sgemm = dlsym(library, "cublasSgemm_v2");
        batched_sgemm = dlsym(library, "cublasSgemmStridedBatched");
        float direct = milliseconds_a_call(g, calls);
        sgemm = cublasSgemm, batched_sgemm = cublasSgemmStridedBatched;
        ratios[i] = direct / milliseconds_a_call(g, calls);
    }
    qsort(ratios, TURNS, sizeof *ratios, by_value);
    return ratios[TURNS / 2];
}

static double relative_error(const gemm *g) {
    reset_c(g);
    multiply(g, 0);
    double error = 0, size = 0;
    srand48(1);
    for (int sample = 0; sample < fmin(SAMPLES, 1 + 1e7 / g->k); sample++) {
        long member = lrand48() % g->batch, i = lrand48() % g->m, j = lrand48() % g->n;
        if (!sample) member = g->batch - 1, i = g->m - 1, j = g->n - 1;
        long at = place(g->c, member, i, j);
        double sum = 0;
        for (long l = 0; l < g->k; l++) {
            sum += (double)normals[place(g->a, member, i, l) % PERIOD] *
                   normals[place(g->b, member, l, j) % PERIOD];
        }
        double exact = g->alpha * sum + (double)g->beta * normals[at % PERIOD];
        float found;
        check(cudaMemcpy(&found, outputs + at, sizeof found, cudaMemcpyDeviceToHost));
        error += (found - exact) * (found - exact);
        size += exact * exact;
    }
    return sqrt(error / size);
}

int main(int argc, char **argv) {
    check(cublasCreate(&handle));
    check(cudaMalloc((void **)&inputs, POOL * sizeof *inputs));
    check(cudaMalloc((void **)&outputs, POOL * sizeof *outputs));
    for (int i = 0; i < PERIOD; i++)
        normals[i] = sqrtf(-2 * log(1 - drand48())) * cosf(2 * M_PI * drand48());
    for (long at = 0; at < POOL; at += PERIOD) {
        check(cudaMemcpy(inputs + at, at ? inputs : normals, sizeof normals, cudaMemcpyDefault));
    }
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--tf32")) {
            check(cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH));
            continue;
        }
        gemm g = parse(argv[i]);
        float microseconds = median_microseconds(&g);
        size_t free, total;
        check(cudaMemGetInfo(&free, &total));
        printf("%g %g %zu %g\n", microseconds, relative_error(&g), total - free,
               microseconds < SHORT_MICROSECONDS ? direct_ratio(&g, microseconds) : 0);
    }
    for (char line[256]; argc == 1 && fgets(line, sizeof line, stdin); fflush(stdout)) {
        gemm g = parse(line);
        printf("%g\n", median_microseconds(&g));
    }
    check(cublasDestroy(handle));
}
