"""The names of PyTorch's modules, in the forward pass, the backward pass and a double backward."""

import json
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.support import ROOT, Workspace, need, skip_without_gpu
from tests.support.programs.module_hooks import reported
from tracer.trace.reader import Trace

PROGRAM = ROOT / "tests/support/programs/models.py"
MARK = 77
UNCHANGED = ("forces", "attention", "fast_path", "leaves_no_mark")
CASES = (
    *UNCHANGED,
    *[
        "forces_hooked",
        "attention_hooked",
        "potential",
        "potential_hooked",
        "gpt2",
        "gpt2_hooked",
        "attention_on_workers",
        "plain",
        "reentrant_checkpoints",
        "checkpoints",
        "checkpoint_of_a_function",
        "methods",
        "part_of_a_model",
        "shared_module",
        "unregistered_module",
        "student_and_teacher",
        "gradient_inside_a_module",
        "changed_model",
        "models_at_one_address",
        "wrappers",
        "threads",
    ],
)
BLOCKS = [f"blocks.{i}{part}" for i in (0, 1) for part in (".up", "", "", ".down")]
FORWARD = ["embed", *BLOCKS, "head"]
# Two products for each of the forward pass, but for the input, which needs no gradient.
BACKWARD = [name for name in reversed(FORWARD) for _ in range(2)][:-1]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def run(request, tmp_path_factory):
    """One recording of all the cases: the calls of each, and what it printed."""
    need("torch", "transformers")
    if request.param == "cuda":
        skip_without_gpu()
    work, command = (
        Workspace(tmp_path_factory.mktemp("models")),
        (sys.executable, PROGRAM, request.param),
    )
    done = work.run("tracer", "run", "--capture", "meta", "-o", "t.h5", "--", *command, *CASES)
    calls = [[]]
    with Trace(work.path / "t.h5") as trace:
        for call in trace:
            calls.append([]) if call.k == MARK else calls[-1].append(call)
    found = dict(zip(CASES, calls[:-1], strict=True))
    return SimpleNamespace(
        work=work,
        command=command,
        calls=found,
        names={case: [call.module for call in each] for case, each in found.items()},
        printed=dict(map(json.loads, done.stdout.splitlines())),
    )


@pytest.mark.parametrize("case", ["forces", "attention", "potential", "gpt2"])
def test_names_are_those_that_pytorchs_hooks_report(run, case):
    by_hooks = [reported(call.label) for call in run.calls[f"{case}_hooked"]]
    assert run.names[f"{case}_hooked"] == by_hooks
    # A GPU's autograd thread numbers its nodes apart, so a double backward's order may change.
    assert Counter(run.names[case]) == Counter(by_hooks)
    assert all(by_hooks)
    nodes = {call.label for call in run.calls[case]}
    assert {"", "backward/AddmmBackward0", "backward/MmBackward0"} <= nodes


def test_worker_threads_have_the_module_that_they_work_for(run):
    calls = run.calls["attention_on_workers"]
    assert Counter(call.module for call in calls) == Counter(run.names["attention"])


def test_a_checkpoint_is_recomputed_under_its_whole_name(run):
    assert run.names["plain"] == FORWARD + BACKWARD
    assert Counter(run.names["reentrant_checkpoints"]) == Counter(FORWARD + BACKWARD + BLOCKS)
    # This kind stops before the last product, whose result the backward pass does not need.
    again = [name for name in BLOCKS if not name.endswith(".down")]
    assert Counter(run.names["checkpoints"]) == Counter(FORWARD + BACKWARD + again)


def test_a_product_that_is_recomputed_outside_a_module_is_unknown(run):
    names = run.names["checkpoint_of_a_function"]
    assert names[:6] == ["embed", "", "blocks.0.up", "", "blocks.1.up", "head"]
    assert names[8:13] == ["?", "blocks.1.up", "blocks.1.up", "", ""]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("methods", [*FORWARD, "embed", "blocks.1.down"]),
        ("part_of_a_model", ["up", "", "", "down"]),
        ("shared_module", FORWARD + BACKWARD),
        ("unregistered_module", ["0", "0", "0", "0.down", "0.down", "0.down", "0", "0", "0", "0"]),
        ("student_and_teacher", ["0", "1", "up", "", "", "down", "", "", "1", "1", "0"]),
        ("gradient_inside_a_module", ["0.energy"] * 6),
        ("changed_model", ["0", "1", "0"]),
        ("models_at_one_address", [f"task{i}" for i in range(10, 40)]),
        ("wrappers", (FORWARD + BACKWARD) * 2),
    ],
)
def test_ways_to_hold_and_call_a_module(run, case, expected):
    assert run.names[case] == expected


def test_threads_keep_their_modules_apart(run):
    calls = run.calls["threads"]
    assert len(calls) == 600
    assert [call.module for call in calls] == [f"experts.w{min(x.m, x.n, x.k)}" for x in calls]


def test_naming_leaves_the_program_as_it_was(run):
    lines = run.work.run(*run.command, *UNCHANGED).stdout.splitlines()
    assert dict(map(json.loads, lines)) == {case: run.printed[case] for case in UNCHANGED}
    assert run.printed["leaves_no_mark"][1]
    # The fused layer, which any hook would switch off, calls none of its modules.
    assert set(run.names["fast_path"]) == {"layers.0", "layers.1"}


def test_a_rule_by_module_covers_backward_calls_and_one_by_label_gets_a_warning(run):
    kept = "keep-native: {where: {label: blocks}}", "keep-native: {where: {module: embed}}"
    plan = run.work.pipeline("demote: {format: tf32}", *kept)
    said = run.work.apply(plan, "--", *run.command, "potential_with_a_label").stderr
    # A layer has one product in the forward pass, one in the backward pass, and four after that.
    assert run.names["potential"].count("embed") == 6
    assert "9 calls: kept native by the plan" in said
    assert said.count("Warning") == 1
    assert "pipeline.yaml:3 (keep-native) selects no call of the backward pass" in said
