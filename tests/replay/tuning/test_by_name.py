"""`show` and `blame` by module, and the rules that `tune` writes by module or label."""

import json
import re
import sys
from dataclasses import replace

import numpy as np
import pytest

from passes.plan import Plan, Rule
from passes.recipe import FLOOR
from replay.tuning.groups import Group, divide, stretches
from tests.replay.tuning.test_tuning import FACTORS, FAST, SAFE, recipes, report, tune
from tests.support import Workspace
from tests.tracer.native.test_module_frames import with_torch
from tracer.selector import Selector, Span, parse_selector
from tracer.trace.model import Site

# Four layers share one site. The first has a hundred times the weight of the others.
SERVER = """
import contextlib, sys, numpy as np, tracer
requests, layers, batch = map(int, sys.argv[2:])
normal = lambda *shape, rng=np.random.default_rng(0): rng.standard_normal(shape, np.float32)
class Layer(Module):
    def forward(self, x, gain): return x + np.float32(gain / 8) * (x @ self.w)
class Net(Module):
    def forward(self, x):
        for name, layer in self._modules["h"]._modules.items():
            with tracer.region(f"layer{name}"):
                x = (layer if sys.argv[1] == "module" else plain)(x, 1 if name == "0" else 0.01)
        return x
def plain(x, gain): return x + np.float32(gain / 8) * (x @ Layer.w)
Layer.w, net = normal(64, 64), Net(h=Module(**{str(i): Layer() for i in range(layers)}))
for request in range(requests):
    with tracer.region(f"request{request}"):
        x = net(normal(batch, 64))
np.save("out.npy", x)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("server"))
    program = sys.executable, with_torch(work, SERVER)
    with work.trace(*program, "module", 2, 4, 64, capture="meta") as trace:
        yield work, program, trace


def test_show_counts_the_calls_of_each_module(server):
    work, _, trace = server
    assert "--by module lists 4 PyTorch modules" in work.run("tracer", "show", trace.path).stdout
    table = work.run("tracer", "show", trace.path, "--by", "module", "--depth", 1).stdout
    assert re.search(r"module\n +8 .* h\n", table)
    shown = json.loads(work.run("tracer", "show", trace.path, "--json", "-").stdout)
    assert {x["module"]: x["calls"] for x in shown["modules"]} == {f"h.{i}": 2 for i in range(4)}


def test_blame_ranks_the_modules_that_share_a_site(server):
    work, _, trace = server
    asked = trace.path, "--pass", "fp16.yaml", "--observe", "out.npy", "--quick"
    blamed = report(work, "blame", *asked, "--by", "module")
    first, *others = blamed["modules"]
    assert (first["module"], first["calls"]) == ("h.0", 2)
    assert first["error"] == pytest.approx(blamed["end_to_end"]["rel_fro"], rel=0.05)
    assert {each["module"] for each in others} == {"h.1", "h.2", "h.3"}
    assert "needs --by module" in work.refuse("replay", "blame", *asked, "--depth", 1)


def test_a_plan_by_label_holds_for_more_requests_and_leaves_a_new_layer_native(server):
    work, program, _ = server
    asked = "--observe", "out.npy", "--recipes", f"{FAST},{SAFE}"
    tuned = tune(work, 5e-5, *asked, "--", *program, "label", 2, 4, 64)
    assert recipes(tuned) == [SAFE, FAST]
    assert "label: 'layer0'\n" in tuned["plan"]
    assert "40 of 50 GEMM" in work.apply("plan.yaml", "--", *program, "label", 10, 5, 24).stderr


def test_a_plan_tuned_on_a_callable_holds_wherever_the_model_is_called_from(server):
    work, (python, script), _ = server
    tuner = f"""
        import gemmtrace, runpy
        net, normal = map(runpy.run_path("{script}").get, ("net", "normal"))
        x = normal(64, 64)
        asked = dict(recipes=["{FAST}", "{SAFE}"], costs="costs.csv", output="portable.yaml")
        print(gemmtrace.tune(None, 5e-5, command=lambda: net(x), **asked))
    """
    work.write("costs.csv", FACTORS)
    said = work.run(python, work.write("tuner.py", tuner), "module", 1, 4, 64).stdout
    assert "any other model in the process that has these names" in said
    served = work.apply("portable.yaml", "--strict", python, script, "module", 10, 5, 24).stderr
    assert "40 of 50 GEMM" in served
    assert "Warning" not in served
    shorter = python, script, "module", 1, 3, 24
    lost = "no call in 1 module that it lists: h.3."
    assert lost in work.apply("portable.yaml", "--strict", *shorter, status=1).stderr

    # Started from that plan, `tune` takes up a layer that has been added.
    again = tuner.replace("output=", 'pipeline="portable.yaml", output=')
    said = work.run(python, work.write("tuner.py", again), "module", 1, 5, 64).stdout
    assert "choices for 4 calls were kept, and only 1 call searched" in said
    assert "'h.4'" in (work.path / "portable.yaml").read_text()


def test_strict_fails_a_list_of_modules_of_which_one_is_gone(server):
    work, _, trace = server
    plan = work.pipeline("demote", "keep-native: {where: {module: [h.0, first]}}")
    asked = "--pass", plan, "--observe", "out.npy", "--quick", "--strict"
    said = work.run("replay", trace.path, *asked, status=1).stdout
    assert "no call in 1 module that it lists: first." in said


@pytest.mark.parametrize("without_sites", [False, True])
def test_rules_give_each_call_its_groups_choice_whatever_the_names(work, without_sites):
    body = """
