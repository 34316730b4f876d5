// Sums in fp64 for large fp32 calls: the vendor's dgemm on copies, a piece at a time.
#include "gpu/blas.h"
#include "gpu/products.h"

enum { WIDEN, NARROW };
enum { LONGEST_SIDE = 4096 };  // of a piece, so that the three take at most 400 MB

// The pieces in hand. A factor's has k for its rows.
typedef struct {
    gt_piece a, b, sums;
    size_t bytes;
} layout;

static bool takes(const gt_image *image, const gt_job *job) {
    (void)image;
    const double least_products = 5e7;  // with fewer, the direct path's one launch is as quick
    const gt_problem *p = &job->problem;
    return job->recipe.accumulate == GT_ACCUMULATE_FP64 && p->a.lines >= GT_TILE / 2 &&
           p->b.lines >= GT_TILE / 2 &&
           (double)p->a.lines * p->b.lines * p->k * p->batch >= least_products;
}

// Of equal pieces, in whole tiles.
static int64_t side_for(int64_t size) {
    return gt_round_up(gt_tiles(size, gt_tiles(size, LONGEST_SIDE)), GT_TILE);
}

static gt_piece piece_of(layout *l, char *base, int64_t rows, int64_t columns, int64_t members) {
    return (gt_piece){.data = gt_carve(base, &l->bytes, rows * columns * members * sizeof(double)),
                      .rows = rows,
                      .columns = columns,
                      .members = members};
}

static layout lay_out(const gt_problem *p, char *base) {
    int64_t m = side_for(p->a.lines), n = side_for(p->b.lines), k = side_for(p->k);
    int64_t members =
        gt_at_most(p->batch, 3 * LONGEST_SIDE * LONGEST_SIDE / (m * k + n * k + m * n));
    layout l = {0};
    l.a = piece_of(&l, base, k, m, members);
    l.b = piece_of(&l, base, k, n, members);
    l.sums = piece_of(&l, base, m, n, members);
    return l;
}

static size_t scratch_bytes(const gt_image *image, const gt_job *job) {
    (void)image;
    return lay_out(&job->problem, NULL).bytes;
}

static int64_t tiles_of(gt_piece x) { return x.rows / GT_TILE * (x.columns / GT_TILE) * x.members; }

static bool widen(const gt_task *task, gt_factor factor, gt_piece piece) {
    gt_widen_arguments arguments = {factor, task->job->problem.k, piece};
    return gt_launch(task, WIDEN, tiles_of(piece), &arguments);
}

static gt_factor as_factor(gt_piece x) {
    return (gt_factor){(const float *)x.data, x.columns, x.rows,
                       x.rows * x.columns,    x.members, .along_k = true};
}

// Computes the piece of D at which `l.sums` stands.
static bool run_piece(const gt_task *task, gt_blas_handle blas, layout l) {
    const gt_problem *p = &task->job->problem;
    l.a.first_member = l.b.first_member = l.sums.first_member;
    l.a.members = l.b.members = l.sums.members;
    l.a.first_column = l.sums.first_row, l.b.first_column = l.sums.first_column;
    gt_problem product = {.a = as_factor(l.a),
                          .b = as_factor(l.b),
                          .d = (float *)l.sums.data,
                          .d_ld = l.sums.rows,
                          .d_stride = l.sums.rows * l.sums.columns,
                          .k = l.a.rows,
                          .batch = l.sums.members};
    for (int64_t k = 0; k < p->k; k += l.a.rows) {
        double alpha = 1, beta = k > 0;
        gt_gemm_types types = {GT_DTYPE_FP64, GT_DTYPE_FP64, false, &alpha, &beta};
        l.a.first_row = l.b.first_row = k;
        if (!widen(task, p->a, l.a) || !widen(task, p->b, l.b) ||
            gt_device_gemm(blas.blas, blas.handle, &product, types) != GT_REASON_REWRITTEN)
            return false;
    }
    return gt_launch(task, NARROW, tiles_of(l.sums), &(gt_narrow_arguments){*p, l.sums});
}

static gt_reason run_pieces(const gt_task *task, gt_blas_handle blas) {
    const gt_problem *p = &task->job->problem;
    layout l = lay_out(p, task->scratch);
    gt_piece *at = &l.sums;
    gt_reason failure = GT_REASON_DEVICE_ERROR;
    for (; at->first_member < p->batch; at->first_member += at->members) {
        at->members = gt_at_most(at->members, p->batch - at->first_member);
        for (at->first_column = 0; at->first_column < p->b.lines; at->first_column += at->columns) {
            for (at->first_row = 0; at->first_row < p->a.lines; at->first_row += at->rows) {
                if (!run_piece(task, blas, l)) return failure;
                failure = gt_late_failure(task->job);
            }
        }
    }
    return GT_REASON_REWRITTEN;
}

static gt_reason run(const gt_task *task) {
    gt_blas_handle blas = gt_blas_for(task);
    if (!blas.handle) return GT_REASON_NO_BLAS;
    if (!gt_use_host_scalars(task->job->call, true)) return GT_REASON_DEVICE_ERROR;
    gt_reason reason = run_pieces(task, blas);
    gt_use_host_scalars(task->job->call, false);
    return reason;
}

static double seconds(const gt_image *image, const gt_job *job) {
    gt_gemm_size size = gt_gemm_size_of(image, &job->problem, GT_FORMAT_FP32);
    size.rate = image->rates.fp64, size.input_bytes = size.output_bytes = sizeof(double);
    const double copied = sizeof(float) + sizeof(double);
    gt_cost cost = {0};
    gt_add_kernel(&cost, image, copied * size.batch * size.m * size.k, 1);
    gt_add_kernel(&cost, image, copied * size.batch * size.n * size.k, 1);
    gt_add_gemm(&cost, image, size);
    gt_add_kernel(&cost, image, copied * size.batch * size.m * size.n, GT_FINISH_SHARE);
    return gt_seconds_of(cost);
}

const gt_path gt_dgemm_path = {
    .title = "dgemm",
    .kernel_names = {"gt_widen", "gt_narrow"},
    .takes = takes,
    .scratch_bytes = scratch_bytes,
    .seconds = seconds,
    .run = run,
};
