#include "unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/paths.h"
#include "gpu/sm90.h"
#include "models.h"
#include "threads.h"

enum { STEP = 64 };  // along k, of Hopper's fused kernel and the safe path

// One thread's memory.
typedef struct {
    gt_unit_panel panels[2];
    gt_unit_sums total, chunk, part, small;
    float reordered[2][GT_UNIT_LINES][GT_PANEL];
} scratch;

struct gt_unit {
    scratch own;  // the calling thread's, as its stack may be small
    const gt_image *image;
    void *sgemm;
    gt_model model;
    float lowest_normal;
    bool chunked;
    int64_t chunk;
};

typedef struct tile tile;

// A product, and how each of its tiles is summed.
typedef struct {
    void (*sum)(const tile *t);
    const gt_problem *problem;
    gt_model model;
    float lowest_normal;
    int64_t chunk;        // for the library path and AMD's fused kernel
    bool a_rest, b_rest;  // for the fused kernels: which factors have a second slice,
    float weight;         // and the weight of its product
    int depth;            // for AMD's: the k of one MFMA
} task;

struct tile {
    const task *task;
    scratch *memory;
    gt_factor a, b;
    bool turned;  // whether B's lines lie along the vectors, as it has more of them
};

// A tile's `lines` of a factor, in another of its slices.
static gt_factor slice_of(gt_factor lines, gt_factor whole, int64_t k, int slice) {
    lines.data += slice * whole.lines * k;
    return lines;
}

static void add_factors(const tile *t, gt_unit_sums sums, gt_factor a, gt_factor b, int64_t first,
                        int64_t end) {
    gt_unit_run run = {
        t->task->model, t->task->lowest_normal, t->turned ? b : a, t->turned ? a : b, first, end};
    gt_unit_add(&run, sums, t->memory->panels);
}

// Adds the products of two slices, from `first` along k and for at most `length`.
static void add(const tile *t, gt_unit_sums sums, gt_pair pair, int64_t first, int64_t length) {
    const gt_problem *p = t->task->problem;
    add_factors(t, sums, slice_of(t->a, p->a, p->k, pair.a), slice_of(t->b, p->b, p->k, pair.b),
                first, gt_at_most(first + length, p->k));
}

static int64_t rows_of(const tile *t) { return gt_at_most(t->a.lines, t->b.lines); }

static void clear(const tile *t, gt_unit_sums sums) { memset(sums, 0, rows_of(t) * sizeof *sums); }

// An ordinary fp32 addition. Weights are powers of two, so a fused multiply-add gives the same.
static void join(const tile *t, gt_unit_sums total, float weight, gt_unit_sums part) {
    for (int64_t j = 0; j < rows_of(t); j++) {
        for (int i = 0; i < GT_UNIT_LINES; i++) total[j][i] += weight * part[j][i];
    }
}

// The order of `accumulate` in kernels/sm90/product.cu.
static void sum_as_sm90(const tile *t) {
    scratch *m = t->memory;
    clear(t, m->small);
    for (int64_t first = 0; first < t->task->problem->k; first += STEP) {
        clear(t, m->part);
        add(t, m->part, (gt_pair){0, 0}, first, STEP);
        join(t, m->total, 1, m->part);
        if (t->task->b_rest) add(t, m->small, (gt_pair){0, 1}, first, STEP);
        if (t->task->a_rest) add(t, m->small, (gt_pair){1, 0}, first, STEP);
    }
    join(t, m->total, t->task->weight, m->small);
}

// A panel of one slice, padded with zeros, in the order in which the MFMAs of kernels/cdna take it.
// Each of four lanes holds a run of eight entries, and gives every MFMA the next part of its run.
static gt_factor reorder(const tile *t, gt_factor x, int64_t first, float (*to)[GT_PANEL]) {
    enum { RUN = GT_PANEL / 4 };
    int depth = t->task->depth, part = depth / 4;
    for (int l = 0; l < GT_PANEL; l++) {
        int64_t k = first + l % depth / part * RUN + l / depth * part + l % part;
        for (int64_t i = 0; i < x.lines; i++)
            to[i][l] =
                k < t->task->problem->k ? x.data[x.along_k ? i * x.ld + k : k * x.ld + i] : 0;
    }
    return (gt_factor){.data = *to, .lines = x.lines, .ld = GT_PANEL, .along_k = true};
}

static void add_panel(const tile *t, gt_unit_sums sums, gt_pair pair, int64_t first) {
    const gt_problem *p = t->task->problem;
    gt_factor a = reorder(t, slice_of(t->a, p->a, p->k, pair.a), first, t->memory->reordered[0]);
    gt_factor b = reorder(t, slice_of(t->b, p->b, p->k, pair.b), first, t->memory->reordered[1]);
    add_factors(t, sums, a, b, 0, GT_PANEL);
}

// The order of `accumulate` in kernels/cdna/product.cu.
static void sum_as_cdna(const tile *t) {
    scratch *m = t->memory;
    int64_t k = t->task->problem->k, chunk = t->task->chunk;
    clear(t, m->small);
    for (int64_t start = 0; start < k; start += chunk) {
        clear(t, m->chunk);
        for (int64_t first = start; first < gt_at_most(start + chunk, k); first += GT_PANEL) {
            clear(t, m->part);
            add_panel(t, m->part, (gt_pair){0, 0}, first);
            join(t, m->chunk, 1, m->part);
            if (t->task->b_rest) add_panel(t, m->small, (gt_pair){0, 1}, first);
            if (t->task->a_rest) add_panel(t, m->small, (gt_pair){1, 0}, first);
        }
        join(t, m->total, 1, m->chunk);
    }
    join(t, m->total, t->task->weight, m->small);
}

