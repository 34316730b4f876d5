// What the executor keeps in each GPU context: its kernels, scratch and guard counters.
#pragma once
#include <pthread.h>

#include "common/plan.h"

typedef struct gt_scratch gt_scratch;

enum { GT_COUNTERS = 512, GT_MAX_PATHS = 16, GT_MAX_KERNELS = 12 };

typedef struct {
    const gt_gpu *gpu;
    uint64_t id;
    // Held while a call's work is queued, so that two threads on one stream do not interleave.
    pthread_mutex_t lock;
    bool tried;
    const gt_image *_Atomic image;  // null if none could be loaded
    void *kernels[GT_MAX_PATHS][GT_MAX_KERNELS];
    void *module, *sketch_kernels[GT_MAX_KERNELS];
    gt_scratch *scratch, *graph_scratch, *borrowed;
    size_t scratch_bytes, scratch_cap;
    const gt_blas *blas;  // for calls to an Lt library
    bool sought_blas;
    unsigned long long *counters;  // on the device; threads have one each, in turn
    unsigned long long seen[GT_COUNTERS];
    uint64_t turn;  // in which the counters were last cleared
} gt_context;

// The queue's context, locked, with its kernels loaded if that is possible. Null without memory.
// Plans that share their images share their contexts.
gt_context *gt_context_lock(const gt_plan *plan, const gt_queue *queue);

// The image that a context has loaded for this plan, or null. It takes no lock.
const gt_image *gt_context_image(const gt_plan *plan, uint64_t id);

// The calling thread's index into `counters`.
int gt_counter_index(void);

// Tallies whether a fused kernel multiplied a call's slices, or the vendor's library.
void gt_context_count_path(bool fused);

// Starts the guard's counts anew, for a tally that may be null.
void gt_contexts_report_to(gt_tally_record *tally);

// Waits for those counts, and adds them to it. That also happens when the program ends.
void gt_contexts_report(void);
