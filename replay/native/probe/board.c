#include "board.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void *map_file(const char *path, bool writable) {
    int file = path ? open(path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC) : -1;
    if (file < 0) return NULL;
    struct stat status;
    int access = PROT_READ | (writable ? PROT_WRITE : 0);
    void *mapped =
        fstat(file, &status) ? MAP_FAILED : mmap(NULL, status.st_size, access, MAP_SHARED, file, 0);
    close(file);
    return mapped == MAP_FAILED ? NULL : mapped;
}

bool gt_board_open(gt_board *board, gt_settings settings) {
    board->header = map_file(gt_setting(settings, "GEMMTRACE_PROBE_BOARD"), true);
    board->trace = map_file(gt_setting(settings, "GEMMTRACE_PROBE_TRACE"), false);
    if (!board->header || !board->trace) return false;
    board->sites = (void *)(board->header + 1);
    board->pools = (void *)(board->sites + board->header->sites);
    board->pins = (void *)(board->pools + board->header->pools);
    return true;
}

static int compare_sites(const void *one, const void *other) {
    const gt_board_site_record *x = one, *y = other;
    if (x->id != y->id) return x->id < y->id ? -1 : 1;
    return (x->rank > y->rank) - (x->rank < y->rank);
}

gt_board_pool_record *gt_board_pool(const gt_board *board, uint64_t site, int rank) {
    gt_board_site_record wanted = {.id = site, .rank = rank};
    const gt_board_site_record *found =
        bsearch(&wanted, board->sites, board->header->sites, sizeof wanted, compare_sites);
    return found ? &board->pools[found->pool] : NULL;
}

const char *gt_board_output(const gt_board *board, const gt_pin *pin) {
    if (pin->call.perturbed_at >= 0) return (const char *)board->header + pin->call.perturbed_at;
    return pin->call.output_at >= 0 ? board->trace + pin->call.output_at : NULL;
}
