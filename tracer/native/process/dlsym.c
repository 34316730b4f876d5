// Makes dlsym fail, as it would without us, where it would find a stand-in for nothing.
//
// RTLD_NEXT and RTLD_DEFAULT depend on who calls, which dlsym tells by its return address. So every
// other look-up is passed on by a tail call, and CMakeLists.txt makes sure that it is one.
#include <dlfcn.h>
#include <stddef.h>

#include "abi.h"
#include "attach.h"
#include "core/libraries.h"
#include "scope.h"
#include "weak.h"

#if defined(__x86_64__) && defined(__LP64__)
#define OLDEST_VERSION "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define OLDEST_VERSION "GLIBC_2.17"
#endif

#ifdef OLDEST_VERSION

typedef void *look_up(void *handle, const char *name);

static bool has_started;

__attribute__((constructor)) static void start(void) { has_started = true; }

// libc's, or that of another library that wraps it.
__attribute__((noinline)) static look_up *next_dlsym(void) {
    static look_up *_Atomic next;
    if (!next) next = ((look_up *)dlvsym(RTLD_NEXT, "dlsym", OLDEST_VERSION))(RTLD_NEXT, "dlsym");
    return next;
}

static const void *stand_in_named(const char *name) {
    const void *address = gt_our_export(name);
    return gt_is_stand_in(address) ? address : NULL;
}

// Only the program and what is preloaded before us come before us.
static bool is_next_after(const struct link_map *caller, const void *stand_in, const char *name) {
    const struct link_map *library = gt_module_of(stand_in, &(Dl_info){0})->l_prev;
    while (library && library != caller && !gt_exported(library, name)) library = library->l_prev;
    return library && library == caller;
}

__attribute__((noinline)) static bool finds_only_us(void *handle, const char *name,
                                                    const void *return_address) {
    const void *stand_in = stand_in_named(name);
    if (!stand_in) return false;
    if (handle != RTLD_NEXT && next_dlsym()(handle, name) != stand_in) return false;
    const struct link_map *caller = gt_module_of(return_address, &(Dl_info){0});
    if (handle == RTLD_NEXT && !is_next_after(caller, stand_in, name)) return false;
    return !gt_is_global(name) && !(handle == RTLD_DEFAULT && gt_is_local_to(caller, name));
}

// A real look-up, so that dlerror has the loader's own message. It must return to us.
__attribute__((noinline)) static void *look_up_after_us(const char *name) {
    void *volatile found = next_dlsym()(RTLD_NEXT, name);
    return found;
}

GT_EXPORT void *dlsym(void *restrict handle, const char *restrict name) {
    // If we were loaded late, no look-up finds us.
    if (gt_attach_to_new_libraries()) return next_dlsym()(handle, name);
    // A plug-in is about to be used, and its start-up code may not have called us.
    if (has_started && handle != RTLD_DEFAULT && handle != RTLD_NEXT) gt_unbind_weak_references();
    if (finds_only_us(handle, name, __builtin_return_address(0))) return look_up_after_us(name);
    return next_dlsym()(handle, name);
}

#endif