// One GEMM for each chunk. The library is taken to run through it in order, in one accumulator.
static void sum_as_library(const tile *t) {
    const gt_problem *p = t->task->problem;
    for (int64_t first = 0; first < p->k; first += t->task->chunk) {
        clear(t, t->memory->part);
        add(t, t->memory->part, (gt_pair){0, 0}, first, t->task->chunk);
        join(t, t->memory->total, p->alpha, t->memory->part);
    }
}

static int64_t tiles_along(gt_factor x) { return (x.lines + GT_UNIT_LINES - 1) / GT_UNIT_LINES; }

static float *total_at(const tile *t, int64_t i, int64_t j) {
    return t->turned ? &t->memory->total[i][j] : &t->memory->total[j][i];
}

static void run_tile(const void *context, int64_t index, void *memory) {
    const gt_problem *p = ((const task *)context)->problem;
    int64_t top = index % tiles_along(p->a) * GT_UNIT_LINES;
    int64_t left = index / tiles_along(p->a) * GT_UNIT_LINES;
    float *d = p->d + left * p->d_ld + top;
    tile t = {context, memory, .a = gt_some_lines(p->a, top, GT_UNIT_LINES),
              .b = gt_some_lines(p->b, left, GT_UNIT_LINES)};
    t.turned = t.a.lines < t.b.lines;
    clear(&t, t.memory->total);
    for (int64_t j = 0; p->beta != 0 && j < t.b.lines; j++) {
        for (int64_t i = 0; i < t.a.lines; i++) *total_at(&t, i, j) = p->beta * d[j * p->d_ld + i];
    }
    t.task->sum(&t);
    for (int64_t j = 0; j < t.b.lines; j++) {
        for (int64_t i = 0; i < t.a.lines; i++) d[j * p->d_ld + i] = *total_at(&t, i, j);
    }
}

static void run(gt_unit *unit, task work) {
    const gt_problem *p = work.problem;
    if (!work.model.group) work.model = unit->model;
    work.lowest_normal = unit->lowest_normal;
    gt_share(&(gt_work){.run = run_tile,
                        .context = &work,
                        .count = tiles_along(p->a) * tiles_along(p->b),
                        .products = (double)p->a.lines * p->b.lines * p->k,
                        .scratch_bytes = sizeof(scratch)},
             &unit->own, unit->sgemm);
}

bool gt_unit_fused(gt_unit *unit, const gt_job *job, const gt_problem *problem) {
    const gt_recipe *recipe = &job->recipe;
    const gt_path *path = gt_paths[gt_choose_path(unit->image, job)];
    bool is_sm90 = path == &gt_sm90_path || path == &gt_sm90_general_path;
    if (!is_sm90 && path != &gt_cdna_path) return false;
    if (is_sm90 && gt_sm90_is_wide(job)) {
        gt_problem bare = *problem;
        bare.alpha = 1;
        run(unit, (task){sum_as_library, &bare, .chunk = problem->k});
        return true;
    }
    run(unit, (task){is_sm90 ? sum_as_sm90 : sum_as_cdna, problem, .chunk = unit->chunk,
                     .a_rest = recipe->a_slices > 1, .b_rest = recipe->b_slices > 1,
                     .weight = gt_pair_weight(job, (gt_pair){0, 1}), .depth = unit->image->depth});
    return true;
}

bool gt_unit_cuts_k(const gt_unit *unit, const gt_job *job) {
    return unit && gt_paths[gt_choose_path(unit->image, job)] == &gt_sm90_parts_path;
}

void gt_unit_gemm(gt_unit *unit, const gt_problem *problem, bool leading) {
    int64_t chunk = leading && unit->chunked ? unit->chunk : problem->k;
    run(unit, (task){sum_as_library, problem, .chunk = chunk});
}

void gt_unit_direct(gt_unit *unit, const gt_problem *p) {
    gt_problem bare = *p;
    bare.alpha = 1;
    bare.beta = 0;
    run(unit, (task){sum_as_library, &bare, {GT_ROUNDING_FP32, GT_UNIT_K}, .chunk = STEP});
    for (int64_t j = 0; j < p->b.lines; j++) {
        for (int64_t i = 0; i < p->a.lines; i++) {
            float *d = p->d + j * p->d_ld + i;
            *d = p->beta != 0 ? fmaf(p->beta, p->c[j * p->c_ld + i], p->alpha * *d) : p->alpha * *d;
        }
    }
}

gt_reason gt_unit_open(const gt_plan *plan, const gt_job *job, void *sgemm, gt_unit **opened) {
    const gt_image *image = gt_emulated_image(plan);
    gt_format format = job->recipe.format;
    *opened = NULL;
    // Sums of int8 products are exact on every unit.
    if (!image || format == GT_FORMAT_INT8 || format == GT_FORMAT_FP32) return GT_REASON_REWRITTEN;
    gt_model model = {image->rounding, image->groups[format]};
    if (!model.group) return GT_REASON_NO_FORMAT;
    gt_unit *unit = *opened = aligned_alloc(_Alignof(gt_unit), sizeof *unit);
    if (!unit) return GT_REASON_NO_MEMORY;
    unit->image = image;
    unit->sgemm = sgemm;
    unit->model = model;
    unit->lowest_normal = format == GT_FORMAT_FP16 ? 0x1p-14f : 0x1p-126f;
    unit->chunk = gt_chunk_of(image, &job->recipe);
    unit->chunked = job->recipe.accumulate == GT_ACCUMULATE_CHUNKED;
    return GT_REASON_REWRITTEN;
}

bool gt_unit_flushes(const gt_unit *unit) { return unit && unit->image->flush; }
