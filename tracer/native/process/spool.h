// The spool: a few append-only files for each process, which the recorder turns into a trace.
//
// A file is a gt_stream_header_record and then `length` bytes. They are written through shared
// mappings, so they survive any end of the process, and no descriptor stays open for the program
// to close or reuse. `length` moves only after a whole item is in place.
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "abi.h"

typedef enum {
    GT_CALLS,
    GT_SITES,
    GT_VALUES,
    GT_HEAP,
    GT_TIMINGS,
    GT_NOTES,
    GT_LABELS,
    GT_PROCESS,
    GT_SKETCHES,
    GT_CELLS,
    GT_STREAMS
} gt_stream;

// The processes that share the folder may together append `heap_limit` bytes to GT_HEAP.
// `folder` must last until the spool is stopped, after which another may be started.
void gt_spool_start(const char *folder, int64_t heap_limit);
void gt_spool_stop(void);

// Returns where the bytes start in the stream, or -1 if there is no room, which counts as a loss.
int64_t gt_spool_append(gt_stream stream, const void *bytes, size_t size);

// Replaces bytes that were appended. Only values.c does, which tells the recorder of it.
bool gt_spool_overwrite(gt_stream stream, int64_t start, const void *bytes, size_t size);

void gt_spool_count_loss(gt_stream stream);
