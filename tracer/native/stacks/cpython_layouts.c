// One row for each version of CPython, on 64-bit little-endian processors. Its ABI stays the same
// through its patch releases. `python -m tests.support.cpython_layout PYTHON` prints a new row.
#include "cpython.h"

// clang-format off
static const gt_py_layout layouts[] = {
    {9, false, 16, {0, 24}, {24, 32, 48, 104, 0, 0}, {40, 104, 112, 120, 0, 0, 0, 0}, {2, 48, 72}, {16, 360, 28, 88, 96}, {0, 24}},
    {10, false, 16, {0, 24}, {24, 32, 48, 96, 0, 0}, {40, 104, 112, 120, 0, 0, 0, 0}, {2, 48, 72}, {16, 352, 28, 88, 96}, {0, 24}},
    {11, false, 16, {56, 8}, {48, 32, 8, 56, 69, 0}, {72, 112, 120, 136, 0, 168, 184, 0}, {2, 48, 72}, {56, 72, 0, 0, 0}, {-24, 24}},
    {12, false, 16, {56, 0}, {8, 0, 24, 56, 70, 0}, {68, 112, 120, 136, 92, 176, 192, 0}, {2, 40, 56}, {52, 72, 0, 0, 0}, {-24, 24}},
    {13, false, 16, {0, 72}, {8, 0, 24, 56, 70, 0}, {68, 112, 120, 136, 92, 184, 200, 0}, {2, 40, 56}, {52, 72, 0, 0, 0}, {-24, 24}},
    {13, true, 32, {0, 72}, {8, 0, 24, 56, 70, 0}, {84, 128, 136, 152, 108, 200, 216, 0}, {2, 56, 72}, {68, 72, 0, 0, 0}, {-8, 40}},
    {14, false, 16, {0, 72}, {8, 0, 24, 56, 74, 0}, {68, 112, 120, 136, 92, 192, 208, 0}, {2, 40, 56}, {52, 80, 0, 0, 0}, {-24, 32}},
    {14, true, 32, {0, 72}, {8, 0, 24, 56, 78, 72}, {84, 128, 136, 152, 108, 208, 232, 224}, {8, 56, 72}, {68, 80, 0, 0, 0}, {-8, 48}},
    {15, false, 16, {0, 72}, {8, 0, 24, 56, 74, 0}, {68, 112, 120, 136, 92, 192, 208, 0}, {2, 40, 56}, {52, 80, 0, 0, 0}, {-24, 32}},
    {15, true, 32, {0, 72}, {8, 0, 24, 56, 78, 72}, {84, 128, 136, 152, 108, 208, 232, 224}, {8, 56, 72}, {68, 80, 0, 0, 0}, {-8, 48}},
};
// clang-format on

const gt_py_layout *gt_py_layout_of(int minor, bool free_threaded) {
    if (sizeof(void *) != 8 || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__) return NULL;
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
        if (layouts[i].minor == minor && layouts[i].free_threaded == free_threaded)
            return &layouts[i];
    }
    return NULL;
}
