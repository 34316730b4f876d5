#include "run.h"

#include <stdlib.h>

#include "cpu/cpu.h"
#include "gpu/device.h"
#include "gpu/paths.h"
#include "gpu/profit.h"
#include "lower.h"
#include "members.h"
#include "price.h"
#include "routine.h"
#include "solve.h"

typedef struct {
    const gt_plan *plan;
    gt_context *context;  // locked; null on the CPU
    gt_walk walk;
    size_t job_bytes;  // the most of a GPU's scratch that any job takes
    gt_task task;      // what the jobs on a GPU share
    int64_t *guarded;  // on the CPU
    bool has_written;
    const gt_path *path;  // of the last job that multiplied slices on a GPU
    gt_reason reason;
} runner;

static gt_reason admit_job(runner *r, const gt_job *job) {
    if (!r->context) {
        gt_job empty = *job;  // which takes the same scratch, and then has no work
        empty.problem.batch = 0;
        return gt_cpu_run(r->plan, &empty, r->guarded);
    }
    size_t bytes = 0;
    gt_reason reason = gt_device_admit(r->context->image, job, &bytes);
    if (bytes > r->job_bytes) r->job_bytes = bytes;
    return reason;
}

static int64_t blocks_of(const gt_step *step) {
    const gt_square *x = &step->square;
    int64_t tiles = gt_tiles(x->order, GT_TILE);
    return step->kind == GT_STEP_FILL_OUT ? x->members * tiles * tiles
                                          : gt_tiles(x->members * x->order, GT_THREADS);
}

static gt_reason obstacle_to(runner *r, const gt_step *step) {
    const gt_call *call = step->call;
    if (step->kind == GT_STEP_JOB) return admit_job(r, step->job);
    if (step->kind == GT_STEP_SOLVE) return GT_REASON_REWRITTEN;
    if (step->kind != GT_STEP_NATIVE)
        return blocks_of(step) > GT_MAX_BLOCKS ? GT_REASON_TOO_LARGE : GT_REASON_REWRITTEN;
    if ((call->a.ld | call->b.ld | call->d.ld) > INT32_MAX) return GT_REASON_TOO_LARGE;
    return gt_routine_of(call) ? GT_REASON_REWRITTEN : GT_REASON_NO_BLAS;
}

static bool admit(void *state, const gt_step *step) {
    runner *r = state;
    return (r->reason = obstacle_to(r, step)) == GT_REASON_REWRITTEN;
}

static gt_reason run_job(runner *r, const gt_job *job) {
    gt_context *context = r->context;
    if (!context) return gt_cpu_run(r->plan, job, r->guarded);
    int index = gt_choose_path(context->image, job);
    if (!gt_needs_no_slices(job)) r->path = gt_paths[index];
    gt_task task = r->task;
    task.job = job, task.kernels = context->kernels[index];
    return gt_paths[index]->run(&task);
}

static bool run_on_square(const runner *r, const gt_step *step) {
    const gt_square *x = &step->square;
    bool fills = step->kind == GT_STEP_FILL_OUT;
    if (r->context) {
        const gt_gpu *gpu = r->context->gpu;
        const char *name = fills ? "gt_level3_fill_out" : "gt_level3_make_real";
        void *kernel;
        gt_task task = {
            .job = &(gt_job){.call = step->call}, .context = r->context, .kernels = &kernel};
        return gt_gpu_ok(gpu, gpu->module_function(&kernel, r->context->module, name)) &&
               gt_launch(&task, 0, blocks_of(step), x);
    }
    for (int64_t member = 0; member < x->members; member++) {
        for (int64_t j = 0; j < x->order; j++) {
            if (!fills) gt_make_real(x, member, j);
            for (int64_t i = 0; fills && i < x->order; i++) gt_fill_out(x, member, i, j);
        }
    }
    return true;
}

static gt_reason attempt(runner *r, const gt_step *step) {
    if (step->kind == GT_STEP_JOB) return run_job(r, step->job);
    if (step->kind == GT_STEP_SOLVE) return gt_outcome(gt_solve(r->context, step->call));
    if (step->kind != GT_STEP_NATIVE) return gt_outcome(run_on_square(r, step));
    // A routine that fails may have overwritten some of B.
    return gt_run_routine(step->call) ? GT_REASON_REWRITTEN : GT_REASON_SPOILED;
}

