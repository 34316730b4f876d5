"""Prints a CPython's row of tracer/native/stacks/cpython_layouts.c, from its headers.

python -m tests.support.cpython_layout PYTHON
"""

import subprocess
import sys
import tempfile
from pathlib import Path

_SOURCE = r"""
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#define V PY_MINOR_VERSION
#if V >= 14
#include <pycore_interpframe.h>
#elif V >= 11
#include <pycore_frame.h>
#endif
#if V >= 11
#include <pycore_object.h>
#endif
#define THREAD(member) (int)offsetof(PyThreadState, member)
#define OLD_FRAME(member) (int)offsetof(PyFrameObject, member)
#define FRAME(member) (int)offsetof(_PyInterpreterFrame, member)
#define CODE(member) (int)offsetof(PyCodeObject, member)
#define PRINT(...) print((int[]){__VA_ARGS__}, sizeof (int[]){__VA_ARGS__} / sizeof(int))
static void print(int *numbers, int count) {
    for (int i = 0; i < count; i++) printf(i ? ", %d" : ", {%d", numbers[i]);
    printf("}");
}
int main(void) {
    int free_threaded = 0, version = 0, traceable = 0, adaptive = 0, tlbc = 0, tlbc_index = 0;
#ifdef Py_GIL_DISABLED
    free_threaded = 1;
#if V >= 14
    tlbc = CODE(co_tlbc), tlbc_index = FRAME(tlbc_index);
#endif
#endif
    printf("{%d, %s, %zu", V, free_threaded ? "true" : "false", sizeof(PyObject));
#if V >= 13
    PRINT(0, THREAD(current_frame));
    PRINT(FRAME(previous), FRAME(f_executable), FRAME(f_globals), FRAME(instr_ptr), FRAME(owner),
          tlbc_index);
#elif V >= 11
    PRINT(THREAD(cframe), offsetof(_PyCFrame, current_frame));
    PRINT(FRAME(previous), FRAME(f_code), FRAME(f_globals), FRAME(prev_instr), FRAME(owner), 0);
#else
    PRINT(0, THREAD(frame));
    PRINT(OLD_FRAME(f_back), OLD_FRAME(f_code), OLD_FRAME(f_globals), OLD_FRAME(f_lasti), 0, 0);
#endif
#if V >= 12
    version = CODE(co_version);
#endif
#if V >= 11
    traceable = CODE(_co_firsttraceable), adaptive = CODE(co_code_adaptive);
#endif
#if V == 9
#define co_linetable co_lnotab
#endif
    PRINT(CODE(co_firstlineno), CODE(co_filename), CODE(co_name), CODE(co_linetable), version,
          traceable, adaptive, tlbc);
    PyASCIIObject text = {.state.kind = 1};
    PRINT(__builtin_ctz(*(int *)&text.state), sizeof text, sizeof(PyCompactUnicodeObject));
#if V >= 11
    PRINT(CODE(co_argcount), FRAME(localsplus), 0, 0, 0);
#else
    PRINT(CODE(co_argcount), OLD_FRAME(f_localsplus), CODE(co_nlocals), CODE(co_cellvars),
          CODE(co_cell2arg));
#endif
#if V < 11
#define MANAGED_DICT_OFFSET 0
#elif V == 12
#define MANAGED_DICT_OFFSET (-3 * 8)  // only in a function, _PyObject_DictOrValuesPointer
#endif
    PRINT(MANAGED_DICT_OFFSET, offsetof(PyTupleObject, ob_item));
    printf("},");
}
"""


def headers(python):
    code = "import sysconfig; print(sysconfig.get_path('include'), end='')"
    return Path(subprocess.check_output([python, "-c", code], text=True))


def row(include):
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "layout")
        paths = [f"-I{include / part}" for part in ("", "internal", "internal/mimalloc")]
        command = ["cc", *paths, "-o", program, "-xc", "-"]
        subprocess.run(command, input=_SOURCE, text=True, check=True)
        return subprocess.check_output([program], text=True)


if __name__ == "__main__":
    print(row(headers(sys.argv[1])))
