#include "record.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/numbers.h"
#include "labels/labels.h"
#include "process/modules.h"
#include "process/spool.h"
#include "selection.h"
#include "values.h"

static gt_capture capture;
static __thread int thread_id;  // the kernel's, kept to save a system call; 0 until it is asked for

static void forget_parent(void) { thread_id = 0; }

bool gt_record_start(gt_settings settings) {
    static bool registered;
    const char *folder = gt_setting(settings, "GEMMTRACE_SPOOL"),
               *level = gt_setting(settings, "GEMMTRACE_CAPTURE"),
               *limit = gt_setting(settings, "GEMMTRACE_LIMIT");
    if (!folder || !level || !limit) return false;
    capture = atoi(level);
    if (!registered) registered = !pthread_atfork(NULL, NULL, forget_parent);
    gt_selection_start(settings);
    gt_values_start(atoll(limit));
    gt_spool_start(folder, atoll(limit));
    gt_modules_note_in(folder);
    return true;
}

void gt_record_stop(void) {
    gt_timer_finish();
    gt_timer_abandon();
    gt_modules_note();
    gt_modules_note_in(NULL);
    gt_sites_forget_spool();
    gt_labels_forget_spool();
    gt_values_stop();
    gt_spool_stop();
}

// Capturing a value waits for the stream. That wait is the program's own work, not our overhead.
static void drain(gt_recording *r, const gt_call *call) {
    const gt_gpu *gpu = call->queue.gpu;
    if (!gpu || !call->d.used || gt_values_full()) return;
    int64_t before_ns = gt_now_ns();
    gt_gpu_ok(gpu, gpu->synchronize(call->queue.stream));
    r->entered_ns += gt_now_ns() - before_ns;
}

void gt_record_inputs(gt_recording *r, const gt_call *call, const gt_hook *hook) {
    if (!r->occurrence) gt_modules_note();
    bool selected = gt_is_selected(call, r->stack ? &r->site : NULL, r->occurrence);
    r->capture = selected ? capture : GT_CAPTURE_META;
    if (r->capture != GT_CAPTURE_META) gt_values_begin(call, r->stack ? r->site.id : 0);
    bool full = r->capture == GT_CAPTURE_FULL;
    if (full) drain(r, call);
    // An array of pointers on a device can be read only by waiting for the stream.
    bool may_wait = r->capture != GT_CAPTURE_META && !gt_values_full();
    r->a = gt_operand_locate(call, &call->a, may_wait);
    r->b = gt_operand_locate(call, &call->b, may_wait);
    r->c = gt_operand_locate(call, &call->c, may_wait);
    r->d = gt_operand_locate(call, &call->d, may_wait);
    r->bias = (gt_located){.x = call->bias};
    r->a_value = full ? gt_value_capture(call, &r->a, call->a_fill) : -1;
    r->b_value = full ? gt_value_capture(call, &r->b, GT_FILL_FULL) : -1;
    r->c_value = full ? gt_value_capture(call, &r->c, call->fill) : -1;
    r->bias_value = full ? gt_value_capture(call, &r->bias, GT_FILL_FULL) : -1;
    if (hook && hook->sketcher) r->sketch = hook->sketcher->begin(call);
    int64_t queuing_ns = call->queue.gpu ? gt_now_ns() : 0;
    r->timer = gt_timer_start(&call->queue);
    r->start_ns = gt_now_ns();
    // Queuing an event waits while the stream is full. That too is the program's own work.
    if (queuing_ns) r->entered_ns += r->start_ns - queuing_ns;
}

static gt_state state_of(const gt_call *call, int status) {
    bool accepted = call->valid || (call->entry->backend != GT_BACKEND_CPU && !status);
    if (!accepted) return GT_STATE_INVALID;
    if (status) return GT_STATE_FAILED;
    if (call->queue.capturing) return GT_STATE_CAPTURED;
    return call->opaque ? GT_STATE_OPAQUE : GT_STATE_DONE;
}

// Whether the library was allowed to compute it from narrower products, which is all we can know.
static bool may_be_emulated(const gt_call *call) {
    enum { UNREAD, OFF, ON };
    // Read at the first call, as the library does: a script may set it before that.
    static _Atomic char settings[GT_BACKEND_COUNT][GT_DTYPE_COUNT];
    gt_backend backend = call->entry->backend;
    gt_dtype type = gt_real_type(call->compute_type);
    const gt_emulation *by = &gt_vendors[backend].emulation[type];
    if (!by->variable || call->a.type != call->compute_type) return false;
    if (settings[backend][type] == UNREAD) {
        const char *value = getenv(by->variable);
        settings[backend][type] = value && !strcmp(value, "1") ? ON : OFF;
    }
    return settings[backend][type] == ON || call->queue.math_mode & by->math_mode_flag ||
           (by->compute_type && call->compute_code == by->compute_type);
}

