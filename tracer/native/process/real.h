// Finds the function that a caller would have got without us. `symbol` must have static storage.
#pragma once
#include <link.h>

// Says which function the loader has bound a library's calls to.
void gt_real_note(const struct link_map *module, const char *symbol, const void *real);

// Null if there is none.
void *gt_real_function_if_any(const char *symbol, const void *caller);

// If there is none, the program ends as the dynamic linker would have ended it.
void *gt_real_function(const char *symbol, const void *caller);
