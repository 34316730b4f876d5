#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "frames.h"
#include "hash.h"
#include "map.h"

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

static struct link_map *module_of(const void *address, Dl_info *info) {
    struct link_map *module;
    return address && dladdr1(address, info, (void **)&module, RTLD_DL_LINKMAP) ? module : NULL;
}

static void describe(gt_place *place, const void *address) {
    static const char *const runtime[] = {"libc.so", "libpthread.so", "ld-linux", NULL};
    Dl_info info, other;
    // A call that ends its function returns to the first byte of the next one.
    struct link_map *module = module_of((const char *)address - 1, &info);
    place->kind = GT_PLACE_SKIPPED;
    if (!module || module == module_of(describe, &other)) return;  // generated code, or ours
    if (module == module_of(gt_python_interpreter(), &other)) {
        place->kind = GT_PLACE_INTERPRETER;
        return;
    }
    bool is_program = !*module->l_name;
    char *path = realpath(is_program ? "/proc/self/exe" : module->l_name, NULL);
    if (!path && !(path = strdup(info.dli_fname))) return;
    const char *name = basename(path);
    char *function = strdup(info.dli_sname ? info.dli_sname : "");
    if (!function || starts_with_any(basename(module->l_name), runtime)) {
        free(path), free(function);
        return;
    }
    uint64_t offset = (uintptr_t)address - module->l_addr;
    *place = (gt_place){
        .function = function,
        .module = path,
        .offset = offset,
        .hash = XXH3_64bits_withSeed(name, strlen(name), offset),
        .own = is_program || is_users_library(path, name),
    };
}

const gt_place *gt_native_place(const void *return_address) {
    static gt_map known;
    gt_place *place = gt_map_get(&known, (uintptr_t)return_address);
    if (place || !(place = calloc(1, sizeof *place))) return place;
    describe(place, return_address);
    return gt_map_add(&known, (uintptr_t)return_address, place);
}
