#include "running.h"

#include <stdlib.h>

#include "core/hash.h"
#include "core/map.h"

// What a frame means to us. That follows from its function and the type of its first argument.
typedef enum { UNREADABLE, OTHER, METHOD, STARTS_BACKWARD, RECOMPUTES } role;

static const struct {
    const char *file, *function;
    role role;
} landmarks[] = {
    {"/torch/autograd/__init__.py", "backward", STARTS_BACKWARD},
    {"/torch/autograd/__init__.py", "grad", STARTS_BACKWARD},
    {"/torch/utils/checkpoint.py", "recompute_fn", RECOMPUTES},
};

static const gt_py_object *pointer(gt_peeker *peeker, const gt_py_object *at) {
    return (const gt_py_object *)gt_peek_word(peeker, at);
}

static const gt_py_object *type_of(const gt_py_layout *py, const gt_py_object *object) {
    return GT_PY_MEMBER(char *, object, py->header - 8);
}

bool gt_type_is_called(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *type,
                       const char *name) {
    char found[32];
    size_t size = strlen(name) + 1;
    return gt_peek(peeker, pointer(peeker, type + py->header + GT_TYPE_NAME), found, size) &&
           !memcmp(found, name, size);
}

// METHOD if the type derives from torch.nn.Module and has a function of this name.
static role role_in_type(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *type,
                         const gt_py_object *name) {
    enum { MAX_BASES = 256 };
    const gt_py_object *order = pointer(peeker, type + py->header + GT_TYPE_MRO);
    size_t count = gt_peek_word(peeker, order + py->header);
    bool is_module = false, has_function = false;
    for (size_t i = count <= MAX_BASES ? count : 0; i--;) {
        const gt_py_object *base = pointer(peeker, order + py->object.tuple_items + 8 * i);
        is_module |= gt_type_is_called(py, peeker, base, "Module");
    }
    bool is_torch = false;  // other libraries have a class of that name too
    for (size_t i = 0; is_module && i < count; i++) {
        const gt_py_object *base = pointer(peeker, order + py->object.tuple_items + 8 * i);
        gt_py_dict *dict =
            gt_py_items(py, peeker, pointer(peeker, base + py->header + GT_TYPE_DICT));
        if (!dict) return UNREADABLE;
        // Both names are interned.
        for (size_t j = 0; j < dict->count; j++)
            has_function |= dict->items[j].key.word == (uintptr_t)name;
        if (gt_type_is_called(py, peeker, base, "Module"))
            is_torch |= gt_py_find(py, peeker, dict, "named_modules") != NULL;
        free(dict);
    }
    return is_torch && has_function ? METHOD : OTHER;
}

static role find_role(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *name,
                      const gt_py_object *file, const gt_py_object *type) {
    for (size_t i = 0; i < sizeof landmarks / sizeof *landmarks; i++) {
        if (!gt_py_equals(py, peeker, name, landmarks[i].function)) continue;
        char *path = gt_py_text(py, peeker, file);
        bool is_there = path && strstr(path, landmarks[i].file);
        free(path);
        if (is_there) return landmarks[i].role;
    }
    // A module that is being built does not yet hold the modules that it calls.
    if (!type || gt_py_equals(py, peeker, name, "__init__")) return OTHER;
    return role_in_type(py, peeker, type, name);
}

static role role_of(const gt_py_layout *py, const gt_py_object *code, const gt_py_object *type) {
    static gt_map known;
    const gt_py_object *parts[] = {GT_PY_MEMBER(char *, code, py->code.name),
                                   GT_PY_MEMBER(char *, code, py->code.filename), type};
    uint64_t key = XXH3_64bits(parts, sizeof parts);
    role found = (uintptr_t)gt_map_get(&known, key);
    gt_peeker peeker;
    if (found || !gt_peeker_open(&peeker)) return found;
    found = find_role(py, &peeker, parts[0], parts[1], type);
    gt_peeker_close(&peeker);
    if (found) gt_map_add(&known, key, (void *)(uintptr_t)found);
    return found;
}

// Before 3.11, an argument that an inner function uses is moved to a slot after the variables.
static const gt_py_object *moved_cell(const gt_py_layout *py, const gt_py_object *frame,
                                      const gt_py_object *code) {
    const int64_t *arguments = GT_PY_MEMBER(int64_t *, code, py->arguments.cell2arg);
    const gt_py_object *names = GT_PY_MEMBER(char *, code, py->arguments.cellvars);
    int first = GT_PY_MEMBER(int, code, py->arguments.nlocals);
    for (int64_t i = 0; arguments && i < GT_PY_MEMBER(int64_t, names, py->header); i++) {
        if (!arguments[i])
            return GT_PY_MEMBER(char *, frame, py->arguments.localsplus + 8 * (first + i));
    }
    return NULL;
}

// Null unless it is an instance of a class written in Python. The frame keeps it alive.
static const gt_py_object *first_argument(const gt_py_layout *py, const gt_py_object *frame,
                                          const gt_py_object *code) {
    enum { TAG_BITS = 3, SMALL_INTEGER = 2, HEAP_TYPE = 1 << 9 };
    if (!GT_PY_MEMBER(int, code, py->arguments.argcount)) return NULL;
    uintptr_t slot = GT_PY_MEMBER(uintptr_t, frame, py->arguments.localsplus);
    const gt_py_object *object =
        slot & SMALL_INTEGER ? NULL : (char *)(slot & ~(uintptr_t)TAG_BITS);
    if (!object && py->arguments.cell2arg) object = moved_cell(py, frame, code);
    if (object && type_of(py, object) == gt_py_cell_type())
        object = GT_PY_MEMBER(char *, object, py->header);
    if (!object) return NULL;
    return GT_PY_MEMBER(uint64_t, type_of(py, object), py->header + GT_TYPE_FLAGS) & HEAP_TYPE
               ? object
               : NULL;
}

int gt_running_modules(const gt_py_layout *py, const gt_py_object *frame, bool in_backward,
                       gt_module modules[GT_MAX_RUNNING]) {
    int count = 0;
    for (; frame; frame = GT_PY_MEMBER(char *, frame, py->frame.previous)) {
        const gt_py_object *code = gt_py_code(py, frame);
        if (!code || type_of(py, code) != gt_py_code_type()) continue;
        const gt_py_object *self = first_argument(py, frame, code);
        if (self ? count && self == modules[count - 1].object : !in_backward) continue;
        const gt_py_object *type = self ? type_of(py, self) : NULL;
        role found = role_of(py, code, type);
        if (found == STARTS_BACKWARD && in_backward) break;
        // A checkpoint is recomputed for whichever node first needs it, which may be any module's.
        if (found == UNREADABLE || (found == RECOMPUTES && !count)) return -1;
        if (found != METHOD) continue;
        if (count == GT_MAX_RUNNING) return -1;
        modules[count++] = (gt_module){self, type};
    }
    return count;
}
