// The executor as the interposer sees it: applies GEMMTRACE_PLAN, and counts in GEMMTRACE_TALLY.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu/context.h"
#include "gpu/device.h"
#include "gpu/profit.h"
#include "notice.h"
#include "rewrite.h"
#include "sketch/sketcher.h"

static const gt_plan *plan;
static gt_tally *tally;

static bool passed_the_guard(const gt_call *call, const gt_note_record *note) {
    if (note->reason != GT_REASON_REWRITTEN) return false;
    return plan->rules[note->rule].recipe.guarded && call->a.used;
}

static void count(const gt_call *call, const gt_note_record *note) {
    if (!tally) return;
    __sync_fetch_and_add(&tally->reasons[note->reason], 1);
    if (note->rule >= 0) __sync_fetch_and_add(&tally->rules[note->rule], 1);
    if (!passed_the_guard(call, note)) return;
    __sync_fetch_and_add(
        &tally->totals.entries,
        call->batch * (call->fill ? call->n * (call->n + 1) / 2 : call->m * call->n));
    __sync_fetch_and_add(&tally->totals.guarded, note->guarded);
}

// Whether the rule leaves the call native, because it would have to name its operation.
static bool lacks_operation(const gt_rule *rule, const gt_call *call) {
    return call->entry->opt_in && !rule->where.numbers[GT_BY_OPERATION].count;
}

static int execute(const gt_call *call, const gt_site *site, int64_t occurrence,
                   gt_note_record *note) {
    int rule = gt_plan_match(plan, call, site, occurrence);
    int64_t guarded = 0;
    gt_reason reason = rule < 0                          ? GT_REASON_NOT_SELECTED
                       : !plan->rules[rule].recipe.count ? GT_REASON_KEPT
                       : lacks_operation(&plan->rules[rule], call)
                           ? GT_REASON_NOT_NAMED
                           : gt_rewrite(plan, &plan->rules[rule].recipe, call, &guarded);
    *note = (gt_note_record){.rule = rule, .reason = reason, .guarded = guarded};
    count(call, note);
    if (reason == GT_REASON_SPOILED) return call->queue.gpu->vendor->internal_error;
    // An empty call has no work, and the library's own answer to it is the right one.
    return reason == GT_REASON_REWRITTEN && (call->d.used || call->queue.capturing)
               ? 0
               : GT_RUN_NATIVELY;
}

static bool declines(const gt_call *call) {
    if (call->entry->backend == GT_BACKEND_CPU || !call->valid || call->opaque ||
        !gt_is_too_small_to_pay(call))
        return false;
    int rule = gt_plan_match(plan, call, NULL, 0);
    if (rule < 0 || !plan->rules[rule].recipe.only_if_faster ||
        lacks_operation(&plan->rules[rule], call))
        return false;
    count(call, &(gt_note_record){.rule = rule, .reason = GT_REASON_SLOWER});
    return true;
}

static void settle(const gt_call *call, gt_note_record *note) {
    if (call->queue.gpu && passed_the_guard(call, note))
        note->guarded = gt_device_guarded(plan, &call->queue);
}

static gt_tally *map_tally(const char *path) {
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return NULL;
    void *mapped = mmap(NULL, gt_tally_bytes(plan), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return mapped == MAP_FAILED ? NULL : mapped;
}

GT_EXPORT const gt_hook *gemmtrace_hook(_Atomic unsigned *gpu_resets) {
    static gt_hook hook = {.declines = declines, .execute = execute, .settle = settle};
    const char *path = getenv("GEMMTRACE_PLAN");
    if (!path || !(plan = gt_plan_read(path))) return NULL;
    if ((tally = map_tally(getenv("GEMMTRACE_TALLY")))) {
        gt_contexts_report_to(&tally->totals);
    } else {
        tally = gt_notice_at_exit(plan);
    }
    gt_gpu_resets = gpu_resets;
    hook.sketcher = gt_sketcher_for(plan);
    hook.needs_sites = plan->needs_sites;
    return &hook;
}
