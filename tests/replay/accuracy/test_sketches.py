"""Errors from sketches against those from whole operands, on every back end."""

import json
import sys

import numpy as np
import pytest

from benchmarks.sketches import families_program, ratios
from replay.accuracy.criterion import Criterion
from replay.accuracy.floor import Floor
from replay.accuracy.outcome import Outcome
from tests.replay.measure.test_gpu_programs import CASES, clients, gpu  # noqa: F401 (fixtures)
from tests.support import need, skip_without_gpu
from tracer.trace.metrics import Metrics

_SKETCHES_ONLY = (
    "import replay.measure.calls as c, replay.cli; c._MOST_EXACT_CALLS = 0; replay.cli.main()"
)
_EVERY_TYPE = "demote: {format: bf16}", "quantize: {slices: 5, where: {dtype: [fp64, complex128]}}"


def both_ways(work, pipeline, *program, status=0, exact=True):
    """The reports from sketches alone, however small the calls are, and with --exact."""
    options = "--pass", pipeline, "--quick", "--json", "-"
    commands = (sys.executable, "-c", _SKETCHES_ONLY), ("replay", "--exact")
    return [
        json.loads(work.run(*x, *options, "--", *program, status=status).stdout)
        for x in commands[: 1 + exact]
    ]


def assert_agree(sketched, exact, least_calls):
    found = ratios(sketched, exact)
    assert len(found) >= 3 * least_calls
    assert found.min() > 1 / 2 and found.max() < 2
    assert np.mean(abs(found - 1) < 0.25) >= 0.95
    assert not any("estimated" in (call["total"] or {}) for call in exact["calls"])
    assert [x["guarded"] for x in sketched["calls"]] == [x["guarded"] for x in exact["calls"]]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("pipeline", [("refine",), _EVERY_TYPE], ids=["refine", "every type"])
def test_estimates_hold_for_every_family_of_inputs_and_type(work, device, pipeline):
    if device == "cuda":
        skip_without_gpu()
        need("torch")
    sketched, exact = both_ways(work, work.pipeline(*pipeline), *families_program(device, 150, 1))
    assert all(call["native"]["estimated"] for call in sketched["calls"])
    assert_agree(sketched, exact, 20)


def test_every_form_of_call_on_a_gpu(gpu, clients):  # noqa: F811
    """Strides, pointer arrays, triangles, other types, biases and activations."""
    offered = CASES if clients.name == "host" else gpu.run(clients.cases, "--list").stdout.split()
    cases = [x for x in offered if x not in ("threads", "shared-scratch", "streams")]
    script = "; ".join(f"{clients.cases} {case} >/dev/null 2>&1" for case in cases)
    sketched, exact = both_ways(gpu, "bf16x3.yaml", "sh", "-c", f"{script}; true")
    assert sum("estimated" in (call["local"] or {}) for call in sketched["calls"]) > 10
    assert_agree(sketched, exact, 15)


def test_triangles_and_small_calls_on_the_cpu(work):
    program = work.script("""
        from scipy.linalg import blas
        a = normal(200, 90)
        a @ a.T
        blas.ssyrk(0.5, a, 2, normal(200, 200), lower=1)
        blas.cgemm(1 + 2j, a[:70] + 1j * a[70:140], a[:50] - 2j * a[50:100], trans_b=2)
        for n in (2, 17, 32):
            normal(n, 300) @ normal(300, n)
        a[:20] @ a[:20].T
    """)
    sketched, exact = both_ways(work, "fp16.yaml", *program)
    assert_agree(sketched, exact, 7)
    for ours, theirs in zip(sketched["calls"][3:], exact["calls"][3:], strict=True):
        for name in ("local", "native", "total"):
            assert ours[name] == pytest.approx(theirs[name], rel=1e-6)


# A BLAS whose sgemm is right but for a planted error, and a program that calls it on a batch.
_FAULTY = """
    #include <stdlib.h>
    void sgemm_(char *ta, char *tb, int *m, int *n, int *k, float *alpha, float *a, int *lda,
                float *b, int *ldb, float *beta, float *c, int *ldc) {
        for (int j = 0; j < *n; j++) for (int i = 0; i < *m; i++) {
            double sum = 0;
            for (int l = 0; l < *k; l++)
                sum += (double)(*ta == 'N' ? a[l * *lda + i] : a[i * *lda + l]) *
                       (*tb == 'N' ? b[j * *ldb + l] : b[l * *ldb + j]);
            c[j * *ldc + i] = *alpha * sum + (*beta ? *beta * c[j * *ldc + i] : 0);
        }
    }
    void cblas_sgemm_batch_strided(int order, int ta, int tb, int m, int n, int k, float alpha,
            float *a, int lda, int sa, float *b, int ldb, int sb, float beta, float *c, int ldc,
            int sc, int batch) {
        for (int member = 0; member < batch; member++) {
            float *d = c + member * sc;
            sgemm_("N", "N", &m, &n, &k, &alpha, a + member * sa, &lda, b + member * sb, &ldb,
                   &beta, d, &ldc);
            for (int j = 0; j < n; j++) for (int i = 0; i < m; i++)
                if (WHERE) d[j * ldc + i] += 0.01f;
        }
    }
"""
_BATCH = """
    #include <stdlib.h>
    void cblas_sgemm_batch_strided(int, int, int, int, int, int, float, float *, int, int, float *,
                                   int, int, float, float *, int, int, int);
    enum { M = 150, N = 170, K = 8, BATCH = 9 };
    float a[BATCH * M * K], b[BATCH * K * N], c[BATCH * M * N];
    int main(void) {
        for (int i = 0; i < BATCH * M * K; i++) a[i] = drand48() - 0.5;
        for (int i = 0; i < BATCH * K * N; i++) b[i] = drand48() - 0.5;
        cblas_sgemm_batch_strided(102, 111, 111, M, N, K, 1, a, M, M * K, b, K, K * N, 0, c, M,
                                  M * N, BATCH);
    }
"""


