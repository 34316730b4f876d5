// Takes labels from ROCTx ranges, and passes the ranges on to the program's own ROCTx.
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

#include "abi.h"
#include "labels.h"
#include "map.h"
#include "symbols.h"

// One ROCTx library may forward to another.
static __thread bool inside;

// Null if there is none: a program may call these only because it found that we define them.
static void *real_function(gt_map *known, const char *symbol, const void *caller) {
    static char absent;
    void *real = gt_map_get(known, (uintptr_t)caller);
    if (!real) {
        int saved_errno = errno;
        if ((real = dlsym(RTLD_NEXT, symbol))) {
            gt_symbol_near(real, symbol);  // keeps its library loaded
        } else {
            real = gt_symbol_find(caller, symbol);
        }
        real = gt_map_add(known, (uintptr_t)caller, real ? real : &absent);
        errno = saved_errno;
    }
    return real == &absent ? NULL : real;
}

GT_EXPORT int roctxRangePushA(const char *name) {
    static gt_map known;
    int (*real)(const char *) = real_function(&known, __func__, __builtin_return_address(0));
    bool nested = inside;
    if (!nested) gt_range_push(GT_RANGE_ROCTX, name);
    inside = true;
    int level = real ? real(name) : 0;
    inside = nested;
    return level;
}

GT_EXPORT int roctxRangePop(void) {
    static gt_map known;
    int (*real)(void) = real_function(&known, __func__, __builtin_return_address(0));
    bool nested = inside;
    if (!nested) gt_range_pop(GT_RANGE_ROCTX);
    inside = true;
    int level = real ? real() : 0;
    inside = nested;
    return level;
}
