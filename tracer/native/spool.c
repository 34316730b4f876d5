#include "spool.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "gpu.h"

typedef struct {
    gt_stream_header_record *header;
    char *window;
    int64_t window_start;
} open_stream;

static const char *const suffixes[] = {"calls",   "sites", "values", "heap",
                                       "timings", "notes", "labels"};
static char *folder;

static struct {
    pthread_mutex_t lock;
    int64_t born_ns;  // tells apart two processes that had one id, as before and after exec
    open_stream streams[GT_STREAMS];
} spool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void forget_parent(void) {
    memset(&spool, 0, sizeof spool);
    pthread_mutex_init(&spool.lock, NULL);
}

bool gt_spool_start(const char *path) {
    return (folder = strdup(path)) && !pthread_atfork(NULL, NULL, forget_parent);
}

// The blocks are claimed first: a store to a mapped page that the disk has no room for is SIGBUS,
// as growing past the size limit is SIGXFSZ.
static void *map_range(gt_stream stream, int64_t start, int64_t size) {
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && (rlim_t)(start + size) > limit.rlim_cur) return NULL;
    if (!spool.born_ns) spool.born_ns = gt_now_ns();
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%lld-%d.%s", folder, (long long)spool.born_ns, getpid(),
             suffixes[stream]);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return NULL;
    void *mapped = posix_fallocate(file, start, size)
                       ? MAP_FAILED
                       : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, start);
    close(file);
    return mapped == MAP_FAILED ? NULL : mapped;
}

static open_stream *opened(gt_stream stream) {
    open_stream *s = &spool.streams[stream];
    if (!s->header) s->header = map_range(stream, 0, sizeof *s->header);
    return s->header ? s : NULL;
}

static bool copy_in(gt_stream stream, open_stream *s, const char *bytes, int64_t size) {
    int64_t window_size = stream == GT_HEAP ? 4 << 20 : 256 << 10;
    for (int64_t at = sizeof *s->header + s->header->length; size;) {
        int64_t within = at % window_size;
        if (!s->window || s->window_start != at - within) {
            if (s->window) munmap(s->window, window_size);
            s->window_start = at - within;
            if (!(s->window = map_range(stream, s->window_start, window_size))) return false;
        }
        int64_t piece = size < window_size - within ? size : window_size - within;
        memcpy(s->window + within, bytes, piece);
        at += piece, bytes += piece, size -= piece;
    }
    return true;
}

int64_t gt_spool_append(gt_stream stream, const void *bytes, size_t size) {
    int64_t start = -1;
    pthread_mutex_lock(&spool.lock);
    open_stream *s = opened(stream);
    if (s && copy_in(stream, s, bytes, size)) {
        start = s->header->length;
        atomic_signal_fence(memory_order_release);
        s->header->length = start + size;
    } else if (s) {
        s->header->lost++;
    }
    pthread_mutex_unlock(&spool.lock);
    return start;
}

void gt_spool_count_loss(gt_stream stream) {
    pthread_mutex_lock(&spool.lock);
    open_stream *s = opened(stream);
    if (s) s->header->lost++;
    pthread_mutex_unlock(&spool.lock);
}
