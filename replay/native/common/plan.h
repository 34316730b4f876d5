// A plan as the executor holds it. replay/executor/planfile.py writes the file that it is read
// from.
#pragma once
#include "core/selector.h"
#include "replay_abi.h"
#include "timings.h"

enum { GT_MAX_SLICES = 9, GT_MAX_PAIRS = GT_MAX_SLICES * (GT_MAX_SLICES + 1) / 2 };

enum { GT_MODULI_AUTO = -1 };

typedef struct {
    int a, b;
} gt_pair;

typedef struct {
    gt_format format;
    gt_integers integers;
    bool takes_fp64;  // whether its rule asks for fp64 and complex128 calls
    bool only_if_faster;
    bool scaled, guarded;
    gt_accumulate accumulate;
    int moduli;  // of `residues`: their number or GT_MODULI_AUTO. It is 0 for the other recipes.
    int a_slices, b_slices;
    int count;
    gt_pair pairs[GT_MAX_PAIRS];  // smallest product first
    double rejected;  // only for estimates: the share of the outputs that the guard rejects
} gt_recipe;

typedef struct {
    gt_recipe recipe;  // native if it has no pairs
    gt_selector where;
} gt_rule;

// A recorded site that the plan rewrites. The user is told of those that no call came from.
typedef struct {
    gt_selector where;
    char *source;
    double share;  // of the recorded GEMM time
} gt_sought_site;

// What the executor knows of one kind of GPU: its row of replay/gpus/table.py, and its kernels.
typedef struct {
    gt_backend backend;  // the CPU, where this GPU is only emulated or priced
    gt_backend vendor;
    char *name;
    char *toolkit;  // part of the path by which the installation that it is for is known
    char *code;
    char *fused_path;  // the name of its own execution path, or ""
    int64_t failed_count;
    char **failed_paths;  // the titles of those that failed its trial
    gt_timings timings;
    int multiprocessors;
    gt_rates_record rates;        // zeros where they are not known
    unsigned formats;             // a bit for each gt_format that its matrix unit takes
    int64_t chunk;                // the most of k that the unit may sum at once
    bool flush;                   // whether it takes fp16 subnormals for zero
    gt_rounding rounding;         // for its emulation
    int groups[GT_FORMAT_COUNT];  // how many products join the accumulator at once
    int depth;                    // the k of one fp16 instruction
} gt_image;

typedef struct {
    int64_t rule_count, image_count;
    gt_rule *rules;
    int64_t sought_count;
    gt_sought_site *sought;
    gt_image *images;
    char *supplier;  // where to ask for other images, or ""
    bool needs_sites, needs_modules;
} gt_plan;

// Null if the file cannot be read. A plan lasts as long as the process. Those that are read with
// `share` have one copy of equal images.
gt_plan *gt_plan_read(const char *path, bool share);

// A plan with no rules, of images as `encode_images` gives them. Null if they are cut short.
gt_plan *gt_plan_of_images(void *bytes, size_t size);

// The GPU that the CPU back end is to emulate, or null.
const gt_image *gt_emulated_image(const gt_plan *plan);

// The last rule that matches, or -1. `site` may be null unless the plan needs sites. Unless `found`
// is null, it counts the call for each sought site that this one is.
int gt_plan_match(const gt_plan *plan, const gt_call *call, const gt_site *site, int64_t occurrence,
                  int64_t *found);
