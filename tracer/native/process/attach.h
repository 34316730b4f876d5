// Interposes in a process that has loaded us with dlopen, and so has not bound its calls to us.
//
// Each slot that holds a function that we wrap is given our wrapper, for good. The wrapper then
// calls the function that the slot held.
#pragma once
#include <stdbool.h>

// Does so in the libraries that are new. False, with nothing done, if we were preloaded.
bool gt_attach_to_new_libraries(void);
