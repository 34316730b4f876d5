// Finds functions in the libraries that the program has loaded, never in the interposer itself.
// The library that defines one stays loaded, so the pointer stays good.
#pragma once
#include <dlfcn.h>
#include <link.h>

// The program or library that holds `address`, or null.
struct link_map *gt_module_of(const void *address, Dl_info *info);

// Looks in the library that holds `address`, and in those it links to.
void *gt_symbol_near(const void *address, const char *name);

// Looks there first, and then in every loaded library.
void *gt_symbol_find(const void *address, const char *name);

// Keeps the library of a function that was found in another way. `function` may be null.
void gt_symbol_keep(const void *function);

// The version that its library gives an exported function, or null if it has none.
const char *gt_symbol_version(const void *function);
