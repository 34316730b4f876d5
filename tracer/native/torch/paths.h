// Finds a module's name, by searching the modules that called it for the path that leads to it.
#pragma once
#include "running.h"

typedef struct {
    const char *name;  // kept for good; empty for a model itself
    int count;
    gt_seen seen[];  // the name holds for as long as these do
} gt_path;

// A new path for the last of some modules, each of which was called by the one before it. A
// checkpoint's recomputation starts at `resumed`, if that is not 0. Null if it cannot be read now.
gt_path *gt_path_of(const gt_py_layout *py, const gt_module *modules, int count, int resumed);
