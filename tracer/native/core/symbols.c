#include "symbols.h"

#include <stdlib.h>
#include <string.h>

struct link_map *gt_module_of(const void *address, Dl_info *info) {
    struct link_map *module;
    return address && dladdr1(address, info, (void **)&module, RTLD_DL_LINKMAP) ? module : NULL;
}

// Null for the program itself, which has no name, and whose scope starts with the interposer.
static void *open_loaded(const char *library) {
    return *library ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void gt_symbol_keep(const void *function) {
    const struct link_map *module = gt_module_of(function, &(Dl_info){0});
    if (module && !open_loaded(module->l_name)) dlerror();
}

// The library that is asked may be a plug-in, which the program must stay free to unload.
static void *symbol_in(const char *library, const char *name) {
    void *handle = open_loaded(library);
    void *found = handle && !dlsym(handle, "gemmtrace_interposer") ? dlsym(handle, name) : NULL;
    gt_symbol_keep(found);
    if (handle) dlclose(handle);
    dlerror();  // or the program would take our failed look-up for its own
    return found;
}

void *gt_symbol_near(const void *address, const char *name) {
    const struct link_map *module = gt_module_of(address, &(Dl_info){0});
    return module ? symbol_in(module->l_name, name) : NULL;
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

// The loader adds the module's address to some of these entries, and not on every processor.
static const void *dynamic_table(const struct link_map *module, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = module->l_ld; entry->d_tag != DT_NULL; entry++) {
        uintptr_t at = entry->d_un.d_ptr;
        if (entry->d_tag == tag) return (void *)(at < module->l_addr ? module->l_addr + at : at);
    }
    return NULL;
}

const char *gt_symbol_version(const void *function) {
    enum { HIDDEN = 0x8000 };
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    const struct link_map *module = gt_module_of(function, &info);
    if (!module || !dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
        return NULL;
    const ElfW(Sym) *symbols = dynamic_table(module, DT_SYMTAB);
    const ElfW(Versym) *indices = dynamic_table(module, DT_VERSYM);
    const char *names = dynamic_table(module, DT_STRTAB), *at = dynamic_table(module, DT_VERDEF);
    int index = indices ? indices[symbol - symbols] & ~HIDDEN : VER_NDX_GLOBAL;
    while (at && index > VER_NDX_GLOBAL) {
        const ElfW(Verdef) *version = (const void *)at;
        const ElfW(Verdaux) *name = (const void *)(at + version->vd_aux);
        if (version->vd_ndx == index) return names + name->vda_name;
        at = version->vd_next ? at + version->vd_next : NULL;
    }
    return NULL;
}
