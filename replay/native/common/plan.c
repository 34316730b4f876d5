#include "plan.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "core/hash.h"
#include "core/map.h"

static void read_recipe(gt_reader *in, gt_recipe *recipe) {
    recipe->format = gt_read_number(in);
    recipe->integers = gt_read_number(in);
    recipe->takes_fp64 = gt_read_number(in);
    recipe->scaled = gt_read_number(in);
    recipe->guarded = gt_read_number(in);
    recipe->accumulate = gt_read_number(in);
    recipe->moduli = gt_read_number(in);
    recipe->a_slices = gt_read_number(in);
    recipe->b_slices = gt_read_number(in);
    recipe->count = gt_read_number(in);
    in->ok &= recipe->count <= GT_MAX_PAIRS;
    for (int i = 0; in->ok && i < recipe->count; i++) {
        recipe->pairs[i].a = gt_read_number(in);
        recipe->pairs[i].b = gt_read_number(in);
    }
}

static void read_image(gt_reader *in, gt_image *image) {
    image->backend = gt_read_number(in);
    image->vendor = gt_read_number(in);
    image->name = gt_read_string(in);
    image->toolkit = gt_read_string(in);
    image->code = gt_read_string(in);
    image->fused_path = gt_read_string(in);
    image->failed_paths = gt_read_list(in, &image->failed_count, sizeof(char *));
    for (int64_t i = 0; i < image->failed_count; i++) image->failed_paths[i] = gt_read_string(in);
    gt_timings_read(in, &image->timings);
    image->multiprocessors = gt_read_number(in);
    in->ok = in->ok && gt_read_number(in) == sizeof image->rates &&
             fread(&image->rates, sizeof image->rates, 1, in->file);
    image->formats = gt_read_number(in);
    image->chunk = gt_read_number(in);
    image->flush = gt_read_number(in);
    image->rounding = gt_read_number(in);
    for (int i = 0; i < GT_FORMAT_COUNT; i++) image->groups[i] = gt_read_number(in);
    image->depth = gt_read_number(in);
}

static gt_plan *kept(gt_plan read, bool is_whole) {
    gt_plan *plan = is_whole ? malloc(sizeof *plan) : NULL;
    if (plan) *plan = read;
    return plan;
}

gt_plan *gt_plan_of_images(void *bytes, size_t size) {
    gt_reader in = {fmemopen(bytes, size, "rb"), true};
    if (!in.file) return NULL;
    gt_plan read = {.rules = NULL};
    read.images = gt_read_list(&in, &read.image_count, sizeof(gt_image));
    for (int64_t i = 0; i < read.image_count; i++) read_image(&in, &read.images[i]);
    fclose(in.file);
    return kept(read, in.ok);
}

// The images are the rest of the file.
static const gt_plan *read_images(FILE *file, bool share) {
    static gt_map known;
    struct stat status;
    size_t size = fstat(fileno(file), &status) ? 0 : status.st_size - ftell(file);
    char *bytes = size ? malloc(size) : NULL;
    gt_plan *images = NULL;
    if (bytes && fread(bytes, size, 1, file)) {
        uint64_t key = XXH3_64bits(bytes, size);
        if (share) images = gt_map_get(&known, key);
        if (!images && (images = gt_plan_of_images(bytes, size)) && share)
            gt_map_add(&known, key, images);
    }
    free(bytes);
    return images;
}

gt_plan *gt_plan_read(const char *path, bool share) {
    gt_reader in = {fopen(path, "rbe"), true};
    if (!in.file) return NULL;
    gt_plan read = {.rules = NULL};
    read.rules = gt_read_list(&in, &read.rule_count, sizeof(gt_rule));
    for (gt_rule *rule = read.rules; rule < read.rules + read.rule_count; rule++) {
        read_recipe(&in, &rule->recipe);
        rule->recipe.only_if_faster = gt_read_number(&in);
        gt_selector_read(&in, &rule->where);
        read.needs_sites |= gt_selector_needs_sites(&rule->where);
        read.needs_modules |= rule->where.module_count > 0;
    }
    read.sought = gt_read_list(&in, &read.sought_count, sizeof(gt_sought_site));
    for (gt_sought_site *each = read.sought; each < read.sought + read.sought_count; each++) {
        gt_selector_read(&in, &each->where);
        each->source = gt_read_string(&in);
        each->share = gt_read_number(&in) / 1e6;
    }
    read.supplier = gt_read_string(&in);
    const gt_plan *images = in.ok ? read_images(in.file, share) : NULL;
    fclose(in.file);
    if (images) read.images = images->images, read.image_count = images->image_count;
    return kept(read, images);
}

const gt_image *gt_emulated_image(const gt_plan *plan) {
    for (int64_t i = 0; i < plan->image_count; i++) {
        if (plan->images[i].backend == GT_BACKEND_CPU) return &plan->images[i];
    }
    return NULL;
}

// The numbers of the sought sites that a site is, and -1. Then those of the rules that can match
// there, last first, and -1. Null without memory.
static const int *candidates_at(const gt_plan *plan, const gt_site *site) {
    static gt_map known;
    uint64_t key = gt_site_key(site) ^ (uintptr_t)plan << 16;
    int *rules = gt_map_get(&known, key), count = 0;
    size_t most = plan->sought_count + plan->rule_count + 2;
    if (rules || !(rules = malloc(most * sizeof *rules))) return rules;
    for (int i = 0; i < plan->sought_count; i++) {
        if (gt_selector_takes_site(&plan->sought[i].where, site)) rules[count++] = i;
    }
    rules[count++] = -1;
    for (int i = plan->rule_count - 1; i >= 0; i--) {
        if (gt_selector_takes_site(&plan->rules[i].where, site)) rules[count++] = i;
    }
    rules[count++] = -1;
    int *trimmed = realloc(rules, count * sizeof *rules);
    return gt_map_add(&known, key, trimmed ? trimmed : rules);
}

int gt_plan_match(const gt_plan *plan, const gt_call *call, const gt_site *site, int64_t occurrence,
                  int64_t *found) {
    if (plan->needs_sites) {
        const int *rule = site ? candidates_at(plan, site) : NULL;
        if (!rule) return -1;
        for (; *rule >= 0; rule++) {
            if (found) __sync_fetch_and_add(&found[*rule], 1);
        }
        rule++;
        while (*rule >= 0 &&
               !gt_selector_takes_call(&plan->rules[*rule].where, call, site, occurrence))
            rule++;
        return *rule;
    }
    for (int i = plan->rule_count - 1; i >= 0; i--) {
        if (gt_selector_takes_call(&plan->rules[i].where, call, site, occurrence)) return i;
    }
    return -1;
}
