#include "cost.h"

#include <math.h>
#include <string.h>

#include "path.h"

enum { SMALLEST_TILE = 32 };  // of the vendors' kernels

// The safe paths' shares of the rate of the vendor's GEMM. Hopper's has a matrix instruction.
static const double FP32_SAFE_SHARE = 0.25, FP64_SAFE_SHARE = 0.3, SM90_FP64_SAFE_SHARE = 0.72;

void gt_add_kernel(gt_cost *cost, const gt_image *image, double bytes, double share) {
    cost->host += image->rates.launch;
    cost->device += image->rates.latency + bytes / (share * image->rates.bytes);
}

gt_gemm_size gt_gemm_size_of(const gt_image *image, const gt_problem *p, gt_format format) {
    const gt_rates_record *r = &image->rates;
    const double rates[] = {[GT_FORMAT_FP16] = r->fp16,
                            [GT_FORMAT_BF16] = r->bf16,
                            [GT_FORMAT_TF32] = r->tf32,
                            [GT_FORMAT_INT8] = r->int8,
                            [GT_FORMAT_FP32] = r->fp32};
    return (gt_gemm_size){
        p->a.lines,           p->b.lines,   p->k,          p->batch,
        p->a.members,         p->b.members, rates[format], gt_format_bytes(format),
        p->beta != 0 ? 8 : 4, false};
}

void gt_fill_last_wave(gt_gemm_size *size, const gt_image *image, double tiles) {
    size->rate *= tiles / (ceil(tiles / image->multiprocessors) * image->multiprocessors);
}

static double padded(double lines) { return ceil(lines / SMALLEST_TILE) * SMALLEST_TILE; }

// Arithmetic and memory mostly overlap, and only a long product reaches the full rate.
void gt_add_gemm(gt_cost *cost, const gt_image *image, gt_gemm_size s) {
    const gt_rates_record *rates = &image->rates;
    double arithmetic = 2 * padded(s.m) * padded(s.n) * s.k * s.batch / s.rate;
    double memory = ((s.a_members * s.m + s.b_members * s.n) * s.k * s.input_bytes +
                     s.batch * s.m * s.n * s.output_bytes) /
                    rates->bytes;
    if (4 * s.batch * s.m * s.n <= rates->cache && s.is_repeated) memory /= 2;
    cost->host += rates->library_call;
    cost->device += rates->latency + sqrt(arithmetic * arithmetic + memory * memory) +
                    sqrt(arithmetic * rates->ramp);
}

// Recomputes this share of the square tiles of the real outputs, each on one multiprocessor.
static double recomputing(const gt_image *image, const gt_job *job, int side, double share,
                          double rate) {
    const gt_problem *p = &job->problem;
    int parts = 1 + gt_element_of(job->call->d.type).is_complex;
    double rows = gt_tiles(p->a.lines, side), columns = gt_tiles(parts * p->b.lines, side);
    double tiles = p->batch * columns * (p->side ? (rows + 1) / 2 : rows);
    double waves = ceil(round(fmin(share, 1) * tiles) / image->multiprocessors);
    return waves * image->multiprocessors * 2 * side * side * parts * p->k / rate;
}

double gt_fp32_safe_seconds(const gt_image *image, const gt_job *job, int singly) {
    double share = job->recipe.rejected * GT_TILE * GT_TILE / (singly + 1);
    return recomputing(image, job, GT_TILE, share, FP32_SAFE_SHARE * image->rates.fp32);
}

double gt_fp64_safe_seconds(const gt_image *image, const gt_job *job) {
    // The guard of `residues` rejects whole tiles, and counts all their outputs.
    double share = job->recipe.rejected * (job->recipe.moduli ? 1 : GT_SAFE_TILE * GT_SAFE_TILE);
    double speed = strcmp(image->fused_path, "sm90") ? FP64_SAFE_SHARE : SM90_FP64_SAFE_SHARE;
    return recomputing(image, job, GT_SAFE_TILE, share, speed * image->rates.fp64);
}

double gt_direct_seconds(const gt_image *image, const gt_job *job) {
    const double share = 0.12;  // of dgemm's rate: a guess, as no pass can ask for such sums
    gt_gemm_size size = gt_gemm_size_of(image, &job->problem, GT_FORMAT_FP32);
    size.rate = share * image->rates.fp64 / (gt_element_of(job->call->d.type).is_complex ? 4 : 1);
    gt_cost cost = {0};
    gt_add_gemm(&cost, image, size);
    return gt_seconds_of(cost);
}

static double native_rate(const gt_rates_record *rates, const gt_call *call) {
    gt_dtype type = call->a.type;
    if (gt_element_of(type).wide) return rates->fp64;
    if (type == GT_DTYPE_FP16) return rates->fp16;
    if (type == GT_DTYPE_BF16) return rates->bf16;
    if (type == GT_DTYPE_INT8) return rates->int8;
    return call->reduced_math && rates->tf32 ? rates->tf32 : rates->fp32;
}

static double measured_ratio(const gt_image *image, const gt_call *call) {
    bool is_tf32 = call->reduced_math && image->formats >> GT_FORMAT_TF32 & 1 &&
                   !gt_element_of(call->a.type).wide;
    gt_series_key key = {.way = is_tf32 ? GT_WAY_VENDOR_TF32 : GT_WAY_NATIVE, .type = call->a.type};
    return gt_nearest_timing(&image->timings, key, call, 1).ratio;
}

