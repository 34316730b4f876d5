// The frames of a calling stack, native and Python. What is learnt about one is kept for good.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "cfi.h"
#include "core/map.h"

enum { GT_MAX_FRAMES = 256 };

// A return address, or a Python code object. What every walk reads is in its first cache line.
typedef struct gt_place {
    _Alignas(64) uint64_t key;  // what it was looked up by
    // Between two GEMMs a program evicts our maps from the cache, so each place keeps the last
    // answers: the place outside it, and for Python an instruction (high half) with its line.
    struct gt_place *_Atomic last_caller;
    _Atomic uint64_t last_line;
    uint64_t hash;  // the same under ASLR and in a moved checkout
    enum { GT_PLACE_KEPT, GT_PLACE_SKIPPED, GT_PLACE_INTERPRETER, GT_PLACE_OUTERMOST } kind;
    gt_step step;          // native only
    const char *backward;  // the label of a frame of PyTorch's backward pass, else null
    const char *function;
    const char *file;    // Python only
    const char *module;  // native only
    uint64_t offset;
    uint64_t code;        // the part of `hash` that stands for the user's own machine code, or 0
    const char *address;  // native only
    const struct gt_symtab *symtab;  // of the user's own machine code, or null
    bool own;
    bool generated;  // by torch.compile
} gt_place;

typedef struct {
    const gt_place *place;
    int64_t line;
} gt_frame;

// Null if there is no memory. What was learnt in one `era` is not used in another. `callee` is the
// place inside it, or null.
gt_place *gt_native_place(const void *return_address, uint64_t era, gt_place *callee);

// Null if there is no memory.
static inline gt_place *gt_new_place(uint64_t key) {
    gt_place *place = aligned_alloc(_Alignof(gt_place), sizeof *place);
    if (place) *place = (gt_place){.key = key};
    return place;
}

// The place that has this key, or null. It asks `callee`, if there is one, before the map.
static inline gt_place *gt_known_place(gt_map *known, uint64_t key, gt_place *callee) {
    gt_place *place = callee ? callee->last_caller : NULL;
    if (place && place->key == key) return place;
    place = gt_map_get(known, key);
    if (callee) atomic_store_explicit(&callee->last_caller, place, memory_order_release);
    return place;
}

// Fills in the calling thread's native frames, innermost first, and returns how many. Some may be
// null.
int gt_native_frames(const gt_place *places[GT_MAX_FRAMES]);

// Fills in the calling thread's Python frames, innermost first, and returns how many.
int gt_python_frames(gt_frame frames[GT_MAX_FRAMES]);

// An address inside the Python interpreter, or null if the process has none.
const void *gt_python_interpreter(void);

// Whether a file belongs to Python itself or to an installed package.
bool gt_is_installed(const char *path);
