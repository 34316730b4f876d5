// The order in which the blocks of the fused product take the tiles of D.
#pragma once
#include "../common/triangle.h"
#include "ptx.cuh"

struct Work {
    int member, row, column;
    int a_tile, b_tile;  // among all the tiles of the factor's members

    GT_INLINE void move_right() { column++, b_tile++; }
};

// The 64 rows of a tile that a warpgroup multiplies.
struct Rows {
    int half;
    bool alone;  // whether the other warpgroup has none
};

// Tiles are taken in bands of this many rows, so that those in progress fit the L2 cache.
constexpr unsigned BAND = 16;

// A task is a tile for each block of a cluster. They lie in one column, and so share B. The tasks
// of a last wave that would leave most blocks idle are cut in two, with 64 rows for each block.
struct Schedule {
    unsigned task = this_cluster().index;

    GT_INLINE bool has_work(const gt_fused_arguments &args) const { return task < args.tasks; }
    GT_INLINE void advance() { task += this_cluster().count; }
    GT_INLINE bool is_half(const gt_fused_arguments &args) const {
        return task >= args.whole_tasks;
    }

    // Of the rows of a task that was cut, the 64 that this block takes.
    GT_INLINE int part(const gt_fused_arguments &args) const {
        return (task - args.whole_tasks) % 2 * this_cluster().size + this_cluster().rank;
    }
    GT_INLINE int half(const gt_fused_arguments &args) const { return part(args) % 2; }

    GT_INLINE bool has_work(const gt_fused_arguments &args, int warpgroup) const {
        return task < (warpgroup ? args.whole_tasks : args.tasks);
    }
    GT_INLINE Rows rows(const gt_fused_arguments &args, int warpgroup) const {
        return {int(uniform(is_half(args) ? half(args) : warpgroup)), is_half(args)};
    }

    GT_INLINE Work work(const gt_fused_arguments &args) const {
        const gt_problem &p = args.product.problem;
        Cluster cluster = this_cluster();
        unsigned index = is_half(args) ? (task + args.whole_tasks) / 2 : task;
        unsigned band = BAND / cluster.size, rows = args.a.tiles / cluster.size,
                 columns = args.b.tiles >> args.wide;
        unsigned within = index % args.member_tasks;
        gt_task_place place;
        if (args.triangle) {
            int doubled = args.b.tiles > args.a.tiles;  // a complex B has two tiles for one of A
            place =
                gt_place_in_triangle(within >> doubled, rows, cluster.size, band, args.triangle);
            place.column = (place.column << doubled) + (within & doubled);
        } else {
            unsigned top = within / (band * columns) * band, height = min(rows - top, band);
            within -= top * columns;
            place = {top + within % height, within / height};
        }
        int member = index / args.member_tasks, column = place.column << args.wide;
        int row = place.row * cluster.size + (is_half(args) ? part(args) / 2 : cluster.rank);
        return {member, row, column, int(gt_among_members(&p.a, &args.a, member, row)),
                int(gt_among_members(&p.b, &args.b, member, column))};
    }

    // Calls visit(top, left) for each square of GT_TILE that this block computes of the tile.
    template <typename Visit>
    GT_INLINE void walk_squares(const gt_fused_arguments &args, Work work, Visit visit) const {
        const gt_problem &p = args.product.problem;
#pragma unroll 1
        for (int square = 0; square < 4; square++) {
            int top = work.row * GT_FUSED_TILE + square % 2 * GT_TILE;
            int left = work.column * GT_FUSED_TILE + square / 2 * GT_TILE;
            bool is_own = !is_half(args) || half(args) == square % 2;
            if (is_own && top < p.a.lines && left < p.b.lines) visit(top, left);
        }
    }
};
