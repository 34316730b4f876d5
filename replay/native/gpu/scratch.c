#include "scratch.h"

#include <ctype.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A stream's handle does not tell it from all others. That of the per-thread default stream names
// another in each thread, and a new stream may get the handle of one whose work is still running.
typedef struct {
    void *stream;
    unsigned long long id;
} owner;

struct gt_scratch {
    owner user;  // the last one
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
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&warned))
        fputs(
            "gemmtrace: GEMMTRACE_MAX_SCRATCH is not a whole size such as 500M or 8GiB; using "
            "4GiB\n",
            stderr);
    return usual;
}

// Not pthread_self, whose values come back as soon as a thread has been joined.
static unsigned long long thread_number(void) {
    static _Atomic unsigned long long threads;
    static __thread unsigned long long number;
    return number ? number : (number = ++threads);
}

static owner owner_of(const gt_gpu *gpu, void *stream, bool capturing) {
    enum { PER_THREAD = 2 };
    owner found = {stream, (uintptr_t)stream == PER_THREAD ? thread_number() : 0};
    // A capture has an id of its own, and may forbid the question.
    if ((uintptr_t)stream > PER_THREAD && !capturing && gpu->stream_id)
        gpu->stream_id(stream, &found.id);
    return found;
}

static bool is_owned_by(const gt_scratch *s, owner user) {
    return s->user.stream == user.stream && s->user.id == user.id;
}

// A stream with no scratch takes over an idle one, so short-lived streams do not pile them up.
static gt_scratch *scratch_for(gt_context *context, void *stream) {
    enum { NO_TIMING = 2 };
    const gt_gpu *gpu = context->gpu;
    owner user = owner_of(gpu, stream, false);
    gt_scratch *s = context->scratch;
    while (s && !is_owned_by(s, user)) s = s->next;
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
    s->user = user;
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
    gt_scratch *s = context->borrowed = scratch_for(context, stream);
    return s && (s->size >= bytes || grow(context, s, stream, bytes)) ? s->memory : NULL;
}

void *gt_scratch_handle(gt_context *context) {
    gt_scratch *s = context->borrowed;
    if (!s->handle && context->blas->create_handle(&s->handle)) s->handle = NULL;
    return s->handle && !context->blas->set_stream(s->handle, s->user.stream) ? s->handle : NULL;
}

// An event keeps the next kernel from starting early. The null stream lasts as long as the
// context, so it keeps its scratch and needs none.
void gt_scratch_return(gt_context *context) {
    gt_scratch *s = context->borrowed;
    void *stream = s->user.stream;
    s->marked = stream && gt_gpu_ok(context->gpu, context->gpu->event_record(s->done, stream));
}

char *gt_scratch_for_graph(gt_context *context, void *stream, uint64_t capture, size_t bytes) {
    owner user = owner_of(context->gpu, stream, true);
    gt_scratch *s = context->graph_scratch;
    while (s && (s->capture != capture || !is_owned_by(s, user))) s = s->next;
    if (s && s->size >= bytes) return s->memory;
    if (!(s = calloc(1, sizeof *s)) || !grow(context, s, stream, bytes)) {
        free(s);
        return NULL;
    }
    s->user = user;
    s->capture = capture;
    s->next = context->graph_scratch;
    context->graph_scratch = s;
    return s->memory;
}

bool gt_scratch_wait(gt_context *context, int64_t deadline_ns) {
    const gt_gpu *gpu = context->gpu;
    for (gt_scratch *s = context->scratch; s; s = s->next) {
        if (!s->user.stream && !gt_gpu_ok(gpu, gpu->event_record(s->done, NULL))) return false;
        if (!gt_gpu_wait(gpu, s->done, deadline_ns)) return false;
    }
    return true;
}
