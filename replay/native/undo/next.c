// Finds the functions that the wrappers hide. dlsym takes a lock and may allocate, which a signal
// handler or the child of a fork cannot afford, so all are looked up when the library loads.
#include "undo.h"

#include <dlfcn.h>

static const char *const names[] = {
    // Opening, with the most used first
    "open64", "open", "openat64", "openat", "__open64_2", "__openat64_2", "fopen64", "freopen64",
    "creat64", "truncate64", "__open_2", "__openat_2", "fopen", "freopen", "creat", "truncate",
    "posix_spawn_file_actions_addopen",
    // Temporary files
    "mkstemp64", "mkostemp64", "mkstemps64", "mkostemps64", "mkstemp", "mkostemp", "mkstemps",
    "mkostemps", "mkdtemp",
    // Names
    "mkdir", "mkdirat", "symlink", "symlinkat", "link", "linkat", "rename", "renameat", "renameat2",
    "unlink", "remove", "rmdir", "unlinkat",
    // Metadata
    "chmod", "lchmod", "fchmod", "fchmodat", "chown", "lchown", "fchown", "fchownat", "utimes",
    "lutimes", "futimes", "futimesat", "utime", "futimens", "utimensat"};

enum { COUNT = sizeof names / sizeof *names };

static void *symbols[COUNT];

__attribute__((constructor)) static void find_symbols(void) {
    for (int i = 0; i < COUNT; i++) symbols[i] = dlsym(RTLD_NEXT, names[i]);
}

void *next_symbol(const char *name) {
    for (int i = 0; i < COUNT; i++) {
        if (symbols[i] && strcmp(names[i], name) == 0) return symbols[i];
    }
    return dlsym(RTLD_NEXT, name);  // called from a constructor that runs before ours
}
