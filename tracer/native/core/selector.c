#include "selector.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "globs.h"
#include "hash.h"

static void read_span(gt_reader *in, gt_span *span) {
    span->low = gt_read_number(in);
    span->high = gt_read_number(in);
    span->step = gt_read_number(in);
}

static void read_within(gt_reader *in, gt_within *within) {
    within->path = gt_read_string(in);
    within->function = gt_read_string(in);
    within->symbols = gt_read_list(in, &within->symbol_count, sizeof(char *));
    for (int64_t i = 0; i < within->symbol_count; i++) within->symbols[i] = gt_read_string(in);
}

void gt_selector_read(gt_reader *in, gt_selector *selector) {
    for (gt_spans *key = selector->numbers; key < selector->numbers + GT_BYS; key++) {
        key->spans = gt_read_list(in, &key->count, sizeof(gt_span));
        for (int64_t i = 0; i < key->count; i++) read_span(in, &key->spans[i]);
    }
    selector->sources = gt_read_list(in, &selector->source_count, sizeof(gt_source));
    for (int64_t i = 0; i < selector->source_count; i++) {
        selector->sources[i].path = gt_read_string(in);
        read_span(in, &selector->sources[i].lines);
    }
    selector->withins = gt_read_list(in, &selector->within_count, sizeof(gt_within));
    for (int64_t i = 0; i < selector->within_count; i++) read_within(in, &selector->withins[i]);
    selector->labels = gt_read_list(in, &selector->label_count, sizeof(char *));
    for (int64_t i = 0; i < selector->label_count; i++) selector->labels[i] = gt_read_string(in);
    selector->modules = gt_read_list(in, &selector->module_count, sizeof(char *));
    for (int64_t i = 0; i < selector->module_count; i++) selector->modules[i] = gt_read_string(in);
}

uint64_t gt_site_key(const gt_site *site) {
    uint64_t key = site->id * 3 + site->former_id;
    return site->module ? XXH3_64bits_withSeed(site->module, strlen(site->module), key) : key;
}

bool gt_selector_needs_sites(const gt_selector *selector) {
    return selector->source_count || selector->label_count || selector->module_count ||
           selector->numbers[GT_BY_SITE].count || selector->numbers[GT_BY_OCCURRENCE].count ||
           selector->within_count;
}

static bool in_span(gt_span span, int64_t value) {
    return span.low <= value && value <= span.high && (value - span.low) % span.step == 0;
}

static bool in_spans(gt_spans key, int64_t value) {
    for (int64_t i = 0; i < key.count; i++) {
        if (in_span(key.spans[i], value)) return true;
    }
    return !key.count;
}

static bool has_suffix(const char *file, const char *path) {
    size_t whole = strlen(file), part = strlen(path);
    return whole >= part && !strcmp(file + whole - part, path) &&
           (whole == part || file[whole - part - 1] == '/');
}

static bool in_sources(const gt_selector *selector, const gt_site *site) {
    for (int64_t i = 0; i < selector->source_count && site->file; i++) {
        const gt_source *source = &selector->sources[i];
        if (in_span(source->lines, site->line) && has_suffix(site->file, source->path)) return true;
    }
    return !selector->source_count;
}

static bool is_frame_of(const gt_within *within, const gt_caller *caller) {
    if (*within->path && !has_suffix(caller->path, within->path)) return false;
    if (!*within->function) return true;
    if (!caller->is_native) return !strcmp(caller->function, within->function);
    char *symbol = strndup(caller->function, strcspn(caller->function, "."));
    bool found = false;
    for (int64_t i = 0; symbol && !found && i < within->symbol_count; i++)
        found = !fnmatch(within->symbols[i], symbol, 0);
    free(symbol);
    return found;
}

static bool in_withins(const gt_selector *selector, const gt_site *site) {
    for (int64_t i = 0; i < selector->within_count; i++) {
        for (int depth = 0; depth < site->depth; depth++) {
            if (is_frame_of(&selector->withins[i], &site->callers[depth])) return true;
        }
    }
    return !selector->within_count;
}

static bool in_labels(const gt_selector *selector, const gt_site *site) {
    for (int64_t i = 0; i < selector->label_count && site->label; i++) {
        if (gt_glob_matches(selector->labels[i], site->label)) return true;
    }
    return !selector->label_count;
}

static bool in_modules(const gt_selector *selector, const gt_site *site) {
    for (int64_t i = 0; i < selector->module_count; i++) {
        if (gt_module_matches(selector->modules[i], site->module ? site->module : "")) return true;
    }
    return !selector->module_count;
}

// The list mixes ids with fingerprints, as `_site_numbers` in tracer/selector/wire.py writes it.
static bool in_sites(gt_spans names, const gt_site *site) {
    if (in_spans(names, site->id) || in_spans(names, site->former_id)) return true;
    for (const gt_fingerprint *part = site->inner; part && part->exact; part++) {
        if (in_spans(names, part->copy) || in_spans(names, part->exact)) return true;
    }
    if (!site->fingerprint.exact) return in_spans(names, site->id | 1LL << 48);
    return in_spans(names, site->fingerprint.copy) || in_spans(names, site->fingerprint.exact);
}

bool gt_selector_takes_site(const gt_selector *selector, const gt_site *site) {
    return in_sites(selector->numbers[GT_BY_SITE], site) && in_sources(selector, site) &&
           in_withins(selector, site) && in_modules(selector, site);
}

bool gt_selector_takes_call(const gt_selector *selector, const gt_call *call, const gt_site *site,
                            int64_t occurrence) {
    gt_spans ids = selector->numbers[GT_BY_SITE];
    if (ids.count && selector->numbers[GT_BY_OCCURRENCE].count && site->former_occurrence >= 0 &&
        in_spans(ids, site->former_id))
        occurrence = site->former_occurrence;
    const int64_t values[GT_BYS] = {
        [GT_BY_OCCURRENCE] = occurrence,
        [GT_BY_DTYPE] = call->a.type,
        [GT_BY_M] = call->m,
        [GT_BY_N] = call->n,
        [GT_BY_K] = call->k,
        [GT_BY_BATCH] = call->batch,
        [GT_BY_OPERATION] = call->entry->operation,
    };
    for (int key = GT_BY_SITE + 1; key < GT_BYS; key++) {
        if (!in_spans(selector->numbers[key], values[key])) return false;
    }
    return in_labels(selector, site);
}
