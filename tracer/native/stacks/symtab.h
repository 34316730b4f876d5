// The full symbol table of the user's own program or library, which is in its file but not loaded.
#pragma once
#include <link.h>
#include <stdint.h>

typedef struct gt_symtab gt_symtab;

// Null if the file is stripped, cannot be read, or is no longer the one that is mapped at `base`.
const gt_symtab *gt_symtab_of(const char *path, const void *base);

// The function or variable that covers an address in the file, or null. Of several names for one
// thing it gives the last, as tracer/record/debuginfo.py does.
const ElfW(Sym) * gt_symtab_at(const gt_symtab *table, uint64_t address);

const char *gt_symtab_name(const gt_symtab *table, const ElfW(Sym) * symbol);
