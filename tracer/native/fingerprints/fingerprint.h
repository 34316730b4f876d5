// Names a stack by what its code says, and not by where that lies (docs/internals/fingerprints.md).
//
// Plans store fingerprints, so a change to how any part is hashed turns their calls native.
#pragma once
#include "core/hook.h"
#include "stacks/frames.h"

// `seed` sets apart sites that have one stack. All zeros if a file on the stack has changed since
// the process started. `inner` is null, or has room for `count + 1` and gets `gt_site.inner`.
gt_fingerprint gt_fingerprint_of(uint64_t seed, const gt_frame *frames, int count,
                                 gt_fingerprint *inner);
