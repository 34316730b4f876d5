#include "solve.h"

#include <math.h>

#include "blocks.h"
#include "gpu/paths.h"
#include "kernels/common/solve.h"

static int64_t lines_of(const gt_call *call) {
    return call->side == GT_SIDE_LEFT ? call->n : call->m;
}

static int64_t blocks_of(const gt_call *call) {
    return gt_tiles(lines_of(call), GT_SOLVE_LINES) * call->batch;
}

static gt_solve_arguments arguments_of(const gt_call *call) {
    bool is_left = call->side == GT_SIDE_LEFT, by_columns = is_left == (call->trans_a == GT_OP_N);
    int64_t sign = gt_is_forward(call) ? 1 : -1, first = sign > 0 ? 0 : call->k - 1;
    int64_t a_ld = call->a.ld, b_unknown = is_left ? 1 : call->d.ld;
    return (gt_solve_arguments){
        .a = (const float *)call->a.data + first * (a_ld + 1),
        .a_row = sign * (by_columns ? 1 : a_ld),
        .a_column = sign * (by_columns ? a_ld : 1),
        .a_member = call->a.stride,
        .b = (float *)call->d.data + first * b_unknown,
        .b_unknown = sign * b_unknown,
        .b_line = is_left ? call->d.ld : 1,
        .b_member = call->d.stride,
        .lines = lines_of(call),
        .batch = call->batch,
        .order = call->k,
        .unit_diagonal = call->unit_diagonal,
        .alpha = creal(call->alpha),
    };
}

bool gt_can_solve(const gt_image *image, const gt_call *block) {
    return image && block->entry->operation == GT_OPERATION_TRSM &&
           block->d.type == GT_DTYPE_FP32 && block->k <= GT_SOLVE_ORDER &&
           blocks_of(block) <= GT_MAX_BLOCKS && gt_solving_path(image) >= 0;
}

static void solve_line(const gt_solve_arguments *x, const float *a, float *b) {
    for (int i = 0; i < x->order; i++) {
        float taken = 0, *unknown = b + i * x->b_unknown;
        for (int j = 0; j < i; j++)
            taken = fmaf(a[i * x->a_row + j * x->a_column], b[j * x->b_unknown], taken);
        *unknown = gt_divided(fmaf(x->alpha, *unknown, -taken), gt_pivot_of(x, a, i));
    }
}

bool gt_solve(gt_context *context, const gt_call *block) {
    gt_solve_arguments x = arguments_of(block);
    if (context) {
        int index = gt_solving_path(context->image);
        gt_task task = {.job = &(gt_job){.call = block},
                        .context = context,
                        .kernels = context->kernels[index]};
        // Were it to start early, its blocks would crowd onto the first free multiprocessors.
        return gt_launch(&task, gt_paths[index]->solve_kernel, blocks_of(block), &x);
    }
    for (int64_t member = 0; member < x.batch; member++) {
        for (int64_t line = 0; line < x.lines; line++)
            solve_line(&x, x.a + member * x.a_member, x.b + member * x.b_member + line * x.b_line);
    }
    return true;
}

// The constants are fitted to an H200. They count a kernel's latencies.
double gt_solve_seconds(const gt_image *image, const gt_call *block) {
    const double start = 1, loading = 0.5, first_wave = 1.5, later_wave = 1.05;
    double waves = gt_tiles(blocks_of(block), image->multiprocessors);
    double solving = (first_wave + later_wave * (waves - 1)) * block->k / GT_SOLVE_ORDER;
    return fmax(image->rates.launch, (start + waves * loading + solving) * image->rates.latency);
}
