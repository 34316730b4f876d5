#include "price.h"

#include "gpu/cost.h"
#include "gpu/profit.h"
#include "lower.h"
#include "routine.h"
#include "solve.h"

typedef struct {
    const gt_image *image;
    double seconds;
} pricing;

static double step_seconds(const gt_image *image, const gt_step *step) {
    if (step->kind == GT_STEP_JOB) return gt_job_seconds(image, step->job);
    if (step->kind == GT_STEP_NATIVE) return gt_routine_seconds(image, step->call);
    if (step->kind == GT_STEP_SOLVE) return gt_solve_seconds(image, step->call);
    const gt_square *x = &step->square;
    double entries =
        (double)x->members * x->order * (step->kind == GT_STEP_FILL_OUT ? x->order : 1);
    gt_cost cost = {0};
    gt_add_kernel(&cost, image, 2 * entries * gt_dtype_size(step->call->d.type), GT_FINISH_SHARE);
    return gt_seconds_of(cost);
}

static bool add_step(void *state, const gt_step *step) {
    pricing *p = state;
    p->seconds += step_seconds(p->image, step);
    return true;
}

double gt_call_seconds(const gt_image *image, const gt_job *whole) {
    if (!gt_is_lowered(whole->call)) return gt_job_seconds(image, whole);
    pricing p = {image, 0};
    gt_lower(whole, &(gt_walk){image, NULL, add_step, &p});
    return p.seconds;
}

gt_reason gt_call_profit(const gt_image *image, const gt_job *whole) {
    return gt_profit_by(gt_call_seconds, image, whole);
}
