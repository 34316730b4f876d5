#include "notice.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu/supply.h"

static const gt_plan *plan;
static gt_tally *tally;

// The rules keep their counts, or a child would call idle those that only its parent used.
static void forget_parent(void) { memset(tally->reasons, 0, sizeof tally->reasons); }

gt_tally *gt_notice_at_exit(const gt_plan *applied, gt_settings settings) {
    const char *setting = gt_setting(settings, "GEMMTRACE_SUMMARY");
    if (!setting || strcmp(setting, "1")) return NULL;
    plan = applied;
    if ((tally = calloc(1, gt_tally_bytes(plan)))) pthread_atfork(NULL, NULL, forget_parent);
    return tally;
}

static void describe_lost_sites(FILE *out) {
    const gt_sought_site *costliest = NULL;
    int count = 0;
    double share = 0;
    for (int i = plan->sought_count; i--;) {
        if (tally->rules[plan->rule_count + i]) continue;
        costliest = &plan->sought[i];
        count++, share += costliest->share;
    }
    if (!count) return;
    fprintf(out, "; the plan matched nothing at %.200s", costliest->source);
    if (count > 1) fprintf(out, " and %d more site%s", count - 1, count > 2 ? "s" : "");
    fprintf(out, ", which took %.0f%% of the recorded GEMM time", 100 * share);
}

static void describe(FILE *out, int64_t calls) {
    int64_t no_kernels = tally->reasons[GT_REASON_NO_KERNELS];
    fprintf(out, "gemmtrace: %" PRId64 " of %" PRId64 " GEMM calls rewritten",
            tally->reasons[GT_REASON_REWRITTEN], calls);
    const gt_image *emulated = gt_emulated_image(plan);
    if (emulated) fprintf(out, ", by emulation of %s", emulated->name);
    if (no_kernels) fprintf(out, "; %" PRId64 " had no kernels for this GPU", no_kernels);
    if (no_kernels && gt_supply_refusal()) fprintf(out, " (%s)", gt_supply_refusal());
    int idle = 0;
    for (int i = 0; i < plan->rule_count; i++) idle += !tally->rules[i];
    if (idle) fprintf(out, "; %d of %" PRId64 " rules matched nothing", idle, plan->rule_count);
    describe_lost_sites(out);
    fputs(".\n", out);
}

// One write, so that the lines of ranks do not mix. A closed pipe must not change the exit status.
__attribute__((destructor)) static void finish(void) {
    int64_t calls = 0;
    for (int i = 0; tally && i < GT_REASON_COUNT; i++) calls += tally->reasons[i];
    char line[1024] = "";
    FILE *out = calls ? fmemopen(line, sizeof line, "w") : NULL;
    if (!out) return;
    describe(out, calls);
    fclose(out);
    sigset_t pipe, before;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    if (write(STDERR_FILENO, line, strnlen(line, sizeof line)) < 0)
        sigtimedwait(&pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
