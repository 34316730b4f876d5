#include "sketcher.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "core/map.h"
#include "local_error.h"

// Host memory that a GPU can write is slow to get, so it is taken in blocks. Past the most, which
// is far more than a stream holds, calls go unsketched.
enum { BLOCK = 16, MOST_BLOCKS = 64 };

struct gt_sketch {
    gt_sketched *sketched;
    gt_equation equation;
    gt_context *context;  // null on the CPU
    void *began, *done;   // events before its first kernel and after its last
    int counter;
    bool ok;
    int64_t call;
    gt_sketch *next;
};

// A context's sketches. Its lock guards them.
typedef struct {
    gt_context *context;
    gt_sketch *spare, *oldest, *newest;
    int blocks;
    void *origin;    // an event before the first sketch, or null
    bool has_begun;  // whether that has been made since the sketcher started
} queue;

static const gt_plan *plan;
static gt_append *append;
static _Atomic int64_t room;
static gt_map queues;
static pthread_key_t cpu_key;  // each thread has one sketch for the CPU

static void forget_parent(void) { memset(&queues, 0, sizeof queues); }

// The program must not see the flags that our arithmetic raises, nor we its rounding mode.
static fenv_t enter_arithmetic(void) {
    fenv_t environment;
    feholdexcept(&environment);
    fesetround(FE_TONEAREST);
    return environment;
}

static void set_times(gt_sketch_record *record, const gt_sketch *s, void *origin) {
    const gt_gpu *gpu = s->context->gpu;
    float began, spent;
    if (!origin || !gt_gpu_ok(gpu, gpu->event_elapsed(&began, origin, s->began)) ||
        !gt_gpu_ok(gpu, gpu->event_elapsed(&spent, s->began, s->done)))
        return;
    record->began_ns = began * 1e6;
    record->spent_ns = spent * 1e6;
}

static void deliver(const gt_sketch *s, void *origin) {
    fenv_t environment = enter_arithmetic();
    gt_sketch_record record = gt_summarise(&s->equation, s->sketched);
    if (s->context) set_times(&record, s, origin);
    fesetenv(&environment);
    record.call = s->call;
    record.guarded_on_gpu = -1;
    if (s->context) {  // calls on two streams may end in another order
        unsigned long long *seen = &s->context->seen[s->counter], count = s->sketched->guarded;
        record.guarded_on_gpu = count > *seen ? count - *seen : 0;
        *seen += record.guarded_on_gpu;
    }
    int64_t bytes =
        (record.cells + record.samples) * gt_sum_width(s->equation.layout.sums) * sizeof(double);
    record.cells_at =
        (room -= bytes) < 0 ? -1 : append(GT_APPEND_CELLS, s->sketched->cells[GT_TERM_D], bytes);
    append(GT_APPEND_SKETCH, &record, sizeof record);
}

static void collect(queue *q, int64_t deadline_ns) {
    for (gt_sketch *s; (s = q->oldest) && gt_gpu_wait(q->context->gpu, s->done, deadline_ns);) {
        if (s->ok) deliver(s, q->origin);
        q->oldest = s->next;
        s->next = q->spare;
        q->spare = s;
    }
}

// The events of any other context may have been destroyed with it.
static void finish_if_current(void *value) {
    queue *q = value;
    if (!q->oldest || gt_gpu_context(q->context->gpu) != q->context->id) return;
    pthread_mutex_lock(&q->context->lock);
    collect(q, gt_now_ns() + GT_EXIT_WAIT_NS);
    pthread_mutex_unlock(&q->context->lock);
}

static void finish(void) { gt_map_each(&queues, finish_if_current); }

static void *new_event(const gt_gpu *gpu) {
    void *event;
    return gt_gpu_ok(gpu, gpu->event_create(&event, 0)) ? event : NULL;
}

static bool mark(const gt_call *call, void *event) {
    const gt_gpu *gpu = call->queue.gpu;
    return gt_gpu_ok(gpu, gpu->event_record(event, call->queue.stream));
}

static queue *queue_of(gt_context *context) {
    static _Atomic bool registered;
    queue *q = gt_map_get(&queues, (uintptr_t)context);
    if (q || !(q = calloc(1, sizeof *q))) return q;
    if (!atomic_exchange(&registered, true))
        atexit(finish);  // after the runtime's own, so it runs before
    q->context = context;
    return gt_map_add(&queues, (uintptr_t)context, q);
}

