#include "parts.h"

#include "general.h"

enum {
    WAVE = 132,  // tiles that a large GPU takes at once
    FEWEST_PARTS = 3,
    SHORTEST_PART = 512,
    LONGEST_PART = 8192,  // that Hopper splits with one reading
};

static int64_t part_length(const gt_job *job) {
    const gt_problem *p = &job->problem;
    int64_t tiles = gt_tiles(p->a.lines, GT_FUSED_TILE) * gt_tiles(p->b.lines, GT_FUSED_TILE);
    if (job->is_part || p->batch > 1 || p->indirect || 2 * tiles > WAVE || gt_is_general(job) ||
        !gt_fits_two_accumulators(&job->recipe) ||
        2.0 * p->a.lines * p->b.lines * p->k < GT_LIMIT_LEAST_FLOP)
        return p->k;
    int64_t in_wave = WAVE / tiles, waves = gt_tiles(p->k, in_wave * LONGEST_PART);
    int64_t parts = gt_at_most(in_wave * waves, p->k / SHORTEST_PART);
    return parts < FEWEST_PARTS && p->k <= LONGEST_PART ? p->k
                                                        : gt_tiles(p->k, parts * GT_TILE) * GT_TILE;
}

int64_t gt_count_parts(const gt_job *job) {
    return job->problem.k ? gt_tiles(job->problem.k, part_length(job)) : 1;
}

static int side_of_parts(const gt_job *job) { return job->problem.side ?: -gt_has_one_factor(job); }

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
    parts.is_part = true;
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
