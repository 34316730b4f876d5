// A selector that needs no trace. It picks as Selector.mask in tracer/selector/model.py does.
#pragma once
#include "hook.h"
#include "reader.h"

// In the order in which tracer/selector/wire.py writes them.
enum {
    GT_BY_SITE,
    GT_BY_OCCURRENCE,
    GT_BY_DTYPE,
    GT_BY_M,
    GT_BY_N,
    GT_BY_K,
    GT_BY_BATCH,
    GT_BY_OPERATION,
    GT_BYS
};

// Inclusive.
typedef struct {
    int64_t low, high, step;
} gt_span;

typedef struct {
    int64_t count;
    gt_span *spans;
} gt_spans;

typedef struct {
    char *path;
    gt_span lines;
} gt_source;

// Within in tracer/selector/within.py. An empty path or function stands for any.
typedef struct {
    char *path, *function;
    int64_t symbol_count;
    char **symbols;
} gt_within;

// It matches where every list that is not empty has a match.
typedef struct {
    gt_spans numbers[GT_BYS];
    int64_t source_count, label_count;
    gt_source *sources;
    int64_t within_count;
    gt_within *withins;
    char **labels;  // patterns for gt_glob_matches
    int64_t module_count;
    char **modules;  // patterns for gt_module_matches
} gt_selector;

void gt_selector_read(gt_reader *in, gt_selector *selector);

// Differs between any two sites, or modules at a site, that a selector can tell apart.
uint64_t gt_site_key(const gt_site *site);

bool gt_selector_needs_sites(const gt_selector *selector);

// Whether the keys that are the same for one gt_site_key hold: the id, frames and module.
bool gt_selector_takes_site(const gt_selector *selector, const gt_site *site);

// Whether the other keys hold. `site` may be null unless the selector needs sites.
bool gt_selector_takes_call(const gt_selector *selector, const gt_call *call, const gt_site *site,
                            int64_t occurrence);
