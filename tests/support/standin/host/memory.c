// Device memory: pages that are accessible only while stream work runs. Kernels can then use the
// very addresses that the host was given. Addresses are never reused, so stale ones always fault.
#include <sys/mman.h>
#include <unistd.h>

#include "runtime.h"

enum { ALIGNMENT = 16, NAN_IN_EVERY_FORMAT = 0xff };

typedef struct Allocation {
    struct Allocation *next;
    char *pages, *data;
    size_t page_bytes, bytes;
    int device;
} Allocation;

static Allocation *allocations;
static size_t bytes_in_use;

static void *reserve(void *address, size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    return mmap(address, bytes, PROT_NONE, flags, -1, 0);
}

static bool protect(const Allocation *allocation, bool accessible) {
    int access = accessible ? PROT_READ | PROT_WRITE : PROT_NONE;
    return mprotect(allocation->pages, allocation->page_bytes, access) == 0;
}

void set_memory_accessible(bool accessible) {
    for (Allocation *each = allocations; each; each = each->next) {
        if (!protect(each, accessible)) die("mprotect: %m");
    }
}

static const Allocation *owner(const void *pointer) {
    for (Allocation *each = allocations; each; each = each->next) {
        if ((uintptr_t)pointer - (uintptr_t)each->data < each->bytes) return each;
    }
    return NULL;
}

bool is_device_memory(const void *pointer) { return owner(pointer); }

void require_device_range(const void *pointer, size_t bytes, const char *what) {
    const Allocation *allocation = owner(pointer);
    if (!allocation) die("%s at %p is not live device memory", what, pointer);
    size_t room = allocation->data + allocation->bytes - (const char *)pointer;
    if (bytes > room)
        die("%s at %p is out of bounds: %zu bytes, with room for %zu", what, pointer, bytes, room);
}

void standin_require_device_range(const void *pointer, size_t bytes, const char *what) {
    enter();
    require_device_range(pointer, bytes, what);
    require_current(owner(pointer)->device, what);
    leave(HIP_SUCCESS);
}

static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static size_t capacity(void) {
    const char *setting = getenv("STANDIN_MEMORY_LIMIT");
    return setting ? strtoull(setting, NULL, 10) : (size_t)16 << 30;
}

static bool fits(size_t bytes) { return bytes <= capacity() && bytes_in_use <= capacity() - bytes; }

EXPORT int hipMemGetInfo(size_t *free_bytes, size_t *total) {
    enter();
    *total = capacity();
    *free_bytes = fits(0) ? *total - bytes_in_use : 0;
    return leave(HIP_SUCCESS);
}

static int allocate_device(void **pointer, size_t bytes) {
    if (!fits(bytes)) return HIP_OUT_OF_MEMORY;
    size_t guard = sysconf(_SC_PAGESIZE), page_bytes = round_up(bytes, guard);
    char *start = reserve(NULL, guard + page_bytes + guard);
    if (start == MAP_FAILED) return HIP_OUT_OF_MEMORY;

    char *pages = start + guard, *data = pages + page_bytes - round_up(bytes, ALIGNMENT);
    Allocation fresh = {allocations, pages, data, page_bytes, bytes, current_device};
    if (!protect(&fresh, true)) {
        munmap(start, guard + page_bytes + guard);
        return HIP_OUT_OF_MEMORY;
    }
    memset(pages, NAN_IN_EVERY_FORMAT, page_bytes);
    protect(&fresh, false);

    allocations = allocate(sizeof fresh);
    *allocations = fresh;
    bytes_in_use += bytes;
    *pointer = data;
    return HIP_SUCCESS;
}

static void release(Allocation **link) {
    Allocation *allocation = *link;
    *link = allocation->next;
    reserve(allocation->pages, allocation->page_bytes);
    bytes_in_use -= allocation->bytes;
    free(allocation);
}

void free_all_memory(void) {
    while (allocations) release(&allocations);
}

int hipMalloc(void **pointer, size_t bytes) {
    if (!pointer) return remember(HIP_INVALID_VALUE);
    *pointer = NULL;
    enter();
    int status = check_unsafe_call();
    if (status == HIP_SUCCESS && bytes) status = allocate_device(pointer, bytes);
    return leave(status);
}

// Kernels reach it, as they run on the host. Nothing is in it until the stream's work has run.
EXPORT int hipHostMalloc(void **pointer, size_t bytes, unsigned flags) {
    if (!pointer || flags) return remember(HIP_INVALID_VALUE);
    enter();
    int status = check_unsafe_call();
    if (status == HIP_SUCCESS) *pointer = memset(allocate(bytes), NAN_IN_EVERY_FORMAT, bytes);
    return leave(status);
}

int hipFree(void *pointer) {
    if (!pointer) return HIP_SUCCESS;
    enter();
    int status = check_unsafe_call();
    if (status != HIP_SUCCESS) return leave(status);
    Allocation **link = &allocations;
    while (*link && (*link)->data != pointer) link = &(*link)->next;
    if (!*link) die("hipFree of %p, which is not a live allocation", pointer);
    drain_all();  // The real hipFree waits for the whole device too.
    release(link);
    return leave(HIP_SUCCESS);
}
