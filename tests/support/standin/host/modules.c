// Loading code objects and launching their kernels.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "block.h"
#include "faults.h"
#include "runtime.h"

struct Module {
    Object object;
    void *library;
    struct StandinContext *context;
};

struct Function {
    Module *module;
    const struct StandinKernel *kernel;
    const char *name;
};

// What a real rocBLAS is given in place of its code object. It launches those kernels by hip5.c.
static const char FOREIGN[] = "foreign kernels";
static Module foreign;

static void *open_image(const char *image) {
    struct StandinImage header;
    if (strncmp(image, STANDIN_MAGIC, sizeof header.magic) != 0) return NULL;
    memcpy(&header, image, sizeof header);
    int file = memfd_create("code object", MFD_CLOEXEC);
    if (file < 0 || write(file, image + sizeof header, header.bytes) != (ssize_t)header.bytes)
        die("cannot stage a code object: %m");
    // The file stays open: the loader would take another of the same name for this one.
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static bool fits_device(const struct StandinImage *header) {
    if (strncmp(header->magic, STANDIN_MAGIC, sizeof header->magic) != 0) return true;
    const char *setting = getenv("HSA_XNACK");
    char xnack = setting && *setting == '1' ? '+' : '-';
    return header->version <= 5 && (!header->xnack || header->xnack == xnack) &&
           !has_fault("", "refuse");
}

int hipModuleLoadData(Module **module, const void *image) {
    if (!module || !image) return remember(HIP_INVALID_VALUE);
    if (!strncmp(image, FOREIGN, strlen(FOREIGN))) return *module = &foreign, HIP_SUCCESS;
    if (!fits_device(image)) return remember(HIP_NO_BINARY);
    void *library = open_image(image);
    if (!library) return remember(HIP_INVALID_IMAGE);
    struct StandinContext *context = dlsym(library, "standin_context");
    enter();
    *module = new_object(sizeof **module);
    (*module)->library = library;
    (*module)->context = context;
    return leave(HIP_SUCCESS);
}

int hipModuleGetFunction(Function **function, Module *module, const char *name) {
    if (!module) return remember(HIP_INVALID_HANDLE);
    if (module == &foreign) return *function = (Function *)module, HIP_SUCCESS;
    char symbol[256];
    snprintf(symbol, sizeof symbol, "standin_kernel_%s", name);
    const struct StandinKernel *kernel = dlsym(module->library, symbol);
    enter();
    require_alive(&module->object, "module");
    if (!kernel) return leave(HIP_NOT_FOUND);
    *function = allocate(sizeof **function);
    **function = (Function){module, kernel, strdup(name)};
    return leave(HIP_SUCCESS);
}

typedef struct {
    char *start;
    size_t bytes;
} Segment;

// Widens a segment that starts at some thread-local address to all of that library's storage.
static int widen_segment(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    Segment *segment = data;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        size_t bytes = library->dlpi_phdr[i].p_memsz;
        if (library->dlpi_phdr[i].p_type == PT_TLS &&
            (uintptr_t)segment->start - (uintptr_t)library->dlpi_tls_data < bytes) {
            *segment = (Segment){library->dlpi_tls_data, bytes};
            return 1;
        }
    }
    return 0;
}

typedef struct {
    Function function;
    unsigned blocks, threads;
    _Alignas(16) char argument[];
} Launch;

static void run_launch(void *payload) {
    Launch *launch = payload;
    const char *name = launch->function.name;
    if (!survives_launch(name)) return;
    Segment shared = {launch->function.kernel->shared_anchor(), 0};
    dl_iterate_phdr(widen_segment, &shared);
    struct StandinContext *context = launch->function.module->context;
    context->grid_size = (struct StandinIndex){launch->blocks, 1, 1};
    context->block_size = (struct StandinIndex){launch->threads, 1, 1};
    context->mfma_flushes = strstr(standin_architecture(), "gfx90a") || has_fault(name, "flush");
    context->mfma_is_transposed = has_fault(name, "transposed");
    context->mfma_is_coarse = has_fault(name, "coarse");
    for (context->block.x = 0; context->block.x < launch->blocks; context->block.x++) {
        memset(shared.start, 0xff, shared.bytes);
        run_block(context, launch->function.kernel, launch->argument);
    }
}

int hipModuleLaunchKernel(Function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, Stream *stream, void **parameters, void **extra) {
    if (!function) return remember(HIP_INVALID_HANDLE);
    if (!grid_x || !grid_y || !grid_z || !block_x || !block_y || !block_z ||
        block_x > MAX_BLOCK_THREADS || (uint64_t)grid_x * block_x > UINT32_MAX)
        return remember(HIP_INVALID_CONFIGURATION);
    if (grid_y > 1 || grid_z > 1 || block_y > 1 || block_z > 1 || shared_bytes)
        die("only one-dimensional launches without dynamic shared memory are implemented");
    if (!parameters == !extra || has_fault(function->name, "rejected"))
        return remember(HIP_INVALID_VALUE);

    // hip-python packs its arguments in a buffer: {1, buffer, 2, &size, 3}.
    const void *argument = parameters ? parameters[0] : extra[1];
    enter();
    require_alive(&function->module->object, "module");
    require_current(function->module->object.device, "a module");
    size_t bytes = function->kernel->argument_bytes;
    Work *work = new_work(run_launch, NULL, sizeof(Launch) + bytes);
    Launch *launch = (Launch *)work->payload;
    *launch = (Launch){*function, grid_x, block_x};
    memcpy(launch->argument, argument, bytes);
    if (has_fault(function->name, "astray")) stream = NULL;
    return leave(submit(resolve_local_stream(stream), work));
}
