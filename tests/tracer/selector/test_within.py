"""`within` picks the same calls in a trace and in a running program."""

import sys

import numpy as np
import pytest

from passes.lower import lower
from passes.plan import Plan, Rule
from passes.recipe import Format, Recipe
from tests.support import system_blas, tool
from tracer.errors import GemmtraceError
from tracer.selector import parse_selector
from tracer.selector.within import Within
from tracer.trace.model import Frame

# Each function makes one call, whose k is its number, and prints just that if it is cast to fp16.
# Two have the symbols that gfortran gives.
LIBRARY = """
    #include <cstdio>
    extern "C" void sgemm_(...);
    extern "C" void gemm(int k) {
        int n = 1;
        float a[] = {1.0001, 1.0001, 1.0001, 1.0001, 1.0001}, one = 1, zero = 0, c;
        sgemm_("N", "N", &n, &n, &k, &one, a, &n, a, &k, &zero, &c, &n);
        printf("%g ", c);
    }
    namespace linalg { template <class T> struct Matrix { void times(T) const { gemm(1); } }; }
    static void times_two() { gemm(2); }
    extern "C" {
        static void cegterg_() { gemm(3); }
        void __davidson_MOD_rotate() { gemm(4); }
        void solve() { linalg::Matrix<float>().times(0); times_two(); cegterg_(); }
    }
"""
CASES = {
    "ccsd.py": [1, 2, 3, 4],
    "cc/ccsd.py:iterate": [1, 2, 3],
    "iterate": [1, 2, 3, 5],
    "prog.py:iterate": [5],
    "[sd.py, other.py:iterate, iter, Matrix::solve, other::rotate, libfoo.so:iterate]": [],
    "times": [1],
    "linalg::Matrix::times": [1],
    "[times_two, CEGTERG]": [2, 3],
    "davidson::rotate": [4],
    "libfoo.so:solve": [1, 2, 3],
    "foo.cpp:rotate": [4],
}


def test_python_and_native_frames(work):
    blas = system_blas("libblas.so.3")
    work.write("foo.cpp", LIBRARY)
    flags = ("-g", "-shared", "-fPIC", blas, f"-Wl,-rpath,{blas.parent}")
    work.run(tool("c++"), "foo.cpp", "-o", "libfoo.so", *flags)
    work.write(
        "site-packages/cc/ccsd.py",
        """
        import ctypes
        library = ctypes.CDLL("./libfoo.so")
        def iterate(): library.solve()
        def kernel(): iterate(), library.__davidson_MOD_rotate()
        """,
    )
    work.write(
        "prog.py",
        """
        from cc import ccsd
        def iterate(): ccsd.library.gemm(5)
        ccsd.kernel(), iterate()
        """,
    )
    work.variables["PYTHONPATH"] = work.path / "site-packages"
    program = (sys.executable, "-S", "prog.py")
    trace = work.trace(*program, capture="meta")
    for text, expected in CASES.items():
        where = parse_selector(f"within: {text}")
        assert parse_selector(str(where)) == where
        assert trace.calls["k"][where.ids(trace)].tolist() == expected, text
        plan = Plan((Rule(where, Recipe.cast(Format.FP16)),))
        printed = work.under(lower(plan, trace) if where.needs_trace else plan, *program).split()
        assert [int(x) for x in printed if "." not in x] == expected, text
    work.run("tracer", "run", "--select", "within: cegterg", "-o", "some.h5", *program)
    with type(trace)(work.path / "some.h5") as some:
        assert np.flatnonzero(some.calls["a_value"] >= 0).tolist() == [2]


@pytest.mark.parametrize(
    "symbol", ["davidson_mp_rotate_", "_QMdavidsonProtate", "rotate_._omp_fn.0", "rotate.isra.0"]
)
def test_other_compilers_and_copies_of_a_function(symbol):
    frame = Frame(symbol, module="/w/pw.x")
    assert Within.parse("pw.x:rotate").matches(frame)
    assert not Within.parse("rot").matches(frame)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a.py:12", "`source` takes lines"), ("cc/", "names no file"), ("'cc*.py'", "no wildcards")],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(GemmtraceError, match=message):
        parse_selector(f"within: {text}")
