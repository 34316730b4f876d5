// Says what an address in a function's machine code refers to, in terms that a rebuild keeps.
#pragma once
#include "stacks/symtab.h"

// A function of a loaded program or library. Addresses here are those of its file.
typedef struct {
    const struct link_map *module;
    const void *base;
    const gt_symtab *table;
    uint64_t start, size;
} gt_function;

// The loaded bytes at an address, and in `room` how many follow. Null if none are loaded there.
const uint8_t *gt_bytes_at(const gt_function *function, uint64_t address, size_t *room);

// The symbol whose address the loader puts in a slot, or "".
const char *gt_imported_at(const struct link_map *module, uint64_t slot);

// The name of the function that a branch goes to, or "".
const char *gt_callee_at(const gt_function *function, uint64_t address);

// A hash of a symbol's name, without the numbers that a compiler gives its local ones (`x.3`).
uint64_t gt_hash_symbol(const char *name);

// A hash of what a branch goes to, or of the variable or constant that an operand refers to.
// `float_size` is the operand's size if that is known, else 0.
uint64_t gt_hash_target(const gt_function *function, uint64_t address);
uint64_t gt_hash_operand(const gt_function *function, uint64_t address, int float_size);
