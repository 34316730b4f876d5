// Which symbols a library would be able to see without us.
#pragma once
#include <link.h>
#include <stdbool.h>

// Marks a wrapper that only stands in for another library's function. A program that tests for it,
// by a weak reference (weak.c) or by dlsym (dlsym.c), finds it only if it would have found that
// one.
#define GT_STAND_IN __attribute__((visibility("default"), section("gt_stand_ins")))

static inline bool gt_is_stand_in(const void *address) {
    extern const char __start_gt_stand_ins[] __attribute__((visibility("hidden")));
    extern const char __stop_gt_stand_ins[] __attribute__((visibility("hidden")));
    return (const char *)address >= __start_gt_stand_ins &&
           (const char *)address < __stop_gt_stand_ins;
}

// The address of a symbol that we export, or null. It calls nothing in libc, as sanitizers and
// allocators call dlsym before they have started.
const void *gt_our_export(const char *name);

// Whether a library that comes after us in the global scope defines `name`.
bool gt_is_global(const char *name);

// Whether `library` can see a definition of `name` in a local scope: among what some dlopen loaded
// together with it. True if one is loaded, and we cannot tell.
bool gt_is_local_to(const struct link_map *library, const char *name);
