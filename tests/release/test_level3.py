"""What release 0.1 wrote of a program that also calls routines which that release did not see.

In level3/, mixed.h5 is the release's trace of mixed.c, and lowered.yaml the plan that the release
made of numbered.yaml with that trace.
"""

import re
import shutil

import h5py
import pytest

import gemmtrace
from tests.release.releases import HERE
from tests.release.test_site_ids import released_id, stacks
from tests.support import Workspace, system_blas
from tracer.trace.reader import Trace

RELEASED = ["native", "demote(fp16)", "refine(1,1,0)", "native", "demote(fp16)", "native"]
"""The recipes that the release gave its six calls."""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Has new.h5, and the stored files with the addresses that the compiler gives here."""
    work = Workspace(tmp_path_factory.mktemp("level3"))
    shutil.copytree(HERE / "level3", work.path, dirs_exist_ok=True)
    blas = system_blas("libblas.so.3")
    source = (work.path / "mixed.c").read_text()
    program = work.compile(source, blas, f"-Wl,-rpath,{blas.parent}", name="mixed")
    work.run("tracer", "run", "-o", "new.h5", program)
    with gemmtrace.Trace(work.path / "new.h5") as new:
        frames = stacks(new.path)[new[1].site]
    with h5py.File(work.path / "mixed.h5", "r+") as old:
        old["frames"]["offset"] = frames["offset"]
    plan = (work.path / "lowered.yaml").read_text()
    work.write("lowered.yaml", re.sub("(?<=')[0-9a-f]{12}(?=')", released_id(frames), plan))
    return work


def recipes(report):
    return [call["recipe"] for call in report["calls"]]


def test_the_trace_matches_its_rerun_and_keeps_its_numbers(work):
    report = work.replay("numbered.yaml", "mixed.h5", "--quick", "--", "./mixed")
    assert recipes(report) == RELEASED
    (note,) = re.findall("Note: .*", report["text"])  # and none that the calls differ
    assert "record it again" in note


def test_the_plan_rewrites_the_same_calls_of_a_new_trace(work):
    found = recipes(work.replay("lowered.yaml", "new.h5", "--quick"))
    assert (found[1::2], set(found[::2])) == (RELEASED, {"native"})


def test_call_numbers_that_may_be_the_releases_get_a_warning(work):
    def warns(where, trace="new.h5"):
        pipeline = work.pipeline(f"demote: {{where: {where}}}")
        return "0.1" in work.run("replay", trace, "--offline", "--pass", pipeline).stderr

    assert warns("{call: 1}") and warns("{upstream_of: {call: 3}}")
    assert not warns("{call: 1}", "mixed.h5")
    assert not warns("{call: 1, operation: gemm}") and not warns("{occurrence: 1}")


def test_diff_pairs_it_with_a_new_trace(work):
    found = gemmtrace.diff(work.path / "mixed.h5", work.path / "new.h5").to_json()
    assert (found["first"], found["compared"]) == (None, 6)


def test_a_probe_of_it_sees_through_the_calls_that_it_lacks(work):
    shutil.copy(work.path / "mixed.h5", work.path / "probed.h5")
    work.run("replay", "probe", "probed.h5", "--", "./mixed")
    with Trace(work.path / "probed.h5") as trace:
        assert trace.probed.all()
        assert trace.edges[["source", "target"]].tolist() == [(i, i + 1) for i in range(5)]
