#include "timings.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "core/hash.h"

typedef struct {
    int64_t m, n, k, batch, products;
} shape;

// A square that is twice as large is one step away along each of the first three axes. The batch
// matters little beyond the outputs that it adds.
static void locate(shape s, float at[GT_AXES]) {
    float m = log2f(s.m ?: 1), n = log2f(s.n ?: 1), batch = log2f(s.batch ?: 1);
    at[0] = m < n ? m : n;
    at[1] = (m + n + batch) / 2;
    at[2] = log2f(s.k ?: 1);
    at[3] = batch / 4;
    at[4] = 2 * log2f(s.products ?: 1);
}

static void read_timing(gt_reader *in, gt_timing *timing) {
    int64_t sizes[sizeof(shape) / sizeof(int64_t)];
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) sizes[i] = gt_read_number(in);
    locate((shape){sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]}, timing->at);
    int64_t ratio = gt_read_number(in);
    timing->ratio = ratio ? (float)ratio / GT_LIMIT_RATIO_UNIT : NAN;
    timing->loses = gt_read_number(in);
}

void gt_timings_read(gt_reader *in, gt_timings *timings) {
    timings->series = gt_read_list(in, &timings->count, sizeof(gt_series));
    for (gt_series *s = timings->series; s < timings->series + timings->count; s++) {
        s->key.way = gt_read_number(in);
        s->key.type = gt_read_number(in);
        s->key.format = gt_read_number(in);
        s->key.is_residues = gt_read_number(in);
        s->timings = gt_read_list(in, &s->count, sizeof(gt_timing));
        for (int64_t i = 0; i < s->count; i++) read_timing(in, &s->timings[i]);
    }
}

// A search's answer, in one word so that threads can share it with no lock.
typedef struct {
    uint32_t check;  // more bits of the question's hash than its slot stands for
    uint16_t index, sixteenths;
} answer;

// Of equally near times the last wins, which may be one that a sweep has added.
static answer search(const gt_series *series, shape s, uint32_t check) {
    float at[GT_AXES], least = INFINITY;
    locate(s, at);
    int best = 0;
    for (int i = 0; i < series->count; i++) {
        float square = 0;
        for (int axis = 0; axis < GT_AXES; axis++) {
            float step = at[axis] - series->timings[i].at[axis];
            square += step * step;
        }
        if (square <= least) least = square, best = i;
    }
    return (answer){check, best, 16 * sqrtf(least)};
}

gt_nearest gt_nearest_timing(const gt_timings *timings, gt_series_key key, const gt_call *call,
                             int products) {
    enum { SLOTS = 4096 };
    static _Atomic answer known[SLOTS];
    if (!timings->count) return (gt_nearest){.ratio = 1};
    const gt_series *series = timings->series, *end = series + timings->count;
    while (series < end && memcmp(&series->key, &key, sizeof key)) series++;
    if (series == end) return (gt_nearest){.ratio = NAN};
    shape s = {call->m, call->n, call->k, call->batch, products};
    uint64_t hash = XXH3_64bits_withSeed(&s, sizeof s, (uintptr_t)series);
    uint32_t check = hash >> 32 | 1;
    _Atomic answer *slot = &known[hash % SLOTS];
    answer found = atomic_load_explicit(slot, memory_order_relaxed);
    if (found.check != check || found.index >= series->count)
        atomic_store_explicit(slot, found = search(series, s, check), memory_order_relaxed);
    const gt_timing *timing = &series->timings[found.index];
    return (gt_nearest){timing->ratio, found.sixteenths / 16.0f, timing->loses};
}
