#include "device.h"

#include "arguments.h"
#include "device_blas.h"
#include "device_context.h"
#include "fused.h"

const char *const gt_kernel_names[GT_KERNELS] = {"gt_scan", "gt_split", "gt_finish", "gt_direct", "gt_direct_fp64"};

// A job, and where its parts lie in scratch.
typedef struct {
    const gt_job *job;
    gt_context *context;
    gt_split_arguments a, b;
    gt_product_arguments product;
    size_t zeroed_bytes, bytes;
    const gt_blas *blas;
    void *handle;
} layout;

static int64_t round_up(int64_t size, int64_t unit) { return gt_tiles(size, unit) * unit; }

static int64_t output_tiles(const gt_problem *p, int64_t tile) {
    return gt_tiles(p->a.lines, tile) * gt_tiles(p->b.lines, tile) * p->batch;
}

static int64_t split_tiles(const gt_split_arguments *x) {
    return gt_tiles(x->padded_lines, GT_TILE) * gt_tiles(x->padded_k, GT_TILE) * x->factor.members;
}

static int64_t scan_tiles(const gt_split_arguments *x) {
    return gt_tiles(x->factor.lines, gt_scan_lines(x->factor)) *
           gt_tiles(x->k, gt_scan_k(x->factor)) * x->factor.members;
}

static void *carve(layout *l, char *base, size_t bytes) {
    size_t start = l->bytes;
    l->bytes += round_up(bytes, 256);
    return (void *)((uintptr_t)base + start);
}

static gt_split_arguments split_of(layout *l, char *base, gt_factor factor, int count) {
    int64_t k = l->job->problem.k;
    return (gt_split_arguments){
        .factor = factor,
        .numerics = l->product.numerics,
        .lines = carve(l, base, factor.members * factor.lines * sizeof(gt_line)),
        .k = k,
        .padded_lines = factor.lines,
        .padded_k = round_up(k, 8),
        .count = count,
    };
}

static int64_t slice_entries(const gt_split_arguments *x) {
    return x->factor.members * x->padded_lines * x->padded_k;
}

// Called with a null base to learn the size, and again with the memory.
static layout lay_out(const gt_job *job, gt_context *context, char *base) {
    const gt_problem *p = &job->problem;
    layout l = {.job = job, .context = context};
    gt_product_arguments *product = &l.product;
    product->problem = *p;
    product->numerics = gt_numerics_of(job, context->image->flush);
    product->guarded = context->counters + gt_counter_index();
    l.a = split_of(&l, base, p->a, job->recipe.a_slices);
    l.b = split_of(&l, base, p->b, job->recipe.b_slices);
    product->a_lines = l.a.lines;
    product->b_lines = l.b.lines;
    product->mask =
        carve(&l, base, job->recipe.guarded * output_tiles(p, GT_TILE) * GT_MASK_WORDS * 4);
    l.zeroed_bytes = l.bytes;
    l.a.slices = carve(&l, base, l.a.count * slice_entries(&l.a) * 2);
    l.b.slices = carve(&l, base, l.b.count * slice_entries(&l.b) * 2);
    product->sums_ld = round_up(p->a.lines, 4);
    product->sums = carve(&l, base, p->batch * p->b.lines * product->sums_ld * 4);
    return l;
}

static bool launch(const gt_job *job, const gt_context *context, gt_kernel kernel, int64_t blocks,
                   const void *arguments) {
    const gt_gpu *gpu = context->gpu;
    void *parameters[] = {(void *)arguments};
    return gt_gpu_ok(gpu, gpu->launch(context->kernels[kernel], blocks, 1, 1,
                                      GT_THREADS, 1, 1,
                                      0, job->call->queue.stream,
                                      parameters, NULL));
}

static bool split(const layout *l, const gt_split_arguments *x) {
    return (!x->numerics.scaled || launch(l->job, l->context, GT_SCAN, scan_tiles(x), x)) &&
           launch(l->job, l->context, GT_SPLIT, split_tiles(x), x);
}

static gt_factor slice_from(const gt_split_arguments *x, int slice, int64_t first_k) {
    const unsigned short *start = x->slices + slice * slice_entries(x) + first_k;
    int64_t stride = x->factor.members > 1 ? x->padded_lines * x->padded_k : 0;
    return (gt_factor){
        (const float *)start, x->padded_lines, x->padded_k, stride, x->factor.members, true, false};
}