static void add_block(queue *q) {
    const gt_gpu *gpu = q->context->gpu;
    gt_sketched *memory;
    if (q->blocks == MOST_BLOCKS || !gpu->allocate_host) return;
    q->blocks++;
    if (!gt_gpu_ok(gpu, gpu->allocate_host((void **)&memory, BLOCK * sizeof *memory, 0))) return;
    gt_sketch *block = calloc(BLOCK, sizeof *block);
    for (int i = 0; block && i < BLOCK; i++) {
        if (!(block[i].began = new_event(gpu)) || !(block[i].done = new_event(gpu))) return;
        block[i].sketched = &memory[i];
        block[i].context = q->context;
        block[i].next = q->spare;
        q->spare = &block[i];
    }
}

static gt_sketch *take_on_gpu(const gt_call *call) {
    gt_context *context = gt_context_lock(plan, &call->queue);
    if (!context) return NULL;
    queue *q = context->image ? queue_of(context) : NULL;
    if (q && !q->spare) add_block(q);
    gt_sketch *s = q ? q->spare : NULL;
    if (s) {
        q->spare = s->next;
        if (!q->origin) q->origin = new_event(context->gpu);
        if (q->origin && !q->has_begun) q->has_begun = mark(call, q->origin);
        s->ok = mark(call, s->began);
        collect(q, 0);  // after the event, so that this too counts as our own time
    }
    pthread_mutex_unlock(&context->lock);
    return s;
}

static gt_sketch *take_on_cpu(void) {
    gt_sketch *s = pthread_getspecific(cpu_key);
    if (s || !(s = calloc(1, sizeof *s + sizeof *s->sketched))) return s;
    s->sketched = (gt_sketched *)(s + 1);
    if (!pthread_setspecific(cpu_key, s)) return s;
    free(s);
    return NULL;
}

static void add_term(gt_sketch *s, const gt_call *call, gt_term term) {
    if (!s->ok || !s->equation.has_term[term]) return;
    fenv_t environment = enter_arithmetic();
    if (s->context) pthread_mutex_lock(&s->context->lock);
    s->ok = gt_sketch_term(call, term, s->context, s->sketched);
    if (s->context) pthread_mutex_unlock(&s->context->lock);
    fesetenv(&environment);
}

static bool can_sketch(const gt_call *call) {
    const gt_operand *operands[] = {&call->a, &call->b, &call->c, &call->d, &call->bias};
    for (int i = 0; i < 5; i++) {
        if (operands[i]->used && !gt_dtype_size(operands[i]->type)) return false;
    }
    return call->accessible && call->d.used && !call->queue.capturing &&
           !gt_call_outputs_overlap(call);
}

// The call may overwrite C, and trmm and trsm B, so those are sketched first.
static gt_sketch *begin(const gt_call *call) {
    gt_sketch *s = !can_sketch(call) ? NULL : call->queue.gpu ? take_on_gpu(call) : take_on_cpu();
    if (!s) return NULL;
    s->equation = gt_equation_of(call);
    s->counter = gt_counter_index();
    s->ok |= !s->context;
    add_term(s, call, GT_TERM_C);
    if (gt_is_triangular(call->entry->operation)) add_term(s, call, GT_TERM_PRODUCT);
    return s;
}

static bool end(gt_sketch *s, const gt_call *call, int status) {
    s->ok &= !status;
    add_term(s, call, GT_TERM_D);
    if (!gt_is_triangular(call->entry->operation)) add_term(s, call, GT_TERM_PRODUCT);
    add_term(s, call, GT_TERM_BIAS);
    add_term(s, call, GT_TERM_SECOND);
    if (s->context) s->ok &= mark(call, s->done);
    return s->ok && s->context;
}

static void submit(gt_sketch *s, int64_t call, gt_append *to) {
    append = to;
    s->call = call;
    s->ok &= call >= 0;
    if (!s->context) {
        if (s->ok) deliver(s, NULL);
        return;
    }
    gt_context *context = s->context;
    pthread_mutex_lock(&context->lock);
    queue *q = queue_of(context);
    s->next = NULL;
    *(q->oldest ? &q->newest->next : &q->oldest) = s;
    q->newest = s;
    pthread_mutex_unlock(&context->lock);
}

const gt_sketcher *gt_the_sketcher(void) {
    static const gt_sketcher sketcher = {begin, end, submit, finish};
    static bool is_ready;
    if (!is_ready && (is_ready = !pthread_key_create(&cpu_key, free)))
        pthread_atfork(NULL, NULL, forget_parent);
    return is_ready ? &sketcher : NULL;
}

void gt_sketcher_start(const gt_plan *applied, int64_t bytes) { plan = applied, room = bytes; }

static void abandon(void *value) {
    queue *q = value;
    for (gt_sketch *s = q->oldest; s; s = s->next) s->ok = false;
    q->has_begun = false;
}

void gt_sketcher_stop(void) {
    if (!plan) return;
    finish();
    gt_map_each(&queues, abandon);
    plan = NULL;
}
