"""Every row of the table of entry points is recorded and, for fp32, rewritten."""

import platform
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
from tracer.entry_points import ENTRY_POINTS, Api


def cpu_libraries(work):
    """The reference BLAS, the wheels' two, and the names of other 64-bit builds for NumPy's."""
    require(platform.machine() == "x86_64", "an x86-64 processor")
    wheels = [
        path
        for module in (np, scipy)
        for path in Path(module.__path__[0] + ".libs").glob("libscipy_openblas*")
    ]
    require(len(wheels) == 2, "the NumPy and SciPy wheels from PyPI")
    aliases = "".join(
        f'asm(".globl {name}; .type {name}, @function; {name}: jmp scipy_{target}@PLT");\n'
        for entry in ENTRY_POINTS
        if entry.api in (Api.FORTRAN, Api.CBLAS)
        and entry.bits == 64
        and "scipy" not in entry.symbol
        for name, target in [
            (
                entry.symbol,
                entry.symbol.replace("gemm_64", "gemm64_")
                if entry.api is Api.CBLAS
                else entry.symbol,
            )
        ]
    )
    return [
        system_blas("libblas.so.3"),
        *wheels,
        work.compile(aliases, "-shared", "-fPIC", name="blas64"),
    ]


@pytest.mark.parametrize(
    "api", [pytest.param(api, marks=[pytest.mark.gpu] * (api is Api.CUBLAS)) for api in Api]
)
def test_every_entry_point(work, request, api):
    libraries = []
    if api is Api.ROCBLAS:
        work.variables = standin.environment(request.getfixturevalue("host"))
    elif api is Api.CUBLAS:
        skip_without_gpu()
    else:
        libraries = cpu_libraries(work)
    command = [sys.executable, every_entry_point.__file__, api.name, *libraries]
    entries = [entry for entry in ENTRY_POINTS if entry.api is api]

    trace = work.trace(*command)
    calls = [call for call in trace if "matrices" not in [f.function for f in call.site.frames]]
    assert [call.symbol for call in calls] == [entry.symbol for entry in entries]
    for call, entry in zip(calls, entries, strict=True):
        assert (call.alpha, call.beta) == (2, 3)
        operands = (call.a, call.b, call.c, call.d)
        for operand, expected in zip(operands, every_entry_point.matrices(entry), strict=True):
            assert trace.matrix(operand).dtype == expected.dtype
            np.testing.assert_array_equal(trace.matrix(operand), expected, entry.symbol)

    fp32 = np.count_nonzero(trace.calls["a_type"] == DType.FP32)
    assert (
        f"{fp32} of {len(trace)} GEMM calls rewritten" in work.apply("refine.yaml", *command).stderr
    )


def test_the_coverage_page_is_current():
    """To renew it: python -m tracer.coverage > docs/coverage.md"""
    assert (ROOT / "docs" / "coverage.md").read_text() == page()
