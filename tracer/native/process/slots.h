// The slots in which the loader has put the addresses of the symbols that a library uses.
#pragma once
#include <link.h>

typedef struct {
    const struct link_map *library;
    const ElfW(Rela) * relocation;
    const ElfW(Sym) * symbol;
    const char *name;
} gt_slot;

// Visits the slots of each library that has been loaded since the last time, under the loader's
// lock. Like a dlsym that succeeds, this clears dlerror.
void gt_visit_new_slots(void visit(const gt_slot *slot));

void gt_visit_slots(const struct link_map *library, void visit(const gt_slot *slot));

// Has `watch` called under the loader's lock with each library that is loaded, and from then on
// with each whose slots are visited as new. There is one watcher.
void gt_watch_libraries(void watch(const struct link_map *library));

// Makes every library count as new.
void gt_forget_visited_slots(void);

const char *gt_slot_read(const gt_slot *slot);

// Does nothing to a slot that is not in the library's data.
void gt_slot_write(const gt_slot *slot, const void *value);
