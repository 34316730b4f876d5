#include "paths.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/globs.h"
#include "core/hash.h"
#include "core/map.h"
#include "process/notices.h"

enum { MAX_NAME = 512, MAX_SEARCHED = 1 << 17, WORDS = 8 };

// Wrappers add nothing to a name, so that a plan holds with and without them.
static const struct {
    const char *type, *key;  // a null type is any
} wrappers[] = {
    {"DataParallel", "module"},     {"DistributedDataParallel", "module"}, {NULL, "_orig_mod"},
    {NULL, "_fsdp_wrapped_module"}, {NULL, "_checkpoint_wrapped_module"},
};

// A module that the search has reached.
typedef struct {
    const gt_py_object *object, *key;
    int parent;           // its place in the queue
    gt_seen seen[WORDS];  // the way from the parent to it, but for the key's hash
} member;

typedef struct {
    const gt_py_layout *py;
    gt_peeker peeker;
    member *queue;
    int count, room;
    gt_path *path;
    bool failed;    // it may succeed another time
    bool hopeless;  // it never will
} search;

static const gt_py_object *type_of(search *s, const gt_py_object *object) {
    return (const gt_py_object *)gt_peek_word(&s->peeker, object + s->py->header - 8);
}

static gt_seen look_at(search *s, const void *at) {
    return (gt_seen){at, gt_peek_word(&s->peeker, at)};
}

// A module of the backward pass may have been freed since, which zeroed its reference count.
static bool is_alive(search *s, gt_module module) {
    const gt_py_object *counts = module.object + (s->py->free_threaded ? 12 : 0);
    uint32_t words[3] = {0};  // without the GIL there is a local count, and then a shared one
    gt_peek(&s->peeker, counts, words, s->py->free_threaded ? 12 : 4);
    return (words[0] || words[1] >> 2 || words[2]) && type_of(s, module.object) == module.type;
}

// From 3.11 an instance has none until `__dict__` is used, as registering a module does.
static gt_seen attributes_of(search *s, const gt_py_object *object) {
    enum { MANAGED_DICT = 1 << 4, IS_NO_DICT = 1 };
    const gt_py_object *members = type_of(s, object) + s->py->header;
    bool is_managed = gt_peek_word(&s->peeker, members + GT_TYPE_FLAGS) & MANAGED_DICT;
    int64_t offset = is_managed ? s->py->object.managed_dict
                                : (int64_t)gt_peek_word(&s->peeker, members + GT_TYPE_DICTOFFSET);
    gt_seen found = offset ? look_at(s, object + offset) : (gt_seen){0};
    return found.word & IS_NO_DICT ? (gt_seen){0} : found;
}

static void enqueue(search *s, member new) {
    for (int above = new.parent; above >= 0; above = s->queue[above].parent) {
        if (s->queue[above].object == new.object) return;  // a child may register its parent
    }
    if (s->count == s->room) {
        member *larger = realloc(s->queue, (2 * s->room + 64) * sizeof *larger);
        if (!larger) {
            s->failed = true;
            return;
        }
        s->queue = larger, s->room = 2 * s->room + 64;
    }
    s->queue[s->count++] = new;
    s->hopeless |= s->count > MAX_SEARCHED;
}

static void enqueue_children(search *s, int parent) {
    gt_seen dict = attributes_of(s, s->queue[parent].object);
    if (!dict.word) return;
    gt_py_dict *attributes = gt_py_items(s->py, &s->peeker, (const gt_py_object *)dict.word);
    const gt_py_item *held =
        attributes ? gt_py_find(s->py, &s->peeker, attributes, "_modules") : NULL;
    gt_py_dict *children =
        held ? gt_py_items(s->py, &s->peeker, (const gt_py_object *)held->value.word) : NULL;
    s->failed |= !attributes || (held && !children);
    if (attributes && !held && !parent) s->hopeless = true, gt_notice("torch", "modules");
    for (size_t i = 0; children && i < children->count; i++) {
        gt_py_item child = children->items[i];
        enqueue(s, (member){(const gt_py_object *)child.value.word,
                            (const gt_py_object *)child.key.word,
                            parent,
                            {dict, attributes->keys, attributes->values, held->value,
                             children->keys, child.key, child.value}});
    }
    free(attributes), free(children);
}

