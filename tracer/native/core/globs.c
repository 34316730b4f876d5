#include "globs.h"

#include <string.h>

// At both levels a mismatch lengthens only the last wildcard, so the time is at most quadratic.

static bool ends(const char *at) { return !*at || *at == '/'; }

static bool component_matches(const char *pattern, const char *name) {
    const char *after_star = NULL, *retry = NULL;
    while (!ends(name)) {
        if (*pattern == '*') {
            after_star = ++pattern, retry = name;
        } else if (*pattern == *name) {
            pattern++, name++;
        } else if (after_star) {
            pattern = after_star, name = ++retry;
        } else {
            return false;
        }
    }
    return ends(pattern + strspn(pattern, "*"));
}

// Null after the last component.
static const char *next(const char *path) {
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

bool gt_glob_matches(const char *pattern, const char *path) {
    const char *after_stars = NULL, *retry = NULL;
    while (pattern) {
        if (!strncmp(pattern, "**", 2) && ends(pattern + 2)) {
            after_stars = pattern = next(pattern), retry = path;
        } else if (!path) {
            return false;
        } else if (component_matches(pattern, path)) {
            pattern = next(pattern), path = next(path);
        } else if (after_stars) {
            pattern = after_stars, path = retry = next(retry);
        } else {
            return false;
        }
    }
    return true;
}

bool gt_module_matches(const char *pattern, const char *name) {
    if (!*name) return !strcmp(pattern, ".");
    if (!strcmp(name, GT_UNKNOWN_MODULE)) return true;
    const char *after_star = NULL;
    // The name is read as if it ended with a dot.
    for (size_t at = 0, retry = 0, length = strlen(name); at <= length;) {
        if (*pattern == '*') {
            after_star = ++pattern, retry = at;
        } else if (*pattern == (at < length ? name[at] : '.')) {
            pattern++, at++;
        } else if (after_star) {
            pattern = after_star, at = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}
