// Which calls have their values captured: those that the selector in GEMMTRACE_SELECT picks.
#pragma once
#include "core/hook.h"

// Without the variable every call is selected; if it cannot be read, none is.
void gt_selection_start(gt_settings settings);

// `site` may be null.
bool gt_is_selected(const gt_call *call, const gt_site *site, int64_t occurrence);
