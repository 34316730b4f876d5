#include "profit.h"

#include <math.h>

#include "cost.h"
#include "paths.h"

// Estimates err, so a call stays native unless it is expected to gain by this factor and this time.
static const double LEAST_GAIN = 1.35, LEAST_SECONDS = 4e-6;

// A path whose estimates of long calls are close may ask for less.
static double least_gain(const gt_image *image, const gt_job *job) {
    return gt_paths[gt_choose_path(image, job)]->least_gain ?: LEAST_GAIN;
}

double gt_job_seconds(const gt_image *image, const gt_job *job) {
    if (!(image->formats >> job->recipe.format & 1)) return INFINITY;
    return gt_paths[gt_choose_path(image, job)]->seconds(image, job);
}

bool gt_is_too_small_to_pay(const gt_call *call) {
    return 2.0 * call->batch * call->m * call->n * call->k < GT_LIMIT_LEAST_FLOP;
}

gt_reason gt_profit_by(gt_estimate *seconds, const gt_image *image, const gt_job *job) {
    const gt_call *call = job->call;
    if (!job->recipe.only_if_faster) return GT_REASON_REWRITTEN;
    if (!image || !image->rates.fp32) return GT_REASON_NO_GAIN;
    if (gt_is_too_small_to_pay(call) || call->alpha == 0) return GT_REASON_SLOWER;
    bool pays = least_gain(image, job) * seconds(image, job) + LEAST_SECONDS <
                gt_native_seconds(image, call);
    return pays ? GT_REASON_REWRITTEN : GT_REASON_SLOWER;
}
