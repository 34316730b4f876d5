#include "autograd.h"

#include <stdatomic.h>

#include "core/libraries.h"
#include "process/notices.h"

// A smart pointer to a Node. C++ returns it through memory, as C does a struct of this size.
typedef struct {
    uint64_t *node, unused[2];
} reference;

// The first members of torch::autograd::Node, after those of its base class.
typedef struct {
    uint64_t sequence_nr, topological_nr;
    uint8_t has_parent;
    uint64_t thread_id;
} node_members;

static reference (*_Atomic current_node)(void);
static uint64_t (*current_thread)(void);
static _Atomic bool is_defeated;

bool gt_autograd_bind(const struct link_map *library) {
    current_thread = gt_exported(library, "_ZN2at14RecordFunction15currentThreadIdEv");
    current_node = gt_exported(library, "_ZN5torch8autograd16get_current_nodeEv");
    return current_thread && current_node;
}

// A block is for consecutive nodes of one thread. The oldest is reused, so memory is flat, and a
// node that outlives a million later ones has an unknown module.
enum { BLOCK_BITS = 8, BLOCKS = 4096 };
static _Atomic uint64_t owners[BLOCKS], blocks_taken;
static _Atomic gt_nest nests[BLOCKS][1 << BLOCK_BITS];

static uint64_t owner_of(uint64_t thread, uint64_t sequence_number) {
    return thread << 40 ^ sequence_number >> BLOCK_BITS;
}

void gt_node_note(uint64_t sequence_number, gt_nest nest) {
    static __thread unsigned block;
    uint64_t owner = owner_of(current_thread(), sequence_number);
    if (owners[block] != owner) {
        block = blocks_taken++ % BLOCKS;
        owners[block] = 0;
        for (int i = 0; i < 1 << BLOCK_BITS; i++)
            atomic_store_explicit(&nests[block][i], GT_UNKNOWN_NEST, memory_order_release);
        owners[block] = owner;
    }
    atomic_store_explicit(&nests[block][sequence_number % (1 << BLOCK_BITS)], nest,
                          memory_order_release);
}

// The backward pass runs the nodes from the newest to the oldest, and so do we look for them.
static gt_nest nest_of_node(uint64_t thread, uint64_t sequence_number) {
    static __thread unsigned block;
    if (sequence_number == UINT64_MAX) return GT_EMPTY_NEST;  // it adds to a leaf's gradient
    uint64_t owner = owner_of(thread, sequence_number), taken = blocks_taken;
    for (uint64_t age = 1; owners[block] != owner; age++) {
        if (age > BLOCKS || age > taken) return GT_UNKNOWN_NEST;
        block = (taken - age) % BLOCKS;
    }
    gt_nest nest = nests[block][sequence_number % (1 << BLOCK_BITS)];
    return owners[block] == owner ? nest : GT_UNKNOWN_NEST;
}

// Copies the node's members and gives our reference back. False, with nothing written, if the
// node is laid out in neither of the ways that we know.
static bool read_and_release(uint64_t *node, node_members *members) {
    enum { MANY = 1 << 30 };
    // Node derived from enable_shared_from_this, whose weak pointer is the node's own address and
    // that of its counts. In later releases it holds its counts itself, for an intrusive_ptr.
    bool is_shared = node[1] == (uintptr_t)node;
    _Atomic uint32_t *counts = (void *)(is_shared ? (uint64_t *)node[2] + 1 : node + 1);
    memcpy(members, node + (is_shared ? 3 : 2), sizeof *members);
    // The engine holds two references, so ours is never the last, or the last but Python's.
    uint32_t strong = counts[0], weak = counts[1] & INT32_MAX;
    if (strong < 3 || strong > MANY || !weak || weak > MANY || members->has_parent > 1 ||
        members->topological_nr > MANY || !members->thread_id || members->thread_id > MANY)
        return false;
    counts[0]--;
    return true;
}

bool gt_node_here(gt_nest *nest) {
    *nest = GT_UNKNOWN_NEST;
    if (is_defeated) return true;
    uint64_t *node = current_node().node;
    node_members members;
    if (node && read_and_release(node, &members)) {
        *nest = nest_of_node(members.thread_id, members.sequence_nr);
    } else if (node && !atomic_exchange(&is_defeated, true)) {
        gt_notice("torch", "nodes");
    }
    return node;
}
