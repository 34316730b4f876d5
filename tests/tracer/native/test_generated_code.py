"""Sites in code that a program or a library generates, and PyTorch's tiles of attention."""

import sys

import numpy as np
import pytest

from passes.pipeline import load_plan
from passes.recipe import FLOOR
from replay.costs import load_costs
from replay.costs.attention import attention_tiles
from replay.tuning.tune.recipes import Menu
from replay.tuning.tune.times import estimate
from replay.tuning.tune.workload import Workload, tunable
from tests.replay.apply.test_edits import saved
from tests.support import Workspace, need, skip_without_gpu
from tracer.selector import parse_selector

TORCH = """\
import torch
torch.set_num_threads(2)
from torch._inductor import config
config.compile_threads, config.cpp.vec_isa_ok = 1, True
layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 32))
model = torch.compile(layers.requires_grad_(False), dynamic=False)
for batch in (8, 8, 16):
    model(torch.randn(batch, 64))
q = torch.randn(4, 2, 16, 8, requires_grad=True)
y = torch.nn.functional.scaled_dot_product_attention(q, q, q)
y.sum().backward()
torch.ones(64, 64) @ torch.ones(64, 64)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    need("torch")
    work = Workspace(tmp_path_factory.mktemp("generated"))
    work.variables["TORCHINDUCTOR_CACHE_DIR"] = work.path / "cache"
    work.write("prog.py", TORCH)
    return work, work.trace(sys.executable, "prog.py")


def test_compiled_code_is_one_site_at_the_users_line_whatever_the_batch(recorded):
    calls = list(recorded[1])[:6]
    assert [call.n for call in calls] == [8, 8, 8, 8, 16, 16]
    assert {(call.site.id, call.site.source) for call in calls} == {(calls[0].site.id, "prog.py:8")}
    assert [call.occurrence for call in calls] == [*range(6)]


def test_tiles_of_attention_are_left_out_of_estimates_on_any_thread(recorded):
    work, trace = recorded
    tiles = attention_tiles(trace)
    assert tiles.tolist() == [False] * 6 + [True] * (len(trace) - 7) + [False]
    assert len(np.unique(trace.calls["thread"][tiles])) == 2
    said = f"the times leave out {tiles.sum()} calls"

    assert not tunable(trace, on_gpu=False)[tiles].any()
    times = estimate(Workload(trace, [np.arange(6)]), Menu([FLOOR], [], {}), load_costs())
    assert said in times.notes[0]

    replayed = work.replay("fp16", "--offline", "--quick")
    assert said in replayed["text"]
    work.run("tracer", "extract", "--select", f"call: [0..5, {len(trace) - 1}]", "-o", "rest.h5")
    rest = work.replay("fp16", "rest.h5", "--offline", "--quick")["time"]
    for key in ("native_seconds", "plan_seconds"):
        assert replayed["time"][key] == pytest.approx(rest[key])
    assert times.native == pytest.approx(rest["native_seconds"])


@pytest.mark.gpu
def test_on_a_gpu_a_plan_finds_compiled_and_backward_calls_after_an_edit(work):
    skip_without_gpu()
    source = """
        import sys, torch
        layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 32)).cuda()
        x = torch.randn(int(sys.argv[1]), 64, device="cuda")
        layers(x).sum().backward()
        with torch.no_grad():
            torch.compile(layers)(x)
    """
    work.write("prog.py", source)
    before = work.trace(sys.executable, "prog.py", 8, capture="meta")
    plan = load_plan(saved(work, before, "demote", "keep-native: {where: {call: 0..1}}"))
    work.write("prog.py", f"        # A comment.{source}")
    after = work.trace(sys.executable, "prog.py", 16, capture="meta")
    assert {call.site.source for call in list(after)[-2:]} == {"prog.py:7"}
    assert plan.describe_counts(after) == "demote(fp16): 5 calls; native: 2 calls"
    assert plan.rule_indices(after).tolist() == plan.rule_indices(before).tolist()


def test_code_from_a_string_is_named_by_the_line_that_runs_it(work):
    """PySCF makes the methods of its density fitting so."""
    work.write(
        "site-packages/lib.py",
        """
        exec("def product(a):\\n    return a @ a.T.copy()")
        def solve(a):
            return product(a)
        """,
    )
    work.variables["PYTHONPATH"] = work.path / "site-packages"
    program = work.script(
        """
        import lib
        lib.solve(normal(4, 4))
        exec("lib.solve(normal(4, 4))")
        """
    )
    trace = work.trace(*program, capture="meta")
    assert [call.site.source for call in trace] == ["prog.py:5", "prog.py:6"]
    assert all("<string>:2" in map(str, call.site.frames) for call in trace)
    # The interposer picks the same frame as the reader does.
    assert parse_selector("source: prog.py:6").ids(trace).tolist() == [1]
    work.pipeline("demote: {where: {source: 'prog.py:6'}}")
    assert "1 of 2 GEMM calls rewritten" in work.apply("pipeline.yaml", *program).stderr
