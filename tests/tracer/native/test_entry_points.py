"""Every row of the table of entry points is recorded, and rewritten unless it is fp16.

The Lt libraries and the rows that are only counted are in test_gpu_programs.py.
"""

import platform
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy

from tests.support import (
    EVERY_OPERATION,
    coverage_page,
    require,
    skip_without_gpu,
    standin,
    system_blas,
    tool,
)
from tests.support.programs import every_entry_point
from tracer.specs.abi import DType
from tracer.specs.entry_points import ENTRY_POINTS

SYMBOLS = {
    "reference": r"(cblas_.(gemm|(sy|he|tr)[a-z2]+)|.(gemm|(sy|he|tr)[a-z2]+)_)",
    "numpy": r"scipy_.*64_",
    "scipy": r"scipy_[^6]*",
    "openblas64": r"cblas_.*64_",
    "mkl": r"(cblas_.*(?<!64_)|[sdcz](gemm|sy|he|tr).*)",
    "rocblas": r"(rocblas_(?!.*outofplace)|_Z.*I[fd]E15).*",
    "cublas": r"cublas(?!Lt).*",
    "forwarder": r"rocblas_.(sy|he|tr)[a-z2]+((_strided)?_batched)?(_64)?",
}
ON_A_GPU = ("cublas", "forwarder")


def entries_of(name):
    return [e for e in ENTRY_POINTS if re.fullmatch(SYMBOLS[name], e.symbol) and not e.opaque]


def only(paths, what):
    found = list(paths)
    require(found, what)
    return found[0]


def library(name, work, request):
    if fixture := {"rocblas": "host", "forwarder": "forwarder"}.get(name):
        work.variables = standin.environment(request.getfixturevalue(fixture))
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
        fortran = [f"{letter}{routine}_64_" for letter in "sdcz" for routine in ("trmm", "trsm")]
        source = "".join(map(alias.format, [*fortran, *(x.symbol for x in entries_of(name))]))
        return work.compile(source, "-shared", "-fPIC", name="blas64")
    folder = Path({"numpy": np, "scipy": scipy}[name].__path__[0] + ".libs")
    return only(folder.glob("libscipy_openblas*"), f"the {name} wheel from PyPI")


def test_each_row_has_a_library():
    tested = {entry for name in SYMBOLS for entry in entries_of(name)}
    rest = [e for e in ENTRY_POINTS if e not in tested and not e.symbol.startswith("_Z")]
    rest = [e for e in rest if "outofplace" not in e.symbol]  # of ROCm 5, in tests/rocm
    assert all(entry.opaque or "description" in entry.roles for entry in rest)


def test_the_templates_names_are_those_that_a_compiler_gives(work):
    source = """
        enum rocblas_status_ {}; enum rocblas_operation_ {}; struct _rocblas_handle;
        template <class T> struct rocblas_complex_num;
    """
    for form, (a, c) in {
        "": ("const T *", "T *"),
        "_batched": ("const T *const *", "T *const *"),
    }.items():
        for width, i in {"": "int", "_64": "long"}.items():
            name = f"rocblas_internal_gemm{form}_template{width}"
            source += f"""
                template <class T> rocblas_status_ {name}(_rocblas_handle *, rocblas_operation_,
                    rocblas_operation_, {i}, {i}, {i}, const T *, {a}, long, {i}, long,
                    {a}, long, {i}, long, const T *, {c}, long, {i}, long, {i});"""
            for n, t in enumerate(
                (
                    "float",
                    "double",
                    "_Float16",
                    "rocblas_complex_num<float>",
                    "rocblas_complex_num<double>",
                )
            ):
                source += f"auto {name}_{n} = {name}<{t}>;"
    assembly = work.run(tool("clang-19"), "-S", "-o", "-", work.write("names.cpp", source)).stdout
    assert set(re.findall(r"_Z\w+", assembly)) == {  # tests/rocm checks those of ROCm 5.5
        e.symbol for e in ENTRY_POINTS if e.symbol.startswith("_Z") and "ILb" not in e.symbol
    }


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.gpu] * (name in ON_A_GPU)) for name in SYMBOLS]
)
def test_every_entry_point(work, request, name):
    entries = entries_of(name)
    symbols = [entry.symbol for entry in entries]
    command = [sys.executable, every_entry_point.__file__, library(name, work, request), *symbols]

    trace = work.trace(*command)
    assert [call.symbol for call in trace] == symbols
    for call, entry in zip(trace, entries, strict=True):
        assert (call.alpha, call.beta) == (2, 3 * ("beta" in entry.roles))
        assert call.operation.name.lower() in entry.symbol.lower()
        operands = (call.a, call.b, call.c, call.d)
        for operand, expected in zip(operands, every_entry_point.matrices(entry), strict=True):
            assert operand.used == (expected is not None)
            if operand.used:
                assert trace.matrix(operand).dtype == expected.dtype
                np.testing.assert_array_equal(trace.matrix(operand), expected, entry.symbol)

    count = sum(entry.dtype != DType.FP16 for entry in entries)
    every = f"dtype: [fp32, complex64, fp64, complex128], {EVERY_OPERATION}"
    pipeline = work.pipeline(f"refine: {{where: {{{every}}}}}")
    assert f"{count} of {len(trace)} GEMM calls rewritten" in work.apply(pipeline, *command).stderr
    offline = work.replay(pipeline, "--offline")
    assert offline["rewritten"] == count
    assert {call[key]["max_abs"] for call in offline["calls"] for key in ("local", "total")} == {0}


def test_the_coverage_page_is_current():
    """To renew it: python -m tests.support.coverage_page"""
    assert coverage_page.PAGE.read_text() == coverage_page.renewed()
