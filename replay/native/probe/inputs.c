#include "inputs.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "core/hash.h"
#include "core/numbers.h"

static bool read_input(const gt_call *call, const gt_operand *operand, gt_fill fill,
                       gt_input *input) {
    *input = (gt_input){.type = operand->type};
    if (!operand->used || !gt_dtype_size(operand->type)) return true;
    gt_located found = operand == &call->bias ? (gt_located){.x = *operand}
                                              : gt_operand_locate(call, operand, true);
    input->bytes = gt_operand_pack(call, &found, fill, &input->copy);
    free(found.members);
    if (!input->bytes) return false;
    input->size = gt_operand_bytes(&found.x);
    input->hash = XXH3_128bits(input->bytes, input->size).low64;
    return true;
}

bool gt_inputs_read(const gt_call *call, gt_input inputs[GT_PROBE_INPUTS]) {
    bool ok = read_input(call, &call->a, call->a_fill, &inputs[GT_PROBE_A]);
    ok &= read_input(call, &call->b, GT_FILL_FULL, &inputs[GT_PROBE_B]);
    ok &= read_input(call, &call->c, call->fill, &inputs[GT_PROBE_C]);
    return read_input(call, &call->bias, GT_FILL_FULL, &inputs[GT_PROBE_BIAS]) && ok;
}

void gt_inputs_release(gt_input inputs[GT_PROBE_INPUTS]) {
    for (int i = 0; i < GT_PROBE_INPUTS; i++) free(inputs[i].copy);
}

double gt_input_change(const gt_input *input, const gt_board *board,
                       const gt_board_input_record *recorded, int64_t samples) {
    if (input->size != recorded->size) return INFINITY;
    if (input->hash == recorded->hash) return 0;
    gt_dtype type = gt_real_type(input->type);
    int64_t count = input->size / gt_dtype_size(type);
    double difference = 0, norm = 0;
    bool differs = false;
    for (int64_t i = 0; i < count && i < samples; i++) {
        // Scattered, as an even step could fall on one column.
        int64_t at = count <= samples ? i : (int64_t)((i * 0x9e3779b97f4a7c15u >> 16) % count);
        double now = gt_number_at(type, input->bytes, at);
        double was = gt_number_at(type, board->trace + recorded->at, at);
        if (isfinite(was)) norm += was * was;
        if (now == was || (isnan(now) && isnan(was))) continue;
        differs = true;
        difference += (now - was) * (now - was);
    }
    if (!differs) return 0;
    double change = sqrt(difference / norm);
    return isnan(change) ? INFINITY : fmax(change, DBL_MIN);
}
