"""Unmodified GPU programs: rocBLAS on the stand-in, and rocBLAS, cuBLAS and PyTorch on a GPU."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import need, skip_without_gpu, standin
from tracer.specs.abi import Epilogue, State
from tracer.trace.schema import Evidence

CASES = re.findall(r'\{"([a-z0-9-]+)", ', (standin.CLIENTS / "cases.c").read_text())
NATIVE_FOR = {
    "overlapping-outputs": "overlap",
    "invalid": "invalid arguments",
    "graph-capture": "graph was being captured",
    "types": "not fp32",
    "solver": "1 call: not fp32",
    "grouped": "grouped",
    "ex3": "ex3",
    "lt-aux": "epilogue",
    "lt-in-doubt": "5 calls: grouped, ex3, or with an Lt layout",
    "solutions": "3 calls: they name a rocBLAS kernel by its solution index",
}


class Clients:
    def __init__(self, name, libdir, build):
        self.name, self.backend = name, "rocm" if libdir else "cuda"
        self.variables = standin.environment(libdir) if libdir else {}
        self.cases, self.chain = build("cases"), build("chain")


@pytest.fixture(
    scope="module",
    params=["host", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("forwarder", "cuda"))],
)
def clients(request, client, tmp_path_factory):
    if request.param == "cuda":
        skip_without_gpu()
        folder = tmp_path_factory.mktemp("clients")
        return Clients("cuda", None, lambda name: standin.build_cuda_client(name, folder))
    libdir = request.getfixturevalue(request.param)
    return Clients(request.param, libdir, lambda name: client(name, libdir))


@pytest.fixture
def gpu(work, clients):
    work.variables |= clients.variables
    return work


def test_a_chain_is_traced_graphed_replayed_and_applied(gpu, clients):
    gpu.run(clients.chain, "native.txt")
    trace = gpu.trace(clients.chain, "out.txt")
    assert (gpu.path / "out.txt").read_text() == (gpu.path / "native.txt").read_text()
    source = (standin.CLIENTS / "chain.c").read_text().splitlines()
    for call in trace:
        assert Path(call.site.source_frame.file).name == "chain.c"
        assert "gemm" in source[call.site.source_frame.line - 1]
    assert trace.edges[["source", "target", "evidence"]].tolist() == [
        (0, 1, Evidence.EXACT),
        (1, 2, Evidence.EXACT),
    ]
    assert np.all(trace.calls["duration_ns"] >= 0)
    native = np.loadtxt(gpu.path / "native.txt")
    np.testing.assert_array_equal(trace.matrix(trace.call(2).d)[0], np.float32(native))

    refined = gpu.replay("refine.yaml", "--observe", "out.txt")
    assert (refined["mode"], refined["rewritten"], refined["guarded"]) == ("live", 3, 0)
    assert 0 < refined["end_to_end"]["rel_fro"] < 2e-6
    assert refined["near_floor"]

    live = gpu.replay("fp16.yaml", "--quick")["end_to_end"]["rel_fro"]
    offline = gpu.replay("fp16.yaml", "--offline", "--backend", clients.backend)
    assert offline["end_to_end"]["rel_fro"] == pytest.approx(live, rel=0.01)
    on_cpu = gpu.replay("fp16.yaml", "--offline")
    assert on_cpu["end_to_end"]["rel_fro"] == pytest.approx(live, rel=0.05)
    assert "arithmetic of the CPU" in on_cpu["text"]

    assert "3 of 3 GEMM calls rewritten" in gpu.apply("fp16.yaml", clients.chain, "half.txt").stderr
    error = np.linalg.norm(np.loadtxt(gpu.path / "half.txt") - native) / np.linalg.norm(native)
    assert error == pytest.approx(live, rel=1e-3)
    assert error > 1e-4


def skip_unless_offered(gpu, clients, case):
    if case not in gpu.run(clients.cases, "--list").stdout.split():
        pytest.skip("this library cannot express the case")


def test_the_cases_are_all_found():
    assert {"beta-zero", "shared-scratch", *NATIVE_FOR} <= set(CASES)


@pytest.mark.parametrize("case", CASES)
def test_each_case_is_right_when_traced_and_when_rewritten(gpu, clients, case):
    skip_unless_offered(gpu, clients, case)
    trace = gpu.trace(clients.cases, case)
    for kernel in ("auto", "library")[: 1 + (clients.name == "cuda")]:
        said = gpu.apply("refine.yaml", "--kernel", kernel, clients.cases, case).stderr
        rewritten, calls = map(int, re.search(r"(\d+) of (\d+) GEMM", said).groups())
        assert calls == len(trace)
        joins_graphs = (clients.name, kernel, case) == ("cuda", "auto", "graph-capture")
        if case in NATIVE_FOR and not joins_graphs:
            assert NATIVE_FOR[case] in said
        else:
            assert rewritten == calls > 0


@pytest.mark.parametrize(
    ("case", "format"),
    [
        *(
            (case, "int8")
            for case in ("padding", "device-scalars", "pointer-batch", "triangles", "lt", "solver")
        ),
        *((case, "tf32") for case in ("device-scalars", "reduced-math", "lt")),
    ],
)
def test_cases_are_right_in_other_formats(gpu, clients, case, format):
    skip_unless_offered(gpu, clients, case)
    entry = (
        "refine: {format: tf32}"
        if format == "tf32"
        else "quantize: {slices: 7, where: {dtype: [fp32, fp64]}}"
    )
    said = gpu.apply(gpu.pipeline(entry), clients.cases, case).stderr
    assert re.search(r"\b([1-9]\d*) of \1 GEMM", said)


@pytest.mark.parametrize(
    ("case", "calls"),
    [
        ("pointer-batch", 3),
        ("pointer-batch-even", 3),
        ("solver", 5),
        ("size-query", 1),
        ("lt", 11),
        ("lt-orders", 6),
        ("lt-streams", 12),
        ("two-devices", 4),
        ("triangles", None),
    ],
)
def test_what_is_recorded_explains_the_output(gpu, clients, case, calls):
    skip_unless_offered(gpu, clients, case)
    trace = gpu.trace(clients.cases, case)
    assert len(trace) == (calls or len(trace)) > 0
    for flags in ([], ["--offline"]):
        for call in gpu.replay("refine.yaml", "--quick", *flags)["calls"]:
            # A GPU's own GELU has an approximate tanh.
            loose = trace.call(call["id"]).epilogue == Epilogue.GELU
            assert call["local"]["rel_fro"] < 2**-21
            assert call["native"]["rel_fro"] < (1e-3 if loose else 1e-6)


@pytest.mark.parametrize("size", ["k", "batch"])
def test_a_rule_selects_lt_calls_by_the_sizes_that_are_recorded(gpu, clients, size):
    skip_unless_offered(gpu, clients, "lt")
    sizes = gpu.trace(clients.cases, "lt", capture="meta").calls[size].tolist()
    gpu.pipeline(f"refine: {{where: {{{size}: {max(sizes)}}}}}")
    said = gpu.apply("pipeline.yaml", clients.cases, "lt").stderr
    assert f"{sizes.count(max(sizes))} of {len(sizes)} GEMM calls rewritten" in said


def test_evenly_spaced_pointers_are_a_strided_batch(gpu, clients):
    assert gpu.trace(clients.cases, "pointer-batch-even").calls["d_address"].all()
    assert not gpu.trace(clients.cases, "pointer-batch").calls["d_address"].any()
    assert len(gpu.trace(clients.cases, "pointer-batch", capture="meta")) == 3


def test_snapshots_hold_what_asynchronous_work_wrote(gpu, clients):
    trace = gpu.trace(clients.cases, "shared-scratch")
    assert len(np.unique(trace.calls["stream"])) == 2
    for call in trace:
        a, b, d = (np.float64(trace.matrix(x)) for x in (call.a, call.b, call.d))
        np.testing.assert_allclose(d, call.alpha.real * a @ b, rtol=1e-4, atol=1e-4)


def test_scalars_on_the_device_are_recorded(gpu, clients):
    assert gpu.trace(clients.cases, "device-scalars").call(0).alpha == 2


@pytest.mark.parametrize("clients", ["host"], indirect=True)
def test_solutions_and_flags_are_recorded(gpu, clients):
    calls = gpu.trace(clients.cases, "solutions").calls
    assert calls[["algorithm", "solution", "flags", "state"]].tolist() == [
        (1, 1, 2, State.DONE),
        (1, 2, 2, State.DONE),
        (1, 3, 2, State.FAILED),
    ]


@pytest.mark.parametrize("clients", ["host"], indirect=True)
def test_products_that_rocblas_makes_for_its_other_routines_are_not_the_programs(gpu, clients):
    rocblas = shutil.copy(clients.cases, gpu.path / "librocblas.so.9")  # it is known by its name
    assert len(gpu.trace(rocblas, "lt")) == 0
    assert "no GEMM seen" in gpu.apply("fp16.yaml", rocblas, "lt").stderr


@pytest.mark.parametrize("clients", ["host"], indirect=True)
def test_the_guard_is_counted_for_work_that_is_still_queued_at_the_exit(gpu, clients, host):
    source = """
        #include "fixture.h"
        int main(void) {
            start();
            multiply(handle, &one, matrix(2, 2, P), matrix(2, 2, Q), &zero, matrix(2, 2, P));
        }
    """
    libraries = [host / standin.ROCBLAS, host / standin.HIP]
    program = gpu.compile(source, f"-I{standin.CLIENTS}", *libraries, "-lm")
    said = gpu.apply("refine.yaml", program).stderr
    assert "1 of 1 GEMM call rewritten" in said
    assert "reset" not in said


def test_a_broadcast_operand_is_stored_once(gpu, clients):
    call = gpu.trace(clients.cases, "broadcast").call(0)
    assert (call.batch, call.a.members, call.d.members) == (32, 1, 32)


def test_captured_and_reduced_calls_are_named(gpu, clients):
    assert State.CAPTURED in gpu.trace(clients.cases, "graph-capture").calls["state"]
    assert "launches were not observed" in gpu.run("tracer", "show").stdout
    gpu.trace(clients.cases, "reduced-math")
    assert "reduced math mode" in gpu.replay("refine.yaml", "--quick")["text"]


def test_the_guards_count_comes_back_from_the_device(gpu, clients):
    said = gpu.apply("refine.yaml", clients.cases, "overflow").stderr
    gpu.trace(clients.cases, "overflow")
    assert f"Guard: {gpu.replay('refine.yaml', '--quick')['guarded']} of" in said
    assert "Guard: 0" not in said
    assert "not known" in gpu.apply("refine.yaml", clients.cases, "reset").stderr


@pytest.mark.parametrize("clients", ["host"], indirect=True)
def test_metadata_capture_never_waits_for_a_stream(gpu, clients):
    done = gpu.run("tracer", "run", "--capture", "meta", clients.cases, "nosync")
    assert "synchronisations: 0" in done.stdout


@pytest.mark.parametrize("clients", ["host"], indirect=True)
def test_measuring_ten_calls_waits_for_the_stream_only_to_get_memory(gpu, clients):
    script = f"{clients.cases} nosync | grep -q 'synchronisations: [0-3]$' && echo 1.5"
    report = gpu.replay("refine.yaml", "--quick", "--observe", "stdout", "--", "sh", "-c", script)
    assert report["rewritten"] == len(report["calls"]) > 0
    assert all(0 < call["local"]["rel_fro"] < 1e-6 for call in report["calls"])
    time = report["time"]
    assert time["native_span_seconds"] >= sum(x["native_ns"] for x in report["calls"]) / 1e9


@pytest.mark.parametrize("clients", ["host"], indirect=True)
def test_calls_run_natively_without_memory_or_kernels(gpu, clients):
    gpu.run(clients.chain, "native.txt")
    native = (gpu.path / "native.txt").read_text()
    gpu.variables["ROCBLAS_INTERNAL_FP16_ALT_IMPL"] = "1"
    said = gpu.apply("refine.yaml", clients.chain, "out.txt").stderr
    assert "3 calls: no kernels" in said
    assert "ALT_IMPL" in said
    assert (gpu.path / "out.txt").read_text() == native
    del gpu.variables["ROCBLAS_INTERNAL_FP16_ALT_IMPL"]
    trace = gpu.trace(clients.chain, "out.txt")
    gpu.variables["STANDIN_MEMORY_LIMIT"] = str(trace.values["size"].sum() + 20_000)
    assert "3 calls: no memory" in gpu.apply("refine.yaml", clients.chain, "out.txt").stderr
    assert (gpu.path / "out.txt").read_text() == native


@pytest.mark.gpu
def test_pytorch_on_a_gpu(work):
    skip_without_gpu()
    need("torch")
    work.script("""
        import torch
        x, w = (torch.from_numpy(normal(3, 515, 515) / 23).cuda().requires_grad_() for _ in "xw")
        y = torch.tanh(x[0] @ w[0].T) @ w[1]
        (torch.bmm(x, w) * y).sum().backward()
        np.save("out.npy", w.grad.cpu().numpy())
    """)
    trace = work.trace(sys.executable, "prog.py")
    assert [call.site.source for call in trace][:3] == ["prog.py:6", "prog.py:6", "prog.py:7"]
    report = work.replay("refine.yaml", "--observe", "out.npy")
    assert report["rewritten"] == len(trace) == 9
    assert 0 < report["end_to_end"]["rel_fro"] < 2e-6
    assert all(call["local"]["rel_fro"] < 2**-21 for call in report["calls"])
