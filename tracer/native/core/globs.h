// Matches labels and the names of modules as tracer/selector/globs.py does.
#pragma once
#include <stdbool.h>

// Whether the pattern matches the first components of the path. `*` stands for any text within a
// component, and a component `**` for any number of them.
bool gt_glob_matches(const char *pattern, const char *path);

// Mirrors UNKNOWN_MODULE in tracer/trace/model.py.
#define GT_UNKNOWN_MODULE "?"

// `pattern` is a ModuleGlob's `expanded`. Every pattern takes an unknown module, which may be any.
bool gt_module_matches(const char *pattern, const char *name);
