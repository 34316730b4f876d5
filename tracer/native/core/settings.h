// The GEMMTRACE_* variables of a layer (intercept/layers.h), laid out as `environ` is.
#pragma once
#include <string.h>

typedef char *const *gt_settings;

// Null if it is not set.
static inline const char *gt_setting(gt_settings settings, const char *name) {
    for (size_t length = strlen(name); settings && *settings; settings++) {
        if (!strncmp(*settings, name, length) && (*settings)[length] == '=')
            return *settings + length + 1;
    }
    return NULL;
}
