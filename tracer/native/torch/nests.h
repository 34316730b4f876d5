// A nest is the modules that are running at one moment, each inside the one before. Noting one is
// cheap enough for every autograd node. Its name is looked for only when a GEMM needs it.
#pragma once
#include "running.h"

// A hash of the modules' addresses, or one of these.
typedef uint64_t gt_nest;
enum { GT_UNKNOWN_NEST, GT_EMPTY_NEST };

// The nest of some modules, innermost first. If they run again for a checkpoint, `outer` is the
// nest of the node that asked for that. Otherwise it is empty.
gt_nest gt_nest_of(const gt_module *modules, int count, gt_nest outer);

// The name of its innermost module, GT_UNKNOWN_MODULE, or null if it has none. `is_running` has the
// name checked, as the program may have changed or replaced its model since the last time.
const char *gt_nest_name(const gt_py_layout *py, gt_nest nest, bool is_running);
