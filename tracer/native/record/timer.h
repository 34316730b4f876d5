// Times GPU calls with events, and collects the times later so as never to wait for a stream.
#pragma once
#include "core/gpu.h"

typedef struct gt_timer gt_timer;

// Both do nothing for a call that cannot be timed, whose timer is null.
gt_timer *gt_timer_start(const gt_queue *queue);
void gt_timer_stop(gt_timer *timer, const gt_queue *queue);

// Hands the timer over. Its time goes to the spool, for call number `call`, once it is known.
void gt_timer_submit(gt_timer *timer, int64_t call);

// Collects what is outstanding in this thread's context, with a bounded wait.
void gt_timer_finish(void);

// Leaves untimed the calls that are still outstanding, as their spool is being closed.
void gt_timer_abandon(void);
