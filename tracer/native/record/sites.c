#include "sites.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/hash.h"
#include "core/map.h"
#include "fingerprints/fingerprint.h"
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
static int obscurity(const gt_place *place) {
    bool has_no_file = place->file && *place->file == '<';
    return place->own ? has_no_file : place->file ? 2 + has_no_file : 4;
}

static const gt_frame *source_frame(const gt_frame *frames, int count) {
    const gt_frame *best = NULL;
    for (const gt_frame *frame = frames; frame < frames + count; frame++) {
        if (!best || obscurity(frame->place) < obscurity(best->place)) best = frame;
    }
    return best;
}

// torch.compile writes new code for each shape, and reaches it by other paths on a first call or
// from its cache. So one frame stands for all of PyTorch's. Returns how many frames are left, or 0
// if the stack has no compiled code.
static int without_compiled_code(gt_frame *frames, int count) {
    static const gt_place compiled = {.function = "", .file = "<torch.compile>", .generated = true};
    int kept = 0;
    bool is_compiled = false;
    for (int i = 0; i < count; i++) is_compiled |= frames[i].place->generated;
    for (int i = 0; is_compiled && i < count; i++) {
        const gt_place *p = frames[i].place;
        if (!p->generated && (p->own || (p->file && !strstr(p->file, "/torch/"))))
            frames[kept++] = frames[i];
    }
    if (!is_compiled) return 0;
    memmove(frames + 1, frames, kept * sizeof *frames);
    frames[0] = (gt_frame){&compiled, 0};
    return kept + 1;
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
    size_t for_each = sizeof *frames + sizeof(gt_caller) + sizeof(gt_fingerprint);
    gt_stack *stack = malloc(sizeof *stack + count * for_each + sizeof(gt_fingerprint));
    if (!stack) return NULL;
    gt_caller *callers = (gt_caller *)(stack->frames + count);
    for (int i = 0; i < count; i++) {
        const gt_place *p = frames[i].place;
        callers[i] = (gt_caller){p->function, p->module ? p->module : p->file, p->module};
    }
    gt_fingerprint *inner = (gt_fingerprint *)(callers + count);
    const gt_frame *source = source_frame(frames, count);
    stack->site = (gt_site){.id = id,
                            .former_id = id_of(seed, frames, count, false),
                            .former_occurrence = -1,
                            .fingerprint = gt_fingerprint_of(seed, frames, count, inner),
                            .inner = inner,
                            .file = source ? source->place->file : NULL,
                            .line = source ? source->line : 0,
                            .callers = callers,
                            .depth = count};
    stack->count = count;
    memcpy(stack->frames, frames, count * sizeof *frames);
    restart_count(stack);
    return stack->counted_as = stack;
}

// Overwrites `frames`.
static gt_stack *add_stack(uint64_t id, uint64_t seed, gt_frame *frames, int count) {
    gt_stack *stack = new_stack(id, seed, frames, count);
    if (stack && (count = without_compiled_code(frames, count))) {
        // The line tables of the user's frames are rewritten for each shape too.
        uint64_t line_id = gt_fingerprint_of(seed, frames, count, NULL).exact;
        if (!line_id) line_id = id_of(seed, frames, count, true);
        gt_stack *line = gt_map_get(&stacks, line_id);
        if (!line && (line = new_stack(line_id, seed, frames, count)))
            line = gt_map_add(&stacks, line_id, line);
        if (line) stack->counted_as = line;
    }
    return stack ? gt_map_add(&stacks, id, stack) : NULL;
}

gt_stack *gt_stack_here(const gt_entry *entry, gt_site *site, int64_t *occurrence) {
    gt_frame frames[2 * GT_MAX_FRAMES];
    const char *backward = NULL;
    int count = within_callable(frames, walk(frames, &backward));
    uint64_t seed = entry->opt_in ? 1 + entry->operation : 0;
    uint64_t id = id_of(seed, frames, count, true);
    gt_stack *walked = gt_map_get(&stacks, id);
    if (!walked) walked = add_stack(id, seed, frames, count);
    gt_stack *stack = walked ? walked->counted_as : NULL;
    if (stack) *site = stack->site, *occurrence = stack->calls++;
    if (stack != walked) site->former_id = id, site->former_occurrence = walked->calls++;
    site->label = gt_label_here(backward);
    return stack;
}

static void print_fingerprint(FILE *out, gt_fingerprint f) {
    fputc(' ', out);
    if (f.exact) fprintf(out, "%012" PRIx64 "-%012" PRIx64 "-%012" PRIx64, f.text, f.copy, f.exact);
}

// Fields end with a NUL: the id and the fingerprints, the number of frames, then six for each
// frame.
int64_t gt_site_spool(gt_stack *stack) {
    if (stack->spooled >= 0) return stack->spooled;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) return -1;
    fprintf(out, "%012" PRIx64, stack->site.id);
    print_fingerprint(out, stack->site.fingerprint);
    for (const gt_fingerprint *part = stack->site.inner; part->exact; part++)
        print_fingerprint(out, *part);
    fprintf(out, "%c%d%c", 0, stack->count, 0);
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
