"""`record`, `replay`, `blame`, `tune` and `probe` of a callable."""

import random
import runpy
import sys
from collections import namedtuple
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import gemmtrace
from gemmtrace import GemmtraceError

A, B, C = np.random.default_rng(0).standard_normal((3, 32, 32), np.float32)
pytestmark = pytest.mark.usefixtures("here")


def half(array):
    return array.astype(np.float16).astype(float)


def relative(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def two_products(a=A):
    hidden = a @ B
    return np.tanh(hidden / 8) @ C


def replay(function, pipeline="fp16", **options):
    return gemmtrace.replay(None, pipeline, command=function, **options)


def test_a_callable_is_recorded_alike_from_anywhere_and_its_trace_runs_nothing():
    trace = gemmtrace.record(two_products)
    assert trace.command == ("callable:two_products",)
    assert trace.path.name.startswith("two_products-")
    np.testing.assert_array_equal(trace[1].d, two_products())
    (again,) = (gemmtrace.record(two_products, capture="meta") for _ in range(1))
    assert [(x.site, x.occurrence) for x in again] == [(x.site, 0) for x in trace]
    for k, kept in ((32, 2), (33, 0)):
        selected = gemmtrace.record(two_products, select=f"within: two_products, k: {k}")
        assert f"captured for {kept} of 2 calls" in str(selected)
    assert gemmtrace.replay(trace, "fp16").to_json()["mode"] == "offline"
    with pytest.raises(GemmtraceError, match=r"is of a callable.*give that as `command`"):
        gemmtrace.blame(trace, "fp16")
    with pytest.raises(GemmtraceError, match="no such program"):
        gemmtrace.replay(trace, "fp16", command=trace.command)
    assert "1 edge (1 probed)" in str(gemmtrace.probe(trace, command=two_products))


def test_its_page_quotes_source_unless_that_is_newer_than_the_process(here):
    here.write("model.py", "def product(a):\n    return a @ (a + 1)\n")
    product = runpy.run_path("model.py")["product"]
    here.write("model.py", "def product(a):\n    return a @ (a + 2)\n")
    gemmtrace.record(lambda: product(two_products())).write_graph("page.html")
    page = (here.path / "page.html").read_text()
    assert "hidden = a @ B" in page and "(a + 2)" not in page


def test_a_recording_keeps_the_calls_before_an_exception():
    def fails():
        raise ArithmeticError((A @ B).shape)

    with pytest.raises(ArithmeticError, match=r"until then are in out\.h5"):
        gemmtrace.record(fails, "out.h5")
    assert len(gemmtrace.Trace("out.h5")) == len(gemmtrace.record(fails, check=False)) == 1


def test_the_error_is_that_of_what_it_returns():
    report = replay(two_products, budget=1e-5)
    hidden = np.float32(half(A) @ half(B))
    expected = relative(half(np.tanh(hidden / 8)) @ half(C), two_products())
    assert report.error == pytest.approx(expected, rel=0.02)
    assert (report.verdict, report.basis) == ("missed", "observed")
    assert 0 < report.floor < 1e-6
    assert replay(two_products, "refine", budget=1e-5).verdict == "met"


def test_the_members_of_a_result_have_names_and_rules():
    Pair = namedtuple("Pair", "scores ids")

    def step():
        scores = A @ B
        narrow = scores.astype(ml_dtypes.bfloat16)
        return {"top": Pair(scores, (scores * 1e3).astype(int)), "rest": (narrow, 3, object())}

    with pytest.raises(GemmtraceError, match=r"member rest\.2 is of type object"):
        replay(step)
    found = replay(step, observe="result:top.scores", budget=1e-2, quick=True)
    assert found.error == pytest.approx(relative(half(A) @ half(B), A @ B), rel=0.01)
    rules = [("result:top.ids", "equal"), ("result:rest.0", "rel=1e-2"), ("result:rest.1", "equal")]
    judged = replay(step, require=rules, quick=True).to_json()["requirements"]
    assert [each["holds"] for each in judged] == [False, True, True]


def test_a_check_is_given_both_results_though_they_share_a_buffer():
    out = np.empty_like(A)

    def step():
        return {"y": np.matmul(A, B, out=out)}

    def is_near(native, planned):
        return relative(planned["y"], native["y"]) < 1e-5

    assert replay(step, check=is_near, quick=True).verdict == "missed"
    assert replay(step, "refine", check=is_near, quick=True).verdict == "met"
    report = replay(lambda: A @ B, check=partial(np.testing.assert_allclose, atol=1e-4), quick=True)
    assert report.verdict == "missed" and "Not equal to tolerance" in str(report)


def test_also_takes_callables():
    small = partial(two_products, A * np.float32(1e-7))  # which fp16 cannot hold
    assert replay(two_products, budget=1e-2, quick=True)
    report = replay(two_products, budget=1e-2, also=[small], quick=True)
    assert report.verdict == "missed" and "with `callable:two_products#2`" in str(report)


def test_random_generators_start_each_call_alike_and_are_left_as_they_were():
    own, drawn = np.random.default_rng(1), []

    def step():
        drawn.append((random.random(), np.random.standard_normal(), own.random()))
        return A * np.float32(sum(drawn[-1])) @ B

    assert replay(step, budget=1e-2).verdict == "met"
    step()
    assert len(drawn) == 5 and len(set(drawn)) == 1


@pytest.mark.parametrize(
    "measure",
    [
        partial(replay, quick=True),
        lambda step: gemmtrace.blame(None, "fp16", command=step),
        lambda step: gemmtrace.tune(None, 1e-2, command=step),
    ],
)
def test_one_that_changes_its_weights_is_refused_before_any_plan_touches_them(measure):
    def train(weights):
        weights -= np.float32(1e-3) * (A @ weights)
        return weights

    weights, natively = B.copy(), train(train(B.copy()))
    with pytest.raises(GemmtraceError, match="two native runs differ: result moves by") as refusal:
        measure(partial(train, weights))
    assert "changes its own inputs or weights" in str(refusal.value)
    np.testing.assert_array_equal(weights, natively)


def test_an_exception_is_the_plans_fault_only_under_a_plan():
    def step():
        product = A @ B
        if relative(product, A.astype(float) @ B) > 1e-5:
            raise FloatingPointError("it diverges")
        return product

    report = replay(step, budget=1e-2)
    assert not report and "the callable raised FloatingPointError: it diverges" in str(report)
    with pytest.raises(ZeroDivisionError):
        replay(lambda: 1 / 0)
    batches = iter([A])
    with pytest.raises(GemmtraceError, match="second raised an exception\n  StopIteration"):
        replay(lambda: next(batches) @ B)


def test_ctrl_c_under_a_plan_leaves_the_calls_native():
    native = A @ B

    def step():
        if not np.array_equal(product := A @ B, native):
            raise KeyboardInterrupt
        return product

    with pytest.raises(KeyboardInterrupt):
        replay(step)
    np.testing.assert_array_equal(A @ B, native)


def test_blame_finds_the_line_and_keeps_no_trial():
    def step():
        exact = np.round(A) @ np.round(B)
        return exact + A @ C

    for _ in range(2):
        report = gemmtrace.blame(None, "fp16", command=step)
        assert report.to_json()["cached"] == 0
    assert "return exact + A @ C" in str(report).splitlines()[4]


def test_the_pytest_plugin_takes_a_callable(gemms, here):
    gemms.assert_result_within_budget(two_products, "refine", 1e-5)
    with pytest.raises(pytest.fail.Exception, match="MISSED"):
        gemms.assert_result_within_budget(two_products, "fp16", 1e-5)
    gemmtrace.extract(gemmtrace.record(two_products), "golden.h5", anonymous=True)
    gemms.assert_matches(two_products, here.path / "golden.h5")


_PROGRAM = [sys.executable, "-c", "import numpy as np; np.eye(3) @ np.ones((3, 3))"]


class _Model:
    def __call__(self, *arguments):
        return self.forward(*arguments)

    def forward(self, x):
        return x @ B


def test_a_function_in_the_place_of_the_trace_is_refused():
    with pytest.raises(GemmtraceError, match="give None and `command=`"):
        gemmtrace.tune(two_products, 1e-3)


def _lazy():
    yield A @ B


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        (relative, {}, "cannot call `callable:relative`: missing"),
        (_Model(), {}, "cannot call `callable:_Model`: missing a required argument: 'x'"),
        (A, {}, "a result, of type ndarray"),
        (_lazy, {}, "calling it runs nothing"),
        (lambda: None, {}, "returns None"),
        (lambda: gemmtrace.applied("fp16")(two_products)(), {}, "is being measured"),
        (two_products, {"observe": "out.npy"}, "which is named `result`"),
        (lambda: {"logits": A @ B}, {"observe": "result:logit"}, "Valid: logits"),
        (two_products, {"timeout": 5}, "cannot be stopped"),
        (two_products, {"check": "true"}, "must be callables"),
        (two_products, {"check": np.isclose}, "one truth value"),
        (two_products, {"check": two_products}, "the native result and the plan's"),
        (_PROGRAM, {"observe": "result"}, "tuned on a callable, `result` is what that returned"),
        ([sys.executable], {"also": [two_products]}, "only if `command` is one"),
    ],
)
def test_bad_arguments_are_named(command, options, message):
    with pytest.raises(GemmtraceError, match=message):
        replay(command, **options)
