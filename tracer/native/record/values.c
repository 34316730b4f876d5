#include "values.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/hash.h"
#include "core/map.h"
#include "process/spool.h"
#include "reserved.h"

// A cache of fixed size keeps memory flat. The recorder drops the repeats that it lets through.
enum { CACHE_SLOTS = 1 << 16 };

typedef struct {
    XXH128_hash_t hash;
    int64_t number, offset, size;
} slot;

static int64_t limit;
static struct {
    pthread_mutex_t lock;
    slot *cache;
    gt_map *site_counts;  // of captured calls, up to GT_FIRST_CALLS
    gt_reserved reserved;
    int64_t stored;  // the length of the heap
    _Atomic bool full;
} values = {.lock = PTHREAD_MUTEX_INITIALIZER};
static __thread int rank;  // of this thread's call

static void forget_parent(void) {
    memset(&values, 0, sizeof values);
    pthread_mutex_init(&values.lock, NULL);
}

void gt_values_start(int64_t bytes) {
    static bool registered;
    limit = bytes;
    if (!registered) registered = !pthread_atfork(NULL, NULL, forget_parent);
}

void gt_values_stop(void) {
    if (values.site_counts) gt_map_clear(values.site_counts);
    free(values.site_counts), free(values.cache), free(values.reserved.extents);
    forget_parent();
}

static int next_rank(uint64_t site_id) {
    if (!values.site_counts && !(values.site_counts = calloc(1, sizeof(gt_map))))
        return GT_FIRST_CALLS;
    int *count = gt_map_get(values.site_counts, site_id);
    if (!count && (count = calloc(1, sizeof *count)))
        gt_map_add(values.site_counts, site_id, count);
    return count && *count < GT_FIRST_CALLS ? (*count)++ : GT_FIRST_CALLS;
}

void gt_values_begin(const gt_call *call, uint64_t site_id) {
    rank = GT_FIRST_CALLS;
    // Nothing is given up for a call whose output cannot be kept.
    if (!call->d.used || gt_operand_bytes(&call->d) > limit) return;
    pthread_mutex_lock(&values.lock);
    rank = next_rank(site_id);
    pthread_mutex_unlock(&values.lock);
}

bool gt_values_full(void) { return values.full && rank >= GT_FIRST_CALLS; }

static bool append(const char *bytes, int64_t size) {
    if (size > limit - values.stored || gt_spool_append(GT_HEAP, bytes, size) < 0) return false;
    values.stored += size;
    return true;
}

static void forget(int64_t offset, int64_t size) {
    gt_reserved_release(&values.reserved, offset, size);
    for (slot *each = values.cache; each < values.cache + CACHE_SLOTS; each++) {
        if (each->offset < offset + size && offset < each->offset + each->size) *each = (slot){0};
    }
}

// Writes a value over others, and lets the heap grow up to `end`. Returns its offset, or -1.
static int64_t overwrite(const char *bytes, int64_t size, int64_t end) {
    int64_t offset = gt_reserved_place(&values.reserved, end, size, rank);
    if (offset < 0 || offset >= values.stored) return -1;
    int64_t within = size < values.stored - offset ? size : values.stored - offset;
    if (within < size && !append(bytes + within, size - within)) return -1;
    // It is announced first, as the process may be killed at any point.
    gt_value_record announcement = {0, 0, offset, within};
    if (gt_spool_append(GT_VALUES, &announcement, sizeof announcement) < 0) return -1;
    forget(offset, within);
    return gt_spool_overwrite(GT_HEAP, offset, bytes, within) ? offset : -1;
}

static bool store_new(const void *bytes, int64_t size, XXH128_hash_t hash, slot *stored) {
    int64_t offset = values.stored;
    if (!append(bytes, size)) {
        values.full = true;
        offset = overwrite(bytes, size, limit);
        // Other processes, or the disk, may have left no room to grow.
        if (offset < 0) offset = overwrite(bytes, size, values.stored);
        if (offset < 0) return false;
    }
    gt_value_record record = {hash.high64, hash.low64, offset, size};
    int64_t at = gt_spool_append(GT_VALUES, &record, sizeof record);
    if (at >= 0) *stored = (slot){hash, at / (int64_t)sizeof record, offset, size};
    return at >= 0;
}

static int64_t store(const void *bytes, int64_t size) {
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    int64_t number = -1;
    pthread_mutex_lock(&values.lock);
    if (values.cache || (values.cache = calloc(CACHE_SLOTS, sizeof(slot)))) {
        slot *cached = &values.cache[hash.low64 % CACHE_SLOTS];
        if (XXH128_isEqual(cached->hash, hash) || store_new(bytes, size, hash, cached)) {
            number = cached->number;
            gt_reserve(&values.reserved, cached->offset, size, rank);
        }
    }
    if (number < 0) values.full = true;
    pthread_mutex_unlock(&values.lock);
    return number;
}

int64_t gt_value_capture(const gt_call *call, const gt_located *operand, gt_fill fill) {
    if (!operand->x.used || !gt_dtype_size(operand->x.type)) return -1;
    int64_t size = gt_operand_bytes(&operand->x);
    char *copy = NULL;
    bool has_room = !gt_values_full() && size <= limit;
    const char *bytes = has_room ? gt_operand_pack(call, operand, fill, &copy) : NULL;
    int64_t number = bytes ? store(bytes, size) : -1;
    free(copy);
    if (number < 0) gt_spool_count_loss(GT_VALUES);
    return number;
}
