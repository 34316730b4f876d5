#include "addresses.h"

#include <stdlib.h>

#include "core/libraries.h"
#include "marks.h"
#include "process/unloads.h"
#include "x86.h"

static const ElfW(Phdr) * segment_at(const gt_function *function, uint64_t address) {
    const ElfW(Phdr) * segment;
    for (int count = gt_segments(function->base, &segment); count--; segment++) {
        bool is_readable = segment->p_type == PT_LOAD && segment->p_flags & PF_R;
        if (is_readable && address - segment->p_vaddr < segment->p_memsz) return segment;
    }
    return NULL;
}

const uint8_t *gt_bytes_at(const gt_function *function, uint64_t address, size_t *room) {
    const ElfW(Phdr) *segment = segment_at(function, address);
    *room = segment ? segment->p_vaddr + segment->p_memsz - address : 0;
    return segment ? (const uint8_t *)(function->module->l_addr + address) : NULL;
}

const char *gt_imported_at(const struct link_map *module, uint64_t slot) {
    static const ElfW(Sxword) tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const ElfW(Sym) *symbols = gt_dynamic_table(module, DT_SYMTAB);
    const char *names = gt_dynamic_table(module, DT_STRTAB);
    for (int i = 0; i < 2 && symbols && names; i++) {
        const ElfW(Rela) *entry = gt_dynamic_table(module, tables[i][0]);
        for (size_t n = gt_dynamic_value(module, tables[i][1]) / sizeof *entry; n--; entry++) {
            if (entry->r_offset == slot) return names + symbols[ELF64_R_SYM(entry->r_info)].st_name;
        }
    }
    return "";
}

const char *gt_callee_at(const gt_function *function, uint64_t address) {
    const ElfW(Sym) *symbol = gt_symtab_at(function->table, address);
    if (symbol) return gt_symtab_name(function->table, symbol);
    // A stub of the PLT jumps through its slot, after at most one other instruction.
    for (int i = 0; i < 2; i++) {
        size_t room;
        const uint8_t *code = gt_bytes_at(function, address, &room);
        gt_instruction step;
        if (!code || !gt_x86_decode(code, room, &step)) break;
        address += step.size;
        if (step.is_rip_relative)
            return gt_imported_at(function->module, address + step.displacement);
    }
    return "";
}

uint64_t gt_hash_symbol(const char *name) {
    uint64_t hash = 0;
    while (*name) {
        size_t length = strcspn(name, ".");
        hash = length ? XXH3_64bits_withSeed(name, length, hash) : hash;
        name += length;
        if (*name) name += 1 + strspn(name + 1, "0123456789");
    }
    return hash;
}

// 0 if no symbol covers it.
static uint64_t hash_named(const gt_function *function, uint64_t address) {
    const ElfW(Sym) *symbol = gt_symtab_at(function->table, address);
    if (!symbol) return 0;
    const char *name = gt_symtab_name(function->table, symbol);
    return gt_mix(gt_hash_symbol(name), address - symbol->st_value);
}

uint64_t gt_hash_target(const gt_function *function, uint64_t address) {
    return hash_named(function, address) ?: gt_hash_symbol(gt_callee_at(function, address));
}

// A bit for each of a module's constant bytes, set if something seems to refer to it.
typedef struct {
    uint64_t end;
    uint8_t bits[];
} references;

static void note_reference(references *found, uint64_t address) {
    if (address < found->end) found->bits[address / 8] |= 1 << address % 8;
}

// Tries every byte of the code as the start of an address. Null without memory.
static const references *references_in(const gt_function *function) {
    static gt_map known;
    uint64_t key = gt_mix(gt_era(), (uintptr_t)function->base), end = 0;
    references *found = gt_map_get(&known, key);
    if (found) return found;
    const ElfW(Phdr) * first;
    int count = gt_segments(function->base, &first);
    for (const ElfW(Phdr) *each = first; each < first + count; each++) {
        if (each->p_type == PT_LOAD && !(each->p_flags & PF_W)) end = each->p_vaddr + each->p_memsz;
    }
    if (!(found = calloc(1, sizeof *found + end / 8 + 1))) return NULL;
    found->end = end;
    for (const ElfW(Phdr) *each = first; each < first + count; each++) {
        if (each->p_type == PT_GNU_EH_FRAME) note_reference(found, each->p_vaddr);
        if (each->p_type != PT_LOAD || ~each->p_flags & (PF_R | PF_X)) continue;
        const uint8_t *code = (const uint8_t *)(function->module->l_addr + each->p_vaddr);
        for (uint64_t at = 1; at + 4 <= each->p_filesz; at++) {
            int32_t number;
            memcpy(&number, code + at, sizeof number);
            bool is_rip_relative = (code[at - 1] & 0xc7) == 5;
            bool is_moved_or_pushed = (code[at - 1] & 0xf8) == 0xb8 || code[at - 1] == 0x68;
            if (is_rip_relative) note_reference(found, each->p_vaddr + at + 4 + number);
            if (is_moved_or_pushed && !function->module->l_addr) note_reference(found, number);
        }
    }
    return gt_map_add(&known, key, found);
}

// How many of these bytes come before the next that is referred to.
static size_t until_next(const gt_function *function, uint64_t address, size_t most) {
    const references *found = most > 1 ? references_in(function) : NULL;
    for (uint64_t at = address + 1; found && at < address + most && at < found->end; at++) {
        if (found->bits[at / 8] >> at % 8 & 1) return at - address;
    }
    return most;
}

// Nothing says where a literal ends, and what follows it may be another function's. So it is taken
// for text if it reads as that, for a double if it is one of ordinary size, and else for 4 bytes.
// It ends where another begins: Fortran's text has no NUL, and two floats can look like a double.
static size_t literal_size(const gt_function *function, uint64_t address, const uint8_t *bytes,
                           size_t room) {
    size_t length = 0;
    while (length < room && (bytes[length] == '\n' || (uint8_t)(bytes[length] - ' ') < 95))
        length++;
    if (length && length < room && !bytes[length]) return until_next(function, address, length);
    uint64_t bits = 0;
    if (room >= sizeof bits && address % sizeof bits == 0) memcpy(&bits, bytes, sizeof bits);
    unsigned exponent = bits >> 52 & 0x7ff;
    return until_next(function, address, exponent > 1023 - 100 && exponent < 1023 + 100 ? 8 : 4);
}

// The entries of a `switch` are addresses in the function, whole or counted from the table.
static bool is_jump_table(const gt_function *function, uint64_t address, const uint8_t *bytes) {
    int32_t entry;
    memcpy(&entry, bytes, sizeof entry);
    bool is_whole = !function->module->l_addr && entry - function->start < function->size;
    return is_whole || address + entry - function->start < function->size;
}

uint64_t gt_hash_operand(const gt_function *function, uint64_t address, int float_size) {
    uint64_t named = hash_named(function, address);
    const ElfW(Phdr) *segment = segment_at(function, address);
    if (named || !segment) return named;
    if (segment->p_flags & PF_W) return gt_hash_symbol(gt_imported_at(function->module, address));
    size_t room;
    const uint8_t *bytes = gt_bytes_at(function, address, &room);
    if (room >= 4 && is_jump_table(function, address, bytes)) return 0;
    size_t size = float_size ? (size_t)float_size : literal_size(function, address, bytes, room);
    return XXH3_64bits(bytes, size < room ? size : room);
}
