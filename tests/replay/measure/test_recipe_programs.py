"""Recipes on unmodified programs: live, offline and under `apply`."""

import json

import numpy as np
import pytest

from tests.support import oracle

DEEP = "quantize: {slices: 8, where: {dtype: [fp64, complex128]}}"


def test_an_fp64_program_is_judged_in_fp64(work):
    program = work.script("""
        a, b = rng.standard_normal((2, 12, 12))
        single = np.complex64(a + 1j * b) @ np.complex64(b)
        np.save("out.npy", a @ b @ a)
    """)
    trace = work.trace(*program)
    unasked = work.replay("refine.yaml", "--offline")
    assert [call["reason"] for call in unasked["calls"]] == ["rewritten", "not_fp32", "not_fp32"]
    a, b, d = (trace.matrix(x)[0] for x in (trace.call(1).a, trace.call(1).b, trace.call(1).d))
    exact = oracle.exact_product(a, b)
    native = np.linalg.norm(d - exact) / np.linalg.norm(exact)
    assert unasked["calls"][1]["native"]["rel_fro"] == pytest.approx(native, rel=0.05, abs=0)

    five = work.pipeline("refine: {slices: 5, where: {dtype: fp64}}")
    live, offline = work.replay(five, "--observe", "out.npy"), work.replay(five, "--offline")
    assert live["calls"][1]["local"] == offline["calls"][1]["local"]
    for report in (live, offline):
        assert report["rewritten"] == 2
        assert 1e-13 < report["end_to_end"]["rel_fro"] < 1e-10
        assert 0 < report["floor"]["rel_fro"] < 1e-15
        assert not report["near_floor"]
    deep = work.replay(work.pipeline(DEEP), "--offline")
    assert "indistinguishable from fp64 rounding" in deep["text"]
    assert deep["calls"][1]["local"]["rel_fro"] < native
    mixed = work.replay(work.pipeline("refine", DEEP), "--offline")
    assert mixed["end_to_end"]["rel_fro"] > 1e-9
    assert "indistinguishable from fp32 and fp64 rounding" in mixed["text"]


def test_blame_holds_an_fp64_plan_to_fp64_rounding(work):
    program = work.script('np.save("out.npy", np.matmul(*rng.standard_normal((2, 12, 12))))')
    five = work.pipeline("quantize: {slices: 5, where: {dtype: fp64}}")
    arguments = ("--pass", five, "--observe", "out.npy", "--json", "-", "--", *program)
    (site,) = json.loads(work.run("replay", "blame", *arguments).stdout)["sites"]
    assert 1e-13 < site["error"] < 1e-10


def test_offline_replay_knows_the_weights_of_a_single_row_or_column(work):
    program = work.script("""
        from scipy.linalg.blas import sgemm
        for m, n in (1, 5), (5, 1), (1, 1):
            sgemm(1, normal(m, 30), normal(30, n))
    """)
    trace = work.trace(*program)
    offline = work.replay(work.pipeline("quantize: {weights: auto}"), "--offline", "--quick")
    for call, found in zip(trace, offline["calls"], strict=True):
        a, b = trace.matrix(call.a)[0], trace.matrix(call.b)[0]
        error = oracle.integer_slices(a, 1, -1)[0] @ b.astype(np.float16) - np.float64(a) @ b
        assert found["local"]["max_abs"] == pytest.approx(np.abs(error).max(), abs=1e-5)


def test_dump_plan_leaves_stdout_to_json(work):
    work.trace(*work.script("normal(3, 3) @ normal(3, 3)"))
    command = ("replay", "--pass", work.pipeline("refine", "quantize"), "--offline", "--dump-plan")
    assert "(quantize)\n# quantize(0,0,0): 1 call\npasses:\n" in work.run(*command).stdout
    done = work.run(*command, "--json", "-")
    assert json.loads(done.stdout)["calls"][0]["recipe"] == "quantize(0,0,0)"
    assert "after pipeline.yaml:2 (refine)" in done.stderr
