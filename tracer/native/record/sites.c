#include "sites.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/hash.h"
#include "core/map.h"
#include "labels/labels.h"
#include "process/spool.h"

static gt_map stacks;

static void restart_count(void *value) {
    gt_stack *stack = value;
    stack->calls = 0;
    memset(stack->calls_before, 0, sizeof stack->calls_before);
    stack->spooled = -1;
}

static void forget_parent(void) { gt_map_each(&stacks, restart_count); }

static void forget_place(void *stack) { ((gt_stack *)stack)->spooled = -1; }

void gt_sites_forget_spool(void) { gt_map_each(&stacks, forget_place); }

static int new_depth;

static void note_count(void *value) {
    gt_stack *stack = value;
    stack->calls_before[new_depth] = stack->calls;
}

void gt_sites_count_from_here(int depth) {
    new_depth = depth;
    gt_map_each(&stacks, note_count);
}

// Python's frames take the place of the interpreter's own, which its specialiser changes in
// mid-loop. What lies outside the interpreter is only its start-up code.
static int walk(gt_frame frames[2 * GT_MAX_FRAMES], const char **backward) {
    const gt_place *places[GT_MAX_FRAMES];
    int depth = gt_native_frames(places), count = 0, within_python = -1;
    for (int i = 0; i < depth; i++) {
        const gt_place *place = places[i];
        if (!place || place->kind == GT_PLACE_SKIPPED) continue;
        if (!*backward) *backward = place->backward;
        if (place->kind == GT_PLACE_KEPT) {
            frames[count++] = (gt_frame){place, 0};
            continue;
        }
        if (within_python < 0) count += gt_python_frames(frames + count);
        within_python = count;
    }
    // Code without unwind tables, as a JIT makes, ends the native stack before the interpreter.
    return within_python >= 0 ? within_python : count + gt_python_frames(frames + count);
}

// The sites of a callable do not depend on where it was measured from.
static int within_callable(const gt_frame *frames, int count) {
    int within = 0;
    while (within < count && frames[within].place->kind != GT_PLACE_OUTERMOST) within++;
    return within;
}

// Mirrors Site.source_frame in tracer/trace/model.py.
static const gt_frame *source_frame(const gt_frame *frames, int count) {
    const gt_frame *python = NULL;
    for (int i = 0; i < count; i++) {
        if (frames[i].place->own) return &frames[i];
        if (!python && frames[i].place->file) python = &frames[i];
    }
    return python;
}

static uint64_t id_of(uint64_t seed, const gt_frame *frames, int count, bool with_code) {
    uint64_t hash = seed;
    for (int i = 0; i < count; i++) {
        const gt_place *place = frames[i].place;
        uint64_t parts[] = {hash, with_code ? place->hash : place->hash ^ place->code,
                            frames[i].line};
        hash = XXH3_64bits(parts, sizeof parts);
    }
    return hash >> 16;
}

static gt_stack *new_stack(uint64_t id, uint64_t seed, const gt_frame *frames, int count) {
    static _Atomic bool registered;
    if (!atomic_exchange(&registered, true)) pthread_atfork(NULL, NULL, forget_parent);
    gt_stack *stack = malloc(sizeof *stack + count * (sizeof *frames + sizeof(gt_caller)));
    if (!stack) return NULL;
    gt_caller *callers = (gt_caller *)(stack->frames + count);
    for (int i = 0; i < count; i++) {
        const gt_place *p = frames[i].place;
        callers[i] = (gt_caller){p->function, p->module ? p->module : p->file, p->module};
    }
    const gt_frame *source = source_frame(frames, count);
    stack->site = (gt_site){.id = id,
                            .offsets_id = id_of(seed, frames, count, false),
                            .file = source ? source->place->file : NULL,
                            .line = source ? source->line : 0,
                            .callers = callers,
                            .depth = count};
    stack->count = count;
    memcpy(stack->frames, frames, count * sizeof *frames);
    restart_count(stack);
    return gt_map_add(&stacks, id, stack);
}

gt_stack *gt_stack_here(const gt_entry *entry, gt_site *site, int64_t *occurrence) {
    gt_frame frames[2 * GT_MAX_FRAMES];
    const char *backward = NULL;
    int count = within_callable(frames, walk(frames, &backward));
    uint64_t seed = entry->opt_in ? 1 + entry->operation : 0;
    uint64_t id = id_of(seed, frames, count, true);
    gt_stack *stack = gt_map_get(&stacks, id);
    if (!stack) stack = new_stack(id, seed, frames, count);
    if (stack) *site = stack->site, *occurrence = stack->calls++;
    site->label = gt_label_here(backward);
    return stack;
}

// Fields end with a NUL: the id, the number of frames, then six for each frame.
int64_t gt_site_spool(gt_stack *stack) {
    if (stack->spooled >= 0) return stack->spooled;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) return -1;
    fprintf(out, "%012" PRIx64 "%c%d%c", stack->site.id, 0, stack->count, 0);
    for (int i = 0; i < stack->count; i++) {
        const gt_place *p = stack->frames[i].place;
        fprintf(out, "%s%c%s%c%" PRId64 "%c", p->function, 0, p->file ? p->file : "", 0,
                stack->frames[i].line, 0);
        fprintf(out, "%s%c%" PRIu64 "%c%d%c", p->module ? p->module : "", 0, p->offset, 0, p->own,
                0);
    }
    if (!fclose(out)) stack->spooled = gt_spool_append(GT_SITES, text, size);
    free(text);
    return stack->spooled;
}
