"""A plan that was made for a callable, in a program that does not have the callable."""

import runpy

import numpy as np
import pytest

import gemmtrace
from gemmtrace import Pipeline
from tests.gemmtrace.test_applied import IDENTITY, RECIPES, X

pytestmark = pytest.mark.usefixtures("here")
seen = []


def note(product):
    seen.append(RECIPES[float(product[0, 0])])
    return product


def layer():
    return note(X @ IDENTITY)


def head():
    return note(IDENTITY @ X)


def model():
    return layer(), head()


def plan_for(function, *native):
    passes = ["demote", *({"keep-native": {"where": {"call": call}}} for call in native)]
    report = gemmtrace.replay(gemmtrace.record(function), Pipeline(*passes), offline=True)
    return report.plan


def under(plan, *functions):
    seen.clear()
    with gemmtrace.applied(plan, arithmetic="hopper", quiet=True):
        for function in functions:
            function()
    return seen[:]


def test_it_holds_wherever_the_functions_that_the_callable_calls_are_called():
    plan = plan_for(lambda: model(), 0)
    assert under(plan, model, head, lambda: note(X @ IDENTITY)) == [
        *("native", "fp16"),
        *("native", "native"),
    ]

    def serve():
        return [model() for _ in range(2)]

    # Python's matching, on a trace, agrees with the executor's.
    report = gemmtrace.replay(gemmtrace.record(serve), plan, offline=True, strict=True)
    assert [call["recipe"] for call in report.to_json()["calls"]] == ["native", "demote(fp16)"] * 2
    assert report


def test_the_callables_own_frame_counts_where_the_rest_would_select_other_calls():
    def step():
        first = layer()  # is an inner part of the stack of `model`'s first call
        second = note(np.tensordot(X, IDENTITY, 1))  # could be any call of NumPy's function
        return first, second, model()

    def elsewhere():
        return note(np.tensordot(X, IDENTITY, 1))

    plan = plan_for(step, 2)
    assert under(plan, step) == ["fp16", "fp16", "native", "fp16"]
    assert under(plan, layer, elsewhere, model) == ["native"] * 3 + ["fp16"]

    def twice():
        first = head()
        return first, head()

    assert under(plan_for(twice, 0), twice, head) == ["native", "fp16", "native"]


def test_a_module_that_was_written_in_this_session_is_tuned_with_a_warning(here):
    here.write("model.py", "def product(a, b):\n    return a @ b\n")
    product = runpy.run_path("model.py")["product"]
    here.write("costs.csv", "recipe,factor\ndemote(fp16),0.2\n")
    tuned = gemmtrace.tune(None, 0.01, command=lambda: product(X, IDENTITY), costs="costs.csv")
    assert "such as model.py:2, only by where the lines lie" in str(tuned)
    assert under(tuned.plan, lambda: note(product(X, IDENTITY))) == ["fp16"]
