#include "values.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "hash.h"
#include "spool.h"

// A cache of fixed size keeps memory flat. The recorder drops the repeats that it lets through.
enum { CACHE_SLOTS = 1 << 16 };

typedef struct {
    XXH128_hash_t hash;
    int64_t number;
} slot;

static int64_t limit;
static struct {
    pthread_mutex_t lock;
    slot *cache;
    int64_t stored;
    _Atomic bool full;
} values = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void forget_parent(void) {
    memset(&values, 0, sizeof values);
    pthread_mutex_init(&values.lock, NULL);
}

void gt_values_start(int64_t bytes) {
    limit = bytes;
    pthread_atfork(NULL, NULL, forget_parent);
}

bool gt_values_full(void) { return values.full; }

static int64_t store_new(const void *bytes, int64_t size, XXH128_hash_t hash) {
    if (size > limit - values.stored) return -1;
    gt_value_record record = {hash.high64, hash.low64, gt_spool_append(GT_HEAP, bytes, size), size};
    if (record.offset < 0) return -1;
    values.stored += size;
    int64_t at = gt_spool_append(GT_VALUES, &record, sizeof record);
    return at < 0 ? -1 : at / (int64_t)sizeof record;
}

static int64_t store(const void *bytes, int64_t size) {
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    int64_t number = -1;
    pthread_mutex_lock(&values.lock);
    if (values.cache || (values.cache = calloc(CACHE_SLOTS, sizeof(slot)))) {
        slot *cached = &values.cache[hash.low64 % CACHE_SLOTS];
        number = XXH128_isEqual(cached->hash, hash) ? cached->number : store_new(bytes, size, hash);
        if (number >= 0) *cached = (slot){hash, number};
    }
    if (number < 0) values.full = true;
    pthread_mutex_unlock(&values.lock);
    return number;
}

static void gather(char *to, const char *from, const gt_operand *x, int64_t element) {
    for (int64_t member = 0; member < x->members; member++) {
        for (int64_t line = 0; line < x->lines; line++, to += x->run * element) {
            memcpy(to, from + (member * x->stride + line * x->ld) * element, x->run * element);
        }
    }
}

static int64_t count(const gt_operand *x) { return x->members * x->lines * x->run; }

static bool is_packed(const gt_operand *x) {
    return (x->lines == 1 || x->ld == x->run) &&
           (x->members == 1 || x->stride == x->lines * x->run);
}

// One copy of the operand's whole span beats many small ones, unless it is mostly padding.
static bool download(const gt_queue *queue, char *to, const gt_operand *x, int64_t element) {
    if (is_packed(x)) return gt_gpu_read(queue, to, x->data, count(x) * element);
    int64_t span = (x->members - 1) * x->stride + (x->lines - 1) * x->ld + x->run;
    if (x->stride >= 0 && span <= 4 * count(x) + (1 << 18)) {
        char *copy = malloc(span * element);
        bool ok = copy && gt_gpu_read(queue, copy, x->data, span * element);
        if (ok) gather(to, copy, x, element);
        free(copy);
        if (ok) return true;
    }
    bool by_member = x->members > 1;
    gt_operand part = *x;
    part.members = 1, part.stride = 0, part.lines = by_member ? x->lines : 1;
    for (int64_t i = 0; i < (by_member ? x->members : x->lines); i++) {
        part.data = (char *)x->data + i * (by_member ? x->stride : x->ld) * element;
        if (!download(queue, to + i * count(&part) * element, &part, element)) return false;
    }
    return true;
}

static int64_t capture(const gt_queue *queue, const gt_operand *x, int64_t element) {
    int64_t size = count(x) * element, number = -1;
    if (size > limit) return -1;
    if (!queue->gpu && is_packed(x)) return store(x->data, size);
    char *packed = malloc(size);
    if (!packed) return -1;
    if (!queue->gpu) gather(packed, x->data, x, element);
    if (!queue->gpu || download(queue, packed, x, element)) number = store(packed, size);
    free(packed);
    return number;
}

int64_t gt_value_capture(const gt_call *call, const gt_operand *operand) {
    int64_t element = gt_dtype_size(operand->type);
    if (!operand->used || !element) return -1;
    int64_t number = values.full ? -1 : capture(&call->queue, operand, element);
    if (number < 0) gt_spool_count_loss(GT_VALUES);
    return number;
}
