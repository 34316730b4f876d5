"""The calls, flops and GEMM time that `replay` reports, against sums worked out by hand."""

import numpy as np
import pytest

from passes.names import parse_recipe
from passes.plan import Plan, Rule
from replay.costs import Shapes, load_costs
from replay.executor.abi import Reason
from replay.report.work import live_work, offline_work
from tests.support.synthetic import Recording
from tracer.selector import Selector
from tracer.specs.abi import Backend

REFINE = parse_recipe("refine")
PLAN = Plan((Rule(Selector(), REFINE),))


def on_a_gpu(path, *calls):
    """Each call is a line of source, a size and microseconds."""
    recording = Recording(values=False)
    for line, size, microseconds in calls:
        x, columns = np.ones((size, size), "f4"), {"duration_ns": 1000 * microseconds}
        recording.gemm(x, x, source=f"prog.py:{line}", backend=Backend.CUDA, **columns)
    return recording.save(path)


def notes_of(trace, began_us=0, spent_us=0):
    names = "call", "rule", "reason", "began_ns", "spent_ns", "guarded"
    notes = np.zeros(len(trace), [(name, int) for name in names])
    notes["reason"] = Reason.REWRITTEN
    notes["began_ns"], notes["spent_ns"] = 1000 * np.array(began_us), 1000 * np.array(spent_us)
    return notes


def all_rewritten(native, planned, *notes):
    notes = notes or (notes_of(native), notes_of(planned))
    return live_work(native, planned, PLAN, *notes, "the CPU and a GPU", "ieee", "auto")


def test_the_span_on_a_gpu_is_the_calls_and_the_gaps_but_not_the_sketches(tmp_path):
    native = on_a_gpu(tmp_path / "a", *[(1, 20, 30)] * 3)
    planned = on_a_gpu(tmp_path / "b", *[(1, 20, 10)] * 3)
    # Each sketch takes 7 µs, and the program's other work 15 µs between two calls.
    notes = notes_of(native, [5, 57, 109], 37), notes_of(planned, [5, 37, 69], 17)
    work = all_rewritten(native, planned, *notes)
    time = work.to_json()["time"]
    figures = [time[x] for x in ("native_span_seconds", "plan_span_seconds", "span_speedup")]
    assert figures == pytest.approx([120e-6, 60e-6, 2])
    assert work.lines(rewritten=True)[1].startswith("First GEMM to last, measured: 60.0 µs with")
    notes[1]["spent_ns"][1] = 0
    assert all_rewritten(native, planned, *notes).to_json()["time"]["span_speedup"] is None


def test_the_span_on_a_cpu_leaves_out_start_up_and_is_an_estimate(work):
    program = work.script("""
        import time
        x = normal(900, 900)
        x @ x.copy()
        time.sleep(0.2)
        np.save("out.npy", x @ x.copy())
    """)
    report = work.replay("refine.yaml", "--quick", "--observe", "out.npy", "--", *program)
    time, gemms = report["time"], sum(call["native_ns"] for call in report["calls"]) / 1e9
    between = time["native_span_seconds"] - gemms
    assert between >= 0.2
    assert time["plan_span_seconds"] == pytest.approx(between + gemms / time["gemm_speedup"])
    assert "First GEMM to last, estimated: " in report["text"]


def test_first_calls_count_as_warm_ones_and_a_lone_call_is_left_out(tmp_path):
    native = on_a_gpu(tmp_path / "a", (2, 10, 9000), *((1, 20, t) for t in (70000, 30, 30)))
    planned = on_a_gpu(tmp_path / "b", *((1, 20, t) for t in (500000, 10, 10, 10)), (2, 10, 5))
    work = all_rewritten(native, planned)
    found = work.to_json()
    assert found["work"] == {
        "native": {"calls": 4, "flops": 2 * (10**3 + 3 * 20**3)},
        "plan": {"calls": 5, "flops": 2 * (10**3 + 4 * 20**3)},
    }
    figures = [found["time"][x] for x in ("native_seconds", "plan_seconds", "share_of_flops")]
    assert figures == pytest.approx([90e-6, 40e-6, 24 / 25])
    first, left_out, amounts = work.lines(rewritten=True)
    assert first.startswith("GEMM time, measured on a GPU, warm: 40.0 µs with the plan and 90.0")
    assert first.endswith("2.25 times as fast.")
    assert "leaves out 1 call with 4.0% of the flops" in left_out
    assert "5 calls, 66.0 kflop with the plan, and 4 calls, 50.0 kflop natively" in amounts


def test_cold_calls_alone_give_no_time(tmp_path):
    trace = on_a_gpu(tmp_path / "a", (1, 8, 9000), (1, 8, 30), (2, 8, 30))
    work = all_rewritten(trace, trace)
    assert work.to_json()["time"] is None
    assert work.lines(rewritten=True)[0].startswith("GEMM time: not known, as a warm time needs")


def test_offline_on_a_gpu_uses_its_own_times_and_not_the_recorded_ones(tmp_path):
    trace = on_a_gpu(tmp_path / "a", *[(1, 8, 999)] * 3, (2, 8, 999))
    durations = np.array([9000, 600, 600, -1]), np.array([9000, 200, 200, -1])
    work = offline_work(trace, [REFINE] * 3 + [None], [0] * 4, durations, "a GPU", "ieee", "auto")
    time = work.to_json()["time"]
    assert (time["measured"], time["share_of_flops"]) == (True, 0.75)
    assert (time["plan_seconds"], time["gemm_speedup"]) == pytest.approx((600e-9, 3))


@pytest.mark.parametrize(
    ("options", "target"),
    [((), "hopper"), (("--offline",), "hopper"), (("--arithmetic", "mi200"), "mi200")],
)
def test_a_cpu_gives_a_labelled_estimate(work, options, target):
    work.trace(*work.script("normal(30, 50) @ normal(50, 20)\nnormal(9, 8) @ normal(8, 7)"))
    pipeline = work.pipeline("refine: {where: {source: 'prog.py:4'}}")
    report = work.replay(pipeline, "--quick", *options)
    amount = {"calls": 2, "flops": 2 * (30 * 50 * 20 + 9 * 8 * 7)}
    assert report["work"] == {"native": amount, "plan": amount}
    costs, shapes = load_costs(target), Shapes([30, 9], [20, 7], [50, 8])
    native, refined = costs.seconds(shapes, None), costs.seconds(shapes, REFINE)
    time = report["time"]
    assert (time["measured"], time["label"]) == (False, costs.label)
    assert time["native_seconds"] == pytest.approx(native.sum())
    assert time["plan_seconds"] == pytest.approx(refined[0] + native[1])
    assert f"GEMM time, {costs.label}: " in report["text"]


def test_a_run_that_the_plan_cuts_short_has_no_time(work):
    program = work.script("""
        x = normal(20, 20)
        assert np.allclose(x @ x.copy(), np.einsum("ij,jk", x, x), atol=1e-4)
        x @ x.copy()
    """)
    report = work.replay("fp16.yaml", "--quick", "--", *program, status=1)
    assert [report["work"][run]["calls"] for run in ("native", "plan")] == [2, 1]
    assert report["time"] is None
