#include "process.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "gpu.h"

// Mirrors LAUNCHERS in tracer/record/job.py.
static const struct {
    const char *sign, *rank;
} launchers[] = {
    {"TORCHELASTIC_RUN_ID", "RANK"},
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    {"PMI_SIZE", "PMI_RANK"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
};

static char host[HOST_NAME_MAX + 1];
static int rank = -1;

void gt_process_start(void) {
    if (gethostname(host, sizeof host - 1) || !*host) strcpy(host, "unknown");
    for (char *c = host; *c; c++) {
        if (*c <= ' ' || *c == '/') *c = '_';
    }
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers && rank < 0; i++) {
        const char *value = getenv(launchers[i].rank);
        if (value && getenv(launchers[i].sign)) rank = atoi(value);
    }
}

const char *gt_process_host(void) { return host; }

int gt_process_rank(void) { return rank; }

static bool read_status(int pid, int *parent, long long *started) {
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length < 0 ? 0 : length] = 0;
    const char *field = strrchr(text, ')');  // the program's name may hold anything
    if (!field || sscanf(field, ") %*c %d", parent) != 1) return false;
    for (int number = 2; field && number < 22; number++) field = strchr(field + 1, ' ');
    return field && sscanf(field, "%lld", started) == 1;
}

// A constructor too, so that a forked child has its parent's time.
__attribute__((constructor)) int64_t gt_process_started_ns(void) {
    static _Atomic int64_t known;
    if (known) return known;
    struct timespec day, boot;
    clock_gettime(CLOCK_REALTIME, &day);
    clock_gettime(CLOCK_BOOTTIME, &boot);
    int parent;
    long long ticks, age = 0;
    if (read_status(getpid(), &parent, &ticks))
        age = boot.tv_sec * 1000000000LL + boot.tv_nsec -
              (ticks + 1) * (1000000000 / sysconf(_SC_CLK_TCK));
    return known = day.tv_sec * 1000000000LL + day.tv_nsec - (age > 0 ? age : 0);
}

size_t gt_process_describe(char *text, size_t size) {
    enum { ANCESTOR_BYTES = 40 };
    struct timespec day;
    clock_gettime(CLOCK_REALTIME, &day);
    long long offset = day.tv_sec * 1000000000LL + day.tv_nsec - gt_now_ns();
    size_t length = snprintf(text, size, "%s %d %lld", host, rank, offset);
    for (int pid = getpid(), parent; pid > 0 && length + ANCESTOR_BYTES < size; pid = parent) {
        long long started;
        if (!read_status(pid, &parent, &started)) started = parent = 0;
        length += snprintf(text + length, size - length, " %lld %d", started, pid);
    }
    return length;
}
