#include "device_scratch.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct gt_scratch {
    uintptr_t owner;  // the stream that used it last
    uint64_t capture;
    char *memory;
    size_t size;
    void *handle;
    void *done;   // an event after that use
    bool marked;  // whether the event was recorded
    gt_scratch *next;
};

size_t gt_scratch_cap(void) {
    static const char units[] = "kmgt";
    const size_t usual = (size_t)4 << 30;
    const char *text = getenv("GEMMTRACE_MAX_SCRATCH");
    if (!text || !*text) return usual;
    char *rest;
    double bytes = strtoull(text, &rest, 10);
    const char *unit = *rest ? strchr(units, tolower(*rest)) : NULL;
    bool binary = unit && tolower(rest[1]) == 'i';
    if (unit) bytes *= pow(binary ? 1024 : 1000, unit - units + 1), rest += 1 + binary;
    if (isdigit(*text) && !rest[tolower(*rest) == 'b']) return fmin(bytes, 0x1p62);
    fputs("gemmtrace: GEMMTRACE_MAX_SCRATCH is not a whole size such as 500M or 8GiB; using 4GiB\n",
          stderr);
    return usual;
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

// Replaces its memory by a larger block, once the stream has finished with it.
static bool grow(gt_context *context, gt_scratch *s, void *stream, size_t bytes) {
    const gt_gpu *gpu = context->gpu;
    if (context->scratch_bytes - s->size + bytes > context->scratch_cap) return false;
    if (s->size &&
        !(gt_gpu_ok(gpu, gpu->synchronize(stream)) && gt_gpu_ok(gpu, gpu->release(s->memory))))
        return false;
    context->scratch_bytes -= s->size;
    s->size = gt_gpu_ok(gpu, gpu->allocate((void **)&s->memory, bytes)) ? bytes : 0;
    context->scratch_bytes += s->size;
    return s->size;
}

char *gt_scratch_borrow(gt_context *context, void *stream, size_t bytes) {
    gt_scratch *s = scratch_for(context, stream);
    return s && (s->size >= bytes || grow(context, s, stream, bytes)) ? s->memory : NULL;
}

void *gt_scratch_handle(gt_context *context, void *stream) {
    gt_scratch *s = owned_by(context, stream);
    if (!s->handle && context->blas->create_handle(&s->handle)) s->handle = NULL;
    return s->handle && !context->blas->set_stream(s->handle, stream) ? s->handle : NULL;
}

// An event keeps the next kernel from starting early. The null stream lasts as long as the
// context, so it keeps its scratch and needs none.
void gt_scratch_return(gt_context *context, void *stream) {
    gt_scratch *s = owned_by(context, stream);
    s->marked = stream && gt_gpu_ok(context->gpu, context->gpu->event_record(s->done, stream));
}

char *gt_scratch_for_graph(gt_context *context, void *stream, uint64_t capture, size_t bytes) {
    gt_scratch *s = context->graph_scratch;
    while (s && (s->capture != capture || s->owner != owner_of(stream))) s = s->next;
    if (s && s->size >= bytes) return s->memory;
    if (!(s = calloc(1, sizeof *s)) || !grow(context, s, stream, bytes)) {
        free(s);
        return NULL;
    }
    s->owner = owner_of(stream);
    s->capture = capture;
    s->next = context->graph_scratch;
    context->graph_scratch = s;
    return s->memory;
}

bool gt_scratch_wait(gt_context *context, int64_t deadline_ns) {
    const gt_gpu *gpu = context->gpu;
    for (gt_scratch *s = context->scratch; s; s = s->next) {
        if (!s->owner && !gt_gpu_ok(gpu, gpu->event_record(s->done, NULL))) return false;
        if (!gt_gpu_wait(gpu, s->done, deadline_ns)) return false;
    }
    return true;
}