// Its place in the queue, or -1. The nearest is found, and the first among those.
static int find(search *s, const gt_py_object *holder, const gt_py_object *wanted) {
    s->count = 0;
    enqueue(s, (member){.object = holder, .parent = -1});
    for (int checked = 0, opened = 0; !s->failed && !s->hopeless; enqueue_children(s, opened++)) {
        for (; checked < s->count; checked++) {
            if (s->queue[checked].object == wanted) return checked;
        }
        if (opened == s->count) break;
    }
    return -1;
}

static bool is_wrapped(search *s, const member *child) {
    for (size_t i = 0; i < sizeof wrappers / sizeof *wrappers; i++) {
        if (!gt_py_equals(s->py, &s->peeker, child->key, wrappers[i].key)) continue;
        const gt_py_object *type = type_of(s, s->queue[child->parent].object);
        if (!wrappers[i].type || gt_type_is_called(s->py, &s->peeker, type, wrappers[i].type))
            return true;
    }
    return false;
}

// Adds the keys that lead to a member of the queue.
static void extend(search *s, char name[MAX_NAME], int index, int depth) {
    enum { HASH = 8 };
    member *child = &s->queue[index];
    if (child->parent < 0 || (s->hopeless |= depth * WORDS > GT_MAX_SEEN)) return;
    extend(s, name, child->parent, depth + 1);
    if ((s->hopeless |= s->path->count + WORDS > GT_MAX_SEEN)) return;
    // A later string at the key's address has another hash.
    child->seen[WORDS - 1] = look_at(s, child->key + s->py->header + HASH);
    memcpy(s->path->seen + s->path->count, child->seen, sizeof child->seen);
    s->path->count += WORDS;
    if (is_wrapped(s, child)) return;
    char *key = gt_py_text(s->py, &s->peeker, child->key);
    size_t length = strlen(name), room = MAX_NAME - length;
    s->hopeless |=
        !key || (size_t)snprintf(name + length, room, "%s%s", length ? "." : "", key) >= room;
    free(key);
}

static const char *kept_for_good(search *s, const char *name) {
    static gt_map kept;
    uint64_t key = XXH3_64bits(name, strlen(name));
    char *copy = gt_map_get(&kept, key);
    if (!copy && (copy = strdup(name))) copy = gt_map_add(&kept, key, copy);
    s->failed |= !copy;
    return copy ? copy : "";
}

// A module that none of its callers holds takes its caller's name, and so does all that it holds.
// If the caller has no name, the module is a model of its own.
static const char *name_of_last(search *s, const gt_module *modules, int count, int resumed) {
    const char *names[count];
    bool is_borrowed[count];
    for (int i = 0; i < count && !(s->failed |= !is_alive(s, modules[i])); i++) {
        int holder = i, found = -1;
        while (found < 0 && holder--) found = find(s, modules[holder].object, modules[i].object);
        if (found < 0) {
            names[i] = i ? names[i - 1] : "";
            is_borrowed[i] = *names[i];
            s->hopeless |= i == resumed && is_borrowed[i];  // its true caller has returned
        } else if ((is_borrowed[i] = is_borrowed[holder])) {
            names[i] = names[holder];
        } else {
            char name[MAX_NAME];
            extend(s, strcpy(name, names[holder]), found, 0);
            names[i] = kept_for_good(s, name);
        }
    }
    return s->failed || s->hopeless ? GT_UNKNOWN_MODULE : names[count - 1];
}

gt_path *gt_path_of(const gt_py_layout *py, const gt_module *modules, int count, int resumed) {
    search s = {.py = py, .path = malloc(sizeof *s.path + GT_MAX_SEEN * sizeof(gt_seen))};
    if (!(s.failed = !s.path || !gt_peeker_open(&s.peeker))) {
        s.path->count = 0;
        s.path->name = name_of_last(&s, modules, count, resumed);
        gt_peeker_close(&s.peeker);
    }
    free(s.queue);
    // Another thread may have changed the model while we read it.
    if (s.failed || !gt_is_unchanged(s.path->seen, s.path->count)) {
        free(s.path);
        return NULL;
    }
    gt_path *trimmed = realloc(s.path, sizeof *s.path + s.path->count * sizeof(gt_seen));
    return trimmed ? trimmed : s.path;
}
