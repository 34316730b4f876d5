// Finds an operand's elements, on the host or a device, and copies them without padding.
#pragma once
#include "call.h"

// An operand with any array of pointers resolved. Evenly spaced members become a strided batch.
// Otherwise `x.data` is null, and `members` is a copy of the pointers, to be freed, if they could
// be read.
typedef struct {
    gt_operand x;
    char **members;
} gt_located;

gt_located gt_operand_locate(const gt_call *call, const gt_operand *operand, bool may_wait);

int64_t gt_operand_bytes(const gt_operand *operand);

// Its elements with no gaps, or null if they cannot be read. They are its own memory where that
// will do, and else in `*copy`, which is to be freed either way. Outside `fill` lies nothing of the
// call's, so that part becomes what the call takes it for: the mirror image in a symmetric or
// Hermitian matrix, and else zeros. So do a unit diagonal, and the imaginary part of a Hermitian
// one.
const char *gt_operand_pack(const gt_call *call, const gt_located *operand, gt_fill fill,
                            char **copy);

// The inverse: writes only the elements within `fill`, and on a device waits until they are there.
bool gt_operand_unpack(const gt_call *call, const gt_located *operand, gt_fill fill,
                       const char *from);