static int64_t append(gt_appendix stream, const void *bytes, size_t size) {
    return gt_spool_append(stream == GT_APPEND_CELLS ? GT_CELLS : GT_SKETCHES, bytes, size);
}

// The members of the record for one operand.
#define OPERAND(name, value)                                                 \
    .name##_type = r->name.x.type, .name##_used = r->name.x.used && !status, \
    .name##_address = (uintptr_t)r->name.x.data, .name##_ld = r->name.x.ld,  \
    .name##_stride = r->name.x.stride, .name##_value = status ? -1 : (value)

void gt_record_result(gt_recording *r, const gt_call *call, int status, const gt_hook *hook) {
    gt_timer_stop(r->timer, &call->queue);
    int64_t host_ns = gt_now_ns() - r->start_ns;
    if (r->capture != GT_CAPTURE_META) drain(r, call);
    if (r->sketch && hook->sketcher->end(r->sketch, call, status)) {
        r->note.guarded = -1;
    } else if (hook) {
        hook->settle(call, &r->note);
    }
    if (!thread_id) thread_id = syscall(SYS_gettid);
    gt_call_record record = {
        .site = r->stack ? gt_site_spool(r->stack) : -1,
        .occurrence = r->occurrence,
        .label = gt_label_spool(r->site.label),
        .module = gt_label_spool(r->site.module),
        .symbol = call->entry->index,
        .backend = call->entry->backend,
        .state = state_of(call, status),
        .status = status,
        .row_major = call->layout == GT_ROW_MAJOR,
        .trans_a = call->trans_a,
        .trans_b = call->trans_b,
        .m = call->m,
        .n = call->n,
        .k = call->k,
        .batch = call->batch,
        .alpha = call->alpha,
        .beta = call->beta,
        .compute_type = call->compute_type,
        .reduced_math = call->reduced_math && call->compute_type == GT_DTYPE_FP32 &&
                        call->a.type == GT_DTYPE_FP32,
        .emulated_math = may_be_emulated(call),
        .algorithm = call->algorithm,
        .solution = call->solution,
        .flags = call->flags,
        .fill = call->valid ? call->fill : GT_FILL_FULL,
        .operation = call->entry->operation,
        .opt_in = call->entry->opt_in,
        .side = call->side,
        .a_fill = call->valid ? call->a_fill : GT_FILL_FULL,
        .unit_diagonal = call->unit_diagonal == 1,
        .symmetric = call->entry->symmetric,
        .epilogue = call->epilogue,
        OPERAND(bias, r->bias_value),
        OPERAND(a, r->a_value),
        OPERAND(b, r->b_value),
        OPERAND(c, r->c_value),
        OPERAND(d, r->capture == GT_CAPTURE_META ? -1 : gt_value_capture(call, &r->d, call->fill)),
        .thread = thread_id,
        .device = call->queue.gpu ? call->queue.device : -1,
        .stream = (uintptr_t)call->queue.stream,
        .start_ns = r->start_ns,
        .duration_ns = call->entry->backend == GT_BACKEND_CPU ? host_ns : -1,
    };
    free(r->a.members), free(r->b.members), free(r->c.members), free(r->d.members);
    static __thread int64_t appending_ns;  // for the previous call, whose record was then closed
    int64_t closed_ns = gt_now_ns();
    record.overhead_ns = closed_ns - r->entered_ns - host_ns + appending_ns;
    int64_t at = -1;
    if (record.site >= 0) {
        at = gt_spool_append(GT_CALLS, &record, sizeof record);
    } else {
        gt_spool_count_loss(GT_CALLS);
    }
    r->note.call = at < 0 ? -1 : at / (int64_t)sizeof record;
    if (hook && at >= 0) gt_spool_append(GT_NOTES, &r->note, sizeof r->note);
    gt_timer_submit(r->timer, r->note.call);
    if (r->sketch) hook->sketcher->submit(r->sketch, r->note.call, append);
    appending_ns = gt_now_ns() - closed_ns;
}
