#include "symbols.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

static void *symbol_in(const char *library, const char *name) {
    // The program's own scope, which has no name, starts with the interposer.
    void *handle = *library ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *found = handle && !dlsym(handle, "gemmtrace_interposer") ? dlsym(handle, name) : NULL;
    if (handle && !found) dlclose(handle);
    dlerror();  // or the program would take our failed look-up for its own
    return found;
}

void *gt_symbol_near(const void *address, const char *name) {
    Dl_info info;
    struct link_map *module;
    if (!dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP)) return NULL;
    return symbol_in(module->l_name, name);
}

typedef struct {
    int skip;
    char *name;
} nth_library;

static int copy_name(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    nth_library *nth = data;
    if (nth->skip--) return 0;
    nth->name = strdup(info->dlpi_name);
    return 1;
}

void *gt_symbol_find(const void *address, const char *name) {
    void *found = gt_symbol_near(address, name);
    // One library at a time, as dlopen inside dl_iterate_phdr can deadlock.
    for (int i = 0; !found; i++) {
        nth_library nth = {.skip = i};
        dl_iterate_phdr(copy_name, &nth);
        if (!nth.name) break;
        found = symbol_in(nth.name, name);
        free(nth.name);
    }
    return found;
}
