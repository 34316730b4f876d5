#include "members.h"

#include <stdlib.h>

static bool is_found(const gt_located *x) { return !x->x.used || x->x.data || x->members; }

bool gt_members_open(gt_members *m, const gt_call *call) {
    *m = (gt_members){.entry = *call->entry,
                      .call = *call,
                      .a = gt_operand_locate(call, &call->a, true),
                      .b = gt_operand_locate(call, &call->b, true),
                      .d = gt_operand_locate(call, &call->d, true)};
    m->entry.indirect = false;
    m->call.entry = &m->entry;
    m->count = m->a.members || m->b.members || m->d.members ? call->batch : 1;
    m->call.batch /= m->count;
    return is_found(&m->a) && is_found(&m->b) && is_found(&m->d);
}

void gt_members_close(gt_members *m) {
    free(m->a.members);
    free(m->b.members);
    free(m->d.members);
}

static gt_operand member_of(const gt_members *m, const gt_located *located, int64_t index) {
    gt_operand x = located->x;
    if (m->count == 1 || !x.used) return x;
    x.data = located->members ? located->members[index]
                              : (char *)x.data + index * x.stride * (int64_t)gt_dtype_size(x.type);
    x.members = 1;
    return x;
}

const gt_call *gt_members_call(gt_members *m, int64_t index) {
    gt_call *call = &m->call;
    call->a = member_of(m, &m->a, index);
    call->b = member_of(m, &m->b, index);
    call->c = call->d = member_of(m, &m->d, index);
    call->c.used = call->beta != 0;
    return call;
}
