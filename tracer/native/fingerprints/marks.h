// What one frame adds to its site's fingerprint, at each level.
#pragma once
#include "core/hash.h"
#include "stacks/frames.h"

typedef struct {
    uint64_t text;   // what its code says
    uint64_t copy;   // which of its function's calls that say the same it is, and how many do
    uint64_t exact;  // what must be unchanged for such copies not to have traded places
} gt_mark;

static inline uint64_t gt_mix(uint64_t hash, uint64_t value) {
    return XXH3_64bits_withSeed(&value, sizeof value, hash);
}

static inline uint64_t gt_mix_text(uint64_t hash, const char *text) {
    return XXH3_64bits_withSeed(text, strlen(text), hash);
}

typedef enum {
    GT_MARKED,
    GT_NO_SOURCE,       // it has no file or symbol to go by
    GT_SOURCE_CHANGED,  // its file may no longer be what the process runs
} gt_marking;

// Marks a Python frame by its statement, or with `whole` by its whole function too.
gt_marking gt_mark_statement(const gt_frame *frame, bool whole, gt_mark *mark);

// Marks a native frame of the user's own by its function and callee, or with `whole` by the
// function's machine code and the call's place in it.
gt_marking gt_mark_machine_code(const gt_place *place, bool whole, gt_mark *mark);
