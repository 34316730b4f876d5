#include "reader.h"

#include <stdlib.h>

int64_t gt_read_number(gt_reader *in) {
    int64_t value = 0;
    in->ok = in->ok && fread(&value, sizeof value, 1, in->file) == 1;
    return in->ok ? value : 0;
}

void *gt_read_list(gt_reader *in, int64_t *count, size_t size) {
    *count = gt_read_number(in);
    void *items = calloc(*count + 1, size);
    if (!items) in->ok = false, *count = 0;
    return items;
}

char *gt_read_string(gt_reader *in) {
    int64_t size;
    char *bytes = gt_read_list(in, &size, 1);
    in->ok = in->ok && fread(bytes, 1, size, in->file) == (size_t)size;
    return bytes;
}
