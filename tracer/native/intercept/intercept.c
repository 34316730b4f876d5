#include "intercept.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "core/libraries.h"
#include "core/map.h"
#include "core/symbols.h"
#include "lt.h"
#include "process/notices.h"
#include "process/real.h"
#include "process/scope.h"
#include "process/unloads.h"
#include "torch/names.h"

// Tells this library from the real ones, which define the same GEMM symbols.
GT_EXPORT const char gemmtrace_interposer;

static bool same_library(const void *one, const void *other) {
    const struct link_map *module = gt_module_of(one, &(Dl_info){0});
    return module && module == gt_module_of(other, &(Dl_info){0});
}

// Whether the vendor's BLAS makes this call as a step of a routine that we do not wrap, such as
// trtri. Looking up an address is slow, so each caller's answer is kept.
static bool is_step_of_blas(const gt_call *call, const void *caller) {
    static gt_map known;
    static char yes, no;
    const char *blas = gt_vendors[call->entry->backend].calls_itself;
    if (!blas || !*blas) return false;
    uint64_t key = (uintptr_t)caller ^ gt_era() << 48;
    void *answer = gt_map_get(&known, key);
    if (!answer) {
        Dl_info info;
        bool inner =
            gt_module_of(caller, &info) && !strncmp(basename(info.dli_fname), blas, strlen(blas));
        answer = gt_map_add(&known, key, inner ? &yes : &no);
    }
    return answer == &yes;
}

// Before ROCm 6, trmm has no arguments for D, so a batch's size arrives in the place of its
// address.
static void read_older_trmm(gt_call *call) {
    static gt_map known;
    static char yes, no;
    void *is_older = gt_map_get(&known, (uintptr_t)call->real);
    if (!is_older) {
        bool has_symbol = gt_symbol_near(call->real, call->entry->in_place_beside);
        is_older = gt_map_add(&known, (uintptr_t)call->real, has_symbol ? &yes : &no);
    }
    if (is_older != &yes) return;
    if (strstr(call->entry->symbol, "_batched")) call->batch = (int32_t)(intptr_t)call->d.data;
    call->d = call->b;
}

// While any thread captures a graph, allocating, waiting or asking about an event spoils the
// capture, unless the asking thread is in the relaxed mode.
static void relax_capture_mode(gt_visit *visit, const gt_call *call) {
    enum { RELAXED = 2 };
    gt_backend backend = call->entry->backend;
    if (backend == GT_BACKEND_CPU || !call->valid) return;
    const gt_gpu *gpu = gt_gpu_of(backend, call->real);
    visit->capture_mode = RELAXED;
    if (gpu && gpu->exchange_capture_mode && !gpu->exchange_capture_mode(&visit->capture_mode))
        visit->relaxed = gpu;
}

static void restore_capture_mode(gt_visit *visit) {
    if (visit->relaxed) visit->relaxed->exchange_capture_mode(&visit->capture_mode);
}

// A plan that was put on top of a recording is not that recording's: its notes would name rules
// that the spool's reader does not have.
static const gt_hook *recorders_hook(const gt_layer *layer) {
    return layer->recorder == layer->depth ? layer->hook : NULL;
}

static void release(gt_visit *visit) {
    if (visit->layer) gt_layer_release();
    visit->layer = NULL;
}

static bool is_hidden(const gt_layer *layer, const gt_call *call) {
    static const char *_Atomic made;
    if (!layer->hides_opt_in || !call->entry->opt_in) return false;
    if (atomic_exchange(&made, layer->hides_opt_in) != layer->hides_opt_in)
        gt_append_to_file(layer->hides_opt_in, "", 0);
    return true;
}

// Returns false as soon as the hook, which may be null, says that the call is to run natively.
static bool outline_unless_declined(gt_call *call, const gt_hook *hook) {
    bool asks = hook && hook->declines && !hook->needs_sites;
    if (call->entry->lt) {
        if (asks && gt_lt_size(call) && hook->declines(call, GT_SIZED)) return false;
        gt_lt_describe(call);
    }
    gt_call_outline(call);
    return !(asks && hook->declines(call, GT_OUTLINED));
}

