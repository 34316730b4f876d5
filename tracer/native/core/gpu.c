#include "gpu.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "map.h"
#include "symbols.h"

static _Atomic unsigned own_resets;
_Atomic unsigned *gt_gpu_resets = &own_resets;

gt_op gt_vendor_op(const gt_vendor *vendor, int code) {
    gt_op op = GT_OP_N;
    while (op < GT_OP_INVALID && vendor->ops[op] != code) op++;
    return op;
}

gt_fill gt_vendor_fill(const gt_vendor *vendor, int code) {
    return code == vendor->fills[0]   ? GT_FILL_UPPER
           : code == vendor->fills[1] ? GT_FILL_LOWER
                                      : GT_FILL_INVALID;
}

gt_side gt_vendor_side(const gt_vendor *vendor, int code) {
    return code == vendor->sides[0]   ? GT_SIDE_LEFT
           : code == vendor->sides[1] ? GT_SIDE_RIGHT
                                      : GT_SIDE_NONE;
}

int gt_vendor_diagonal(const gt_vendor *vendor, int code) {
    return code == vendor->diagonals[0]   ? 0
           : code == vendor->diagonals[1] ? 1
                                          : GT_DIAGONAL_INVALID;
}

const gt_type_code *gt_find_type(const gt_type_code *type, int code) {
    while (type->dtype && type->code != code) type++;
    return type;
}

gt_dtype gt_vendor_type(const gt_vendor *vendor, int code) {
    return gt_find_type(vendor->types, code)->dtype;
}

int gt_vendor_type_code(const gt_vendor *vendor, gt_dtype dtype) {
    const gt_type_code *type = vendor->types;
    while (type->dtype && type->dtype != dtype) type++;
    return type->code;
}

// Fills a gt_gpu or a gt_blas, once for each `near`. Its first member, the vendor, stays null if a
// function is missing.
static const void *bind(gt_map *known, size_t size, const gt_vendor *vendor,
                        const gt_symbol *symbol, const void *near, const char *library_name) {
    const gt_vendor **table = gt_map_get(known, (uintptr_t)near);
    if (table || !(table = calloc(1, size))) return table && *table ? table : NULL;
    void *library = *library_name ? dlopen(library_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    for (; symbol->name; symbol++) {
        void *found = library ? dlsym(library, symbol->name) : gt_symbol_find(near, symbol->name);
        if (!found && !symbol->optional) break;
        memcpy((char *)table + symbol->offset, &found, sizeof found);
    }
    dlerror();
    if (!symbol->name) *table = vendor;
    table = gt_map_add(known, (uintptr_t)near, table);
    return *table ? table : NULL;
}

const gt_gpu *gt_gpu_of(gt_backend backend, const void *function) {
    static gt_map known;
    const gt_vendor *vendor = &gt_vendors[backend];
    return bind(&known, sizeof(gt_gpu), vendor, vendor->device, function, vendor->runtime);
}

const gt_blas *gt_blas_of(gt_backend backend, const void *function) {
    static gt_map known;
    const gt_vendor *vendor = &gt_vendors[backend];
    return bind(&known, sizeof(gt_blas), vendor, vendor->blas, function, "");
}

bool gt_gpu_ok(const gt_gpu *gpu, int status) {
    if (status && gpu->peek_error && gpu->peek_error() == status) gpu->clear_error();
    return !status;
}

uint64_t gt_gpu_context(const gt_gpu *gpu) {
    unsigned long long id;
    int device;
    if (gpu->context_id) return gpu->context_id(NULL, &id) ? 0 : id << 2 | gpu->vendor->backend;
    if (!gt_gpu_ok(gpu, gpu->get_device(&device))) return 0;
    return (uint64_t)*gt_gpu_resets << 32 | device << 2 | gpu->vendor->backend;
}

bool gt_queue_of_stream(const gt_gpu *gpu, void *stream, gt_queue *queue) {
    gt_queue found = {.gpu = gpu, .stream = stream, .context = gpu ? gt_gpu_context(gpu) : 0};
    int capture = 0;
    if (!found.context || gpu->get_device(&found.device)) return false;
    // The query fails on the null stream while a stream that it would wait for is being captured.
    found.capturing = !gt_gpu_ok(gpu, gpu->is_capturing(stream, &capture)) || capture;
    *queue = found;
    return true;
}

bool gt_read_modes(const gt_blas *blas, void *handle, gt_queue *queue) {
    int pointer_mode, math_mode = 0;
    if (!blas || blas->get_pointer_mode(handle, &pointer_mode)) return false;
    if (blas->get_math_mode) blas->get_math_mode(handle, &math_mode);
    queue->blas = blas;
    queue->device_scalars = pointer_mode == GT_POINTER_MODE_DEVICE;
    queue->math_mode = math_mode;
    queue->reduced_math = blas->vendor->reduced_math_modes >> (math_mode & 3) & 1;
    return true;
}

bool gt_queue_of_handle(const gt_gpu *gpu, const gt_blas *blas, void *handle, gt_queue *queue) {
    void *stream;
    gt_queue found;
    if (!blas || blas->get_stream(handle, &stream) || !gt_queue_of_stream(gpu, stream, &found) ||
        !gt_read_modes(blas, handle, &found))
        return false;
    *queue = found;
    return true;
}

bool gt_gpu_read(const gt_queue *queue, void *to, const void *from, size_t bytes) {
    const gt_gpu *gpu = queue->gpu;
    return gt_gpu_ok(gpu, gpu->copy_to_host(to, from, bytes, queue->stream)) &&
           gt_gpu_ok(gpu, gpu->synchronize(queue->stream));
}

bool gt_gpu_wait(const gt_gpu *gpu, void *event, int64_t deadline_ns) {
    enum { NOT_READY = 600 };
    for (;;) {
        int status = gpu->event_query(event);
        if (gt_gpu_ok(gpu, status)) return true;
        if (status != NOT_READY || gt_now_ns() >= deadline_ns) return false;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

int64_t gt_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}
