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

// Its own memory, if that is on the host and has no gaps; else null.
const void *gt_operand_packed_in_place(const gt_call *call, const gt_located *operand);

// Outside `fill` lies nothing of the call's, so that part becomes the mirror image for a symmetric
// call and zeros for any other.
bool gt_operand_pack(const gt_call *call, const gt_located *operand, gt_fill fill, char *to);

// The inverse: writes only the elements within `fill`, and on a device waits until they are there.
bool gt_operand_unpack(const gt_call *call, const gt_located *operand, gt_fill fill,
                       const char *from);
