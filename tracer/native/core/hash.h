#pragma once
#define XXH_INLINE_ALL
// Operands come from main memory, and the processor does not prefetch across a page by itself.
#define XXH_PREFETCH_DIST 4096
#include "xxhash.h"
