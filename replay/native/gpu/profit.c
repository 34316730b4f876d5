#include "profit.h"

#include <math.h>

#include "cost.h"
#include "paths.h"

// Estimates err, so a call stays native unless it is expected to gain by this factor and this time.
static const double LEAST_GAIN = 1.35, LEAST_SECONDS = 2e-6;

// A trial's time needs more room, the further its shape is from the call's. On an H200, nine gains
// in ten were foreseen within about this much.
static const double MEASURED_GAIN = 1.1, GAIN_BY_DOUBLING = 0.2, DISTANT_GAIN = 1.5;

// A path whose estimates of long calls are close may ask for less, too.
static double least_gain(const gt_image *image, const gt_job *job, const gt_path *path) {
    if (!image->timings.count) return path->least_gain ?: LEAST_GAIN;
    if (job->call->entry->operation != GT_OPERATION_GEMM)
        return DISTANT_GAIN;  // no trial times those
    double distance = gt_timing_of(image, job, path).distance;
    return fmin(DISTANT_GAIN, MEASURED_GAIN + GAIN_BY_DOUBLING * distance);
}

double gt_job_seconds(const gt_image *image, const gt_job *job) {
    const gt_path *path = gt_paths[gt_choose_path(image, job)];
    if (!(image->formats >> job->recipe.format & 1) || gt_has_failed(image, path)) return INFINITY;
    return gt_timing_of(image, job, path).ratio * path->seconds(image, job);
}

bool gt_is_too_small_to_pay(const gt_call *call) {
    return 2.0 * call->batch * call->m * call->n * call->k < GT_LIMIT_LEAST_FLOP;
}

gt_reason gt_profit_by(gt_estimate *seconds, const gt_image *image, const gt_job *job) {
    const gt_call *call = job->call;
    if (!job->recipe.only_if_faster) return GT_REASON_REWRITTEN;
    if (!image || !image->rates.fp32) return GT_REASON_NO_GAIN;
    if (gt_is_too_small_to_pay(call) || call->alpha == 0) return GT_REASON_SLOWER;
    const gt_path *path = gt_paths[gt_choose_path(image, job)];
    if (gt_has_failed(image, path)) return GT_REASON_FAILED_TRIAL;
    double ours = least_gain(image, job, path) * seconds(image, job) + LEAST_SECONDS;
    double native = gt_native_seconds(image, call);
    if (isunordered(ours, native)) return GT_REASON_UNTIMED;
    return ours < native ? GT_REASON_REWRITTEN : GT_REASON_SLOWER;
}
