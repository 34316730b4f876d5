"""The `profitable` pass, and the cap on scratch."""

import numpy as np
import pytest

from passes.lower import lower
from passes.pipeline import load_plan
from passes.recipe import Recipe
from passes.refine import Refine
from replay.executor.abi import Reason
from replay.executor.executor import Executor
from tests.passes.test_plan import loop
from tests.support import ROOT, standin
from tracer.specs.abi import DType
from tracer.trace import schema

THREE, ONE, FOUR = Refine().recipe, Refine(0, 0, 0).recipe, Refine(1, 1, 1).recipe


def pays(executor, recipe, m, n, k, batch=1, beta=0, **fields):
    record = np.zeros((), schema.CALL)
    shape = {"m": m, "n": n, "k": k, "batch": batch, "alpha": 1, "beta": beta, "d_type": DType.FP32}
    for name, value in (shape | fields).items():
        record[name] = value
    return executor.plan.profit(recipe, record) == Reason.REWRITTEN


@pytest.mark.parametrize(("recipe", "column"), [(THREE, 6), (ONE, 7)])
def test_it_takes_no_shape_that_a_real_gpu_ran_slower_and_all_that_it_ran_far_faster(
    recipe, column
):
    rows = np.loadtxt(ROOT / "tests/support/recorded/hopper_times.txt")
    with Executor([recipe], arithmetic="hopper") as hopper:
        taken = np.array([pays(hopper, recipe, *row[:5]) for row in rows])
    gains = rows[:, 5] / rows[:, column]
    assert gains[taken].min() > 1.1
    assert gains[~taken].max() < 2


def test_it_knows_the_path_the_device_and_the_baseline():
    large = 8192, 8192, 8192
    with Executor([THREE, FOUR], arithmetic="hopper") as hopper:
        assert pays(hopper, THREE, *large) and pays(hopper, THREE, 512, 512, 512)
        assert pays(hopper, THREE, 256, 256, 131072)  # in parts
        assert not pays(hopper, FOUR, *large)  # the library path, in chunks of 64
        assert not pays(hopper, THREE, *large, reduced_math=1)
        assert pays(hopper, THREE, *large, d_type=DType.COMPLEX64)
    for arithmetic, expected in {"mi300": True, "mi200": False, "ieee": False}.items():
        with Executor([THREE], arithmetic=arithmetic) as executor:
            assert pays(executor, THREE, *large) == expected
    with Executor([THREE], arithmetic="mi355x") as executor:
        assert pays(executor, THREE, 2048, 2048, 2048)
        assert not pays(executor, THREE, *large, reduced_math=1)  # three bf16 products


def test_residues_pays_on_large_fp64_calls_unless_the_fp64_units_win():
    residues = Recipe.residues()
    for gpu, n, expected in [
        ("hopper", 8192, True),
        ("hopper", 2048, False),
        ("mi300", 16384, False),
    ]:
        with Executor([residues], arithmetic=gpu) as executor:
            assert pays(executor, residues, n, n, n, d_type=DType.FP64) == expected


def test_it_covers_earlier_passes_alone_and_survives_lowering_and_text(work):
    trace = loop(3)
    work.pipeline("refine: {where: {call: 0..3}}", "profitable", "demote: {where: {call: 5}}")
    plan = load_plan(str(work.path / "pipeline.yaml"), trace)
    lowered = lower(plan, trace)
    again = load_plan(str(work.write("plan.yaml", lowered.to_yaml(trace))))
    assert again == lowered
    for each in (plan, again):
        marked = [i >= 0 and each.rules[i].only_if_faster for i in each.rule_indices(trace)]
        assert marked == [True] * 4 + [False] * 2


def test_a_cpu_gains_nothing_but_can_decide_as_a_gpu_would(work):
    program = work.script("""
        normal(64, 64) @ normal(64, 64)
        normal(2048, 128) @ normal(128, 2048)
    """)
    assert "2 calls: `profitable` knows of no gain" in work.apply("fast.yaml", *program).stderr
    work.trace(*program)
    for mode in ([], ["--offline"]):
        report = work.replay("fast.yaml", "--quick", "--arithmetic", "hopper", *mode)
        assert [call["recipe"] for call in report["calls"]] == ["native", "refine(1,1,0)"]
        assert "1 call: faster natively" in report["text"]


@pytest.fixture
def chain(host, client):
    return client("chain", host)


def test_small_gpu_calls_stay_native_and_are_counted(work, host, chain):
    work.variables |= standin.environment(host)
    work.run(chain, "native.txt")
    said = work.apply("fast.yaml", chain, "out.txt").stderr
    assert "3 calls: faster natively" in said
    assert "Warning" not in said
    assert (work.path / "out.txt").read_text() == (work.path / "native.txt").read_text()


@pytest.mark.parametrize(
    ("cap", "expected"),
    [
        ("1k", "3 calls: no memory for the slices, or more than GEMMTRACE_MAX_SCRATCH"),
        ("64MiB", "3 of 3 GEMM calls rewritten"),
        ("1.5 gigs", "not a whole size"),
    ],
)
def test_scratch_has_a_cap(work, host, chain, cap, expected):
    work.variables |= standin.environment(host) | {"GEMMTRACE_MAX_SCRATCH": cap}
    assert expected in work.apply("refine.yaml", "--kernel", "library", chain, "out.txt").stderr
