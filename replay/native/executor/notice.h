// Where no `replay apply` waits to sum up a run, GEMMTRACE_SUMMARY=1 makes each process that called
// a GEMM say in one line, as it exits, what became of its calls.
#pragma once
#include "common/tally.h"
#include "core/settings.h"

// The process's own tally, from which that line is made. Null if none is wanted.
gt_tally *gt_notice_at_exit(const gt_plan *plan, gt_settings settings);
