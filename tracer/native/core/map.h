// An insert-only hash map. It takes no lock, so it is safe under the loader's lock and after fork.
#pragma once
#include <stdatomic.h>
#include <stdint.h>

enum { GT_MAP_BITS = 12 };

typedef struct gt_map_node gt_map_node;
typedef struct {
    _Atomic(gt_map_node *) buckets[1 << GT_MAP_BITS];
} gt_map;

void *gt_map_get(gt_map *map, uint64_t key);

// Returns the value that the key now has, which is another thread's if that came first. Without
// memory the value is returned but not kept.
void *gt_map_add(gt_map *map, uint64_t key, void *value);

void gt_map_each(gt_map *map, void (*visit)(void *value));

// Frees its nodes and values. No other thread may be using it.
void gt_map_clear(gt_map *map);
