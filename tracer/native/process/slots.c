#include "slots.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/hash.h"
#include "core/libraries.h"
#include "unloads.h"

typedef struct {
    void (*visit)(const gt_slot *slot);
} visitor;

static void (*watcher)(const struct link_map *library);
static uint64_t last_seen;  // the identity of a library

void gt_forget_visited_slots(void) { last_seen = 0; }

const char *gt_slot_read(const gt_slot *slot) {
    const char *value;
    memcpy(&value, (void *)(slot->library->l_addr + slot->relocation->r_offset), sizeof value);
    return value;
}

// The loader has made the pages of PT_GNU_RELRO read-only, all but a last one that it only enters.
void gt_slot_write(const gt_slot *slot, const void *value) {
    ElfW(Addr) bias = slot->library->l_addr, offset = slot->relocation->r_offset;
    const void **at = (void *)(bias + offset);
    Dl_info info;
    const ElfW(Phdr) * segment;
    ElfW(Addr) page_size = getpagesize(), page = offset & -page_size;
    bool is_data = false, is_protected = false;
    int count = gt_module_of(at, &info) ? gt_segments(info.dli_fbase, &segment) : 0;
    for (; count--; segment++) {
        ElfW(Addr) start = segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            is_data |= start <= offset && offset < end;
        if (segment->p_type == PT_GNU_RELRO)
            is_protected |= (start & -page_size) <= page && page < (end & -page_size);
    }
    void *mapped = (void *)(bias + page);
    if (!is_data || offset % sizeof value) return;
    if (is_protected && mprotect(mapped, page_size, PROT_READ | PROT_WRITE)) return;
    __atomic_store_n(at, value, __ATOMIC_RELEASE);  // another thread may be calling through it
    if (is_protected) mprotect(mapped, page_size, PROT_READ);
}

static void visit_table(const struct link_map *library, int table, int size, size_t first,
                        const visitor *v) {
    const ElfW(Rela) *relocations = gt_dynamic_table(library, table);
    const ElfW(Sym) *symbols = gt_dynamic_table(library, DT_SYMTAB);
    const char *names = gt_dynamic_table(library, DT_STRTAB);
    size_t count = gt_dynamic_value(library, size) / sizeof *relocations;
    for (size_t i = first; i < count; i++) {
        const ElfW(Rela) *r = &relocations[i];
        const ElfW(Sym) *symbol = &symbols[_ElfW(ELF, __ELF_NATIVE_CLASS, R_SYM)(r->r_info)];
        v->visit(&(gt_slot){library, r, symbol, names + symbol->st_name});
    }
}

void gt_visit_slots(const struct link_map *library, void visit(const gt_slot *slot)) {
    visitor v = {visit};
    // Most relocations have no symbol, and those come first.
    visit_table(library, DT_RELA, DT_RELASZ, gt_dynamic_value(library, DT_RELACOUNT), &v);
    if (gt_dynamic_value(library, DT_PLTREL) == DT_RELA)
        visit_table(library, DT_JMPREL, DT_PLTRELSZ, 0, &v);
}

static uint64_t identity(const struct link_map *library) {
    uint64_t parts[] = {(uintptr_t)library, (uintptr_t)library->l_ld, gt_era()};
    return XXH3_64bits(parts, sizeof parts);
}

// New libraries join the end of the list. If the last that we saw has gone, we look at them all.
static void visit_new(const struct link_map *program, void *v) {
    const struct link_map *library = gt_is_closing() ? NULL : program;
    while (library && identity(library) != last_seen) library = library->l_next;
    for (library = library ? library->l_next : program; library; library = library->l_next) {
        last_seen = identity(library);
        gt_visit_slots(library, ((visitor *)v)->visit);
        if (watcher) watcher(library);
    }
}

void gt_visit_new_slots(void visit(const gt_slot *slot)) {
    int saved_errno = errno;
    gt_with_libraries(visit_new, &(visitor){visit});
    errno = saved_errno;
}

static void watch_all(const struct link_map *program, void *watch) {
    watcher = watch;
    for (const struct link_map *library = program; library; library = library->l_next)
        watcher(library);
}

void gt_watch_libraries(void watch(const struct link_map *library)) {
    gt_with_libraries(watch_all, watch);
}
