#include "modules.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/hash.h"
#include "core/libraries.h"
#include "notices.h"
#include "unloads.h"

static const char *folder;
static _Atomic uint64_t noted;

typedef struct {
    uint64_t state;  // changes with the list
    char *text;
    size_t capacity, size;  // the text is whole if its size is within the capacity
} listing;

static void list(const struct link_map *program, void *data) {
    listing *names = data;
    names->state = gt_era();
    for (const struct link_map *l = program->l_next; l; l = l->l_next) {
        names->state = XXH3_64bits_withSeed(&l->l_ld, sizeof l->l_ld, names->state);
        size_t start = names->size;
        names->size += strlen(l->l_name) + 1;
        if (names->size <= names->capacity) strcpy(names->text + start, l->l_name);
    }
}

static void write_list(void visit(gt_visitor *, void *)) {
    listing names = {0};
    visit(list, &names);
    if (names.state == noted) return;
    char path[PATH_MAX] = "";  // the program has no name in the list
    size_t length = readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? strlen(path) + 1 : 0;
    while (names.size > names.capacity) {
        free(names.text);
        names.capacity = length + names.size, names.size = length;
        if (!(names.text = malloc(names.capacity))) return;
        memcpy(names.text, path, length);
        visit(list, &names);
    }
    snprintf(path, sizeof path, "%s/%d.modules", folder, getpid());
    if (atomic_exchange(&noted, names.state) != names.state)
        gt_append_to_file(path, names.text, names.size);
    free(names.text);
}

static void note(void visit(gt_visitor *, void *)) {
    int saved_errno = errno;
    if (folder) write_list(visit);
    errno = saved_errno;
}

void gt_modules_note(void) { note(gt_read_libraries); }

void gt_modules_note_in(const char *spool) {
    folder = spool, noted = 0;
    gt_modules_note();
}

// exit takes the loader's lock in any case, and a forked child is spared the trial of the other.
__attribute__((destructor)) static void finish(void) { note(gt_with_libraries); }
