#include "parts.h"

#include <math.h>

#include "general.h"
#include "kernels/common/triangle.h"

// The cut is the fastest for one nominal GPU, whatever the real one. Times are in steps of k.
enum {
    HALF_WAVE = 66,    // half as many tiles as that GPU takes at once
    MOST_TILES = 264,  // more fill its waves well enough
    SHORTEST_PART = 4,
    LONGEST_PART = 128,  // that Hopper splits with one reading
    TILE_STEPS = 2,      // to start a tile and to write it
    JOIN_STEPS = 8,      // to launch the join
    TILES_JOINED_IN_STEP = 48,
    WAVES_TRIED = 5,
    MOST_SUMS = 1 << 27,  // that speed alone may ask of the scratch
};

static int side_of_parts(const gt_job *job) { return job->problem.side ?: -gt_has_one_factor(job); }

static int64_t count_tiles(const gt_job *job) {
    int64_t rows = gt_tiles(job->problem.a.lines, GT_FUSED_TILE),
            height = gt_task_height(rows, true);
    return side_of_parts(job) && rows < MOST_TILES
               ? height * gt_triangle_tasks(rows / height, height)
               : rows * gt_tiles(job->problem.b.lines, GT_FUSED_TILE);
}

// What each step of a part's length adds to the split, for each step of k.
static double slower_split(const gt_problem *p) {
    return 2.5e-5 * gt_tiles(p->a.lines + p->b.lines, GT_FUSED_TILE);
}

// The best number of parts if all waves were full: one more would cost what it saves the split.
static double balanced_parts(const gt_problem *p, int64_t tiles) {
    double part = tiles * (TILE_STEPS / (2.0 * HALF_WAVE) + 1.0 / TILES_JOINED_IN_STEP);
    return fmin(gt_tiles(p->k, GT_TILE) * sqrt(slower_split(p) / part),
                MOST_SUMS / (p->a.lines * p->b.lines));
}

static double steps_taken(const gt_problem *p, int64_t tiles, int64_t length) {
    const double half_wave = 0.8;  // its blocks wait for their operands
    int64_t steps = gt_tiles(p->k, GT_TILE), parts = gt_tiles(steps, length);
    int64_t halves = gt_tiles(tiles * parts, HALF_WAVE);
    double split = slower_split(p) * steps * length;
    double product = (halves / 2 + halves % 2 * half_wave) * (length + TILE_STEPS);
    return split + product +
           (parts > 1) * (JOIN_STEPS + tiles * (parts + 1.0) / TILES_JOINED_IN_STEP);
}

static int64_t part_length(const gt_job *job) {
    const gt_problem *p = &job->problem;
    int64_t steps = gt_tiles(p->k, GT_TILE), tiles = count_tiles(job);
    if (job->all_parts || p->batch != 1 || p->indirect || steps <= 2 * JOIN_STEPS || !tiles ||
        tiles > MOST_TILES || gt_is_general(job) || !gt_fits_two_accumulators(&job->recipe) ||
        2.0 * p->a.lines * p->b.lines * p->k < GT_LIMIT_LEAST_FLOP)
        return p->k;
    int64_t fewest = gt_tiles(steps, LONGEST_PART), best = gt_tiles(steps, fewest);
    int64_t first = fmax(gt_tiles(tiles * fewest, HALF_WAVE),
                         tiles * balanced_parts(p, tiles) / HALF_WAVE - WAVES_TRIED);
    double least = steps_taken(p, tiles, best);
    for (int64_t halves = first; halves < first + 2 * WAVES_TRIED; halves++) {
        int64_t length =
            gt_tiles(steps, gt_at_most(halves * HALF_WAVE / tiles, steps / SHORTEST_PART));
        double taken = steps_taken(p, tiles, length);
        if (taken < least) least = taken, best = length;
    }
    return best * GT_TILE;
}

int64_t gt_count_parts(const gt_job *job) {
    return job->problem.k ? gt_tiles(job->problem.k, part_length(job)) : 1;
}

static gt_factor parts_of(gt_factor x, int64_t length, int64_t first, int64_t count) {
    x.stride = length * (x.along_k ? 1 : x.ld);
    x.data += first * x.stride;
    x.members = count;
    return x;
}

gt_job gt_parts_job(const gt_job *job, int64_t first, int64_t most, float *sums) {
    const gt_problem *p = &job->problem;
    int64_t length = part_length(job), left = p->k - first * length, size = p->a.lines * p->b.lines;
    int64_t count = gt_at_most(gt_tiles(left, length), most);
    gt_job parts = *job;
    parts.all_parts = gt_tiles(p->k, length);
    parts.problem = (gt_problem){
        .a = parts_of(p->a, length, first, count),
        .b = parts_of(p->b, length, first, count),
        .d = sums + first * size,
        .d_ld = p->a.lines,
        .d_stride = size,
        .k = length,
        .missing_k = left < count * length ? count * length - left : 0,
        .batch = count,
        .alpha = 1,
        .side = side_of_parts(job),
    };
    return parts;
}

gt_join_arguments gt_join_of(const gt_job *job, const float *sums) {
    return (gt_join_arguments){job->problem, sums, gt_count_parts(job),
                               .mirrored = side_of_parts(job) != job->problem.side};
}
