"""Blocks and callables on the ROCm stand-in, and with PyTorch and CuPy on a GPU."""

import json
import re

import pytest

from tests.support import need, skip_without_gpu, standin


def test_rocblas_and_hipblaslt_on_the_stand_in(work, host):
    work.variables |= standin.environment(host) | {"STANDIN_MEMORY_LIMIT": str(64 << 20)}
    for name in ("chain", "cases"):
        standin.build_client_library(name, work.path, host)
    program = work.script("""
        import ctypes, json, gemmtrace
        def run(name, word):
            main = ctypes.CDLL(f"./lib{name}.so")[name]
            assert main(2, (ctypes.c_char_p * 2)(b"", word.encode())) == 0
        def chain():
            run("chain", "out.txt")
            return np.loadtxt("out.txt")
        with gemmtrace.applied("fp16") as first:  # ROCm is loaded only within it
            half = chain()
        native = chain()
        with gemmtrace.applied("refine") as lt:
            run("cases", "lt")
        with gemmtrace.applied("refine"):
            run("cases", "sparse-partners")
        trace = gemmtrace.record(chain)
        report = gemmtrace.replay(trace, "fp16", command=chain, budget=1e-2)
        tuned = gemmtrace.tune(None, 1e-2, command=chain, recipes="demote(fp16)", max_runs=5)
        json.dump({
            "tuned": str(tuned),
            "counts": [first.rewritten, lt.rewritten - lt.calls],
            "error": np.linalg.norm(half - native) / np.linalg.norm(native),
            "same": bool((trace[2].d == np.float32(native)).all() and (chain() == native).all()),
            "report": report.to_json(),
        }, open("found.json", "w"))
    """)
    said = work.run(*program).stderr
    found = json.loads((work.path / "found.json").read_text())
    report = found["report"]
    assert (found["counts"], found["same"]) == ([3, 0], True)
    assert (report["verdict"], report["rewritten"], report["guarded"]) == ("met", 3, 0)
    assert report["end_to_end"]["rel_fro"] == pytest.approx(found["error"], rel=1e-3)
    assert all(1e-5 < call["local"]["rel_fro"] < 1e-3 for call in report["calls"])
    assert re.search("Times are measured on .*, warm", found["tuned"]), found["tuned"]
    assert len(re.findall(r"Guard: [1-9]", said)) == 1 and "not known" not in said


_ENCODER = """
    import torch
    from torch import nn

    def encoder(width, device):
        torch.manual_seed(0)
        block = lambda: nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Dropout(0.1),
            nn.Linear(4 * width, width, bias=False),
        )
        return nn.Sequential(*(block() for _ in range(3))).to(device)
"""


@pytest.mark.gpu
def test_pytorch_is_rewritten_recorded_and_replayed_on_a_gpu(work):
    skip_without_gpu()
    need("torch")
    work.write("model.py", _ENCODER)
    program = work.script("""
        import torch, gemmtrace, model
        net, x = model.encoder(512, "cuda"), torch.randn(1024, 512, device="cuda")
        def step():  # with dropout, and with a backward pass on autograd's own thread
            net.zero_grad()
            (y := net(x + torch.randn(512).cuda())).square().sum().backward()
            return y, net[0][1].weight.grad
        def seeded():
            torch.manual_seed(1)
            return step()[0].detach()
        native = seeded()
        with gemmtrace.applied("fp16") as counts:
            half = seeded()
        assert torch.equal(seeded(), native)
        assert 1e-5 < (half - native).norm() / native.norm() < 1e-2
        trace = gemmtrace.record(step, capture="meta")
        assert counts.rewritten == counts.calls == len(trace) == 18, (counts, trace)
        print({call.symbol for call in trace})
        assert any("Lt" in call.symbol for call in trace)
        assert any("Sgemm" in call.symbol for call in trace)
        report = gemmtrace.replay(trace, "refine", command=step, budget=1e-4)
        assert report.verdict == "met" and 0 < report.error < 1e-5, report
        assert all(x["local"]["rel_fro"] < 1e-6 for x in report.to_json()["calls"]), report
    """)
    work.run(*program)


@pytest.mark.gpu
def test_a_plan_tuned_on_a_gpu_serves_other_batch_sizes(work):
    skip_without_gpu()
    need("torch")
    work.write("model.py", _ENCODER)
    tune = work.script("""
        import torch, gemmtrace, model
        net, x = model.encoder(1024, "cuda").eval(), torch.randn(8192, 1024, device="cuda")
        step = torch.no_grad()(lambda: net(x)[:64])
        timed = gemmtrace.tune(None, 1e-4, command=step, max_runs=5)
        assert "Times are measured on" in str(timed), timed
        # The choices of that one depend on what else the GPU is doing.
        report = gemmtrace.tune(None, 1e-4, command=step, target="hopper", output="plan.yaml")
        assert report.verdict == "met" and report.beats_native, report
    """)
    work.run(*tune)
    serve = work.script(
        """
        import torch, model
        net = model.encoder(1024, "cuda").eval()
        with torch.no_grad():
            for rows in (4096, 3000):
                assert net(torch.randn(rows, 1024, device="cuda")).isfinite().all()
        """,
        "serve.py",
    )
    assert "12 of 12 GEMM calls rewritten" in work.apply("plan.yaml", "--strict", *serve).stderr


@pytest.mark.gpu
def test_cupy_on_a_gpu(work):
    skip_without_gpu()
    pytest.importorskip("cupy")
    program = work.script("""
        import cupy, gemmtrace
        a, b = cupy.asarray(normal(512, 512)), cupy.asarray(normal(512, 512))
        with gemmtrace.applied("fp16") as counts:  # CuPy loads cuBLAS at its first product
            half = a @ b
        native = a @ b
        assert counts.rewritten == 1
        assert 1e-5 < np.linalg.norm((half - native).get()) / np.linalg.norm(native.get()) < 1e-3
        step = lambda: (a + cupy.random.standard_normal(512, dtype="float32")) @ b
        own = cupy.random.get_random_state()
        report = gemmtrace.replay(None, "refine", command=step, budget=1e-5)
        assert report.verdict == "met" and cupy.random.get_random_state() is own, report
    """)
    work.run(*program)
