// The file is read and not mapped: a rebuild that cut it short would turn a look-up into SIGBUS.
#include "symtab.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/hash.h"
#include "core/libraries.h"
#include "core/map.h"
#include "process/unloads.h"

struct gt_symtab {
    char *names;
    ElfW(Sym) * symbols;
    size_t count;
    const ElfW(Sym) * by_address[];
};

// New memory, with a NUL after the bytes. Null if they cannot all be read.
static void *read_part(int file, uint64_t offset, uint64_t size) {
    enum { MAX_BYTES = 1 << 30 };
    char *bytes = size < MAX_BYTES ? calloc(size + 1, 1) : NULL;
    if (bytes && pread(file, bytes, size, offset) == (ssize_t)size) return bytes;
    free(bytes);
    return NULL;
}

// The headers give every segment's size, and the notes after them the id of the build.
static bool is_mapped_at(int file, const void *base) {
    enum { PAGE = 4096 };
    const ElfW(Phdr) * segment;
    int count = gt_segments(base, &segment);
    size_t size = (const char *)(segment + count) - (const char *)base;
    for (int i = 0; i < count; i++) {
        size_t end = segment[i].p_offset + segment[i].p_filesz;
        if (segment[i].p_type == PT_NOTE && size < end && end <= PAGE) size = end;
    }
    void *head = count ? read_part(file, 0, size) : NULL;
    bool is_same = head && !memcmp(head, base, size);
    free(head);
    return is_same;
}

static int compare_addresses(const void *one, const void *other) {
    const ElfW(Sym) *a = *(ElfW(Sym) *const *)one, *b = *(ElfW(Sym) *const *)other;
    return a->st_value != b->st_value ? (a->st_value > b->st_value) * 2 - 1 : (a > b) - (a < b);
}

static gt_symtab *read_table(int file, const ElfW(Shdr) * entries, const ElfW(Shdr) * strings) {
    size_t count = entries->sh_size / sizeof(ElfW(Sym));
    char *names = read_part(file, strings->sh_offset, strings->sh_size);
    ElfW(Sym) *symbols = read_part(file, entries->sh_offset, entries->sh_size);
    gt_symtab *table = names && symbols ? malloc(sizeof *table + count * sizeof(void *)) : NULL;
    if (!table) return free(names), free(symbols), NULL;
    table->names = names, table->symbols = symbols, table->count = 0;
    for (const ElfW(Sym) *each = symbols; each < symbols + count; each++) {
        int type = ELF64_ST_TYPE(each->st_info);
        if ((type == STT_FUNC || type == STT_OBJECT) && each->st_size && each->st_shndx &&
            each->st_name < strings->sh_size)
            table->by_address[table->count++] = each;
    }
    qsort(table->by_address, table->count, sizeof(void *), compare_addresses);
    return table;
}

static gt_symtab *find_table(int file, const ElfW(Ehdr) * elf) {
    ElfW(Shdr) *sections = read_part(file, elf->e_shoff, elf->e_shnum * sizeof *sections);
    gt_symtab *table = NULL;
    for (int i = 0; sections && i < elf->e_shnum && !table; i++) {
        if (sections[i].sh_type == SHT_SYMTAB && sections[i].sh_link < elf->e_shnum)
            table = read_table(file, &sections[i], &sections[sections[i].sh_link]);
    }
    free(sections);
    return table;
}

const gt_symtab *gt_symtab_of(const char *path, const void *base) {
    static gt_map known;
    static char none;
    uint64_t parts[] = {(uintptr_t)base, gt_era()}, key = XXH3_64bits(parts, sizeof parts);
    void *table = gt_map_get(&known, key);
    if (!table) {
        int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (file >= 0 && is_mapped_at(file, base)) table = find_table(file, base);
        if (file >= 0) close(file);
        table = gt_map_add(&known, key, table ? table : &none);
    }
    return table == &none ? NULL : table;
}

const ElfW(Sym) * gt_symtab_at(const gt_symtab *table, uint64_t address) {
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table->by_address[middle]->st_value <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    const ElfW(Sym) *symbol = low ? table->by_address[low - 1] : NULL;
    return symbol && address - symbol->st_value < symbol->st_size ? symbol : NULL;
}

const char *gt_symtab_name(const gt_symtab *table, const ElfW(Sym) * symbol) {
    return table->names + symbol->st_name;
}
