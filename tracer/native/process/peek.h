// Reads memory that may not be mapped, as another thread's may cease to be at any moment.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The kernel copies the bytes through a pipe, and reports a bad address instead of faulting.
// Sandboxes that forbid process_vm_readv allow that.
typedef struct {
    int pipe[2];
} gt_peeker;

// False if the process has no descriptors left.
bool gt_peeker_open(gt_peeker *peeker);
void gt_peeker_close(gt_peeker *peeker);

// Copies at most PIPE_BUF bytes. False if they cannot all be read.
bool gt_peek(gt_peeker *peeker, const void *address, void *copy, size_t size);

// 0 if it cannot be read.
static inline uintptr_t gt_peek_word(gt_peeker *peeker, const void *address) {
    uintptr_t word;
    return gt_peek(peeker, address, &word, sizeof word) ? word : 0;
}

// A word that was read, on which some conclusion rests.
typedef struct {
    const void *at;
    uintptr_t word;
} gt_seen;

enum { GT_MAX_SEEN = 256 };

// Whether all the words can still be read and are the same. It takes one system call, or a few in
// a sandbox.
bool gt_is_unchanged(const gt_seen *seen, int count);
