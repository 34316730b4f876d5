// The executor as the interposer sees it: applies GEMMTRACE_PLAN, and counts in GEMMTRACE_TALLY.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/globs.h"
#include "decisions.h"
#include "gpu/context.h"
#include "gpu/device.h"
#include "gpu/profit.h"
#include "level3/lower.h"
#include "notice.h"
#include "rewrite.h"
#include "sketch/sketcher.h"

typedef struct {
    gt_hook hook;
    const gt_plan *plan;
    gt_tally *tally;
    bool shares_tally;    // with the command that started the program
    int64_t sketch_room;  // in bytes
} opened_plan;

// Those of the hook that is being served.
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
    int64_t entries = call->batch * (call->fill ? call->n * (call->n + 1) / 2 : call->m * call->n);
    __sync_fetch_and_add(&tally->totals.entries, entries);
    // In a call of several products, an output may fail in each.
    __sync_fetch_and_add(&tally->totals.guarded, gt_at_most(note->guarded, entries));
}

// The reason for which the rule itself leaves the call native, or else REWRITTEN.
static gt_reason reason_of_rule(int index, const gt_call *call) {
    if (index < 0) return GT_REASON_NOT_SELECTED;
    const gt_rule *rule = &plan->rules[index];
    if (!rule->recipe.count) return GT_REASON_KEPT;
    bool lacks_operation = call->entry->opt_in && !rule->where.numbers[GT_BY_OPERATION].count;
    return lacks_operation ? GT_REASON_NOT_NAMED : GT_REASON_REWRITTEN;
}

// A product that is known to pay is not priced again.
static gt_reason rewrite(const gt_recipe *recipe, const gt_call *call, int64_t *guarded) {
    gt_recipe known = *recipe;
    if (recipe->only_if_faster && call->accessible && call->queue.gpu && !gt_is_lowered(call) &&
        gt_obstacle(recipe, call) == GT_REASON_REWRITTEN)
        known.only_if_faster = gt_decision(plan, recipe, call) != GT_REASON_REWRITTEN;
    return gt_rewrite(plan, &known, call, guarded);
}

static int execute(const gt_call *call, const gt_site *site, int64_t occurrence,
                   gt_note_record *note) {
    int rule =
        gt_plan_match(plan, call, site, occurrence, tally ? tally->rules + plan->rule_count : NULL);
    int64_t guarded = 0;
    // If a rule may or may not be meant for this call, neither it nor an earlier one is safe.
    bool in_doubt = rule >= 0 && plan->rules[rule].where.module_count && site->module &&
                    !strcmp(site->module, GT_UNKNOWN_MODULE);
    if (in_doubt) rule = -1;
    gt_reason reason = in_doubt ? GT_REASON_NO_MODULE : reason_of_rule(rule, call);
    if (reason == GT_REASON_REWRITTEN) reason = rewrite(&plan->rules[rule].recipe, call, &guarded);
    *note = (gt_note_record){.rule = rule, .reason = reason, .guarded = guarded};
    count(call, note);
    if (tally && site && site->label && gt_glob_matches("**/backward", site->label))
        __sync_fetch_and_add(gt_tally_backward(tally, plan, rule), 1);
    if (reason == GT_REASON_SPOILED) return gt_vendors[call->entry->backend].internal_error;
    if (reason == GT_REASON_PARTLY) return 0;
    // An empty call has no work, and the library's own answer to it is the right one.
    return reason == GT_REASON_REWRITTEN && (call->d.used || call->queue.capturing)
               ? 0
               : GT_RUN_NATIVELY;
}

// The reason for which the recipe is sure to leave the call native, or else REWRITTEN.
static gt_reason foresee(const gt_recipe *recipe, gt_call *call, gt_stage stage) {
    gt_reason reason = stage == GT_OUTLINED ? gt_obstacle(recipe, call) : GT_REASON_REWRITTEN;
    if (reason != GT_REASON_REWRITTEN || !recipe->only_if_faster) return reason;
    if (gt_is_too_small_to_pay(call)) return GT_REASON_SLOWER;
    if (stage != GT_OUTLINED || !gt_call_glance(call)) return GT_REASON_REWRITTEN;
    int decision = gt_decision(plan, recipe, call);
    return decision == GT_UNDECIDED ? GT_REASON_REWRITTEN : (gt_reason)decision;
}

static bool declines(gt_call *call, gt_stage stage) {
    if (call->entry->backend == GT_BACKEND_CPU) return false;
    int rule = gt_plan_match(plan, call, NULL, 0, NULL);
    gt_reason reason = reason_of_rule(rule, call);
    if (reason == GT_REASON_REWRITTEN) reason = foresee(&plan->rules[rule].recipe, call, stage);
    if (reason == GT_REASON_REWRITTEN || gt_call_is_query(call)) return false;
    count(call, &(gt_note_record){.rule = rule, .reason = reason});
    return true;
}

static void settle(const gt_call *call, gt_note_record *note) {
    if (call->queue.gpu && passed_the_guard(call, note))
        note->guarded = gt_device_guarded(plan, &call->queue);
}

static void resume(const gt_hook *hook) {
    const opened_plan *opened = (const opened_plan *)hook;
    plan = opened->plan, tally = opened->tally;
    gt_contexts_report_to(opened->shares_tally ? &tally->totals : NULL);
    if (hook->sketcher) gt_sketcher_start(plan, opened->sketch_room);
}

static void suspend(bool settle) {
    if (settle) gt_contexts_report();
    gt_contexts_report_to(NULL);
    gt_sketcher_stop();
}

static gt_tally *map_tally(const char *path, size_t size) {
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return NULL;
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return mapped == MAP_FAILED ? NULL : mapped;
}

GT_EXPORT const gt_hook *gemmtrace_hook(_Atomic unsigned *gpu_resets, gt_settings settings) {
    const char *path = gt_setting(settings, "GEMMTRACE_PLAN");
    const char *room = gt_setting(settings, "GEMMTRACE_SKETCHES");
    const gt_plan *read = path ? gt_plan_read(path, true) : NULL;
    opened_plan *opened = read ? malloc(sizeof *opened) : NULL;
    if (!opened) return NULL;
    gt_tally *shared = map_tally(gt_setting(settings, "GEMMTRACE_TALLY"), gt_tally_bytes(read));
    *opened = (opened_plan){
        .hook = {.needs_sites = read->needs_sites,
                 .needs_modules = read->needs_modules,
                 .declines = declines,
                 .execute = execute,
                 .settle = settle,
                 .sketcher = room ? gt_the_sketcher() : NULL,
                 .resume = resume,
                 .suspend = suspend},
        .plan = read,
        .tally = shared ? shared : gt_notice_at_exit(read, settings),
        .shares_tally = shared,
        .sketch_room = room ? atoll(room) : 0,
    };
    gt_gpu_resets = gpu_resets;
    return &opened->hook;
}
