#include "context.h"

#include <stdlib.h>
#include <string.h>

#include "core/map.h"
#include "scratch.h"
#include "supply.h"

static gt_map contexts;
static gt_tally_record *tally;
static uint64_t turn = 1;  // changes whenever counting starts anew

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
    if (context->turn != turn || gt_gpu_context(gpu) != context->id) return;
    if (!gt_scratch_wait(context, gt_now_ns() + GT_EXIT_WAIT_NS)) return;
    unsigned long long counts[GT_COUNTERS];
    if (!gt_gpu_read(&(gt_queue){.gpu = gpu}, counts, context->counters, sizeof counts)) return;
    for (int i = 0; i < GT_COUNTERS; i++) __sync_fetch_and_add(&tally->guarded, counts[i]);
    __sync_fetch_and_sub(&tally->unread, 1);
}

void gt_contexts_report(void) {
    if (tally) gt_map_each(&contexts, report_if_current);
}

static void forget_parent(void) { memset(&contexts, 0, sizeof contexts); }

void gt_contexts_report_to(gt_tally_record *counters) { tally = counters, turn++; }

void gt_context_count_path(bool fused) {
    if (tally) __sync_fetch_and_add(fused ? &tally->fused : &tally->unfused, 1);
}

static bool clear_counters(const gt_plan *plan, gt_context *context, void *stream) {
    static _Atomic bool registered;
    const gt_gpu *gpu = context->gpu;
    void *counters = context->counters;
    int status = counters ? 0 : gpu->allocate(&counters, sizeof context->seen);
    if (!status) status = gpu->fill(counters, 0, sizeof context->seen / 4, stream);
    if (!status && !context->counters) status = gpu->synchronize(stream);
    if (!gt_gpu_ok(gpu, status)) {
        gt_supply_refused(plan, gpu, status);
        return false;
    }
    context->counters = counters, context->turn = turn;
    memset(context->seen, 0, sizeof context->seen);
    if (tally) __sync_fetch_and_add(&tally->unread, 1);
    if (atomic_exchange(&registered, true)) return true;
    pthread_atfork(NULL, NULL, forget_parent);
    atexit(gt_contexts_report);  // registered after the runtime's own, so it runs before that
    return true;
}

static uint64_t key_of(const gt_plan *plan, uint64_t id) {
    return id ^ (uintptr_t)plan->images << 16;
}

const gt_image *gt_context_image(const gt_plan *plan, uint64_t id) {
    gt_context *context = gt_map_get(&contexts, key_of(plan, id));
    return context ? context->image : NULL;
}

gt_context *gt_context_lock(const gt_plan *plan, const gt_queue *queue) {
    uint64_t key = key_of(plan, queue->context);
    gt_context *context = gt_map_get(&contexts, key);
    if (!context) {
        if (!(context = malloc(sizeof *context))) return NULL;
        *context = (gt_context){queue->gpu, queue->context, .lock = PTHREAD_MUTEX_INITIALIZER};
        context = gt_map_add(&contexts, key, context);
    }
    pthread_mutex_lock(&context->lock);
    if (!context->tried) {
        context->image = gt_supply_image(plan, context);
        context->scratch_cap = gt_scratch_cap();
    }
    context->tried = true;
    // Making the counters waits for the stream, which a capture forbids.
    if (context->image && context->turn != turn && !queue->capturing &&
        !clear_counters(plan, context, queue->stream))
        context->image = NULL;
    return context;
}
