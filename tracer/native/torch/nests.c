#include "nests.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/globs.h"
#include "core/hash.h"
#include "core/map.h"
#include "paths.h"

// A program that keeps making modules makes ever more nests. At this many we start again, and the
// nodes that are then alive have unknown modules.
enum { MAX_NESTS = 1 << 16 };

// How many of the nests that follow one are checked with it.
enum { AHEAD = 8 };

typedef struct entry {
    gt_path *path;          // null until it is needed
    uint64_t serial;        // from 1, in the order that their names were first needed
    struct entry *next;     // in that order
    _Atomic bool is_alone;  // one of those that follow it has changed, and may never run again
    int count, resumed;
    gt_module modules[];  // outermost first
} entry;

static gt_map entries;
static int entry_count;
static entry *newest;
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;

static void before_fork(void) { pthread_rwlock_wrlock(&lock); }
static void in_parent(void) { pthread_rwlock_unlock(&lock); }
static void in_child(void) { pthread_rwlock_init(&lock, NULL); }
static void handle_forks(void) { pthread_atfork(before_fork, in_parent, in_child); }

static void free_path(void *value) { free(((entry *)value)->path); }

// Under the lock.
static bool add(gt_nest nest, const gt_module *modules, int count, gt_nest outer) {
    if (gt_map_get(&entries, nest)) return true;
    if (entry_count == MAX_NESTS) {
        gt_map_each(&entries, free_path);
        gt_map_clear(&entries);
        entry_count = 0;
        newest = NULL;
    }
    const entry *before = gt_map_get(&entries, outer);
    int resumed = before ? before->count : 0;
    if ((!before && outer != GT_EMPTY_NEST) || resumed + count > GT_MAX_RUNNING) return false;
    entry *new = malloc(sizeof *new + (resumed + count) * sizeof *modules);
    if (!new) return false;
    *new = (entry){.count = resumed + count, .resumed = resumed};
    for (int i = 0; i < new->count; i++)
        new->modules[i] = i < resumed ? before->modules[i] : modules[new->count - 1 - i];
    gt_map_add(&entries, nest, new);
    entry_count++;
    return true;
}

gt_nest gt_nest_of(const gt_module *modules, int count, gt_nest outer) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!count || outer == GT_UNKNOWN_NEST) return outer;
    pthread_once(&once, handle_forks);
    gt_nest nest = XXH3_64bits_withSeed(modules, count * sizeof *modules, outer) | 2;
    pthread_rwlock_rdlock(&lock);
    bool is_there = gt_map_get(&entries, nest);
    pthread_rwlock_unlock(&lock);
    if (is_there) return nest;
    pthread_rwlock_wrlock(&lock);
    is_there = add(nest, modules, count, outer);
    pthread_rwlock_unlock(&lock);
    return is_there ? nest : GT_UNKNOWN_NEST;
}

static void enlist(entry *new) {
    static uint64_t serials;
    new->serial = ++serials;
    if (newest) newest->next = new;
    newest = new;
}

static const char *find_name(const gt_py_layout *py, gt_nest nest) {
    pthread_rwlock_wrlock(&lock);
    entry *found = gt_map_get(&entries, nest);
    const char *name = GT_UNKNOWN_MODULE;
    if (found) {
        if (!found->serial) enlist(found);
        free(found->path);
        found->path = gt_path_of(py, found->modules, found->count, found->resumed);
        if (found->path) name = found->path->name;
    }
    pthread_rwlock_unlock(&lock);
    return name;
}

// Checks an entry's path and those of its model that follow. Returns the last serial that holds, or
// 0 if any has changed.
static uint64_t check_ahead(const entry *first) {
    gt_seen words[GT_MAX_SEEN];
    int count = 0;
    const entry *last = NULL, *each = first;
    for (int i = 0; each && i <= AHEAD; i++, last = each, each = each->next) {
        const gt_path *path = each->path;
        if (!path || each->modules[0].object != first->modules[0].object) break;
        int shared = 0;  // neighbours' paths begin alike
        while (last && shared < path->count && shared < last->path->count &&
               !memcmp(path->seen + shared, last->path->seen + shared, sizeof *words))
            shared++;
        if (count + path->count - shared > GT_MAX_SEEN) break;
        while (shared < path->count) words[count++] = path->seen[shared++];
    }
    return gt_is_unchanged(words, count) ? last->serial : 0;
}

// A check is a system call, which costs more than all the rest of naming. So one serves a thread
// for as long as it moves on through a model. Starting again, or in another model, takes a new one.
static bool is_current(entry *found) {
    static __thread uint64_t previous, checked;
    if (found->serial <= previous || found->serial > checked) {
        checked = found->is_alone ? 0 : check_ahead(found);
        if (!checked && !gt_is_unchanged(found->path->seen, found->path->count)) return false;
        if (!checked) found->is_alone = true;
    }
    previous = found->serial;
    return true;
}

const char *gt_nest_name(const gt_py_layout *py, gt_nest nest, bool is_running) {
    if (nest == GT_EMPTY_NEST) return NULL;
    if (nest == GT_UNKNOWN_NEST) return GT_UNKNOWN_MODULE;
    pthread_rwlock_rdlock(&lock);
    entry *found = gt_map_get(&entries, nest);
    const gt_path *path = found ? found->path : NULL;
    bool holds = path && (!is_running || is_current(found));
    const char *name = holds ? path->name : NULL;
    pthread_rwlock_unlock(&lock);
    if (!name) name = find_name(py, nest);
    return *name ? name : NULL;
}
