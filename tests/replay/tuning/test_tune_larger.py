"""`replay tune --price-on`: errors from a small run, and shapes and counts from a large one."""

from dataclasses import replace

import pytest

import gemmtrace
from passes.pipeline import load_plan
from replay.costs.larger import LargerRun
from tests.replay.tuning.test_tuning import FAST, SAFE, recipes, report, tune
from tests.support import Workspace, standin
from tracer.trace.reader import Trace

_PROGRAM = """
    rows, steps = map(int, sys.argv[1:])
    w, y = normal(32, 32), 0
    for step in range(steps):
        for width in (1, 4):
            y = y + (normal(width * rows, 32) @ w)[:8] * 100.0 ** (step - steps + 1)
        y = y + 1e-3 * (normal(rows, 32) @ w)[:8]
    if rows > 8: normal(rows, 32) @ w
    else: normal(8, 32) @ w
    np.save("out.npy", y)
"""
_FACTORS = {"native": 1, FAST: 0.1, SAFE: 0.4}


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    """Natively, a call takes a second for each row."""
    work = Workspace(tmp_path_factory.mktemp("sized"))
    program = work.script(_PROGRAM)
    work.run("tracer", "run", "--capture", "meta", "--", *program, 64, 10)
    (large,) = (work.path / "traces").glob("*.h5")
    rows = (
        f'"{name}",{m},{n},32,{factor * size}\n'
        for name, factor in _FACTORS.items()
        for size in (8, 32, 64, 256)
        for m, n in ((size, 32), (32, size))
    )
    work.write("costs.csv", "recipe,m,n,k,seconds\n" + "".join(rows))
    return work, program, large


def test_the_plan_selects_the_large_runs_calls_and_has_their_time(sized):
    work, program, large = sized
    arguments = (1e-5, "--observe", "out.npy")
    assert "occurrence" in tune(work, *arguments, "--", *program, 8, 3)["plan"]

    tuned = tune(work, *arguments, "--price-on", large, "--", *program, 8, 3)
    assert recipes(tuned) == [SAFE, FAST]
    assert [choice["calls"] for choice in tuned["choices"]] == [20, 10]
    with Trace(large) as trace:
        counts = load_plan(str(work.path / "plan.yaml")).describe_counts(trace)
    assert counts == f"{SAFE}: 20 calls; {FAST}: 10 calls; native: 1 call"
    assert tuned["time"]["native_seconds"] == pytest.approx(10 * (64 + 256 + 64) + 64)
    assert tuned["time"]["plan_seconds"] == pytest.approx(10 * (0.4 * 320 + 0.1 * 64) + 64)
    priced = tuned["priced_on"]
    only = [[site["source"] for site in priced[key]] for key in ("only_large", "only_small")]
    assert only == [["prog.py:10"], ["prog.py:11"]]
    for text in (tuned["text"], tuned["plan"].replace("\n#", "")):
        assert "errors at that size were not measured" in text
        assert "prog.py:11" in text
        assert "prog.py:10" in text


def test_it_is_said_beside_the_times_if_the_small_run_lacks_much_of_the_large_one(sized):
    with Trace(sized[2]) as large:
        at = {site.source: site for site in large.sites}
        most, little = ([at[f"prog.py:{line}"]] for line in (8, 9))
        assert "of its flops" not in LargerRun.match(large, most).disclaimer
        assert "83.6% of its flops" in LargerRun.match(large, little).disclaimer


def test_sites_that_only_one_run_has_do_not_share_a_name(sized):
    with Trace(sized[2]) as large:
        site, *others = large.sites
        twin = replace(site, id="0" * 12)
        only_large, only_small, *_ = LargerRun.match(large, [twin, *others]).notes()
    assert only_large.endswith(site.id) and only_small.endswith(twin.id)


def test_the_api_takes_a_trace(sized, monkeypatch):
    work, program, large = sized
    monkeypatch.chdir(work.path)
    options = {"observe": "out.npy", "costs": "costs.csv", "max_runs": 5}
    command = [*program, "8", "1"]
    tuned = gemmtrace.tune(None, 0.1, command=command, price_on=gemmtrace.Trace(large), **options)
    assert f"Shapes and counts are those of {large.name}" in str(tuned)


def test_the_large_run_is_neither_repeated_nor_overwritten_nor_another_programs(sized):
    work, program, large = sized
    command = ("replay", "tune", "--budget", 1, "--sinks", "--price-on", large)
    assert "Name the small run's trace" in work.refuse(*command)
    assert "it is an input" in work.refuse(*command, "-o", large, "--", *program, 8, 1)
    work.write("other.py", "import numpy as np; a = np.ones((8, 8), 'f'); a @ (a + 1)")
    assert "no site in common" in work.refuse(*command, "--", program[0], "other.py")


def test_on_a_gpu_the_large_shapes_are_timed_and_must_fit(work, host):
    work.variables |= standin.environment(host)
    client = standin.build_client("sized", work.path, host)
    work.run("tracer", "run", "--capture", "meta", "-o", "large.h5", "--", client, 256)
    arguments = ("--budget", 1e-2, "--observe", "stdout", "--recipes", "fp16")
    arguments += ("--price-on", "large.h5", "--", client, 16)
    tuned = report(work, "tune", *arguments)
    assert (tuned["time"]["measured"], tuned["time"]["gemms_only"]) == (True, False)
    assert "256×256×256" in tuned["plan"]

    work.variables["XDG_STATE_HOME"] = str(work.path / "another user")
    theirs = report(work, "tune", *arguments)
    assert (theirs["time"]["measured"], theirs["time"]["gemms_only"]) == (True, True)
    assert "its own times are not used" in theirs["text"]

    work.variables["STANDIN_MEMORY_LIMIT"] = str(512 << 10)
    said = work.refuse("replay", "tune", *arguments)
    assert "256×256×256 needs 786 kB, which does not fit" in said
    assert "estimates them with --target" in said
