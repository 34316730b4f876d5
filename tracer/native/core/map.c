#include "map.h"

#include <stdlib.h>

struct gt_map_node {
    uint64_t key;
    void *value;
    gt_map_node *next;
};

static _Atomic(gt_map_node *) *bucket(gt_map *map, uint64_t key) {
    return &map->buckets[key * 0x9e3779b97f4a7c15u >> (64 - GT_MAP_BITS)];
}

static void *find(const gt_map_node *node, uint64_t key) {
    while (node && node->key != key) node = node->next;
    return node ? node->value : NULL;
}

void *gt_map_get(gt_map *map, uint64_t key) { return find(atomic_load(bucket(map, key)), key); }

void *gt_map_add(gt_map *map, uint64_t key, void *value) {
    gt_map_node *node = malloc(sizeof *node);
    if (!node) return value;
    *node = (gt_map_node){key, value, atomic_load(bucket(map, key))};
    do {
        void *earlier = find(node->next, key);
        if (earlier) {
            free(node);
            return earlier;
        }
    } while (!atomic_compare_exchange_weak(bucket(map, key), &node->next, node));
    return value;
}

void gt_map_each(gt_map *map, void (*visit)(void *value)) {
    for (int i = 0; i < 1 << GT_MAP_BITS; i++) {
        for (gt_map_node *node = map->buckets[i]; node; node = node->next) visit(node->value);
    }
}

void gt_map_clear(gt_map *map) {
    for (int i = 0; i < 1 << GT_MAP_BITS; i++) {
        for (gt_map_node *node; (node = map->buckets[i]); free(node)) {
            map->buckets[i] = node->next;
            free(node->value);
        }
    }
}
