"""The warning for a rule whose label misses PyTorch's backward pass."""

import pytest

from passes.pipeline import load_plan
from replay.apply.backward import missed_in
from tests.support import Workspace

PROGRAM = """
from tracer import region
x = normal(8, 8)
with region("train"):
    with region("embed"): x @ x.copy()
    with region("backward/MmBackward0"): x @ x.copy()  # as the tracer labels it
"""
EMBED, TRAIN = "keep-native: {where: {label: embed}}", "keep-native: {where: {label: train}}"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("backward"))
    with work.trace(*work.script(PROGRAM), capture="meta") as trace:
        yield work, trace


@pytest.mark.parametrize(
    ("passes", "count"),
    [
        (["demote", EMBED], 1),
        (["demote: {where: {label: embed}}"], 1),
        (["demote", TRAIN], 0),  # its range is still open
        ([EMBED], 0),  # the backward pass is native too
        (["demote", EMBED, "keep-native: {where: {label: backward}}"], 0),
        (["demote", "keep-native: {where: {label: embed, source: prog.py}}"], 0),
    ],
)
def test_a_label_is_warned_of_if_the_backward_pass_gets_another_recipe(recorded, passes, count):
    work, trace = recorded
    assert len(missed_in(load_plan(str(work.path / work.pipeline(*passes))), trace)) == count


def test_replay_says_so(recorded):
    work, _ = recorded
    text = work.replay(work.pipeline("demote", EMBED), "--quick")["text"]
    assert text.count("no call of the backward pass, which runs outside the range 'embed'") == 1
