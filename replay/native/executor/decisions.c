#include "decisions.h"

#include <math.h>
#include <stdatomic.h>

#include "core/hash.h"
#include "gpu/context.h"
#include "level3/price.h"
#include "rewrite.h"

// A slot holds a hash, whose low bits are replaced by the reason. A later one may take its place.
enum { SLOTS = 4096 };
static _Atomic uint64_t slots[SLOTS];

static int64_t class_of(double complex x) { return x == 0 ? 0 : x == 1 ? 1 : 2 + !cimag(x); }

// Of all that an estimate may depend on. Unread scalars are in a class of their own.
static uint64_t hash_of(const gt_image *image, const gt_recipe *recipe, const gt_call *call) {
    const gt_operand *a = &call->a, *b = &call->b;
    const int64_t large[] = {(intptr_t)image, (intptr_t)recipe, call->m,   call->n,
                             call->k,         call->batch,      a->ld,     b->ld,
                             a->stride,       b->stride,        call->d.ld};
    const uint8_t small[] = {a->type,
                             call->layout,
                             call->trans_a,
                             call->trans_b,
                             call->fill,
                             call->side,
                             call->a_fill,
                             call->unit_diagonal,
                             call->epilogue,
                             call->reduced_math,
                             isnan(creal(call->alpha)) != 0,
                             class_of(call->alpha),
                             class_of(call->beta),
                             a->data == b->data,
                             b->data == call->d.data,
                             call->c.data == call->d.data};
    return XXH3_64bits_withSeed(large, sizeof large,
                                XXH3_64bits_withSeed(small, sizeof small, call->entry->index));
}

static gt_reason profit_with(const gt_image *image, const gt_recipe *recipe, gt_call call,
                             double complex alpha, double complex beta) {
    call.alpha = alpha, call.beta = beta;
    call.a.used = call.b.used = call.d.used = true;
    call.c.used = beta != 0;
    gt_job job = gt_rewritten_job(recipe, &call);
    if (!(image->formats >> job.recipe.format & 1)) return GT_REASON_NO_FORMAT;
    return gt_call_profit(image, &job);
}

// To read scalars that are on the device is to wait for it, so a call may pay if either beta would.
static gt_reason decide(const gt_image *image, const gt_recipe *recipe, const gt_call *call) {
    if (!isnan(creal(call->alpha)))
        return profit_with(image, recipe, *call, call->alpha, call->beta);
    gt_reason reason = profit_with(image, recipe, *call, 1, 0);
    return reason == GT_REASON_REWRITTEN ? reason : profit_with(image, recipe, *call, 1, 1);
}

int gt_decision(const gt_plan *plan, const gt_recipe *recipe, const gt_call *call) {
    const gt_image *image = gt_context_image(plan, call->queue.context);
    if (!image) return GT_UNDECIDED;
    uint64_t hash = hash_of(image, recipe, call), index = hash % SLOTS;
    uint64_t slot = atomic_load_explicit(&slots[index], memory_order_relaxed);
    if (slot / SLOTS == hash / SLOTS) return slot % SLOTS;
    gt_reason reason = decide(image, recipe, call);
    atomic_store_explicit(&slots[index], hash - index + reason, memory_order_relaxed);
    return reason;
}
