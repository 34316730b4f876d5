#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/hash.h"
#include "core/libraries.h"
#include "core/map.h"
#include "frames.h"
#include "symtab.h"

static bool starts_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes))) prefixes++;
    return *prefixes;
}

static bool is_users_library(const char *path, const char *name) {
    static const char *const folders[] = {"/usr/lib",   "/lib/",           "/lib64/", "/opt/rocm",
                                          "/opt/intel", "/usr/local/cuda", NULL};
    // These may be installed anywhere, as in a conda environment.
    static const char *const names[] = {"libblas",      "libcblas",     "liblapack",  "libopenblas",
                                        "libflexiblas", "libmkl",       "libhipblas", "librocblas",
                                        "librocsolver", "libhipsolver", "libcublas",  "libcusolver",
                                        "libgomp",      "libomp",       "libiomp",    "libffi",
                                        "libstdc++",    "libtorch",     NULL};
    return !gt_is_installed(path) && !starts_with_any(path, folders) &&
           !starts_with_any(name, names);
}

// PyTorch's autograd nodes are exported as torch::autograd::generated::NAME::apply. For one of
// those, returns a new string "backward/NAME".
static char *autograd_node(const char *symbol) {
    static const char prefix[] = "_ZN5torch8autograd9generated", suffix[] = "5applyE";
    if (strncmp(symbol, prefix, strlen(prefix))) return NULL;
    char *name, *label;
    size_t length = strtoul(symbol + strlen(prefix), &name, 10);
    if (length > strlen(name) || strncmp(name + length, suffix, strlen(suffix))) return NULL;
    return asprintf(&label, "backward/%.*s", (int)length, name) < 0 ? NULL : label;
}

// After a rebuild one call may stand at the offset that another had. It must not inherit that one's
// id, and with it its recipe, so the id takes in the code around it.
static uint64_t hash_code(const void *base, uintptr_t bias, uint64_t offset) {
    enum { REACH = 64 << 10 };
    const ElfW(Phdr) * segment;
    for (int count = gt_segments(base, &segment); count--; segment++) {
        uint64_t at = offset - segment->p_vaddr, size = segment->p_filesz;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_R) || at > size) continue;
        uint64_t first = at > REACH ? at - REACH : 0, end = at + REACH < size ? at + REACH : size;
        return XXH3_64bits((const void *)(bias + segment->p_vaddr + first), end - first);
    }
    return 0;
}

static void describe(gt_place *place, const void *address) {
    static const char *const runtime[] = {"libc.so", "libpthread.so", "ld-linux", NULL};
    static const char *const engine[] = {"_ZN5torch8autograd6Engine17evaluate_function", NULL};
    Dl_info info, other;
    // A call that ends its function returns to the first byte of the next one.
    struct link_map *module = gt_module_of((const char *)address - 1, &info);
    place->kind = GT_PLACE_SKIPPED;
    // Generated code may be replaced at any time, so its step stays unknown.
    if (module) place->step = gt_step_at(address, info.dli_fbase, module->l_addr);
    if (!module || module == gt_module_of(describe, &other)) return;  // generated code, or ours
    if (module == gt_module_of(gt_python_interpreter(), &other)) {
        place->kind = GT_PLACE_INTERPRETER;
        return;
    }
    bool is_program = !*module->l_name;
    char *path = realpath(is_program ? "/proc/self/exe" : module->l_name, NULL);
    if (!path && !(path = strdup(info.dli_fname))) return;
    const char *name = basename(path);
    const ElfW(Sym) *entry = gt_symbol_at(module, (const char *)address - 1);
    const char *names = gt_dynamic_table(module, DT_STRTAB);
    const char *symbol = entry ? names + entry->st_name : "";
    uint64_t offset = (uintptr_t)address - module->l_addr;
    bool own = is_program || is_users_library(path, name);
    const gt_symtab *table =
        own ? gt_symtab_of(is_program ? "/proc/self/exe" : path, info.dli_fbase) : NULL;
    const ElfW(Sym) *unexported = table ? gt_symtab_at(table, offset - 1) : NULL;
    if (unexported) symbol = gt_symtab_name(table, unexported);
    char *node = autograd_node(symbol), *function = node ? node : strdup(symbol);
    if (!function || starts_with_any(basename(module->l_name), runtime)) {
        free(path), free(function);
        return;
    }
    *place = (gt_place){
        .key = place->key,
        .step = place->step,
        .backward = starts_with_any(symbol, engine) ? "backward" : node,
        .function = function,
        .module = path,
        .offset = offset,
        .hash = XXH3_64bits_withSeed(name, strlen(name), offset),
        .address = address,
        .symtab = table,
        .own = own,
        .generated = strstr(path, "/torchinductor_"),
    };
    if (place->own) place->hash ^= place->code = hash_code(info.dli_fbase, module->l_addr, offset);
}

gt_place *gt_native_place(const void *return_address, uint64_t era, gt_place *callee) {
    static gt_map known;
    uint64_t key = (uintptr_t)return_address ^ era * 0x9e3779b97f4a7c15u;
    gt_place *place = gt_known_place(&known, key, callee);
    if (place || !(place = gt_new_place(key))) return place;
    describe(place, return_address);
    return gt_map_add(&known, key, place);
}
