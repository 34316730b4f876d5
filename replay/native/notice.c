#include "notice.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "unit.h"

static bool wanted;
static const gt_plan *_Atomic seen;
static _Atomic int64_t calls, reasons[GT_REASON_COUNT];
static _Atomic bool *_Atomic matched;  // for each rule

static void forget_the_parents(void) {
    calls = 0;
    for (int i = 0; i < GT_REASON_COUNT; i++) reasons[i] = 0;
}

__attribute__((constructor)) static void start(void) {
    const char *setting = getenv("GEMMTRACE_SUMMARY");
    wanted = setting && !strcmp(setting, "1");
    if (wanted) pthread_atfork(NULL, NULL, forget_the_parents);
}

void gt_notice(const gt_plan *plan, int rule, gt_reason reason) {
    if (!wanted) return;
    if (!matched) {
        _Atomic bool *none = NULL, *fresh = calloc(plan->rule_count + 1, sizeof *fresh);
        if (!fresh) return;
        seen = plan;
        if (!atomic_compare_exchange_strong(&matched, &none, fresh)) free(fresh);
    }
    if (rule >= 0) matched[rule] = true;
    reasons[reason]++;
    calls++;
}

static void describe(FILE *out, const gt_plan *plan) {
    int64_t rewritten = reasons[GT_REASON_REWRITTEN], no_kernels = reasons[GT_REASON_NO_KERNELS];
    fprintf(out, "gemmtrace: %" PRId64 " of %" PRId64 " GEMM calls rewritten", rewritten,
            (int64_t)calls);
    const gt_image *emulated = gt_emulated_image(plan);
    if (emulated) fprintf(out, ", by emulation of %s", emulated->code);
    if (no_kernels) fprintf(out, "; %" PRId64 " had no kernels for this GPU", no_kernels);
    int idle = 0;
    for (int i = 0; i < plan->rule_count; i++) idle += !matched[i];
    if (idle) fprintf(out, "; %d of %" PRId64 " rules matched nothing", idle, plan->rule_count);
    fputs(".\n", out);
}

// One write, so that the lines of ranks do not mix. A closed pipe must not change the exit status.
__attribute__((destructor)) static void finish(void) {
    char line[256] = "";
    FILE *out = calls ? fmemopen(line, sizeof line, "w") : NULL;
    if (!out) return;
    describe(out, seen);
    fclose(out);
    sigset_t pipe, before;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    if (write(STDERR_FILENO, line, strnlen(line, sizeof line)) < 0)
        sigtimedwait(&pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
