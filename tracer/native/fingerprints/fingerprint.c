#include "fingerprint.h"

#include "marks.h"

// A library's code moves with each of its releases, but its exported names stay.
static gt_mark mark_library(const gt_place *place) {
    return (gt_mark){.text = *place->function ? gt_mix_text(0, place->function) : 0,
                     .exact = place->hash};
}

static gt_fingerprint finish(gt_mark sum, uint64_t salt) {
    uint64_t text = gt_mix(sum.text, salt), copy = gt_mix(text, sum.copy);
    return (gt_fingerprint){text >> 16, copy >> 16, gt_mix(copy, sum.exact) >> 16};
}

// Whether a callable's stack could end at this frame, with or without the callable's own.
static bool may_end_callable(const gt_frame *frame, const gt_frame *end) {
    if (frame->place->module || frame->place->generated) return false;
    const gt_frame *caller = frame + 1;
    while (caller < end && caller->place->module) caller++;
    return frame->place->own || caller == end || caller->place->own;
}

gt_fingerprint gt_fingerprint_of(uint64_t seed, const gt_frame *frames, int count,
                                 gt_fingerprint *inner) {
    enum { INNER_SALT = 1 };  // so that no whole stack is taken for a part of another
    gt_mark sum = {.text = seed};
    bool is_innermost = true, is_compiled = count && frames[0].place->generated, is_named = false;
    bool is_changed = false;
    if (inner) *inner = (gt_fingerprint){0};
    for (const gt_frame *frame = frames; frame < frames + count; frame++) {
        const gt_place *place = frame->place;
        gt_mark mark;
        gt_marking marking = GT_MARKED;
        if (!place->module) {
            // Any statement of a compiled function may be the one that makes the call.
            bool whole =
                is_compiled && is_innermost && place->own && strcmp(place->function, "<module>");
            marking = gt_mark_statement(frame, whole, &mark);
        } else if (place->own) {
            marking = gt_mark_machine_code(place, is_innermost, &mark);
        } else {
            mark = mark_library(place);
        }
        is_changed |= marking == GT_SOURCE_CHANGED;
        if (marking != GT_MARKED) mark = (gt_mark){.text = gt_mix(place->hash, frame->line)};
        if (mark.text) sum.text = gt_mix(sum.text, mark.text);
        if (mark.copy) sum.copy = gt_mix(sum.copy, mark.copy);
        sum.exact = gt_mix(sum.exact, mark.exact);
        is_innermost &= !place->own;
        is_named |= !place->module || place->own || place->backward;
        if (inner && may_end_callable(frame, frames + count)) {
            *inner++ = finish(sum, INNER_SALT);
            *inner = (gt_fingerprint){0};
        }
    }
    if (is_changed) return (gt_fingerprint){0};
    // The stack of a library's worker thread says too little: any other task could read the same.
    return finish(sum, is_named ? 0 : sum.exact);
}
