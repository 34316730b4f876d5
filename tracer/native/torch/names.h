// Gives each call of a PyTorch program the name of its module. docs/internals/modules.md says how.
#pragma once
#include <stdbool.h>

// Says whether names are wanted from now on. The first time that they are, PyTorch is hooked, or
// will be when it is loaded. That takes the loader's lock.
void gt_names_want(bool wanted);

// The name of the module for which this thread makes a call from `caller`, GT_UNKNOWN_MODULE, or
// null if it has none. It is kept for good.
const char *gt_module_name_here(const void *caller);
