"""The table of entry points against the symbols of a real rocBLAS."""

import re
import sys

from tests.support import ROOT, tool
from tracer.logs.gemm import SYMBOL
from tracer.specs.entry_points import ENTRY_POINTS


def test_every_gemm_that_rocblas_exports_is_intercepted(work, rocblas_package):
    (library,) = rocblas_package.glob("usr/lib/*/librocblas.so.0")
    exported = work.run(tool("nm"), "-Dj", "--defined-only", library).stdout.split()
    computes_nothing = re.compile("_get_solutions|_kernel_name")
    gemms = {x for x in exported if "gemm" in x and not computes_nothing.search(x)}
    assert len(gemms) == 29
    others = {x for x in exported if re.fullmatch(SYMBOL, x)} - gemms
    assert len(others) == 90
    assert (gemms | others) - {entry.symbol for entry in ENTRY_POINTS} == set()


_SOLVER = """
    import ctypes, sys
    from tests.support.programs.rocblas_calls import N, Caller
    caller = Caller()
    for symbol in sys.argv[1:]:
        assert caller.call(symbol, {"a_offset": 1})[0] == 0
    LEFT, UPPER, NON_UNIT, size = 141, 121, 131, 512
    a, b = (ctypes.c_void_p(int(caller.gpu("allocate", 4 * size * size))) for _ in "ab")
    one = ctypes.byref(ctypes.c_float(1))
    trsm = ctypes.CDLL(None).rocblas_strsm
    assert trsm(caller.handle, LEFT, UPPER, N, NON_UNIT, size, size, one, a, size, b, size) == 0
"""


def test_rocsolvers_calls_are_the_programs_and_those_inside_trsm_are_not(work, real_rocblas):
    """Both reach the same exported templates."""
    work.variables = real_rocblas | {"PYTHONPATH": ROOT, "ROCBLAS_DEVICE_MEMORY_SIZE": "0"}
    symbols = [entry.symbol for entry in ENTRY_POINTS if "ILb" in entry.symbol]
    trace = work.trace(sys.executable, work.write("solver.py", _SOLVER), *symbols)
    expected = [*((x, "2 of 4×3×2") for x in symbols), ("rocblas_strsm", "trsm 512×512×512")]
    assert [(call.symbol, call.shape) for call in trace] == expected
