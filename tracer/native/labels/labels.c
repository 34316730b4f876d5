#include "labels.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "core/hash.h"
#include "process/spool.h"

#define CUT "…"

// With room for the mark of a cut, and a backward step's name.
enum { LABEL_BYTES = GT_MAX_LABEL + 128 };

typedef struct {
    int depth, length;
    struct {
        uint16_t kind, length;
    } open[GT_MAX_RANGES];
    int64_t dropped[GT_RANGE_KINDS];  // ranges inside those, for which there was no room
    char text[GT_MAX_LABEL];          // each name with a slash after it
    char label[LABEL_BYTES];
} thread_ranges;

static __thread thread_ranges ranges;

static bool is_cut(const thread_ranges *r) {
    int64_t dropped = 0;
    for (int kind = 0; kind < GT_RANGE_KINDS; kind++) dropped += r->dropped[kind];
    return dropped;
}

// PyTorch's emit_nvtx appends counters that would make every call's label different.
static size_t name_length(const char *name) {
    static const char *const counters[] = {", seq = ", ", op_id = ", ", sizes = "};
    for (const char *comma = name; (comma = strchr(comma, ',')); comma++) {
        for (size_t i = 0; i < sizeof counters / sizeof *counters; i++) {
            if (!strncmp(comma, counters[i], strlen(counters[i]))) return comma - name;
        }
    }
    return strlen(name);
}

void gt_range_push(gt_range_kind kind, const char *name) {
    thread_ranges *r = &ranges;
    size_t length = name ? name_length(name) : 0;
    if (is_cut(r) || r->depth == GT_MAX_RANGES || r->length + length >= GT_MAX_LABEL) {
        r->dropped[kind]++;
        return;
    }
    if (length) {
        memcpy(r->text + r->length, name, length);
        r->text[r->length + length++] = '/';
    }
    r->open[r->depth].kind = kind;
    r->open[r->depth++].length = length;
    r->length += length;
}

void gt_range_pop(gt_range_kind kind) {
    thread_ranges *r = &ranges;
    if (r->dropped[kind]) {
        r->dropped[kind]--;
        return;
    }
    int i = r->depth - 1, end = r->length;
    while (i >= 0 && r->open[i].kind != kind) end -= r->open[i--].length;
    if (i < 0) return;
    int length = r->open[i].length;
    memmove(r->text + end - length, r->text + end, r->length - end);
    memmove(r->open + i, r->open + i + 1, (--r->depth - i) * sizeof *r->open);
    r->length -= length;
}

GT_EXPORT void gemmtrace_push(const char *name) { gt_range_push(GT_RANGE_REGION, name); }
GT_EXPORT void gemmtrace_pop(void) { gt_range_pop(GT_RANGE_REGION); }

const char *gt_label_here(const char *last) {
    thread_ranges *r = &ranges;
    char *text = r->label, *end = mempcpy(text, r->text, r->length);
    if (is_cut(r)) end = stpcpy(end, CUT "/");
    if (last) {
        end = mempcpy(end, last, strnlen(last, text + sizeof r->label - end - 1));
        *end++ = '/';
    }
    if (end == text) return NULL;
    end[-1] = '\0';
    return text;
}

// The labels that were written lately. The table has a fixed size, so memory is flat: a label that
// has lost its slot is written again, and the recorder merges the copies.
enum { SLOTS = 4096 };
static struct {
    pthread_mutex_t lock;
    int64_t overflow;  // where the label stands that replaces new ones once the stream is full
    struct {
        uint64_t hash;
        int64_t at;
    } slots[SLOTS];
} written = {.lock = PTHREAD_MUTEX_INITIALIZER};

void gt_labels_forget_spool(void) {
    memset(&written, 0, sizeof written);
    pthread_mutex_init(&written.lock, NULL);
}

// A call's record has 32 bits for the place.
static int64_t append(const char *text, size_t size) {
    if (written.overflow) return written.overflow;
    int64_t at = gt_spool_append(GT_LABELS, text, size);
    if (at > INT32_MAX - 2 * LABEL_BYTES) {
        written.overflow = gt_spool_append(GT_LABELS, CUT, sizeof CUT);
    }
    return at;
}

int64_t gt_label_spool(const char *label) {
    static _Atomic bool registered;
    if (!label) return -1;
    if (!registered && !atomic_exchange(&registered, true))
        pthread_atfork(NULL, NULL, gt_labels_forget_spool);
    size_t size = strlen(label) + 1;
    uint64_t hash = XXH3_64bits(label, size), slot = hash % SLOTS;
    pthread_mutex_lock(&written.lock);
    if (written.slots[slot].hash != hash || written.slots[slot].at < 0) {
        written.slots[slot].hash = hash;
        written.slots[slot].at = append(label, size);
    }
    int64_t at = written.slots[slot].at;
    pthread_mutex_unlock(&written.lock);
    return at;
}
