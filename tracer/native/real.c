#include "real.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "map.h"
#include "symbols.h"

// Two BLAS in one process may export one name, so the answer depends on the caller. It is searched
// for as the dynamic linker does: in the global scope, then in the caller's own. A call through a
// pointer may need any other library.
void *gt_real_function_if_any(const char *symbol, const void *caller) {
    static gt_map known;
    static char absent;
    uint64_t key = (uintptr_t)caller ^ (uintptr_t)symbol * 0x9e3779b97f4a7c15u;
    void *real = gt_map_get(&known, key);
    if (!real) {
        int saved_errno = errno;
        if ((real = dlsym(RTLD_NEXT, symbol))) {
            gt_symbol_near(real, symbol);  // keeps its library loaded
        } else {
            real = gt_symbol_find(caller, symbol);
        }
        real = gt_map_add(&known, key, real ? real : &absent);
        errno = saved_errno;
    }
    return real == &absent ? NULL : real;
}

void *gt_real_function(const char *symbol, const void *caller) {
    void *real = gt_real_function_if_any(symbol, caller);
    if (real) return real;
    fprintf(stderr, "gemmtrace: the program called %s, which no loaded library has\n", symbol);
    _exit(127);
}
