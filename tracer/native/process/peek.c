// By system calls, as a sanitizer's wrapper of write would object to the address.
#include "peek.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

bool gt_peeker_open(gt_peeker *peeker) { return !pipe2(peeker->pipe, O_CLOEXEC | O_NONBLOCK); }

void gt_peeker_close(gt_peeker *peeker) { close(peeker->pipe[0]), close(peeker->pipe[1]); }

bool gt_peek(gt_peeker *peeker, const void *address, void *copy, size_t size) {
    long sent = syscall(SYS_write, peeker->pipe[1], address, size);
    return sent > 0 && read(peeker->pipe[0], copy, sent) == (ssize_t)size;
}

static bool gather_through_pipe(const struct iovec *from, int count, const struct iovec *to) {
    gt_peeker peeker;
    if (!gt_peeker_open(&peeker)) return false;
    long sent = syscall(SYS_writev, peeker.pipe[1], from, count);
    bool is_whole = sent > 0 && read(peeker.pipe[0], to->iov_base, sent) == (ssize_t)to->iov_len;
    gt_peeker_close(&peeker);
    return is_whole;
}

// We write to our own process rather than read from it, since the kernel pins each page of the
// other side and only copies from this side.
static bool gather(const struct iovec *from, int count, const struct iovec *to) {
    static _Atomic bool is_forbidden;
    if (!is_forbidden) {
        long size = syscall(SYS_process_vm_writev, getpid(), from, count, to, 1, 0);
        if (size >= 0 || errno == EFAULT) return size == (long)to->iov_len;
        is_forbidden = true;
    }
    return gather_through_pipe(from, count, to);
}

bool gt_is_unchanged(const gt_seen *seen, int count) {
    struct iovec from[GT_MAX_SEEN];
    uintptr_t now[GT_MAX_SEEN];
    int runs = 0;
    for (int i = 0; i < count; i++) {
        if (!i || seen[i].at != (const uintptr_t *)seen[i - 1].at + 1)
            from[runs++] = (struct iovec){(void *)seen[i].at, 0};
        from[runs - 1].iov_len += sizeof *now;
    }
    if (count && !gather(from, runs, &(struct iovec){now, count * sizeof *now})) return false;
    while (count && now[count - 1] == seen[count - 1].word) count--;
    return !count;
}
