"""What `replay --html` says of where error enters and grows."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from passes.recipe import FLOOR
from replay.accuracy.criterion import Criterion
from replay.accuracy.outcome import Outcome
from replay.accuracy.requirements import Budget
from replay.executor.abi import Reason
from replay.observe.compare import Comparison
from replay.report.findings import CallResult, Report
from replay.report.page import overlay
from replay.report.summary import summarise
from tests.support.synthetic import Recording
from tracer.specs.abi import DType
from tracer.trace.metrics import FAILED, Metrics
from tracer.trace.schema import Evidence, Input


def chain(folder, count, edges=(), probed=None, sites=None):
    recording, x = Recording(), np.ones((2, 2), np.float32)
    for line in sites or range(count):
        recording.gemm(x, x, source=f"prog.py:{line}")
    return recording.save(folder / "trace.h5", edges, probed)


def metrics(error):
    return None if error is None else Metrics(error, error, error)


def report_of(trace, local, total, result=None, failures=(), incomplete="", **fields):
    """Every call is rewritten, and natively errs by 1e-7."""
    calls = [
        CallResult(
            call.id, call.site, DType.FP32, FLOOR, Reason.REWRITTEN, *map(metrics, (x, 1e-7, y))
        )
        for call, x, y in zip(trace, local, total, strict=True)
    ]
    outcome = Outcome({"sinks": metrics(0.1)})
    if result is not None:
        outcome = Outcome({"out.npy": metrics(result)}, {"out.npy": Comparison(metrics(result))})
    outcome = replace(outcome, failures=list(failures), incomplete=incomplete)
    return Report("live", "the CPU", calls, outcome, **fields)


def callouts(trace, *figures, **fields):
    return overlay(report_of(trace, *figures, **fields), trace, "plan.yaml").callouts


def test_a_known_amplifier_is_found_live_and_offline(work):
    program = work.script("""
        x, w = normal(32, 32), normal(32, 32)
        weak = np.linalg.qr(w)[0]
        mixed = x @ (weak * np.float32([1] * 16 + [0.002] * 16))
        other = mixed @ np.eye(32, dtype=np.float32)[::-1].copy()
        spread = other @ weak.T
        small = spread @ weak[:, :16]
        np.save("out.npy", small @ normal(16, 8))
    """)
    # Line 8 rounds small and large components together, and line 9 keeps only the small ones.
    work.trace(*program).close()
    pipeline = work.pipeline("demote: {format: fp16, where: {source: 'prog.py:8'}}")
    for options in (("--observe", "out.npy", "--quick"), ("--offline",)):
        text = work.replay(pipeline, "--html", "page.html", *options)["text"]
        page = (work.path / "page.html").read_text()
        document = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
        errors = document["errors"]
        enters, amplified = errors["callouts"]
        assert (enters["call"], enters["headline"]) == (2, "prog.py:8")
        factor = re.fullmatch(r"×(\d+) at prog\.py:9", amplified["headline"])[1]
        assert amplified["call"] == 3 and 150 < int(factor) < 500
        assert text.startswith(f"{errors['subject']}: {errors['headline']}\n")
        assert document["sites"][3]["code"] == "small = spread @ weak[:, :16]"
        (jump,) = errors["jumps"]
        assert (jump["from"], jump["to"]) == (2, 3)
        assert [line[0] for line in jump["passage"][0]["lines"]] == [8, 9]
    same = ("--html", "page.html", "--json", "./page.html")
    assert "two outputs" in work.refuse("replay", "--pass", pipeline, *same)


def test_a_missing_edge_makes_no_amplifier_and_a_probed_graph_shows_a_hidden_one(tmp_path):
    local, total = [1e-3, 1e-7, 1e-7], [1e-3, 1e-7, 1e-4]
    edges = [(1, 2, Input.A, Evidence.PROBED, 0)]
    with chain(tmp_path, 3, edges) as trace:
        amplified = callouts(trace, local, total)[1]
    assert amplified.call is None and "replay probe" in amplified.lines[-1]
    with chain(tmp_path, 3, edges, np.ones(3, bool)) as trace:
        assert callouts(trace, local, total)[1].headline == "×1,000 at prog.py:2"


def test_a_jump_is_traced_to_the_call_whose_error_it_amplifies(tmp_path):
    local, total = [1e-4] * 4, [1e-4, 1e-4, 1e-4, 3e-2]
    edges = [(call, 3, Input.A, Evidence.PROBED, 0, gain) for call, gain in enumerate((1, 300, 1))]
    for probed, feeder in ((np.ones(4, bool), 1), (None, 2)):
        with chain(tmp_path, 4, edges if feeder == 1 else (), probed) as trace:
            assert overlay(report_of(trace, local, total), trace, "plan.yaml").jumps == {3: feeder}


def test_a_long_loop_is_advised_to_probe_one_turn_until_that_is_done(tmp_path):
    errors, sites = [1e-7] * 120, [1, 2, 3] * 40
    with chain(tmp_path, 120, sites=sites) as trace:
        assert "one turn of the loop (3 calls)" in callouts(trace, errors, errors)[1].lines[-1]
    with chain(tmp_path, 120, probed=np.arange(120) < 3, sites=sites) as trace:
        assert "replay probe" not in " ".join(callouts(trace, errors, errors)[1].lines)


def test_error_enters_at_a_loop_s_first_large_error_and_not_its_worst(tmp_path):
    with chain(tmp_path, 4, sites=[7] * 4) as trace:
        local = [2e-6, 2e-4, 2e-4, 3e-4]
        enters, _ = callouts(trace, local, local)
    assert (enters.headline, enters.call) == ("prog.py:7", 1)
    assert enters.lines[0].startswith("From call 1 on. At worst, call 3 errs by 3.0e-04")


def test_slow_growth_and_growth_after_the_last_call_are_told_apart(tmp_path):
    with chain(tmp_path, 11) as trace:
        local = [1e-6] * 11
        enters, amplified = callouts(trace, local, [1e-6 * 2**i for i in range(11)], result=1e-6)
        assert (enters.headline, enters.call) == ("At 11 sites alike", 0)
        assert (amplified.headline, amplified.call) == ("×1,000, step by step", 10)
        assert "Little of it reaches the result" in amplified.lines[-1]
        assert callouts(trace, local, local, result=7e-4)[1].headline == "×700 after the GEMMs"
        quiet = callouts(trace, [2e-7] * 11, [3e-7] * 11, result=3e-7)
        assert [each.call for each in quiet] == [None, None]


def test_growth_after_the_sink_is_not_hidden_by_a_larger_error_before_it(tmp_path):
    with chain(tmp_path, 2, [(0, 1, Input.A, Evidence.PROBED, 0)]) as trace:
        amplified = callouts(trace, [1e-3, 1e-4], [1e-3, 1e-4], result=3e-3)[1]
    assert amplified.headline == "×30 after the GEMMs" and "or an earlier" in amplified.lines[0]


def test_noise_between_runs_is_not_called_amplification(tmp_path):
    with chain(tmp_path, 2) as trace:
        assert callouts(trace, [1e-4] * 2, [1e-4, 1], repeatable=False)[1].headline == "Unknown"


def test_a_failure_names_its_first_call_and_is_never_a_number(tmp_path):
    with chain(tmp_path, 3) as trace:
        inf = FAILED.rel_fro
        report = report_of(trace, [1e-4, inf, 1e-4], [1e-4, inf, inf], failures=["call 1 has NaN"])
        shown = overlay(report, trace, "plan.yaml")
    assert (shown.headline, shown.status) == ("FAILED", "failed")
    assert [(each.kind, each.call) for each in shown.callouts] == [("enters", 1), ("failed", 1)]


@pytest.mark.parametrize("stale", [False, True])
def test_errors_are_not_drawn_on_calls_that_they_are_not_of(tmp_path, stale):
    with chain(tmp_path, 4) as trace:
        report = report_of(
            trace, [1e-4] * 4, [1e-4, 1e-3, 1, 1], 1, diverged_at=None if stale else 2
        )
    with chain(tmp_path, 4, sites=[0, 1, 7, 3] if stale else None) as trace:
        shown = overlay(report, trace, "plan.yaml")
    assert np.isnan(shown.total).tolist() == [False, False, True, True]
    assert "only before call 2" in shown.notes[-1]
    assert shown.callouts[1].headline == "×10 at prog.py:1"


def test_the_page_has_every_caveat_of_the_text(tmp_path):
    with chain(tmp_path, 2) as trace:
        fields = {"cuts": [0], "notes": ["the chain is cut"], "arithmetic": "mi300"}
        fields |= {"criterion": Criterion((Budget(0.5),)), "incomplete": "it is cut"}
        report = report_of(trace, [1e-4] * 2, [1e-4] * 2, **fields)
        shown = overlay(report, trace, "plan.yaml")
    page = [f"{shown.subject}: {shown.headline}", *shown.lines, shown.heading, *shown.notes]
    verdict, first, _, last = "\n".join(summarise(report, "plan.yaml")).split("\n\n")
    assert {line.strip() for line in f"{verdict}\n{first}\n{last}".splitlines()} < set(page)
    assert "emulated" in shown.subject and "UNKNOWN" in shown.lines[0] and shown.status == ""
