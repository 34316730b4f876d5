// Hopper's kernel for the diagonal blocks of trsm.
#include "../nvidia/solve.cuh"
#include "ptx.cuh"

SOLVE_KERNEL gt_sm90_solve(const __grid_constant__ gt_solve_arguments args) {
    let_next_kernel_start();
    solve(args);
}