// Only the leading product is cut into chunks: the drift of the others is 2^-11 of its own.
static bool multiply_by_library(const layout *l) {
    const gt_job *job = l->job;
    int64_t k = l->a.padded_k, ld = l->product.sums_ld;
    gt_problem part = {.d = (float *)l->product.sums,
                       .d_ld = ld,
                       .d_stride = ld * job->problem.b.lines,
                       .batch = job->problem.batch};
    for (int i = 0; i < job->recipe.count; i++) {
        gt_pair pair = job->recipe.pairs[i];
        bool chunked = job->recipe.accumulate == GT_ACCUMULATE_CHUNKED && !pair.a && !pair.b;
        int64_t chunk = chunked ? l->context->image->chunk : k;
        part.alpha = gt_pair_weight(job, pair);
        for (int64_t first = 0; first < k; first += chunk, part.beta = 1) {
            part.a = slice_from(&l->a, pair.a, first);
            part.b = slice_from(&l->b, pair.b, first);
            part.k = k - first < chunk ? k - first : chunk;
            if (!gt_device_gemm(l->blas, l->handle, &part, GT_DTYPE_FP16)) return false;
        }
    }
    return true;
}

static bool multiply(const layout *l) {
    const gt_job *job = l->job;
    const gt_call *call = job->call;
    bool in_device_mode = call->queue.blas && call->queue.device_scalars;
    if (in_device_mode && l->blas->set_pointer_mode(l->handle, GT_POINTER_MODE_HOST)) return false;
    bool ok = multiply_by_library(l);
    if (in_device_mode) l->blas->set_pointer_mode(l->handle, GT_POINTER_MODE_DEVICE);
    return ok &&
           launch(job, l->context, GT_FINISH, output_tiles(&job->problem, GT_TILE), &l->product);
}

static gt_reason refine(const layout *l, char *scratch) {
    const gt_job *job = l->job;
    const gt_gpu *gpu = l->context->gpu;
    if (!gt_gpu_ok(gpu, gpu->fill(scratch, 0, l->zeroed_bytes / 4, job->call->queue.stream)) ||
        !split(l, &l->a) || !split(l, &l->b) || !multiply(l)) {
        return GT_REASON_DEVICE_ERROR;
    }
    if (!job->recipe.guarded ||
        launch(job, l->context, GT_DIRECT, output_tiles(&job->problem, GT_TILE), &l->product)) {
        return GT_REASON_REWRITTEN;
    }
    return gt_job_overwrites_c(job) ? GT_REASON_SPOILED : GT_REASON_DEVICE_ERROR;
}

// The caller's own handle, unless it called an Lt library.
static bool find_handle(layout *l) {
    const gt_call *call = l->job->call;
    gt_context *context = l->context;
    if (call->queue.blas) {
        l->blas = call->queue.blas;
        l->handle = call->handle;
        return true;
    }
    if (!context->sought_blas) context->blas = gt_device_blas_for(call);
    context->sought_blas = true;
    l->blas = context->blas;
    return l->blas && (l->handle = gt_scratch_handle(context, call->queue.stream));
}

static gt_reason run(const gt_job *job, gt_context *context) {
    // HIP counts a grid's threads in 32 bits.
    const int64_t max_blocks = UINT32_MAX / GT_THREADS;
    const gt_problem *p = &job->problem;
    void *stream = job->call->queue.stream;
    if (!context->image) return GT_REASON_NO_KERNELS;
    if (output_tiles(p, GT_TILE) > max_blocks) return GT_REASON_TOO_LARGE;
    if (!p->k || job->recipe.accumulate == GT_ACCUMULATE_FP64) {
        gt_product_arguments all = {.problem = *p};
        bool ok =
            launch(job, context, p->k ? GT_DIRECT_FP64 : GT_DIRECT, output_tiles(p, GT_TILE), &all);
        return ok ? GT_REASON_REWRITTEN : GT_REASON_DEVICE_ERROR;
    }
    if (context->hopper && gt_hopper_takes(&job->recipe)) return gt_hopper_run(job, context);
    layout l = lay_out(job, context, NULL);
    if (split_tiles(&l.a) + scan_tiles(&l.a) > max_blocks ||
        split_tiles(&l.b) + scan_tiles(&l.b) > max_blocks) {
        return GT_REASON_TOO_LARGE;
    }
    char *scratch = gt_scratch_borrow(context, stream, l.bytes);
    if (!scratch) return GT_REASON_NO_MEMORY;
    l = lay_out(job, context, scratch);
    gt_reason reason = find_handle(&l) ? refine(&l, scratch) : GT_REASON_NO_BLAS;
    gt_scratch_return(context, stream);
    return reason;
}

gt_reason gt_device_run(const gt_plan *plan, const gt_job *job) {
    gt_context *context = gt_context_lock(plan, &job->call->queue);
    if (!context) return GT_REASON_NO_MEMORY;
    gt_reason reason = run(job, context);
    pthread_mutex_unlock(&context->lock);
    return reason;
}

int64_t gt_device_guarded(const gt_plan *plan, const gt_queue *queue) {
    gt_context *context = gt_context_lock(plan, queue);
    if (!context) return -1;
    pthread_mutex_unlock(&context->lock);
    int index = gt_counter_index();
    unsigned long long count, before = context->seen[index];
    if (!context->image || !gt_gpu_read(queue, &count, context->counters + index, sizeof count))
        return -1;
    context->seen[index] = count;
    return count - before;
}
