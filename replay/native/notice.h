// Where no `replay apply` waits to sum up a run, GEMMTRACE_SUMMARY=1 makes each process that called
// a GEMM say in one line, as it exits, what became of its calls.
#pragma once
#include "plan.h"

// `rule` is -1 if none matched the call.
void gt_notice(const gt_plan *plan, int rule, gt_reason reason);
