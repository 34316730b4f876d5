// Finds functions in the libraries that the program has loaded, never in the interposer itself.
// A library in which one is found stays loaded, so the pointer stays good.
#pragma once

// Looks in the library that holds `address`, and in those it links to.
void *gt_symbol_near(const void *address, const char *name);

// Looks there first, and then in every loaded library.
void *gt_symbol_find(const void *address, const char *name);
