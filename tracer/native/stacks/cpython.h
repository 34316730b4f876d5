// CPython's frames and objects, as they lie in memory.
//
// Python's own functions for them need the GIL, whose holder may be waiting for this very GEMM. We
// do without: a thread's frames stand still while it is in a call, and they keep alive their code
// objects, which never change. Only a module's dictionary can change under us.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "process/peek.h"

typedef char gt_py_object;

// The offsets of the members that we read, under their names in CPython's headers. A member that a
// version lacks is 0.
typedef struct {
    int minor;
    bool free_threaded;
    int header;  // the size of a PyObject
    struct {
        int cframe;
        int current_frame;  // in the cframe, if there is one
    } thread;
    struct {
        int previous, code, globals;
        int instruction;  // f_lasti, or from 3.11 a pointer
        int owner, tlbc_index;
    } frame;
    struct {
        int firstlineno, filename, name, linetable, version, firsttraceable, code_adaptive, tlbc;
    } code;
    struct {
        int kind_bit;        // in `state`, where `compact` and `ascii` follow `kind`
        int ascii, compact;  // the sizes of PyASCIIObject and PyCompactUnicodeObject
    } text;
    struct {
        int argcount;                     // in the code
        int localsplus;                   // in the frame
        int nlocals, cellvars, cell2arg;  // in the code, while cells had slots of their own
    } arguments;
    struct {
        int managed_dict;  // before an instance
        int tuple_items;
    } object;
} gt_py_layout;

// The member of this type at an offset in an object.
#define GT_PY_MEMBER(type, object, offset) (*(type const *)((object) + (offset)))

// Null for a version that we do not know.
const gt_py_layout *gt_py_layout_of(int minor, bool free_threaded);

// A frame's code object. Null for a frame that only marks an entry from C.
static inline gt_py_object *gt_py_code(const gt_py_layout *py, const gt_py_object *frame) {
    enum { FIRST_OWNER_IN_C = 3, TAG_BITS = 3 };
    if (py->frame.owner && frame[py->frame.owner] >= FIRST_OWNER_IN_C) return NULL;
    return (gt_py_object *)(GT_PY_MEMBER(uintptr_t, frame, py->frame.code) & ~(uintptr_t)TAG_BITS);
}

// How many frames of a stack were checked against the layout, or -1 if one does not fit it. This
// alone may be called with any address and any layout.
int gt_py_check_stack(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *frame,
                      const void *code_type);

// Whether a frame is one that Python shows. Until then, it is setting up its variables.
bool gt_py_has_started(const gt_py_layout *py, const gt_py_object *frame);

// The line that a frame has reached, or -1 if it has none.
int gt_py_line(const gt_py_layout *py, const gt_py_object *frame);

// The contents of a bytes object.
static inline const uint8_t *gt_py_bytes(const gt_py_layout *py, const gt_py_object *bytes,
                                         size_t *size) {
    *size = GT_PY_MEMBER(size_t, bytes, py->header);
    return (const uint8_t *)bytes + py->header + 16;
}

// A new copy of a string, as os.fsencode gives it. Null if it is no string or cannot be encoded.
char *gt_py_text(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *string);

// The same for `__name__` in a frame's globals.
char *gt_py_module_name(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *frame);

// Whether a string is this short ASCII text.
bool gt_py_equals(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *string,
                  const char *text);

// A key and its value, each with the place where the dictionary keeps it.
typedef struct {
    gt_seen key, value;
} gt_py_item;

typedef struct {
    gt_seen keys, values;  // its tables. `values` is null unless it shares its keys
    size_t count;
    gt_py_item items[];
} gt_py_dict;

// A new copy of a dictionary's items, of which anything else has none. Null without memory, or if
// another thread keeps changing it.
gt_py_dict *gt_py_items(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *dictionary);

// The item whose key is this short ASCII text, or null.
const gt_py_item *gt_py_find(const gt_py_layout *py, gt_peeker *peeker, const gt_py_dict *dict,
                             const char *key);

// The calling thread's innermost frame, or null if it has none. Sets `*layout`, which is null if
// frames cannot be read.
const gt_py_object *gt_py_frame_here(const gt_py_layout **layout);

// Once there is a layout.
const void *gt_py_code_type(void);
const void *gt_py_cell_type(void);
