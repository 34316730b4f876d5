#include "spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/gpu.h"
#include "core/process.h"

// A stream starts with small windows, as a job may have thousands of processes that write little.
enum { SMALL_WINDOW = 64 << 10, LARGE_WINDOW = 1 << 20, MAX_RESERVE = 256 << 20 };

typedef struct {
    gt_stream_header_record *header;
    char *window;
    int64_t window_start, window_size;
} open_stream;

static const char *const suffixes[] = {"calls", "sites",  "values",  "heap",     "timings",
                                       "notes", "labels", "process", "sketches", "cells"};
static const char *folder;
static int64_t heap_limit;
static _Atomic int64_t *heap_used;  // shared with the other processes

static struct {
    pthread_mutex_t lock;
    int64_t born_ns;  // tells apart two processes that had one id, as before and after exec
    open_stream streams[GT_STREAMS];
} spool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void forget_parent(void) {
    memset(&spool, 0, sizeof spool);
    pthread_mutex_init(&spool.lock, NULL);
}

void gt_spool_start(const char *path, int64_t limit) {
    if (!folder) {
        gt_process_start();
        pthread_atfork(NULL, NULL, forget_parent);
    }
    folder = path, heap_limit = limit;
}

void gt_spool_stop(void) {
    for (open_stream *s = spool.streams; s < spool.streams + GT_STREAMS; s++) {
        if (s->header) munmap(s->header, sizeof *s->header);
        if (s->window) munmap(s->window, s->window_size);
    }
    if (heap_used) munmap(heap_used, sizeof *heap_used);
    heap_used = NULL;
    forget_parent();
}

// The last of the disk is left to the program, whose own writes must not fail because of ours.
static bool disk_has_room(int64_t size) {
    struct statvfs disk;
    if (statvfs(folder, &disk) || !disk.f_blocks) return true;
    int64_t reserve = disk.f_blocks * disk.f_frsize / 16;
    if (reserve > MAX_RESERVE) reserve = MAX_RESERVE;
    return (int64_t)(disk.f_bavail * disk.f_frsize) >= size + reserve;
}

// Opens a file that is to grow to `end` bytes. Growing past the size limit would be SIGXFSZ.
static int open_file(const char *path, int64_t end) {
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && (rlim_t)end > limit.rlim_cur) return -1;
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

static int open_stream_file(gt_stream stream, int64_t end) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%lld-%d-%s.%s", folder, (long long)spool.born_ns, getpid(),
             gt_process_host(), suffixes[stream]);
    return open_file(path, end);
}

// A store to a mapped page that the disk has no room for is SIGBUS. On tmpfs a signal may undo the
// whole claim, so a fast timer could keep it from ever succeeding.
static bool claim_blocks(int file, int64_t start, int64_t size) {
    enum { TRIES = 64 };
    int error = EINTR;
    for (int i = 0; i < TRIES && error == EINTR; i++) error = posix_fallocate(file, start, size);
    return !error;
}

// Closes the file.
static void *map_range(int file, int64_t start, int64_t size) {
    if (file < 0) return NULL;
    void *mapped = claim_blocks(file, start, size)
                       ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, start)
                       : MAP_FAILED;
    close(file);
    return mapped == MAP_FAILED ? NULL : mapped;
}

static bool claim_heap(int64_t size) {
    if (!heap_used) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s.used", folder, gt_process_host());
        heap_used = map_range(open_file(path, sizeof *heap_used), 0, sizeof *heap_used);
        if (!heap_used) return false;
    }
    if (atomic_fetch_add(heap_used, size) <= heap_limit - size) return true;
    *heap_used -= size;
    return false;
}

static bool write_at(gt_stream stream, int64_t at, const char *bytes, int64_t size) {
    int file = open_stream_file(stream, at + size);
    if (file < 0) return false;
    for (ssize_t piece; size && (piece = pwrite(file, bytes, size, at)) > 0;) {
        at += piece, bytes += piece, size -= piece;
    }
    return !close(file) && !size;
}

// For a large item one system call is cheaper than a fault on each page.
static bool write_in(gt_stream stream, int64_t at, const char *bytes, int64_t size) {
    return disk_has_room(size) && write_at(stream, at, bytes, size);
}

static bool copy_in(gt_stream stream, open_stream *s, const char *bytes, int64_t size) {
    int64_t at = sizeof *s->header + s->header->length;
    if (size >= SMALL_WINDOW) return write_in(stream, at, bytes, size);
    while (size) {
        int64_t window_size = at < LARGE_WINDOW ? SMALL_WINDOW : LARGE_WINDOW;
        int64_t within = at % window_size, start = at - within;
        if (!s->window || s->window_start != start) {
            if (s->window) munmap(s->window, s->window_size);
            s->window_start = start, s->window_size = window_size;
            int file =
                disk_has_room(window_size) ? open_stream_file(stream, start + window_size) : -1;
            if (!(s->window = map_range(file, start, window_size))) return false;
        }
        int64_t piece = size < window_size - within ? size : window_size - within;
        memcpy(s->window + within, bytes, piece);
        at += piece, bytes += piece, size -= piece;
    }
    return true;
}

static void introduce(void) {
    spool.born_ns = gt_now_ns();
    struct __attribute__((packed)) {
        gt_stream_header_record header;
        char text[2048];
    } whole = {0};
    whole.header.length = gt_process_describe(whole.text, sizeof whole.text);
    write_in(GT_PROCESS, 0, (const char *)&whole, sizeof whole.header + whole.header.length);
}

static open_stream *opened(gt_stream stream) {
    if (!spool.born_ns) introduce();
    open_stream *s = &spool.streams[stream];
    if (!s->header) {
        s->header = map_range(open_stream_file(stream, sizeof *s->header), 0, sizeof *s->header);
    }
    return s->header ? s : NULL;
}

int64_t gt_spool_append(gt_stream stream, const void *bytes, size_t size) {
    int64_t start = -1;
    pthread_mutex_lock(&spool.lock);
    open_stream *s = opened(stream);
    if (s && (stream != GT_HEAP || claim_heap(size)) && copy_in(stream, s, bytes, size)) {
        start = s->header->length;
        atomic_signal_fence(memory_order_release);
        s->header->length = start + size;
    } else if (s) {
        s->header->lost++;
    }
    pthread_mutex_unlock(&spool.lock);
    return start;
}

bool gt_spool_overwrite(gt_stream stream, int64_t start, const void *bytes, size_t size) {
    return write_at(stream, sizeof(gt_stream_header_record) + start, bytes, size);
}

void gt_spool_count_loss(gt_stream stream) {
    pthread_mutex_lock(&spool.lock);
    open_stream *s = opened(stream);
    if (s) s->header->lost++;
    pthread_mutex_unlock(&spool.lock);
}
