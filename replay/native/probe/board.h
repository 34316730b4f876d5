// The board (replay/probing/abi.py), and the trace's file, which holds the recorded values.
#pragma once
#include <stdbool.h>

#include "core/settings.h"
#include "probe_abi.h"

enum { GT_PROBE_A, GT_PROBE_B, GT_PROBE_C, GT_PROBE_BIAS, GT_PROBE_INPUTS };

typedef struct {
    gt_board_pin_record call;
    gt_board_input_record inputs[GT_PROBE_INPUTS];
} gt_pin;

typedef struct {
    gt_board_header_record *header;
    const gt_board_site_record *sites;
    gt_board_pool_record *pools;
    gt_pin *pins;
    const char *trace;
} gt_board;

// Maps the files that GEMMTRACE_PROBE_BOARD and GEMMTRACE_PROBE_TRACE name.
bool gt_board_open(gt_board *board, gt_settings settings);

// Null if this rank made no call from this site when it was recorded.
gt_board_pool_record *gt_board_pool(const gt_board *board, uint64_t site, int rank);

// The packed value that the call is to write, or null if it is left to run.
const char *gt_board_output(const gt_board *board, const gt_pin *pin);
