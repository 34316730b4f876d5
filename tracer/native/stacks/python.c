// The Python frames of the calling thread, in whichever CPython the process has.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/hash.h"
#include "core/map.h"
#include "core/symbols.h"
#include "cpython.h"
#include "frames.h"
#include "process/notices.h"

// None of these functions needs the GIL, or takes any lock.
static struct {
    int (*is_initialized)(void);
    int (*is_finalizing)(void);
    gt_py_object *(*thread_state)(void);
    const void *code_type, *cell_type;
} python;

static const gt_py_layout *py;

static _Atomic enum { UNTRIED, ABSENT, UNKNOWN, UNCHECKED, READABLE, GIVEN_UP } state;

static void *find(const char *name) { return gt_symbol_global(RTLD_DEFAULT, name); }

// 0 before 3.9. Py_GetVersion would write to a buffer that all threads share.
static int minor_version(void) {
    const unsigned long *version = find("Py_Version");
    if (version) return *version >> 24 == 3 ? *version >> 16 & 0xff : 0;
    return find("Py_NewRef") ? 10 : find("PyFrame_GetCode") ? 9 : 0;
}

// Threads may bind at the same time: they write the same values, and none waits for another.
static void bind(void) {
    if (state != UNTRIED) return;
    python.is_initialized = find("Py_IsInitialized");
    python.is_finalizing = find(find("Py_IsFinalizing") ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    python.thread_state = find("PyGILState_GetThisThreadState");
    python.code_type = find("PyCode_Type");
    python.cell_type = find("PyCell_Type");
    py = gt_py_layout_of(minor_version(), find("_Py_DecRefShared"));
    bool is_present = python.is_initialized || find("PyPy_IsInitialized");
    bool is_known = py && python.is_initialized && python.is_finalizing && python.thread_state &&
                    python.code_type;
    __typeof__(state + 0) untried = UNTRIED;
    atomic_compare_exchange_strong(&state, &untried,
                                   is_known     ? UNCHECKED
                                   : is_present ? UNKNOWN
                                                : ABSENT);
}

const void *gt_python_interpreter(void) {
    bind();
    return python.is_initialized;
}

bool gt_is_installed(const char *path) {
    return strstr(path, "/site-packages/") || strstr(path, "/dist-packages/") ||
           strstr(path, "/lib/python3") || strstr(path, "/lib64/python3") ||
           !strncmp(path, "<frozen ", 8);
}

static void give_up(void) {
    if (atomic_exchange(&state, GIVEN_UP) == GIVEN_UP) return;
    char version[16] = "";
    int minor = minor_version();
    if (minor) snprintf(version, sizeof version, "3.%d", minor);
    if (!gt_notice("python", version))
        fputs("gemmtrace: this Python is not one that we know, so sites have no Python frames\n",
              stderr);
}

// Null if there is none. With a `peeker`, the layout may be wrong.
static const gt_py_object *innermost_frame(gt_peeker *peeker) {
    const gt_py_object *holder = python.thread_state();  // null in a library's worker thread
    if (holder && py->thread.cframe) holder = GT_PY_MEMBER(char *, holder, py->thread.cframe);
    // As it ends, Python frees the state of each daemon thread, though not its frames.
    if (!holder || python.is_finalizing()) return NULL;
    const gt_py_object *frame = holder;  // if it cannot be read, the check of the stack will say so
    if (!peeker) frame = GT_PY_MEMBER(char *, holder, py->thread.current_frame);
    if (peeker) gt_peek(peeker, holder + py->thread.current_frame, &frame, sizeof frame);
    return python.is_finalizing() ? NULL : frame;
}

// A build of a known version may still lay its objects out in its own way.
static void check_layout(void) {
    gt_peeker peeker;
    if (!python.thread_state() || !gt_peeker_open(&peeker)) return;
    int count = gt_py_check_stack(py, &peeker, innermost_frame(&peeker), python.code_type);
    gt_peeker_close(&peeker);
    if (count < 0) give_up();
    if (count > 0) state = READABLE;
}

// Tells a code object from an earlier one at its address. From 3.12, Python numbers them. Before
// that we do, in the upper half of the reference count, which also keeps the object alive. The
// GIL's holder may write back the count that it had read; the object then gets another number.
static uint64_t serial_number(gt_py_object *code) {
    static _Atomic uint32_t numbered;
    if (py->code.version) return GT_PY_MEMBER(uint32_t, code, py->code.version);
    _Atomic uint64_t *references = (void *)code;
    for (uint64_t seen = *references;;) {
        if (seen >> 32) return seen >> 32;
        uint64_t number = numbered++ % (1 << 30) + 1;
        if (atomic_compare_exchange_strong(references, &seen, seen | number << 32)) return number;
    }
}

static uint64_t hash_text(const char *text, uint64_t seed) {
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

// After an edit one call may stand on the line that another had. It must not inherit that one's
// id, and with it its recipe, so the id takes in where all of the function's lines lie.
static uint64_t hash_layout(const gt_py_object *code) {
    size_t size;
    const uint8_t *table = gt_py_bytes(py, GT_PY_MEMBER(char *, code, py->code.linetable), &size);
    return XXH3_64bits_withSeed(table, size, GT_PY_MEMBER(int, code, py->code.firstlineno));
}

static const char *or_empty(const char *text) { return text ? text : ""; }

// Null without memory or descriptors.
static gt_place *new_place(uint64_t key, const gt_py_object *frame, const gt_py_object *code) {
    gt_peeker peeker;
    if (!gt_peeker_open(&peeker)) return NULL;
    gt_place *place = gt_new_place(key);
    if (place) {
        place->function =
            or_empty(gt_py_text(py, &peeker, GT_PY_MEMBER(char *, code, py->code.name)));
        place->file =
            or_empty(gt_py_text(py, &peeker, GT_PY_MEMBER(char *, code, py->code.filename)));
        place->own = !gt_is_installed(place->file);
        // The caller of a callable that is being recorded (tracer/record/callee.py).
        if (!strcmp(place->function, "_gemmtrace_outermost")) place->kind = GT_PLACE_OUTERMOST;
        // The module's name stands in for the folder, which changes when a checkout moves.
        char *module = gt_py_module_name(py, &peeker, frame);
        uint64_t hash = hash_text(or_empty(module), hash_layout(code));
        place->hash = hash_text(place->function, hash_text(basename(place->file), hash));
        place->generated = module && strstr(module, "torch._inductor.runtime.compile_tasks.");
        free(module);
    }
    gt_peeker_close(&peeker);
    return place;
}

// Null for a frame that is left out.
static gt_place *place_of(const gt_py_object *frame, gt_place *callee) {
    static gt_map known;
    gt_py_object *code = gt_py_code(py, frame);
    if (!code || GT_PY_MEMBER(void *, code, py->header - 8) != python.code_type) return NULL;
    // The numbers start again if an application starts Python again.
    uint64_t parts[] = {(uintptr_t)code, serial_number(code),
                        GT_PY_MEMBER(uintptr_t, code, py->code.filename),
                        GT_PY_MEMBER(uintptr_t, code, py->code.linetable)};
    uint64_t key = XXH3_64bits(parts, sizeof parts);
    gt_place *place = gt_known_place(&known, key, callee);
    if (place || !gt_py_has_started(py, frame)) return place;
    return (place = new_place(key, frame, code)) ? gt_map_add(&known, key, place) : NULL;
}

enum { NOT_STARTED = INT_MIN };

// Finding a line means reading the function's line table from its start.
static int line_of(const gt_py_object *frame, gt_place *place) {
    static gt_map known;
    uint64_t instruction = GT_PY_MEMBER(uint32_t, frame, py->frame.instruction);
    uint64_t last = place->last_line;
    if (last && last >> 32 == instruction) return (int)last;
    uint64_t parts[] = {(uintptr_t)place, instruction};
    uint64_t key = XXH3_64bits(parts, sizeof parts);
    int line = (intptr_t)gt_map_get(&known, key);
    if (!line && (line = gt_py_has_started(py, frame) ? gt_py_line(py, frame) : NOT_STARTED))
        gt_map_add(&known, key, (void *)(intptr_t)line);
    atomic_store_explicit(&place->last_line, instruction << 32 | (uint32_t)line,
                          memory_order_relaxed);
    return line;
}

static bool unwanted;

__attribute__((constructor)) static void read_setting(void) {
    unwanted = getenv("GEMMTRACE_NO_PYTHON");
}

static bool can_read_frames(void) {
    if (unwanted) return false;
    bind();
    if (state == UNKNOWN) give_up();
    if (state != UNCHECKED && state != READABLE) return false;
    if (!python.is_initialized() || python.is_finalizing()) return false;
    if (state == UNCHECKED) check_layout();
    return state == READABLE;
}

int gt_python_frames(gt_frame frames[GT_MAX_FRAMES]) {
    int count = 0;
    const gt_py_object *frame = can_read_frames() ? innermost_frame(NULL) : NULL;
    gt_place *callee = NULL;
    for (; frame && count < GT_MAX_FRAMES;
         frame = GT_PY_MEMBER(char *, frame, py->frame.previous)) {
        gt_place *place = place_of(frame, callee);
        int line = place ? line_of(frame, place) : NOT_STARTED;
        if (line != NOT_STARTED) frames[count++] = (gt_frame){callee = place, line};
    }
    return count;
}

const gt_py_object *gt_py_frame_here(const gt_py_layout **layout) {
    bool is_readable = can_read_frames();
    *layout = is_readable ? py : NULL;
    return is_readable ? innermost_frame(NULL) : NULL;
}

const void *gt_py_code_type(void) { return python.code_type; }
const void *gt_py_cell_type(void) { return python.cell_type; }
