#include "timer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/map.h"
#include "process/spool.h"

// Past this many outstanding calls in one context, calls go untimed.
enum { MAX_TIMERS = 8192 };

typedef struct {
    const gt_gpu *gpu;
    uint64_t context;
    pthread_mutex_t lock;
    gt_timer *spare, *oldest, *newest;
    int made;
} timer_pool;

struct gt_timer {
    timer_pool *pool;
    void *start, *stop;
    bool recorded;
    int64_t call;
    gt_timer *next;
};

static gt_map pools;
static _Atomic bool in_use;

static void forget_parent(void) {
    if (in_use) memset(&pools, 0, sizeof pools);
}

static timer_pool *pool_for(const gt_queue *queue) {
    timer_pool *pool = gt_map_get(&pools, queue->context);
    if (pool || !(pool = malloc(sizeof *pool))) return pool;
    *pool = (timer_pool){queue->gpu, queue->context, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!atomic_exchange(&in_use, true)) {
        pthread_atfork(NULL, NULL, forget_parent);
        atexit(gt_timer_finish);  // registered after the runtime's own, so it runs before that
    }
    return gt_map_add(&pools, queue->context, pool);
}

static void collect(timer_pool *pool, int64_t deadline_ns) {
    const gt_gpu *gpu = pool->gpu;
    pthread_mutex_lock(&pool->lock);
    for (gt_timer *timer; (timer = pool->oldest);) {
        if (timer->recorded && !gt_gpu_wait(gpu, timer->stop, deadline_ns)) break;
        float milliseconds;
        if (timer->recorded && timer->call >= 0 &&
            gt_gpu_ok(gpu, gpu->event_elapsed(&milliseconds, timer->start, timer->stop))) {
            gt_timing_record record = {timer->call, milliseconds * 1e6};
            gt_spool_append(GT_TIMINGS, &record, sizeof record);
        }
        pool->oldest = timer->next;
        timer->next = pool->spare;
        pool->spare = timer;
    }
    pthread_mutex_unlock(&pool->lock);
}

static gt_timer *take(timer_pool *pool) {
    const gt_gpu *gpu = pool->gpu;
    gt_timer *timer = pool->spare;
    if (timer) {
        pool->spare = timer->next;
        return timer;
    }
    if (pool->made == MAX_TIMERS || !(timer = calloc(1, sizeof *timer))) return NULL;
    pool->made++;
    timer->pool = pool;
    if (gt_gpu_ok(gpu, gpu->event_create(&timer->start, 0)) &&
        gt_gpu_ok(gpu, gpu->event_create(&timer->stop, 0))) {
        return timer;
    }
    free(timer);
    return NULL;
}

gt_timer *gt_timer_start(const gt_queue *queue) {
    timer_pool *pool = queue->gpu && !queue->capturing ? pool_for(queue) : NULL;
    if (!pool) return NULL;
    pthread_mutex_lock(&pool->lock);
    gt_timer *timer = take(pool);
    pthread_mutex_unlock(&pool->lock);
    if (timer)
        timer->recorded =
            gt_gpu_ok(queue->gpu, queue->gpu->event_record(timer->start, queue->stream));
    return timer;
}

void gt_timer_stop(gt_timer *timer, const gt_queue *queue) {
    if (timer)
        timer->recorded &=
            gt_gpu_ok(queue->gpu, queue->gpu->event_record(timer->stop, queue->stream));
}

void gt_timer_submit(gt_timer *timer, int64_t call) {
    if (!timer) return;
    timer_pool *pool = timer->pool;
    timer->call = call;
    timer->next = NULL;
    pthread_mutex_lock(&pool->lock);
    *(pool->oldest ? &pool->newest->next : &pool->oldest) = timer;
    pool->newest = timer;
    pthread_mutex_unlock(&pool->lock);
    collect(pool, 0);
}

// The events of any other context may have been destroyed with it.
static void finish_if_current(void *value) {
    timer_pool *pool = value;
    if (pool->oldest && gt_gpu_context(pool->gpu) == pool->context) {
        collect(pool, gt_now_ns() + GT_EXIT_WAIT_NS);
    }
}

void gt_timer_finish(void) { gt_map_each(&pools, finish_if_current); }

static void abandon_in(void *value) {
    const timer_pool *pool = value;
    for (gt_timer *timer = pool->oldest; timer; timer = timer->next) timer->call = -1;
}

void gt_timer_abandon(void) { gt_map_each(&pools, abandon_in); }
