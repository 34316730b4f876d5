#include "device_context.h"

#include <stdlib.h>
#include <string.h>

#include "cdna_path.h"
#include "fused.h"
#include "map.h"

struct gt_scratch {
    uintptr_t owner;  // the stream that used it last
    char *memory;
    size_t size;
    void *handle;
    void *done;   // an event after that use
    bool marked;  // whether the event was recorded
    gt_scratch *next;
};

static gt_map contexts;
static gt_tally_record *tally;

int gt_counter_index(void) {
    static _Atomic int threads;
    static __thread int index = -1;
    if (index < 0) index = threads++ % GT_COUNTERS;
    return index;
}

// Another context may have been destroyed. Its count stays missing, and the tally says so.
static void report_if_current(void *value) {
    gt_context *context = value;
    const gt_gpu *gpu = context->gpu;
    if (!context->image || gt_gpu_context(gpu) != context->id) return;
    int64_t deadline_ns = gt_now_ns() + GT_EXIT_WAIT_NS;
    for (gt_scratch *s = context->scratch; s; s = s->next) {
        if (!gt_gpu_wait(gpu, s->done, deadline_ns)) return;
    }
    unsigned long long counts[GT_COUNTERS];
    if (!gt_gpu_read(&(gt_queue){.gpu = gpu}, counts, context->counters, sizeof counts)) return;
    for (int i = 0; i < GT_COUNTERS; i++) __sync_fetch_and_add(&tally->guarded, counts[i]);
    __sync_fetch_and_sub(&tally->unread, 1);
}

static void report(void) { gt_map_each(&contexts, report_if_current); }

static void forget_parent(void) { memset(&contexts, 0, sizeof contexts); }

void gt_contexts_report_to(gt_tally_record *counters) { tally = counters; }

void gt_context_count_path(const gt_context *context, bool fused) {
    if (tally && context->image->backend == GT_BACKEND_ROCM)
        __sync_fetch_and_add(fused ? &tally->amd_fused : &tally->amd_library, 1);
}

static bool load_kernels(gt_context *context, const gt_image *image) {
    const gt_gpu *gpu = context->gpu;
    void *module;
    bool ok = gt_gpu_ok(gpu, gpu->module_load(&module, image->code));
    for (int i = 0; ok && i < GT_KERNELS; i++)
        ok = gt_gpu_ok(gpu, gpu->module_function(&context->kernels[i], module, gt_kernel_names[i]));
    ok = ok && gt_cdna_load(context, image, module);
    return ok && (!image->fused_blocks || (context->hopper = gt_hopper_load(gpu, module)));
}

static bool make_counters(gt_context *context, void *stream) {
    const gt_gpu *gpu = context->gpu;
    return gt_gpu_ok(gpu, gpu->allocate((void **)&context->counters, sizeof context->seen)) &&
           gt_gpu_ok(gpu, gpu->fill(context->counters, 0, sizeof context->seen / 4, stream)) &&
           gt_gpu_ok(gpu, gpu->synchronize(stream));
}

// The program may renumber its devices, so we let the driver say which image fits this one.
static void prepare(gt_context *context, const gt_plan *plan, void *stream) {
    static _Atomic bool registered;
    const gt_image *image = plan->images, *end = image + plan->image_count;
    while (image < end &&
           !(image->backend == context->gpu->vendor->backend && load_kernels(context, image)))
        image++;
    if (image == end || !make_counters(context, stream)) return;
    context->image = image;
    if (tally) __sync_fetch_and_add(&tally->unread, 1);
    if (atomic_exchange(&registered, true)) return;
    pthread_atfork(NULL, NULL, forget_parent);
    if (tally) atexit(report);  // registered after the runtime's own, so it runs before that
}

gt_context *gt_context_lock(const gt_plan *plan, const gt_queue *queue) {
    uint64_t key = queue->context ^ (uintptr_t)plan << 16;
    gt_context *context = gt_map_get(&contexts, key);
    if (!context) {
        if (!(context = malloc(sizeof *context))) return NULL;
        *context = (gt_context){queue->gpu, queue->context, .lock = PTHREAD_MUTEX_INITIALIZER};
        context = gt_map_add(&contexts, key, context);
    }
    pthread_mutex_lock(&context->lock);
    if (!context->tried) prepare(context, plan, queue->stream);
    context->tried = true;
    return context;
}

// The handle of the per-thread default stream names another stream in each thread.
static uintptr_t owner_of(void *stream) {
    enum { PER_THREAD = 2 };
    return (uintptr_t)stream == PER_THREAD ? (uintptr_t)pthread_self() : (uintptr_t)stream;
}

static gt_scratch *owned_by(const gt_context *context, void *stream) {
    gt_scratch *s = context->scratch;
    while (s && s->owner != owner_of(stream)) s = s->next;
    return s;
}

// A stream with no scratch takes over an idle one, so short-lived streams do not pile them up.
static gt_scratch *scratch_for(gt_context *context, void *stream) {
    enum { NO_TIMING = 2 };
    const gt_gpu *gpu = context->gpu;
    gt_scratch *s = owned_by(context, stream);
    if (s) return s;
    for (s = context->scratch; s && !(s->marked && gt_gpu_wait(gpu, s->done, 0));) s = s->next;
    if (!s) {
        if (!(s = calloc(1, sizeof *s)) ||
            !gt_gpu_ok(gpu, gpu->event_create(&s->done, NO_TIMING))) {
            free(s);
            return NULL;
        }
        s->next = context->scratch;
        context->scratch = s;
    }
    s->owner = owner_of(stream);
    return s;
}

char *gt_scratch_borrow(gt_context *context, void *stream, size_t bytes) {
    const gt_gpu *gpu = context->gpu;
    gt_scratch *s = scratch_for(context, stream);
    if (!s) return NULL;
    if (s->size < bytes) {
        if (s->size &&
            !(gt_gpu_ok(gpu, gpu->synchronize(stream)) && gt_gpu_ok(gpu, gpu->release(s->memory))))
            return NULL;
        s->size = gt_gpu_ok(gpu, gpu->allocate((void **)&s->memory, bytes)) ? bytes : 0;
    }
    return s->size ? s->memory : NULL;
}

void *gt_scratch_handle(gt_context *context, void *stream) {
    gt_scratch *s = owned_by(context, stream);
    if (!s->handle && context->blas->create_handle(&s->handle)) s->handle = NULL;
    return s->handle && !context->blas->set_stream(s->handle, stream) ? s->handle : NULL;
}

void gt_scratch_return(gt_context *context, void *stream) {
    gt_scratch *s = owned_by(context, stream);
    s->marked = gt_gpu_ok(context->gpu, context->gpu->event_record(s->done, stream));
}