static bool multiply_natively(const gt_call *product) {
    if (!product->entry->indirect) return gt_run_routine(product);
    if (product->queue.capturing) return false;
    gt_members members;
    bool ok = gt_members_open(&members, product);
    for (int64_t i = 0; ok && i < members.count; i++)
        ok = gt_run_routine(gt_members_call(&members, i));
    gt_members_close(&members);
    return ok;
}

// A job may yet be refused, by a library or for want of memory. If it is too late then to run the
// whole call natively, the library runs that step.
static bool run(void *state, const gt_step *step) {
    runner *r = state;
    gt_reason reason = attempt(r, step);
    if (reason == GT_REASON_REWRITTEN) {
        r->has_written |= step->kind != GT_STEP_FILL_OUT && step->kind != GT_STEP_MAKE_REAL;
        return true;
    }
    if (r->has_written && reason != GT_REASON_SPOILED) {
        bool has_routine = step->kind == GT_STEP_JOB || step->kind == GT_STEP_SOLVE;
        bool is_mended = has_routine && multiply_natively(step->call);
        reason = is_mended ? GT_REASON_PARTLY : GT_REASON_SPOILED;
    }
    return (r->reason = reason) == GT_REASON_PARTLY;
}

static void run_steps(runner *r, gt_job whole, gt_members *members) {
    r->walk.visit = run;
    for (int64_t next = 1; gt_lower(&whole, &r->walk) && members && next < members->count; next++)
        whole.call = gt_members_call(members, next);
}

static gt_reason run_on_cpu(runner *r, const gt_job *whole, gt_members *members) {
    size_t bytes = gt_lowering_bytes(whole->call);
    if (bytes && !(r->walk.scratch = malloc(bytes))) return GT_REASON_NO_MEMORY;
    run_steps(r, *whole, members);
    free(r->walk.scratch);
    return r->reason;
}

static gt_reason run_on_gpu(runner *r, const gt_job *whole, gt_members *members) {
    size_t own = gt_lowering_bytes(whole->call);
    gt_task lent = {.job = whole, .context = r->context};
    gt_reason reason = gt_device_borrow(&lent, own + r->job_bytes);
    if (reason != GT_REASON_REWRITTEN) return reason;
    r->walk.scratch = lent.scratch, r->task = lent;
    if (own) r->task.scratch += own;
    run_steps(r, *whole, members);
    gt_device_return(&lent);
    if (r->path && r->reason == GT_REASON_REWRITTEN) gt_context_count_path(gt_is_fused(r->path));
    return r->reason;
}

// Runs `whole`, or if there are `members`, those in its place.
static gt_reason run_calls(runner *r, gt_job whole, gt_members *members) {
    if (members) whole.call = gt_members_call(members, 0);
    r->walk.visit = admit;
    if (!gt_lower(&whole, &r->walk)) return r->reason;
    return (r->context ? run_on_gpu : run_on_cpu)(r, &whole, members);
}

static gt_reason run_if_profitable(runner *r, const gt_job *whole) {
    const gt_call *call = whole->call;
    gt_reason reason = gt_call_profit(r->walk.image, whole);
    if (reason != GT_REASON_REWRITTEN) return reason;
    // A rank update on a GPU has only kernels of ours, which follow the pointers themselves.
    if (!call->entry->indirect || (r->context && !call->side)) return run_calls(r, *whole, NULL);
    if (call->queue.capturing) return GT_REASON_CAPTURING;  // the pointers may not be there yet
    gt_members members;
    reason = GT_REASON_NO_MEMORY;
    if (gt_members_open(&members, call)) {
        gt_job first = *whole;
        first.call = gt_members_call(&members, 0);
        reason = gt_call_profit(r->walk.image, &first);
    }
    if (reason == GT_REASON_REWRITTEN) reason = run_calls(r, *whole, &members);
    gt_members_close(&members);
    return reason;
}

gt_reason gt_run_lowered(const gt_plan *plan, const gt_job *whole, int64_t *guarded) {
    const gt_call *call = whole->call;
    runner r = {.plan = plan, .walk.state = &r, .guarded = guarded};
    if (!call->queue.gpu) {
        r.walk.image = gt_emulated_image(plan);
        return run_if_profitable(&r, whole);
    }
    if (whole->recipe.only_if_faster && gt_is_too_small_to_pay(call)) return GT_REASON_SLOWER;
    if (!(r.context = gt_context_lock(plan, &call->queue))) return GT_REASON_NO_MEMORY;
    r.walk.image = r.context->image;
    gt_reason reason = r.walk.image ? run_if_profitable(&r, whole) : GT_REASON_NO_KERNELS;
    pthread_mutex_unlock(&r.context->lock);
    return reason;
}
