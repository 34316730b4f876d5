// How the interposer offers each call to an executor: the library that GEMMTRACE_EXECUTOR names.
#pragma once
#include "call.h"
#include "globs.h"
#include "settings.h"

enum { GT_RUN_NATIVELY = -1 };

// Three hashes of a stack, each stricter than the last (fingerprints/marks.h), or zeros.
typedef struct {
    uint64_t text, copy, exact;
} gt_fingerprint;

// A frame of a site's stack.
typedef struct {
    const char *function;
    const char *path;  // of a Python file, or of a library or program
    bool is_native;
} gt_caller;

typedef struct {
    uint64_t id;
    const char *file;  // of the source frame if that is Python's, else null
    int line;
    const char *label;  // of this one call, or null
    // As older traces and plans name it: without the machine code, or with torch.compile's frames.
    uint64_t former_id;
    int64_t former_occurrence;  // of this call under that id, or -1 if it is the same
    gt_fingerprint fingerprint;
    // Those of the stack's inner parts that a callable could have had, shortest first, then zeros.
    const gt_fingerprint *inner;
    const char *module;  // the name of this call's PyTorch module, GT_UNKNOWN_MODULE, or null
    const gt_caller *callers;
    int depth;
} gt_site;

// Appends to a stream of the spool. Returns where the bytes start in it, or -1.
typedef enum { GT_APPEND_SKETCH, GT_APPEND_CELLS } gt_appendix;
typedef int64_t gt_append(gt_appendix stream, const void *bytes, size_t size);

// Measures the calls that are recorded, where their data are. Nothing here waits for a stream.
typedef struct gt_sketch gt_sketch;
typedef struct {
    gt_sketch *(*begin)(const gt_call *call);  // before the call; null if it will not be measured
    // After it. Returns whether the sketch will bring the count that `settle` would wait for.
    bool (*end)(gt_sketch *sketch, const gt_call *call, int status);
    void (*submit)(gt_sketch *sketch, int64_t call, gt_append *append);  // once it has a number
    void (*finish)(void);  // waits a little for the sketches that are under way
} gt_sketcher;

// How much of a call is known: its sizes and A's type alone, or all that gt_call_outline gives.
typedef enum { GT_SIZED, GT_OUTLINED } gt_stage;

typedef struct gt_hook {
    // Walking the stack costs microseconds, so `site` is null unless this is set or we record.
    bool needs_sites;
    bool needs_modules;  // likewise for the site's `module`
    // Optional. Whether a call is to run natively at once, which saves the microsecond
    // that asking about its stream or its descriptors takes. Not called while recording, or if
    // sites are needed.
    bool (*declines)(gt_call *call, gt_stage stage);
    // Returns the call's status if it has done the work, else GT_RUN_NATIVELY.
    int (*execute)(const gt_call *call, const gt_site *site, int64_t occurrence,
                   gt_note_record *note);
    // Completes the note, for which it may wait for the device. Called only while recording.
    void (*settle)(const gt_call *call, gt_note_record *note);
    const gt_sketcher *sketcher;  // or null
    // Optional. An executor serves one of its hooks at a time, from `resume` to `suspend`, and no
    // call is under way at either. With `settle`, it first waits for the GPU's counts and sketches.
    void (*resume)(const struct gt_hook *hook);
    void (*suspend)(bool settle);
} gt_hook;

// The executor exports this as `gemmtrace_hook`. It returns null if it cannot work.
typedef const gt_hook *gt_hook_opener(_Atomic unsigned *gpu_resets, gt_settings settings);
