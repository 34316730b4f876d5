// How the interposer offers each call to an executor: the library that GEMMTRACE_EXECUTOR names.
#pragma once
#include "call.h"

enum { GT_RUN_NATIVELY = -1 };

typedef struct {
    uint64_t id;
    const char *file;  // of the source frame if that is Python's, else null
    int line;
    const char *label;    // of this one call, or null
    uint64_t offsets_id;  // without the machine code, as older traces and plans name it
} gt_site;

typedef struct {
    // Walking the stack costs microseconds, so `site` is null unless this is set or we record.
    bool needs_sites;
    // Optional. Whether an outlined call is to run natively at once, which saves the microsecond
    // that asking about its stream takes. Not called while recording, or if sites are needed.
    bool (*declines)(const gt_call *call);
    // Returns the call's status if it has done the work, else GT_RUN_NATIVELY.
    int (*execute)(const gt_call *call, const gt_site *site, int64_t occurrence,
                   gt_note_record *note);
    // Completes the note, for which it may wait for the device. Called only while recording.
    void (*settle)(const gt_call *call, gt_note_record *note);
} gt_hook;

// The executor exports this as `gemmtrace_hook`. It returns null if it cannot work.
typedef const gt_hook *gt_hook_opener(_Atomic unsigned *gpu_resets);
