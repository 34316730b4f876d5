"""Real frameworks: the trace has the calls that their own profilers count, and changes no bit."""

import json

import numpy as np
import pytest

from tests.support import need, skip_without_gpu
from tracer.trace.schema import Evidence

PROFILED = """
    with torch.no_grad(), torch.autograd.profiler.profile() as profile:
        out = forward()
    np.save("out.npy", out.cpu().numpy())
    gemms = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm")
    print(sum(event.name in gemms for event in profile.function_events))
"""


def traced_like_native(work, program):
    """The trace, and what the program printed."""
    native = work.run(*program).stdout, (work.path / "out.npy").read_bytes()
    trace = work.trace(*program)
    assert (work.path / "out.npy").read_bytes() == native[1]
    return trace, native[0]


def check_refined(work, trace, tolerance):
    report = work.replay("refine.yaml", "--observe", "out.npy", "--quick")
    products = np.count_nonzero(trace.calls["opt_in"] == 0)  # cuSOLVER also calls trsm
    assert report["rewritten"] == products, json.dumps(report["calls"])
    assert 0 < report["end_to_end"]["rel_fro"] < tolerance
    for call in report["calls"]:
        assert call["local"]["rel_fro"] < max(2 * call["native"]["rel_fro"], 2**-21)


def test_distilgpt2_on_the_cpu(work):
    """Its architecture, narrowed and with random weights, so that nothing is downloaded."""
    need("torch", "transformers")
    program = work.script(
        """
    import torch, transformers
    torch.manual_seed(0)
    sizes = dict(n_layer=6, n_embd=256, n_head=4, vocab_size=1000)
    config = transformers.GPT2Config(**sizes, attn_implementation="eager")
    model = transformers.GPT2LMHeadModel(config).eval()
    forward = lambda: model(torch.arange(20)[None]).logits
    """.rstrip(" ")
        + PROFILED
    )
    trace, printed = traced_like_native(work, program)
    assert len(trace) == int(printed) == 37
    check_refined(work, trace, 1e-5)


@pytest.mark.gpu
def test_an_encoder_layer_on_a_gpu(work):
    skip_without_gpu()
    need("torch")
    program = work.script(
        """
    import torch
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True).cuda().eval()
    def forward():
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return layer(torch.randn(4, 100, 512).cuda())
    """.rstrip(" ")
        + PROFILED
    )
    trace, printed = traced_like_native(work, program)
    assert len(trace) == int(printed) == 6
    assert any(call.symbol == "cublasLtMatmul" and call.bias.used for call in trace)
    check_refined(work, trace, 2e-6)


@pytest.mark.gpu
def test_cupy(work):
    skip_without_gpu()
    pytest.importorskip("cupy")
    trace, _ = traced_like_native(
        work,
        work.script("""
        import cupy
        a = cupy.asarray(normal(3, 300, 300))
        b = cupy.linalg.solve(a[0] @ a[1].T + 300 * cupy.eye(300, dtype="f4"), a[2])
        np.save("out.npy", (a @ cupy.stack([b] * 3)).get())
    """),
    )
    assert {"prog.py:6", "prog.py:7"} <= {site.source for site in trace.sites}
    check_refined(work, trace, 1e-4)


def test_a_gram_matrix_keeps_its_chain_whole(work):
    trace, _ = traced_like_native(
        work,
        work.script("""
        x, w = normal(30, 50), normal(50, 50)
        y = x @ w
        gram = y @ y.T
        np.save("out.npy", gram @ x)
    """),
    )
    assert "syrk" in trace.call(1).symbol
    assert trace.edges[["source", "target"]].tolist() == [(0, 1), (0, 1), (1, 2)]
    assert np.all(trace.edges["evidence"] == Evidence.EXACT)
    check_refined(work, trace, 1e-6)
    live, offline = (work.replay("fp16.yaml", "--quick", *flags) for flags in ([], ["--offline"]))
    assert offline["end_to_end"] == pytest.approx(live["end_to_end"], rel=0.01)