import random, numpy as np, tracer
random.seed(0)
product = lambda: \\
    np.ones((random.choice([4, 12, 40]), 4), "f") @ np.ones((4, random.choice([4, 9])), "f")
class Part(Module):
    def forward(self, *names):
        with tracer.region(random.choice("pq")), tracer.region(random.choice(["p", "pq", "r"])):
            return self._modules[names[0]](*names[1:]) if names else product()
model = Part(a=Part(b=Part()), ab=Part(), **{"$": Part(), "a$": Part()})
for _ in range(60):
    model(*random.choice([[], ["a"], ["a", "b"], ["ab"], ["$"], ["a$"]]))
    model("a")
    with tracer.region(random.choice(["p/q", "p", "q/r"])): product()
    with tracer.region(random.choice(["s/1", "t/1", "t/12"])): product()
"""
    with work.trace(sys.executable, with_torch(work, body), capture="meta") as trace:
        groups = divide(trace, np.arange(len(trace)), 4, True, True, without_sites)
        assert any(not group.where.site for group in groups) == without_sites
        assert {bool(x.names.module) + 2 * bool(x.names.label) for x in groups} == {0, 1, 2}
        for choice in np.random.default_rng(0).integers(0, 3, (30, len(groups))).tolist():
            parts = [*stretches(groups, tuple(choice))]
            deciding = Plan(tuple(Rule(x.where, FLOOR) for x in parts)).rule_indices(trace)
            assert sum(len(x.where.ids(trace)) for x in parts) == len(trace)
            for group, option in zip(groups, choice, strict=True):
                assert {parts[index].option for index in deciding[group.calls]} == {option}


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ((0, 0, 1, 1, 1, 1), {"{n: 8}": 0, "{n: 32..}": 1}),
        ((1, 2, 1, 2, 1, 2), {"{module: 'a'}": 1, "{module: 'b'}": 2}),
        (
            (2, 1, 2, 1, 1, 1),
            {"{module: 'a', n: 8..32}": 2, "{module: 'a', n: 128..}": 1, "{module: 'b'}": 1},
        ),
        ((1, 1, 2, 2, 1, 1), {"{n: 8}": 1, "{n: 32}": 2, "{n: 128}": 1}),
    ],
)
def test_rules_reach_to_other_batch_sizes_but_not_into_another_recipes(choice, expected):
    site = Site("0" * 12, ())
    groups = [
        Group(site, Selector(site=(site.id,), n=(Span(n, n),)), n, Span(0, 0), np.arange(1), names)
        for n in (8, 32, 128)
        for names in map(parse_selector, ("module: a", "module: b"))
    ]
    found = {str(replace(x.where, site=())): x.option for x in stretches(groups, choice)}
    assert found == expected