// The next two are fitted to cuBLAS on an H200, by `python -m benchmarks.level3`.

// What trsm and trmm spend on diagonal blocks, which they take one after another. For each line of
// A, that is a share of a kernel's latency, or the time to move so many bytes for each line of B.
static double diagonal_seconds(const gt_image *image, const gt_call *call) {
    static const double by_type[2][2] = {{1, 1.25}, {1.6, 2.9}};  // by width, and if complex
    gt_element element = gt_element_of(call->a.type);
    bool solves = call->entry->operation == GT_OPERATION_TRSM;
    bool is_one_kernel = image->vendor == GT_BACKEND_CUDA && call->k <= 128;
    double bytes = !solves ? 62 : is_one_kernel ? 128 : 184;
    double lines = call->batch * (call->side == GT_SIDE_LEFT ? call->n : call->m);
    bool is_trsv = image->vendor == GT_BACKEND_CUDA && lines == 1;
    double in_a_latency = !solves ? 24 : is_trsv ? 70 : 21;
    return by_type[element.wide][element.is_complex] * call->k *
           hypot(image->rates.latency / in_a_latency, lines * bytes / image->rates.bytes);
}

// cuBLAS's ssymm, ssyrk and ssyr2k never split k. So however few the outputs, they take as long as
// a whole GPU would on so many.
static double fewest_outputs(const gt_image *image, const gt_call *call) {
    gt_operation operation = call->entry->operation;
    if (image->vendor != GT_BACKEND_CUDA || call->a.type != GT_DTYPE_FP32 ||
        operation <= GT_OPERATION_GEMMT || gt_is_triangular(operation))
        return 0;
    int64_t lines = call->side ? gt_at_most(call->m, call->n) : 0;  // symm's tiles grow with them
    return image->multiprocessors * 128.0 * (lines < 64 ? 80 : lines < 256 ? 160 : 256);
}

// cuBLAS's sgemm takes the best of a few tiles. It cuts k to fill the GPU, but not in a batch. The
// constants are fitted to an H200.
static double sgemm_seconds(const gt_image *image, const gt_call *call) {
    static const struct {
        double rows, columns, share;
    } tiles[] = {{128, 128, 0.96}, {128, 64, 0.86}, {64, 128, 0.86}, {64, 64, 0.74},
                 {32, 128, 0.74},  {128, 32, 0.74}, {32, 32, 0.5}};
    const double tile_k = 19;  // starting and writing a tile take as long as so much more k
    const double memory_share = 0.9, latencies = 1.2, latencies_to_cut = 1.4, k_in_a_latency = 200;
    const gt_rates_record *r = &image->rates;
    double m = call->m, n = call->n, k = call->k, batch = call->batch, best = INFINITY;
    double bytes = memory_share * r->bytes, units = image->multiprocessors;
    for (size_t i = 0; i < sizeof tiles / sizeof *tiles; i++) {
        double rows = tiles[i].rows, columns = tiles[i].columns;
        double waves = batch * ceil(m / rows) * ceil(n / columns) / units;
        double wave = units * 2 * rows * columns * (k + tile_k) / (tiles[i].share * r->fp32);
        double cutting = batch > 1 ? INFINITY : latencies_to_cut * r->latency + 16 * m * n / bytes;
        best = fmin(best, fmin(ceil(waves) * wave, waves * wave + cutting));
    }
    double entries =
        (call->a.members * m + call->b.members * n) * k + batch * m * n * (call->beta != 0 ? 2 : 1);
    double seconds = latencies * r->latency + hypot(best, 4 * entries / bytes);
    return fmax(seconds, batch > 1 ? k / k_in_a_latency * r->latency : 0);
}

double gt_native_seconds(const gt_image *image, const gt_call *call) {
    gt_operation operation = call->entry->operation;
    double k = gt_is_rank_2k(operation) ? 2.0 * call->k : call->k;
    double rate =
        native_rate(&image->rates, call) / (gt_element_of(call->a.type).is_complex ? 4 : 1);
    double share = call->fill ? 0.5 : 1, bytes = share * (gt_dtype_size(call->a.type) ?: 4);
    gt_cost cost = {0};
    if (gt_is_triangular(operation)) {
        cost.host = image->rates.library_call;
        cost.device = diagonal_seconds(image, call) + k * call->m * call->n * call->batch / rate;
    } else if (image->vendor == GT_BACKEND_CUDA && operation == GT_OPERATION_GEMM &&
               call->a.type == GT_DTYPE_FP32 && rate == image->rates.fp32) {
        cost = (gt_cost){image->rates.library_call, sgemm_seconds(image, call)};
    } else {
        gt_add_gemm(
            &cost, image,
            (gt_gemm_size){call->m, call->n, k, call->batch, call->a.members, call->b.members,
                           rate / share, bytes, bytes * (call->beta != 0 ? 2 : 1), false});
        cost.device = fmax(cost.device, 2 * k * fewest_outputs(image, call) / rate);
    }
    return measured_ratio(image, call) * gt_seconds_of(cost);
}
