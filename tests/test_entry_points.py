"""Every row of the table of entry points is recorded and, for fp32, rewritten.

The Lt libraries and the rows that are only counted are in test_gpu_programs.py.
"""

import platform
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy

from tests import standin
from tests.programs import every_entry_point
from tests.support import ROOT, require, skip_without_gpu, system_blas
from tracer.abi import DType
from tracer.coverage import page
from tracer.entry_points import ENTRY_POINTS

SYMBOLS = {
    "reference": r"(cblas_.(gemm|syrk)|.(gemm|syrk)_)",
    "numpy": r"scipy_.*64_",
    "scipy": r"scipy_[^6]*",
    "openblas64": r"cblas_.*64_",
    "mkl": r"(cblas_.*(?<!64_)|[sdcz](gemm|syrk).*)",
    "rocblas": r"(rocblas_|_Z).*",
    "cublas": r"cublas(?!Lt).*",
}


def entries_of(name):
    return [e for e in ENTRY_POINTS if re.fullmatch(SYMBOLS[name], e.symbol) and not e.opaque]


def only(paths, what):
    found = list(paths)
    require(found, what)
    return found[0]


def library(name, work, request):
    if name == "rocblas":
        work.variables = standin.environment(request.getfixturevalue("host"))
        return "ROCM"
    if name == "cublas":
        skip_without_gpu()
        return "CUDA"
    if name == "reference":
        return system_blas("libblas.so.3")
    if name == "mkl":
        return only(Path(sys.prefix).glob("lib/libmkl_rt.so*"), "MKL (pip install mkl)")
    if name == "openblas64":  # NumPy's, under the names that other builds give it
        require(platform.machine() == "x86_64", "an x86-64 processor")
        alias = 'asm(".globl {0}; .type {0}, @function; {0}: jmp scipy_{0}@PLT");\n'
        source = "".join(alias.format(entry.symbol) for entry in entries_of(name))
        return work.compile(source, "-shared", "-fPIC", name="blas64")
    folder = Path({"numpy": np, "scipy": scipy}[name].__path__[0] + ".libs")
    return only(folder.glob("libscipy_openblas*"), f"the {name} wheel from PyPI")


def test_each_row_has_a_library():
    tested = {entry for name in SYMBOLS for entry in entries_of(name)}
    assert tested == {e for e in ENTRY_POINTS if not e.opaque and "description" not in e.roles}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.gpu] * (name == "cublas")) for name in SYMBOLS]
)
def test_every_entry_point(work, request, name):
    entries = entries_of(name)
    symbols = [entry.symbol for entry in entries]
    command = [sys.executable, every_entry_point.__file__, library(name, work, request), *symbols]

    trace = work.trace(*command)
    assert [call.symbol for call in trace] == symbols
    for call, entry in zip(trace, entries, strict=True):
        assert (call.alpha, call.beta) == (2, 3)
        a, b, *outputs = every_entry_point.matrices(entry)
        if "fill" in entry.roles:
            outputs = [np.triu(x) + np.triu(x, 1).mT * call.symmetric for x in outputs]
        for operand, expected in zip(
            (call.a, call.b, call.c, call.d), (a, b, *outputs), strict=True
        ):
            assert trace.matrix(operand).dtype == expected.dtype
            np.testing.assert_array_equal(trace.matrix(operand), expected, entry.symbol)

    fp32 = np.count_nonzero(trace.calls["a_type"] == DType.FP32)
    assert (
        f"{fp32} of {len(trace)} GEMM calls rewritten" in work.apply("refine.yaml", *command).stderr
    )
    offline = work.replay("refine.yaml", "--offline")
    assert offline["rewritten"] == fp32
    assert {call[key]["max_abs"] for call in offline["calls"] for key in ("local", "total")} == {0}


def test_the_coverage_page_is_current():
    """To renew it: python -m tracer.coverage > docs/coverage.md"""
    assert (ROOT / "docs" / "coverage.md").read_text() == page()
