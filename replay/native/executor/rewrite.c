#include "rewrite.h"

#include "common/general.h"
#include "cpu/cpu.h"
#include "gpu/device.h"
#include "gpu/profit.h"
#include "level3/lower.h"
#include "level3/run.h"

// Whether the whole call is of one type, which the recipe may take.
static bool has_suitable_type(const gt_recipe *recipe, const gt_call *call) {
    gt_dtype type = call->d.type;
    bool taken = gt_element_of(type).wide ? recipe->takes_fp64
                                          : type == GT_DTYPE_FP32 || type == GT_DTYPE_COMPLEX64;
    return taken && call->a.type == type && call->b.type == type && call->c.type == type &&
           call->compute_type == type && (!call->bias.data || call->bias.type == type);
}

// With room to pad, for the libraries' 32-bit arguments.
static bool fits(const gt_call *call) {
    const int64_t limit = (INT32_MAX - 1024) >> gt_element_of(call->d.type).is_complex;
    return call->m < limit && call->n < limit && call->k < limit && call->batch < limit;
}

gt_job gt_rewritten_job(const gt_recipe *recipe, const gt_call *call) {
    gt_job job = gt_job_of(recipe, call);
    if (gt_element_of(call->d.type).wide) job.recipe = gt_recipe_for_fp64(&job.recipe);
    return job;
}

gt_reason gt_obstacle(const gt_recipe *recipe, const gt_call *call) {
    if (!call->valid) return GT_REASON_INVALID;
    if (call->opaque) return GT_REASON_FORM;
    if (!has_suitable_type(recipe, call)) return GT_REASON_NOT_FP32;
    // A tuner tries every index, and would keep one that cannot run if we answered for it.
    if (gt_call_names_solution(call)) return GT_REASON_SOLUTION;
    if (call->epilogue == GT_EPILOGUE_OTHER) return GT_REASON_FORM;
    if (gt_element_of(call->d.type).is_complex && (call->epilogue || call->bias.data))
        return GT_REASON_FORM;
    return fits(call) ? GT_REASON_REWRITTEN : GT_REASON_TOO_LARGE;
}

gt_reason gt_rewrite(const gt_plan *plan, const gt_recipe *recipe, const gt_call *call,
                     int64_t *guarded) {
    gt_reason obstacle = gt_obstacle(recipe, call);
    if (obstacle != GT_REASON_REWRITTEN) return obstacle;
    gt_call captured;
    if (call->queue.capturing) {
        captured = *call;
        call = &captured;
        if (!gt_call_open_captured(&captured)) return GT_REASON_CAPTURING;
    }
    if (!call->accessible) return GT_REASON_NO_DEVICE;
    gt_job job = gt_rewritten_job(recipe, call);
    if (call->queue.capturing && !gt_device_may_capture(plan, &job)) return GT_REASON_CAPTURING;
    if (!call->d.used) return GT_REASON_REWRITTEN;
    if (gt_call_outputs_overlap(call)) return GT_REASON_OVERLAP;
    if (gt_is_lowered(call)) return gt_run_lowered(plan, &job, guarded);
    if (call->queue.gpu) return gt_device_run(plan, &job);
    gt_reason profit = gt_profit(gt_emulated_image(plan), &job);
    return profit == GT_REASON_REWRITTEN ? gt_cpu_run(plan, &job, guarded) : profit;
}
