#include "symbols.h"

#include <stdatomic.h>
#include <stddef.h>

#include "keep.h"

enum { HIDDEN = 0x8000 };  // marks a version that is not the default

typedef struct {
    const char *name;
    // A search of a library's scope starts at it, and one of the global scope after it.
    const struct link_map *origin;
    bool anywhere;  // whether a library outside the scope will do
    bool in_doubt;
    void *found;
} search;

// Returns whether this library ends the search.
static bool look_in(const struct link_map *library, search *s) {
    const ElfW(Sym) *symbol = gt_definition(library, s->name);
    if (!symbol || gt_definition(library, "gemmtrace_interposer")) return false;
    const ElfW(Sym) *symbols = gt_dynamic_table(library, DT_SYMTAB);
    const ElfW(Versym) *versions = gt_dynamic_table(library, DT_VERSYM);
    s->found = (void *)(library->l_addr + symbol->st_value);
    s->in_doubt = ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ||
                  (versions && versions[symbol - symbols] & HIDDEN);
    return true;
}

// glibc's r_scope_elem. Another thread's dlopen may replace the array at any time.
typedef struct {
    const struct link_map **_Atomic libraries;
    _Atomic unsigned count;
} scope;

// No public table says which libraries are global. Null if glibc's own is not laid out as we know.
static const scope *global_scope(const struct link_map *program) {
    const struct {
        const struct link_map *program;
        unsigned library_count;
        const scope *global;  // a private member of the program's link_map
    } *loader = NULL;
    for (const struct link_map *l = program; l && !loader; l = l->l_next)
        loader = gt_exported(l, "_rtld_global");
    bool is_known = loader && loader->program == program &&
                    (uintptr_t)loader->global - (uintptr_t)program < 4096;
    return is_known ? loader->global : NULL;
}

static const struct link_map *member(const scope *global, unsigned index) {
    for (;;) {
        const struct link_map **libraries = global->libraries, *library = libraries[index];
        atomic_thread_fence(memory_order_acquire);
        if (libraries == global->libraries) return library;
    }
}

static void search_global(const struct link_map *program, void *data) {
    search *s = data;
    const scope *global = global_scope(program);
    if ((s->in_doubt = !global || member(global, 0) != program)) return;
    unsigned next = 0;  // all of it follows a library that is not in it
    for (unsigned i = 0; s->origin && !next && i < global->count; i++) {
        if (member(global, i) == s->origin) next = i + 1;
    }
    while (next < global->count && !look_in(member(global, next), s)) next++;
}

void *gt_symbol_global(void *handle, const char *name) {
    search s = {.name = name};
    if (handle == RTLD_NEXT) s.origin = gt_module_of(search_global, &(Dl_info){0});
    gt_read_libraries(search_global, &s);
    if (s.in_doubt && !(s.found = dlsym(handle, name))) dlerror();
    gt_keep_library(s.found);
    return s.found;
}

// Breadth first, as the loader orders a scope. Returns whether the search has ended.
static bool look_in_scope(const struct link_map *program, size_t library_count, search *s) {
    const struct link_map *queue[library_count + 1];
    queue[0] = s->origin;
    for (size_t at = 0, end = 1; at < end; at++) {
        const struct link_map *library = queue[at];
        // Null stands for a library that was first loaded under another name.
        if (!library || gt_dynamic_value(library, DT_FILTER) ||
            gt_dynamic_value(library, DT_AUXILIARY))
            return s->in_doubt = true;
        if (look_in(library, s)) return true;
        const char *names = gt_dynamic_table(library, DT_STRTAB);
        for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag; entry++) {
            if (entry->d_tag != DT_NEEDED) continue;
            const struct link_map *needed = program;
            while (needed && !gt_is_named(needed, names + entry->d_un.d_val))
                needed = needed->l_next;
            size_t i = 0;
            while (i < end && queue[i] != needed) i++;
            if (i == end) queue[end++] = needed;
        }
    }
    return false;
}

// The program is left out: it has only the global scope.
static void search_local(const struct link_map *program, void *data) {
    search *s = data, first = *s, other = *s;
    size_t library_count = 1, definers = 0;
    for (const struct link_map *l = program->l_next; l; l = l->l_next, library_count++)
        definers += look_in(l, definers ? &other : &first);
    bool scope_matters = s->origin && s->origin != program && definers > (s->anywhere ? 1 : 0);
    if (scope_matters && look_in_scope(program, library_count, s)) return;
    if (s->anywhere) *s = first;
}

// The library that is asked may be a plug-in, which the program must stay free to unload.
static void *ask_loader(const char *library, const char *name) {
    void *handle = *library ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *found = handle && !dlsym(handle, "gemmtrace_interposer") ? dlsym(handle, name) : NULL;
    gt_keep_library(found);
    if (handle) dlclose(handle);
    dlerror();  // or the program would take our failed look-up for its own
    return found;
}

static const struct link_map *nth(const struct link_map *library, int n) {
    while (library && n--) library = library->l_next;
    return library;
}

// By number, as any dlclose may remove a library that the program had closed long before.
static void settle_doubt(const struct link_map *program, void *data) {
    search *s = data;
    s->found = s->origin ? ask_loader(s->origin->l_name, s->name) : NULL;
    for (int i = 0; s->anywhere && !s->found && nth(program, i); i++)
        s->found = ask_loader(nth(program, i)->l_name, s->name);
}

static void *find_from(const void *address, const char *name, bool anywhere) {
    search s = {.name = name, .origin = gt_module_of(address, &(Dl_info){0}), .anywhere = anywhere};
    gt_read_libraries(search_local, &s);
    if (s.in_doubt) gt_with_libraries(settle_doubt, &s);
    gt_keep_library(s.found);
    return s.found;
}

void *gt_symbol_near(const void *address, const char *name) {
    return find_from(address, name, false);
}

void *gt_symbol_find(const void *address, const char *name) {
    return find_from(address, name, true);
}

const char *gt_symbol_version(const void *function) {
    const struct link_map *module = gt_module_of(function, &(Dl_info){0});
    const ElfW(Sym) *symbol = module ? gt_symbol_at(module, function) : NULL;
    if (!symbol) return NULL;
    const ElfW(Sym) *symbols = gt_dynamic_table(module, DT_SYMTAB);
    const ElfW(Versym) *indices = gt_dynamic_table(module, DT_VERSYM);
    const char *names = gt_dynamic_table(module, DT_STRTAB),
               *at = gt_dynamic_table(module, DT_VERDEF);
    int index = indices ? indices[symbol - symbols] & ~HIDDEN : VER_NDX_GLOBAL;
    while (at && index > VER_NDX_GLOBAL) {
        const ElfW(Verdef) *version = (const void *)at;
        const ElfW(Verdaux) *name = (const void *)(at + version->vd_aux);
        if (version->vd_ndx == index) return names + name->vda_name;
        at = version->vd_next ? at + version->vd_next : NULL;
    }
    return NULL;
}
