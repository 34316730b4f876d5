#include "selection.h"

#include <stdlib.h>
#include <string.h>

#include "core/map.h"
#include "core/selector.h"

static enum { ALL, SOME, NONE } selected;
static gt_selector selector;
static uint64_t selectors;  // counts the recordings, as each has its own
static bool host_only;      // since capturing a GPU's values waits for its stream

void gt_selection_start(gt_settings settings) {
    host_only = gt_setting(settings, "GEMMTRACE_HOST_VALUES_ONLY");
    const char *hex = gt_setting(settings, "GEMMTRACE_SELECT");
    selected = ALL, selectors++;
    if (!hex) return;
    size_t size = strlen(hex) / 2;
    char *bytes = malloc(size);
    for (size_t i = 0; bytes && i < size; i++) {
        bytes[i] = strtol((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    }
    FILE *file = bytes ? fmemopen(bytes, size, "r") : NULL;
    gt_reader in = {file, file != NULL};
    gt_selector_read(&in, &selector);
    selected = in.ok ? SOME : NONE;
    if (file) fclose(file);
    free(bytes);
}

static bool takes_site(const gt_site *site) {
    static gt_map known;
    static char yes, no;
    uint64_t key = gt_site_key(site) ^ selectors << 48;
    void *answer = gt_map_get(&known, key);
    if (!answer)
        answer = gt_map_add(&known, key, gt_selector_takes_site(&selector, site) ? &yes : &no);
    return answer == &yes;
}

bool gt_is_selected(const gt_call *call, const gt_site *site, int64_t occurrence) {
    if (host_only && call->queue.gpu) return false;
    if (selected != SOME || !site) return selected == ALL;
    return takes_site(site) && gt_selector_takes_call(&selector, call, site, occurrence);
}
