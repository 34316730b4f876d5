// The GPU back end, for both vendors. All work goes on the caller's stream.
#pragma once
#include "path.h"

gt_reason gt_device_run(const gt_plan *plan, const gt_job *job);

// REWRITTEN and the scratch that the job takes, or why this GPU cannot run it.
gt_reason gt_device_admit(const gt_image *image, const gt_job *job, size_t *bytes);

// Gives the task so much scratch, of its stream or of the graph being captured, and the guard's
// counter. If the answer is REWRITTEN, the scratch is to be returned once the work is queued.
gt_reason gt_device_borrow(gt_task *task, size_t bytes);
void gt_device_return(const gt_task *task);

// Whether any GPU of the plan could add the job to a graph. It asks the device nothing.
bool gt_device_may_capture(const gt_plan *plan, const gt_job *job);

// Waits for the stream. Returns how many outputs of this thread's calls have gone to the safe
// path since it last asked, or -1.
int64_t gt_device_guarded(const gt_plan *plan, const gt_queue *queue);
