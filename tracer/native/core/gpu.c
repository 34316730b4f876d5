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

static const gt_type_code *find_type(const gt_type_code *type, int code) {
    while (type->dtype && type->code != code) type++;
    return type;
}

gt_dtype gt_vendor_type(const gt_vendor *vendor, int code) {
    return find_type(vendor->types, code)->dtype;
}

const gt_type_code *gt_vendor_compute_type(const gt_vendor *vendor, int code) {
    return find_type(vendor->compute_types, code);
}

int gt_vendor_type_code(const gt_vendor *vendor, gt_dtype dtype) {
    const gt_type_code *type = vendor->types;
    while (type->dtype && type->dtype != dtype) type++;
    return type->code;
}

static bool bind(gt_gpu *gpu, const gt_symbol *symbol, const void *near, void *library) {
    for (; symbol->name; symbol++) {
        void *found = library ? dlsym(library, symbol->name) : gt_symbol_find(near, symbol->name);
        if (!found && !symbol->optional) return false;
        memcpy((char *)gpu + symbol->offset, &found, sizeof found);
    }
    return true;
}

const gt_gpu *gt_gpu_of(gt_backend backend, const void *function) {
    static gt_map known;
    gt_gpu *gpu = gt_map_get(&known, (uintptr_t)function);
    if (!gpu) {
        if (!(gpu = calloc(1, sizeof *gpu))) return NULL;
        const gt_vendor *vendor = &gt_vendors[backend];
        void *runtime = *vendor->runtime ? dlopen(vendor->runtime, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (bind(gpu, vendor->blas, function, NULL) &&
            bind(gpu, vendor->device, function, runtime)) {
            gpu->vendor = vendor;
        }
        dlerror();
        gpu = gt_map_add(&known, (uintptr_t)function, gpu);
    }
    return gpu->vendor ? gpu : NULL;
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

bool gt_gpu_queue(const gt_gpu *gpu, void *handle, gt_queue *queue) {
    gt_queue found = {.gpu = gpu, .context = gt_gpu_context(gpu)};
    int pointer_mode, math_mode = 0, capture = 0;
    if (!found.context || gpu->get_device(&found.device) ||
        gpu->get_stream(handle, &found.stream) || gpu->get_pointer_mode(handle, &pointer_mode)) {
        return false;
    }
    if (gpu->get_math_mode) gpu->get_math_mode(handle, &math_mode);
    found.device_scalars = pointer_mode == GT_POINTER_MODE_DEVICE;
    found.reduced_math = gpu->vendor->reduced_math_modes >> (math_mode & 15) & 1;
    // The query fails on the null stream while a stream that it would wait for is being captured.
    found.capturing = !gt_gpu_ok(gpu, gpu->is_capturing(found.stream, &capture)) || capture;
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
