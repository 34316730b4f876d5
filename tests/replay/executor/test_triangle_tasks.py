"""The order in which the fused products take the tiles of a triangle, run on the CPU."""

import ctypes
import itertools

from tests.support import ROOT


def test_each_task_that_meets_the_triangle_is_taken_once(work):
    source = """
        #include "common/triangle.h"
        unsigned count(unsigned rows, unsigned height) { return gt_triangle_tasks(rows, height); }
        unsigned place(unsigned task, unsigned rows, unsigned height, int side) {
            gt_task_place at = gt_place_in_triangle(task, rows, height, 16 / height, side);
            return at.row << 16 | at.column;
        }
    """
    name = work.compile(source, "-shared", "-fPIC", f"-I{ROOT}/replay/kernels")
    library = ctypes.CDLL(work.path / name)
    for rows, height, side in itertools.product(range(1, 36), (1, 2), (1, -1)):
        tasks = range(library.count(rows, height))
        taken = [divmod(library.place(task, rows, height, side), 1 << 16) for task in tasks]
        tiles = itertools.product(range(rows * height), repeat=2)
        assert sorted(taken) == sorted({(i // height, j) for i, j in tiles if side * (j - i) >= 0})
