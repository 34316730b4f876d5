// The portable kernel for the diagonal blocks of trsm.
#include "../nvidia/solve.cuh"

SOLVE_KERNEL gt_sm80_solve(const __grid_constant__ gt_solve_arguments args) { solve(args); }