static int begin(gt_visit *visit, gt_call *call, const void *caller) {
    const gt_layer *layer = visit->layer;
    const gt_hook *hook = layer->hook;
    bool recording = layer->recorder >= 0;
    int64_t entered_ns = recording ? gt_now_ns() : 0;
    if (is_step_of_blas(call, caller) || is_hidden(layer, call)) return GT_RUN_NATIVELY;
    if (call->entry->in_place_beside) read_older_trmm(call);
    if (!outline_unless_declined(call, recording ? NULL : hook)) {
        gt_is_inside = visit->outermost = true;
        return GT_RUN_NATIVELY;
    }
    relax_capture_mode(visit, call);
    if (!gt_call_fill_in(call)) {
        restore_capture_mode(visit);
        return GT_RUN_NATIVELY;
    }
    // The error handler of a CPU BLAS may not return, so an invalid call is recorded beforehand,
    // and only where it enters the library.
    bool may_not_return = !call->valid && call->entry->backend == GT_BACKEND_CPU;
    if (may_not_return && same_library(caller, call->real)) return GT_RUN_NATIVELY;

    gt_is_inside = visit->outermost = true;
    gt_recording *r = &visit->recording;
    *r = (gt_recording){.entered_ns = entered_ns};
    if (recording || hook->needs_sites)
        r->stack = gt_stack_here(call->entry, &r->site, &r->occurrence);
    r->site.module = gt_module_name_here(caller);
    // Each layer counts a site's calls from when it was added.
    int64_t occurrence = r->stack ? r->occurrence - r->stack->calls_before[layer->depth] : 0;
    if (recording && r->stack) r->occurrence -= r->stack->calls_before[layer->recorder];
    if (recording) gt_record_inputs(r, call, recorders_hook(layer));
    const gt_site *site = r->stack ? &r->site : NULL;
    int status = hook ? hook->execute(call, site, occurrence, &r->note) : GT_RUN_NATIVELY;
    if (may_not_return) gt_leave(visit, call, 0);
    return status;
}

// What the program must find as it left it. A GEMM is no cancellation point, and a thread that
// ended at one of our system calls would take a lock with it.
typedef struct {
    int error, cancellation;
} thread_state;

static thread_state set_aside(void) {
    thread_state state = {.error = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancellation);
    return state;
}

static void put_back(thread_state state) {
    pthread_setcancelstate(state.cancellation, NULL);
    errno = state.error;
}

int gt_enter(gt_visit *visit, gt_call *call, const void *caller) {
    thread_state state = set_aside();
    gt_layers_start();
    call->real = gt_real_function(call->entry->symbol, caller);
    visit->outermost = false;
    visit->relaxed = NULL;
    visit->layer = gt_is_inside ? NULL : gt_layer_hold();
    int status = visit->layer ? begin(visit, call, caller) : GT_RUN_NATIVELY;
    if (!visit->outermost) release(visit);
    put_back(state);
    return status;
}

void gt_leave(gt_visit *visit, gt_call *call, int status) {
    if (!visit->outermost) return;
    if (visit->layer->recorder >= 0 || visit->relaxed) {
        thread_state state = set_aside();
        if (visit->layer->recorder >= 0)
            gt_record_result(&visit->recording, call, status, recorders_hook(visit->layer));
        restore_capture_mode(visit);
        put_back(state);
    }
    gt_is_inside = visit->outermost = false;
    release(visit);
}

// A reset destroys our events, modules and scratch with the program's own.
GT_STAND_IN int hipDeviceReset(void) {
    int (*real)(void) = gt_real_function("hipDeviceReset", __builtin_return_address(0));
    gt_timer_finish();
    const gt_layer *layer = gt_layer_hold();
    if (layer && layer->hook && layer->hook->sketcher) layer->hook->sketcher->finish();
    if (layer) gt_layer_release();
    ++*gt_gpu_resets;
    return real();
}
