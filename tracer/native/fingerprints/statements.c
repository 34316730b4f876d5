// Marks a Python frame by the text of its statement, which it reads from the source file.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/process.h"
#include "marks.h"
#include "python_source.h"

typedef struct {
    gt_marking marking;
    const gt_python_source *source;
} lookup;

static gt_python_source *read_source(const char *path, size_t size) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    char *text = file < 0 ? NULL : calloc(size + 1, 1);
    bool is_read = text && read(file, text, size) == (ssize_t)size;
    gt_python_source *source = is_read ? gt_python_source_of(text) : NULL;
    if (file >= 0) close(file);
    free(text);
    return source;
}

static lookup look_up(const gt_place *place) {
    enum { MAX_BYTES = 64 << 20 };
    static gt_map by_path;
    struct stat status;
    if (*place->file == '<' || stat(place->file, &status) || !S_ISREG(status.st_mode) ||
        status.st_size > MAX_BYTES)
        return (lookup){GT_NO_SOURCE, NULL};
    // Python may have read it before the change. A file that is moved into place keeps its mtime,
    // so ctime is safer, but installers change that when they link a package's file elsewhere.
    struct timespec changed = place->own ? status.st_ctim : status.st_mtim;
    if (changed.tv_sec * 1000000000LL + changed.tv_nsec > gt_process_started_ns())
        return (lookup){GT_SOURCE_CHANGED, NULL};
    uint64_t key = gt_mix_text(status.st_ino, place->file);
    gt_python_source *source = gt_map_get(&by_path, key);
    if (!source && (source = read_source(place->file, status.st_size)))
        source = gt_map_add(&by_path, key, source);
    return (lookup){source ? GT_MARKED : GT_NO_SOURCE, source};
}

static lookup source_of(const gt_place *place) {
    static gt_map known;
    lookup *kept = gt_map_get(&known, (uintptr_t)place);
    if (kept) return *kept;
    lookup found = look_up(place);
    if ((kept = malloc(sizeof *kept))) *kept = found, gt_map_add(&known, (uintptr_t)place, kept);
    return found;
}

gt_marking gt_mark_statement(const gt_frame *frame, bool whole, gt_mark *mark) {
    const gt_place *place = frame->place;
    lookup found = source_of(place);
    const gt_python_source *source = found.source;
    if (!source) return found.marking;
    if (frame->line < 1 || frame->line > source->line_count) return GT_NO_SOURCE;
    gt_line line = source->lines[frame->line - 1];
    if (line.statement < 0) return GT_NO_SOURCE;

    gt_statement statement = source->statements[line.statement];
    uint64_t copies = 0, earlier = 0, function = 0;
    for (int i = 0; i < source->statement_count; i++) {
        gt_statement other = source->statements[i];
        if (other.scope != statement.scope) continue;
        function = function * 0x9e3779b97f4a7c15u + other.text;
        copies += other.text == statement.text;
        earlier += other.text == statement.text && i < line.statement;
    }
    // The user's functions may move between files. Other code has only its file to name it.
    uint64_t file = gt_mix_text(0, basename(place->file));
    uint64_t text = gt_mix(gt_mix(statement.text, line.part), whole ? function : 0);
    *mark = (gt_mark){.text = gt_mix(text, place->own && statement.scope ? 0 : file),
                      .copy = gt_mix(copies, earlier),
                      .exact = gt_mix(file, copies > 1 ? function : 0)};
    return GT_MARKED;
}
