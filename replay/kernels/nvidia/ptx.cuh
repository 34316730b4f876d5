// The instructions of sm_80 that more than one kernel uses.
#pragma once
#include "arguments.h"

GT_INLINE void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}
