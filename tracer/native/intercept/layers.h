// What is being done with the process's calls: recording them, offering them to a hook, or both.
//
// The first layer comes from the environment. A Python program may put more on top of it, each with
// settings of its own (tracer/record/layers.py). The top layer's hook is the only one that is used.
// Calls go to the spool of the highest layer that has one.
#pragma once
#include "core/hook.h"

typedef struct {
    const gt_hook *hook;  // or null
    int depth;
    int recorder;  // the depth of the layer that records, or -1
    // Set in the re-runs of a trace that was recorded without the opt-in calls. They are hidden,
    // and the first one makes this file.
    const char *hides_opt_in;
} gt_layer;

// Whether this thread holds a layer for a call that is under way. One entry point may call another
// (cblas_sgemm calls sgemm_), and the executor calls several.
extern __thread bool gt_is_inside __attribute__((visibility("hidden")));

// Sets up the first layer, once.
void gt_layers_start(void);

// The top layer, which stays so until it is released. Null, with nothing to release, if calls are
// only to be passed on.
const gt_layer *gt_layer_hold(void);
void gt_layer_release(void);
