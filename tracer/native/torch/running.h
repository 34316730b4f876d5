// The PyTorch modules that are running: those whose methods are on a thread's Python stack.
#pragma once
#include "stacks/cpython.h"

enum { GT_MAX_RUNNING = 64 };

// The type tells most objects from an earlier one at the same address.
typedef struct {
    const gt_py_object *object, *type;
} gt_module;

// Fills in the modules, innermost first, and returns how many, or -1 if they cannot be told. In the
// backward pass it leaves out those that started that pass.
int gt_running_modules(const gt_py_layout *py, const gt_py_object *frame, bool in_backward,
                       gt_module modules[GT_MAX_RUNNING]);

// Members of a type, counted from the end of its PyObject. They are the same in every CPython.
enum {
    GT_TYPE_NAME = 8,
    GT_TYPE_FLAGS = 152,
    GT_TYPE_DICT = 248,
    GT_TYPE_DICTOFFSET = 272,
    GT_TYPE_MRO = 328
};

bool gt_type_is_called(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *type,
                       const char *name);
