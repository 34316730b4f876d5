#include "layers.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "process/notices.h"
#include "record/record.h"
#include "torch/names.h"

static gt_layer layers[GT_MAX_LAYERS];
static gt_settings settings_of[GT_MAX_LAYERS];
static int depth;
static const gt_layer *_Atomic in_force;
static _Atomic int holders;
__thread bool gt_is_inside;

static void forget_parent(void) { holders = 0; }

const gt_layer *gt_layer_hold(void) {
    if (!in_force) return NULL;
    holders++;
    const gt_layer *layer = in_force;
    if (!layer) holders--;
    return layer;
}

void gt_layer_release(void) { holders--; }

// The hook of the executor that the settings name, or null. It lasts as long as the process.
GT_EXPORT const gt_hook *gemmtrace_open_hook(gt_settings settings) {
    const char *executor = gt_setting(settings, "GEMMTRACE_EXECUTOR");
    void *library = executor ? dlopen(executor, RTLD_NOW | RTLD_LOCAL) : NULL;
    gt_hook_opener *open = library ? dlsym(library, "gemmtrace_hook") : NULL;
    const gt_hook *hook = open ? open(gt_gpu_resets, settings) : NULL;
    if (executor) dlerror();
    return hook;
}

static void resume(const gt_layer *layer) {
    if (layer->hook && layer->hook->resume) layer->hook->resume(layer->hook);
    gt_names_want(layer->recorder >= 0 || (layer->hook && layer->hook->needs_modules));
    in_force = layer->hook || layer->recorder >= 0 ? layer : NULL;
}

// A call that begins meanwhile is only passed on. It cannot wait, as one that is under way may be
// waiting for it.
static void suspend(const gt_layer *layer, bool settle) {
    in_force = NULL;
    // This thread is in no call, so it has left one by longjmp, as some interrupt handlers do.
    if (gt_is_inside) gt_is_inside = false, gt_layer_release();
    while (holders) nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    if (layer->hook && layer->hook->suspend) layer->hook->suspend(settle);
}

// The program may change its environment, and we may have to start recording again.
static gt_settings copy_environment(void) {
    size_t count = 0, kept = 0;
    while (environ && environ[count]) count++;
    char **copy = calloc(count + 1, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++) {
        if (strstr(environ[i], "GEMMTRACE_") == environ[i] && (copy[kept] = strdup(environ[i])))
            kept++;
    }
    return copy;
}

// Runs at load time, or at a GEMM that another library's constructor makes earlier.
__attribute__((constructor)) void gt_layers_start(void) {
    static _Atomic bool started;
    if (started || atomic_exchange(&started, true)) return;
    pthread_atfork(NULL, NULL, forget_parent);
    gt_settings settings = settings_of[0] = copy_environment();
    layers[0].recorder = gt_record_start(settings) ? 0 : -1;
    layers[0].hides_opt_in = gt_setting(settings, "GEMMTRACE_HIDE_OPT_IN");
    layers[0].hook = gemmtrace_open_hook(settings);
    if (!layers[0].hook && gt_setting(settings, "GEMMTRACE_EXECUTOR"))
        fprintf(stderr, "gemmtrace: the executor did not start; all calls run natively\n");
    resume(layers);
}

// Adds a layer, unless there are too many. `settings` must last until it is removed. Only one
// thread at a time may add or remove one.
GT_EXPORT bool gemmtrace_add_layer(const gt_hook *hook, gt_settings settings) {
    if (depth + 1 == GT_MAX_LAYERS) return false;
    const gt_layer *below = &layers[depth++];
    suspend(below, true);
    bool records = gt_setting(settings, "GEMMTRACE_SPOOL");
    static bool noticed[2];
    if (!noticed[records]) noticed[records] = gt_notice(records ? "measured" : "applied", "");
    const char *hides =
        records ? gt_setting(settings, "GEMMTRACE_HIDE_OPT_IN") : below->hides_opt_in;
    layers[depth] = (gt_layer){hook, depth, records ? depth : below->recorder, hides};
    settings_of[depth] = settings;
    if (records && below->recorder >= 0) gt_record_stop();
    if (records) gt_record_start(settings);
    gt_sites_count_from_here(depth);
    resume(&layers[depth]);
    return true;
}

// Removes the layers above `kept`. With `settle`, it waits for what a GPU has yet to tell them.
GT_EXPORT void gemmtrace_remove_layers(int kept, bool settle) {
    for (; depth > kept; resume(&layers[--depth])) {
        suspend(&layers[depth], settle);
        if (layers[depth].recorder != depth) continue;
        gt_record_stop();
        // In the earlier spool we go on as a new process would.
        int earlier = layers[depth - 1].recorder;
        if (earlier >= 0) gt_record_start(settings_of[earlier]);
    }
}
