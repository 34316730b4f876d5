// The hook of a probe's re-runs. It notes how each call's inputs differ from their recording, and
// gives it the recorded output, or a perturbed one, in place of its own.
#include "core/hook.h"

#include <fenv.h>
#include <math.h>
#include <stdlib.h>

#include "core/process.h"
#include "identify.h"

static gt_board board;

// The pin of a call that runs first, because it may write more than its output.
static __thread const gt_pin *waiting;

static bool give_up(void) {
    __sync_fetch_and_add(&board.header->strays, 1);
    return false;
}

static double scalar_change(double complex now, double complex was) {
    if (now == was || (isnan(cabs(now)) && isnan(cabs(was)))) return 0;
    double change = cabs(now - was) / cabs(was);
    return isnan(change) ? INFINITY : change;
}

// A scalar counts as part of the operand that it scales.
static void note_changes(gt_pin *pin, const gt_call *call, const gt_input *inputs) {
    const double scalars[GT_PROBE_INPUTS] = {
        [GT_PROBE_A] = scalar_change(call->alpha, pin->call.alpha),
        [GT_PROBE_C] = scalar_change(call->beta, pin->call.beta),
    };
    for (int i = 0; i < GT_PROBE_INPUTS; i++) {
        double change = gt_input_change(&inputs[i], &board, &pin->inputs[i], INT64_MAX);
        pin->inputs[i].change = fmax(change, scalars[i]);
    }
}

static bool write_output(const gt_pin *pin, const gt_call *call) {
    gt_located d = gt_operand_locate(call, &call->d, true);
    bool ok = call->d.used && gt_operand_bytes(&d.x) == pin->call.output_size &&
              gt_operand_unpack(call, &d, call->fill, gt_board_output(&board, pin));
    free(d.members);
    return ok || give_up();
}

static gt_board_pool_record *pool_of(const gt_site *site) {
    gt_board_pool_record *pool = gt_board_pool(&board, site->id, gt_process_rank());
    return pool ? pool : gt_board_pool(&board, site->former_id, gt_process_rank());
}

static int execute(const gt_call *call, const gt_site *site, int64_t occurrence,
                   gt_note_record *note) {
    (void)occurrence, (void)note;
    // Off its recorded path a program is left to end by itself, which pins could keep it from.
    if (((volatile gt_board_header_record *)board.header)->strays) return GT_RUN_NATIVELY;
    gt_board_pool_record *pool = site ? pool_of(site) : NULL;
    gt_input inputs[GT_PROBE_INPUTS];
    fenv_t environment;  // a change from zeros is infinite, and the program may trap on that
    feholdexcept(&environment);
    gt_pin *pin =
        gt_inputs_read(call, inputs) && pool ? gt_take_pin(&board, pool, call, inputs) : NULL;
    bool pinned = pin ? gt_board_output(&board, pin) != NULL : give_up();
    if (pinned) note_changes(pin, call, inputs);
    fesetenv(&environment);
    gt_inputs_release(inputs);
    if (!pinned) return GT_RUN_NATIVELY;
    if (call->epilogue != GT_EPILOGUE_OTHER) return write_output(pin, call) ? 0 : GT_RUN_NATIVELY;
    waiting = pin;
    return GT_RUN_NATIVELY;
}

static void settle(const gt_call *call, gt_note_record *note) {
    (void)note;
    if (waiting) write_output(waiting, call);
    waiting = NULL;
}

GT_EXPORT const gt_hook *gemmtrace_hook(_Atomic unsigned *gpu_resets, gt_settings settings) {
    static const gt_hook hook = {.needs_sites = true, .execute = execute, .settle = settle};
    gt_gpu_resets = gpu_resets;
    gt_process_start();
    return gt_board_open(&board, settings) ? &hook : NULL;
}
