#include "names.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "autograd.h"
#include "core/globs.h"
#include "core/libraries.h"
#include "process/notices.h"
#include "process/slots.h"

#define NEXT_SEQUENCE_NUMBER "_ZN2at15sequence_number17get_and_incrementEv"

static _Atomic bool is_wanted;
static _Atomic enum { ABSENT, HOOKED, UNREADABLE } pytorch;
static const struct link_map *torch_cpu;

static uint64_t (*next_sequence_number)(void);
static void (*run_in_parallel)(void (*)(void *), void *, unsigned, unsigned);

// All that a thread's module follows from.
typedef struct {
    const gt_py_layout *py;
    const gt_py_object *frame;
    bool in_backward;
    gt_nest of_node;
} position;

// An OpenMP region. Its threads work for the one that began it, whose frames stand still meanwhile.
typedef struct {
    void (*body)(void *);
    void *data;
    position master;
} region;

static __thread const region *within;

static position position_here(void) {
    if (within) return within->master;
    position here;
    here.frame = gt_py_frame_here(&here.py);
    here.in_backward = gt_node_here(&here.of_node);
    return here;
}

// Modules that run inside a node are a checkpoint's. Otherwise all that a node does, the nodes
// that it makes for a double backward included, belongs to the module that made it.
static gt_nest nest_at(position at, bool *is_running) {
    gt_module modules[GT_MAX_RUNNING];
    if (!at.py || (!at.frame && !at.in_backward)) return GT_UNKNOWN_NEST;
    int count = gt_running_modules(at.py, at.frame, at.in_backward, modules);
    *is_running = count > 0;
    if (count < 0) return GT_UNKNOWN_NEST;
    return gt_nest_of(modules, count, at.in_backward ? at.of_node : GT_EMPTY_NEST);
}

const char *gt_module_name_here(const void *caller) {
    if (!is_wanted || pytorch == ABSENT) return NULL;
    if (pytorch == UNREADABLE) return GT_UNKNOWN_MODULE;
    position here = position_here();
    // Another library's worker thread belongs to no module. One of PyTorch's may belong to any.
    if (here.py && !here.frame && !here.in_backward &&
        gt_module_of(caller, &(Dl_info){0}) != torch_cpu)
        return NULL;
    bool is_running = false;
    gt_nest nest = nest_at(here, &is_running);
    return gt_nest_name(here.py, nest, is_running);
}

// Every node's constructor asks for one.
static uint64_t sequence_number_hook(void) {
    uint64_t number = next_sequence_number();
    if (!is_wanted) return number;
    int saved_errno = errno;
    gt_node_note(number, nest_at(position_here(), &(bool){false}));
    errno = saved_errno;
    return number;
}

static void run_body(void *data) {
    const region *outer = within;
    within = data;
    within->body(within->data);
    within = outer;
}

static void parallel_hook(void (*body)(void *), void *data, unsigned threads, unsigned flags) {
    if (!is_wanted) return run_in_parallel(body, data, threads, flags);
    run_in_parallel(run_body, &(region){body, data, position_here()}, threads, flags);
}

static bool is_called(const struct link_map *library, const char *start) {
    return !strncmp(basename(library->l_name), start, strlen(start));
}

static void hook_slot(const gt_slot *slot) {
    if (!strcmp(slot->name, NEXT_SEQUENCE_NUMBER)) {
        gt_slot_write(slot, sequence_number_hook);
        if (slot->library == torch_cpu && gt_slot_read(slot) == (void *)sequence_number_hook)
            pytorch = HOOKED;
    }
    if (slot->library != torch_cpu || strcmp(slot->name, "GOMP_parallel")) return;
    // A slot that is bound lazily points into its own library until the first call.
    const struct link_map *definer = gt_module_of(gt_slot_read(slot), &(Dl_info){0});
    if (!definer || definer == torch_cpu) return;
    run_in_parallel = (void *)gt_slot_read(slot);
    gt_slot_write(slot, parallel_hook);
}

static bool is_refused;

__attribute__((constructor(101))) static void read_setting(void) {
    is_refused = getenv("GEMMTRACE_NO_MODULES");
}

// PyTorch's other libraries are loaded by the time that its Python bindings are.
static void hook_if_pytorch(const struct link_map *new) {
    if (pytorch != ABSENT || !is_called(new, "libtorch_python.so")) return;
    pytorch = UNREADABLE;
    if (is_refused) return;
    const struct link_map *first = new, *each;
    while (first->l_prev) first = first->l_prev;
    for (each = first; each && !is_called(each, "libtorch_cpu.so");) each = each->l_next;
    if ((torch_cpu = each) && gt_autograd_bind(torch_cpu) &&
        (next_sequence_number = gt_exported(torch_cpu, NEXT_SEQUENCE_NUMBER))) {
        for (each = first; each; each = each->l_next) {
            if (is_called(each, "libtorch")) gt_visit_slots(each, hook_slot);
        }
    }
    if (pytorch != HOOKED) gt_notice("torch", "functions");
}

void gt_names_want(bool wanted) {
    static bool is_watching;
    is_wanted = wanted;
    if (wanted && !is_watching) is_watching = true, gt_watch_libraries(hook_if_pytorch);
}
