"""A real rocBLAS's logs against `tracer run`, and its rocblas-bench against `tracer export`."""

import csv
import re
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from tests.support import Workspace, standin
from tests.support.programs import rocblas_calls
from tests.support.programs.rocblas_calls import (
    BF16,
    C32,
    C64,
    F16,
    F32,
    F64,
    I8,
    I32,
    LEFT,
    LOWER,
    RIGHT,
    STORED,
    UNIT,
    UPPER,
    C,
    N,
    T,
)
from tracer.trace.reader import Trace

_FORMS = ("", "_batched", "_strided_batched")
_TYPES = [(F16, F16, F16), (F16, F32, F32), (BF16, BF16, F32), (I8, I32, I32)]
_TYPES += [(x, x, x) for x in (F32, F64, C32, C64)]


def _calls():
    for i, (letter, form) in enumerate(product("sdczh", _FORMS)):
        shape = {"trans_a": (N, T, C)[i % 3], "trans_b": (N, T)[i % 2], "m": 1 + i % 5}
        yield f"rocblas_{letter}gemm{form}", shape | {"alpha": -0.5, "a_ld": 6, "b_stride": 40}
    for (inputs, outputs, compute), form in product(_TYPES, _FORMS):
        types = {"a_type": inputs, "b_type": inputs, "c_type": outputs, "d_type": outputs}
        yield f"rocblas_gemm{form}_ex", types | {"compute_type": compute, "trans_a": T, "k": 4}
    for form in _FORMS:
        ld = 5 if form == "_batched" else 6  # for that form, this release's bench log omits ldc
        yield f"rocblas_gemm{form}_ex", {"d": "d", "d_ld": ld, "d_stride": 40}
        yield f"rocblas_gemm{form}_ex", {"flags": 2, "beta": 0}
        yield f"rocblas_sgemm{form}", {"device_scalars": True}
    routines = ("dsyrk", "cherk", "ssyr2k", "zher2k", "ssymm", "zhemm", "ctrmm", "dtrsm")
    for i, (routine, form) in enumerate(product((*routines, "strmm_outofplace"), _FORMS)):
        flags = dict.fromkeys(("fill", "a_fill"), (UPPER, LOWER)[i // 2 % 2])
        flags |= {"side": (LEFT, RIGHT)[i % 2], "unit_diagonal": (STORED, UNIT)[i % 3 > 0]}
        flags["trans_a"] = (N, C if "he" in routine else T)[i % 5 > 1]
        yield f"rocblas_{routine}{form}", flags | {"a_ld": 6, "b_stride": 40}
    yield "rocblas_sgemm_strided_batched", {"a_stride": 0}
    yield "rocblas_sgemm", {"k": 0}
    yield from [("rocblas_sgemm", {"alpha": 1, "beta": 0})] * 2


CALLS = list(_calls())
_SHAPE = ["trans_a", "trans_b", "m", "n", "k", "batch", "compute_type", "flags"]
_SHAPE += ["operation", "opt_in", "side", "fill", "a_fill", "unit_diagonal", "symmetric"]
_SHAPE += [f"{x}_{name}" for x in "abcd" for name in ("type", "ld")]


def described(path, columns):
    """Each call's symbol and those columns, with the strides of the calls that have any."""
    with Trace(path) as trace:
        rows = trace.calls[columns].tolist()
        strides = trace.calls[[f"{x}_stride" for x in "abcd"]].tolist()
        symbols = trace.calls.named("symbol", trace.symbols)
    return [
        (symbol, row, each if "strided" in symbol else ())
        for symbol, row, each in zip(symbols, rows, strides, strict=True)
    ]


@pytest.fixture(scope="module")
def recorded(real_rocblas, tmp_path_factory):
    """A workspace with run.h5, and the three logs that rocBLAS wrote of the same run."""
    work = Workspace(tmp_path_factory.mktemp("recorded"))
    logs = {f"ROCBLAS_LOG_{x.upper()}_PATH": f"{x}.log" for x in ("trace", "bench", "profile")}
    work.variables = real_rocblas | logs | {"ROCBLAS_LAYER": "7"}
    work.run("tracer", "run", "-o", "run.h5", *rocblas_calls.command(work, CALLS))
    assert {status for status, _ in rocblas_calls.results(work)} == {0}
    work.variables = {}
    return work


def imported(work, layer):
    work.run("tracer", "import", f"{layer}.log", "-o", f"{layer}.h5")
    return work.path / f"{layer}.h5"


@pytest.mark.parametrize("layer", ["trace", "bench"])
def test_a_log_imports_to_the_calls_that_were_recorded(recorded, layer):
    columns = [*_SHAPE, "alpha", "beta"]
    expected = described(recorded.path / "run.h5", columns)
    assert len(expected) == len(CALLS)
    assert described(imported(recorded, layer), columns) == expected


def test_a_profile_imports_to_the_same_shapes_as_often(recorded):
    found = described(imported(recorded, "profile"), _SHAPE)
    assert Counter(found) == Counter(described(recorded.path / "run.h5", _SHAPE))


@pytest.fixture
def bench(work, real_rocblas, rocblas_package):
    work.variables = dict(real_rocblas)
    return next(rocblas_package.rglob("rocblas-bench"))


def test_rocblas_bench_makes_the_very_call_of_each_exported_line(work, recorded, bench):
    lines = recorded.run("tracer", "export", "--each", "run.h5").stdout.splitlines()
    assert len(lines) == len(CALLS)
    work.trace(*work.script("normal(2, 5, 4) @ normal(4, 3); normal(4, 5).T @ normal(4, 3)"))
    lines += work.run("tracer", "export").stdout.splitlines()  # of a CPU's row-major calls
    # The option for a D apart from C has another name in each release, so no line has it.
    options = "--iters 1 --cold_iters 0 --c_noalias_d"
    once = "".join(f"{line.partition('#')[0]} {options}\n" for line in lines)
    source = Path(__file__).with_name("each_line.c").read_text()
    shim = work.compile(source, "-shared", "-fPIC", name="each_line")
    script = f'LD_PRELOAD="$LD_PRELOAD:{shim}" {bench} < {work.write("lines", once)}'
    done = work.run("tracer", "run", "--capture", "meta", "-o", "bench.h5", "sh", "-c", script)
    assert re.findall(r"line ended with (\S+)", done.stdout) == ["0"] * len(lines), done.stderr
    columns = [*_SHAPE, "alpha", "beta", "status"]
    # It prepares a triangular matrix with the CPU's BLAS.
    made = [x for x in described(work.path / "bench.h5", columns) if x[0].startswith("rocblas")]
    assert made[: len(CALLS)] == described(recorded.path / "run.h5", columns)
    assert [row[:5] for _, row, _ in made[len(CALLS) :]] == [(0, 0, 3, 5, 4), (0, 1, 3, 5, 4)]


def test_rocblas_bench_finds_the_fused_kernels_product_right(work, host, bench):
    """The kernel's trial needs a rocBLAS that computes, so the stand-in's holds it first."""
    real = work.variables | {"GEMMTRACE_AMD_FUSED": "always", "XDG_CACHE_HOME": work.path}
    work.variables = real | standin.environment(host) | {"GEMMTRACE_AMD_FUSED": "always"}
    work.apply("refine.yaml", "true")
    work.variables = real
    options = "-f gemm -r f32_r -m 40 -n 30 -k 50 --lda 40 --ldb 50 --ldc 40 --beta 2 -i 1 -j 0"
    options += " -v 1 --initialization trig_float"
    done = work.apply("refine.yaml", bench, *options.split())
    assert re.search(r"fused kernel multiplied ([1-9]) of \1 calls", done.stderr)
    table = done.stdout[done.stdout.index("transA") :].splitlines()
    (row,) = csv.DictReader(table, skipinitialspace=True)
    errors = [float(value) for name, value in row.items() if name and "norm_error" in name]
    assert errors and 0 < max(errors) < 1e-5
