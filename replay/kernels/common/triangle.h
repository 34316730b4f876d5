// The tasks of a fused product whose D is a triangle: only those that meet it.
#pragma once
#include "arithmetic.h"

// A task takes `height` tiles of one column. Its row is counted in tasks, and its column in tiles.
typedef struct {
    unsigned row, column;
} gt_task_place;

// The height of Hopper's tasks. Its blocks work in pairs where the rows of tiles are even, but not
// in a small triangle, of which pairs would compute a tenth or more in vain.
GT_INLINE int gt_task_height(long long rows, int is_triangle) {
    return rows % 2 || (is_triangle && rows < 8) ? 1 : 2;
}

// How many lie in the first rows of a lower triangle.
GT_INLINE unsigned gt_triangle_tasks(unsigned rows, unsigned height) {
    return rows * (rows + 1) / 2 * height;
}

GT_INLINE unsigned gt_triangle_row(unsigned task, unsigned height) {
    unsigned row = 0;
    while (gt_triangle_tasks(row + 1, height) <= task) row++;
    return row;
}

// Each band of rows is a rectangle, which is taken column by column, and then a small triangle. An
// upper triangle is a lower one turned half way round.
GT_INLINE gt_task_place gt_place_in_triangle(unsigned task, unsigned rows, unsigned height,
                                             unsigned band, int side) {
    unsigned top = gt_triangle_row(task, height) / band * band, left = top * height;
    unsigned within = task - gt_triangle_tasks(top, height);
    if (band > rows - top) band = rows - top;
    gt_task_place place = {top + within % band, within / band};
    if (place.column >= left) {
        within -= left * band;
        unsigned row = gt_triangle_row(within, height);
        place.row = top + row, place.column = left + within - gt_triangle_tasks(row, height);
    }
    if (side > 0) place.row = rows - 1 - place.row, place.column = rows * height - 1 - place.column;
    return place;
}
