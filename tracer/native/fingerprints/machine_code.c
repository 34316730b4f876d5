// Marks a native frame by its function's machine code, with names in the place of addresses.
#include <stdlib.h>

#include "addresses.h"
#include "core/libraries.h"
#include "marks.h"
#include "process/unloads.h"
#include "x86.h"

typedef struct {
    uint64_t end;     // from the function's start
    uint64_t callee;  // 0 for a call through a pointer
} call;

typedef struct {
    uint64_t code;
    size_t count;
    call calls[];
} summary;

// Whether a call's arguments may hold a line number, which a comment above the function changes.
static bool reports_lines(const gt_function *function, const gt_instruction *step, uint64_t next) {
    const char *callee = step->is_branch ? gt_callee_at(function, next + step->immediate)
                         : step->is_rip_relative
                             ? gt_imported_at(function->module, next + step->displacement)
                             : "";
    static const char *const names[] = {"printf", "__assert_fail", "_gfortran_st_",
                                        "_gfortran_runtime_error", "_gfortran_os_error"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strstr(callee, names[i])) return true;
    }
    return false;
}

// In a program that is not position-independent, a plain number may be an address.
static uint64_t hash_number(const gt_function *function, int64_t number, int size) {
    size_t room;
    bool is_address =
        size >= 4 && !function->module->l_addr && gt_bytes_at(function, number, &room);
    return is_address ? gt_hash_operand(function, number, 0) : (uint64_t)number;
}

// False if the function holds anything but instructions, or the processor is of another kind.
static bool decode(const gt_function *function, const uint8_t *code, summary *found) {
    if (((const ElfW(Ehdr) *)function->base)->e_machine != EM_X86_64) return false;
    uint64_t arguments = 0;  // the constants and variables since the last branch
    gt_instruction step;
    for (uint64_t at = 0; at < function->size; at += step.size) {
        if (!gt_x86_decode(code + at, function->size - at, &step)) return false;
        uint64_t next = function->start + at + step.size, target = 0;
        found->code = XXH3_64bits_withSeed(code + at, step.head, found->code);
        if (step.is_rip_relative) {
            target = gt_hash_operand(function, next + step.displacement, step.float_size);
            arguments = gt_mix(arguments, target);
        } else if (step.displacement_size) {
            found->code = gt_mix(found->code,
                                 hash_number(function, step.displacement, step.displacement_size));
        }
        if (step.is_branch) {
            target = gt_hash_target(function, next + step.immediate);
        } else if (step.immediate_size) {
            arguments =
                gt_mix(arguments, hash_number(function, step.immediate, step.immediate_size));
        }
        if (step.is_call && reports_lines(function, &step, next)) arguments = 0;
        if (step.is_call) found->calls[found->count++] = (call){at + step.size, target};
        if (step.is_call || step.is_branch)
            found->code = gt_mix(gt_mix(found->code, arguments), target), arguments = 0;
    }
    found->code = gt_mix(found->code, arguments);
    return true;
}

// Null without memory.
static const summary *summary_of(const gt_function *function) {
    enum { SHORTEST_CALL = 2 };
    static gt_map known;
    uint64_t key = gt_mix(gt_era(), function->module->l_addr + function->start);
    summary *found = gt_map_get(&known, key);
    if (found) return found;
    size_t room;
    const uint8_t *code = gt_bytes_at(function, function->start, &room);
    if (room < function->size) return NULL;
    found = calloc(1, sizeof *found + function->size / SHORTEST_CALL * sizeof(call));
    if (!found) return NULL;
    if (!decode(function, code, found))
        found->code = XXH3_64bits(code, function->size), found->count = 0;
    return gt_map_add(&known, key,
                      realloc(found, sizeof *found + found->count * sizeof(call)) ?: found);
}

gt_marking gt_mark_machine_code(const gt_place *place, bool whole, gt_mark *mark) {
    const ElfW(Sym) *symbol = place->symtab ? gt_symtab_at(place->symtab, place->offset - 1) : NULL;
    Dl_info info;
    const struct link_map *module = symbol ? gt_module_of(place->address - 1, &info) : NULL;
    if (!module) return GT_NO_SOURCE;
    gt_function function = {module, info.dli_fbase, place->symtab, symbol->st_value,
                            symbol->st_size};
    const summary *found = summary_of(&function);
    if (!found) return GT_NO_SOURCE;

    uint64_t end = place->offset - function.start, copies = 0, earlier = 0;
    const call *ours = NULL, *last = found->calls + found->count;
    for (const call *each = found->calls; each < last; each++)
        ours = each->end == end ? each : ours;
    for (const call *each = found->calls; ours && each < last; each++) {
        copies += each->callee == ours->callee;
        earlier += each->callee == ours->callee && each < ours;
    }
    uint64_t name = gt_hash_symbol(place->function), code = gt_mix(found->code, end);
    // Functions that the compiler has numbered, as it does OpenMP regions, are copies too.
    bool has_copies = copies > 1 || strchr(place->function, '.');
    *mark = (gt_mark){.text = gt_mix(name, whole || !ours ? code : ours->callee),
                      .copy = gt_mix(copies, earlier),
                      .exact = has_copies ? code : 0};
    return GT_MARKED;
}