@pytest.mark.parametrize(
    "where",
    ["member == 5 && i == 77 && j == 131", "member == 8 && i == 149", "member == 3"],
    ids=["entry", "row", "member"],
)
def test_a_planted_error_is_found(work, where):
    work.compile(_FAULTY.replace("WHERE", where), "-shared", "-fPIC", name="libfaulty.so")
    program = work.compile(_BATCH, "./libfaulty.so")
    ours, theirs = (x["calls"][0] for x in both_ways(work, "refine.yaml", program))
    assert theirs["native"]["max_abs"] == pytest.approx(0.01, rel=1e-3)
    assert ours["local"]["rel_fro"] < 1e-6  # the rewritten call does not go through the fault
    for name in ("native", "total"):
        assert ours[name]["estimated"]
        assert ours[name]["rel_fro"] == pytest.approx(theirs[name]["rel_fro"], rel=0.3)
        if "j ==" in where:
            assert ours[name]["max_abs"] == pytest.approx(0.01, rel=1e-2)


_LARGE = """
    x, w = normal(600, 40), normal(40, 600)
    x @ w
    x[311, 7] = float(os.environ.get("ENTRY", 1))
    np.save("out.npy", (x @ w).sum(axis=0))
"""


def test_large_calls_store_no_values_and_say_that_they_are_estimates(work):
    report = work.replay("fp16.yaml", "--observe", "out.npy", "--", *work.script(_LARGE))
    assert all(
        x[name]["estimated"] for x in report["calls"] for name in ("local", "native", "total")
    )
    assert "estimated" not in report["end_to_end"]
    assert f"~{report['calls'][0]['local']['rel_fro']:.1e}" in report["text"]
    assert "errors of 2 calls are estimated" in report["text"]
    assert "Note" not in report["text"]


def test_sinks_past_the_size_limit_are_estimated(work):
    program = work.script("x = normal(300, 300)\nfor _ in range(4): x = x @ normal(300, 300)")
    whole, cut = (
        work.replay("fp16.yaml", *options, "--", *program) for options in ([], ["--max-size", "1M"])
    )
    assert "estimated" not in whole["end_to_end"]
    assert cut["end_to_end"]["estimated"]
    assert cut["end_to_end"]["rel_fro"] == pytest.approx(whole["end_to_end"]["rel_fro"], rel=0.25)
    assert cut["floor"]["rel_fro"] == pytest.approx(whole["floor"]["rel_fro"], rel=0.25)
    assert "count as sinks too" in cut["text"]


def test_large_calls_of_threads_are_matched_whichever_thread_makes_them(work):
    program = work.script("""
        import random, threading
        w, jobs = normal(600, 30) @ normal(30, 40), [normal(40, 600) for _ in range(6)]
        outputs, order = {}, random.SystemRandom().sample(range(6), 6)
        def job(i): outputs[i] = w @ jobs[i]
        threads = [threading.Thread(target=job, args=(i,)) for i in order]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        np.save("out.npy", [outputs[i] for i in range(6)])
    """)
    report = work.replay("fp16.yaml", "--quick", "--observe", "out.npy", "--", *program)
    for call in report["calls"][1:]:
        assert call["total"]["estimated"]
        assert call["total"]["rel_fro"] == pytest.approx(report["end_to_end"]["rel_fro"], rel=0.3)


def test_an_unchanged_output_has_no_error_and_the_first_failure_is_named(work):
    work.variables["ENTRY"] = "1e6"
    pipeline = work.pipeline("demote: {where: {source: 'prog.py:7'}}")
    report = work.replay(pipeline, "--observe", "out.npy", "--", *work.script(_LARGE), status=1)
    assert report["calls"][0]["total"] == {"rel_fro": 0, "max_abs": 0, "mean_rel": 0}
    assert report["failures"][0].startswith("call 1 (prog.py:7")
    assert "has NaN or Inf where the native run had none" in report["failures"][0]


def test_inputs_that_are_not_finite_leave_the_local_error_unknown(work):
    work.variables["ENTRY"] = "nan"
    program = work.script(_LARGE.replace("axis=0", "axis=1"))
    call = work.replay("refine.yaml", "--observe", "out.npy", "--", *program)["calls"][1]
    assert call["local"] is call["native"] is None
    assert 0 < call["total"]["rel_fro"] < 1e-6


def test_a_stale_trace_is_noticed_by_its_hash(work):
    work.trace(*work.script(_LARGE))
    assert "stale" not in work.replay("refine.yaml", "--quick", "--observe", "out.npy")["text"]
    work.variables["ENTRY"] = "1.0000001"
    assert (
        "call 1 gives other"
        in work.replay("refine.yaml", "--quick", "--observe", "out.npy")["text"]
    )


@pytest.mark.parametrize(
    ("error", "verdict"), [(4e-6, "met"), (9e-6, ""), (1.5e-5, ""), (3e-5, "missed")]
)
def test_an_estimate_near_the_budget_decides_nothing(error, verdict):
    outcome = Outcome({"sink": Metrics(error, 1, 1, estimated=True)})
    found = Criterion.of(1e-5).judge(outcome, Floor())
    assert (found.met, found.missed) == (verdict == "met", verdict == "missed")
