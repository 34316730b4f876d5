#include "real.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/hash.h"
#include "core/keep.h"
#include "core/map.h"
#include "core/symbols.h"
#include "unloads.h"

// Two BLAS in one process may export one name, so the answer depends on the caller. It is searched
// for as the dynamic linker does: in the global scope, then in the caller's own. A call through a
// pointer may need any other library.
static void *search(const char *symbol, const void *caller) {
    void *global = gt_symbol_global(RTLD_NEXT, symbol);
    if (!global) return gt_symbol_find(caller, symbol);
    // The linker passes over another version than the caller was linked to. Each major release of
    // cuBLAS has its own, and a handle of one means nothing to the next.
    const char *offered = gt_symbol_version(global);
    void *own = offered ? gt_symbol_near(caller, symbol) : NULL;
    const char *wanted = own ? gt_symbol_version(own) : NULL;
    return wanted && strcmp(wanted, offered) ? own : global;
}

// The linker binds a name once for each module, whatever joins the global scope later.
static gt_map bindings;

static uint64_t binding_key(const struct link_map *module, const char *symbol) {
    return XXH3_64bits_withSeed(module->l_name, strlen(module->l_name),
                                XXH3_64bits(symbol, strlen(symbol)));
}

void gt_real_note(const struct link_map *module, const char *symbol, const void *real) {
    gt_keep_library(real);
    gt_map_add(&bindings, binding_key(module, symbol), (void *)real);
}

static void *bound_in_module(const char *symbol, const void *caller) {
    const struct link_map *module = gt_module_of(caller, &(Dl_info){0});
    if (!module) return search(symbol, caller);
    uint64_t key = binding_key(module, symbol);
    void *real = gt_map_get(&bindings, key);
    return real || !(real = search(symbol, caller)) ? real : gt_map_add(&bindings, key, real);
}

void *gt_real_function_if_any(const char *symbol, const void *caller) {
    static gt_map known;
    static char absent;
    uint64_t key = (uintptr_t)caller ^ ((uintptr_t)symbol ^ gt_era() << 32) * 0x9e3779b97f4a7c15u;
    void *real = gt_map_get(&known, key);
    if (!real) {
        int saved_errno = errno;
        real = bound_in_module(symbol, caller);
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
