#include "plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The file is 64-bit integers, and strings with their length before them. After a failure every
// read gives 0, so that loops end and `ok` needs checking once.
typedef struct {
    FILE *file;
    bool ok;
} reader;

static int64_t number(reader *in) {
    int64_t value = 0;
    in->ok = in->ok && fread(&value, sizeof value, 1, in->file) == 1;
    return in->ok ? value : 0;
}

static void *list(reader *in, int64_t *count, size_t size) {
    *count = number(in);
    void *items = calloc(*count + 1, size);
    if (!items) in->ok = false, *count = 0;
    return items;
}

static char *string(reader *in) {
    int64_t size;
    char *bytes = list(in, &size, 1);
    in->ok = in->ok && fread(bytes, 1, size, in->file) == (size_t)size;
    return bytes;
}

static void read_span(reader *in, gt_span *span) {
    span->low = number(in);
    span->high = number(in);
    span->step = number(in);
}

static void read_recipe(reader *in, gt_recipe *recipe) {
    recipe->scaled = number(in);
    recipe->guarded = number(in);
    recipe->accumulate = number(in);
    recipe->a_slices = number(in);
    recipe->b_slices = number(in);
    recipe->count = number(in);
    in->ok &= recipe->count <= GT_MAX_PAIRS;
    for (int i = 0; in->ok && i < recipe->count; i++) {
        recipe->pairs[i].a = number(in);
        recipe->pairs[i].b = number(in);
    }
}

static void read_rule(reader *in, gt_rule *rule) {
    read_recipe(in, &rule->recipe);
    for (gt_spans *field = rule->fields; field < rule->fields + GT_FIELD_COUNT; field++) {
        field->spans = list(in, &field->count, sizeof(gt_span));
        for (int64_t i = 0; i < field->count; i++) read_span(in, &field->spans[i]);
    }
    rule->sources = list(in, &rule->source_count, sizeof(gt_source));
    for (int64_t i = 0; i < rule->source_count; i++) {
        rule->sources[i].path = string(in);
        read_span(in, &rule->sources[i].lines);
    }
}

static void read_image(reader *in, gt_image *image) {
    image->backend = number(in);
    image->chunk = number(in);
    image->flush = number(in);
    image->fused_blocks = number(in);
    image->code = string(in);
}

gt_plan *gt_plan_read(const char *path) {
    reader in = {fopen(path, "rbe"), true};
    if (!in.file) return NULL;
    gt_plan read = {.rules = NULL};
    read.rules = list(&in, &read.rule_count, sizeof(gt_rule));
    for (gt_rule *rule = read.rules; rule < read.rules + read.rule_count; rule++) {
        read_rule(&in, rule);
        read.needs_sites |= rule->source_count || rule->fields[GT_FIELD_SITE].count ||
                            rule->fields[GT_FIELD_OCCURRENCE].count;
    }
    read.images = list(&in, &read.image_count, sizeof(gt_image));
    for (int64_t i = 0; i < read.image_count; i++) read_image(&in, &read.images[i]);
    fclose(in.file);
    gt_plan *plan = in.ok ? malloc(sizeof *plan) : NULL;
    if (plan) *plan = read;
    return plan;
}

static bool in_span(gt_span span, int64_t value) {
    return span.low <= value && value <= span.high && (value - span.low) % span.step == 0;
}

static bool in_spans(gt_spans field, int64_t value) {
    for (int64_t i = 0; i < field.count; i++) {
        if (in_span(field.spans[i], value)) return true;
    }
    return !field.count;
}

static bool has_suffix(const char *file, const char *path) {
    size_t whole = strlen(file), part = strlen(path);
    return whole >= part && !strcmp(file + whole - part, path) &&
           (whole == part || file[whole - part - 1] == '/');
}

static bool in_sources(const gt_rule *rule, const gt_site *site) {
    for (int64_t i = 0; i < rule->source_count && site->file; i++) {
        const gt_source *source = &rule->sources[i];
        if (in_span(source->lines, site->line) && has_suffix(site->file, source->path)) return true;
    }
    return !rule->source_count;
}

int gt_plan_match(const gt_plan *plan, const gt_call *call, const gt_site *site,
                  int64_t occurrence) {
    if (plan->needs_sites && !site) return -1;
    const int64_t values[GT_FIELD_COUNT] = {
        [GT_FIELD_SITE] = site ? site->id : 0,
        [GT_FIELD_OCCURRENCE] = occurrence,
        [GT_FIELD_DTYPE] = call->a.type,
        [GT_FIELD_M] = call->m,
        [GT_FIELD_N] = call->n,
        [GT_FIELD_K] = call->k,
        [GT_FIELD_BATCH] = call->batch,
    };
    for (int i = plan->rule_count - 1; i >= 0; i--) {
        const gt_rule *rule = &plan->rules[i];
        int field = 0;
        while (field < GT_FIELD_COUNT && in_spans(rule->fields[field], values[field])) field++;
        if (field == GT_FIELD_COUNT && in_sources(rule, site)) return i;
    }
    return -1;
}
