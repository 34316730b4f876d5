"""The Python API: that it is documented, and that it does what the commands do."""

import base64
import csv
import inspect
import json
import math
import os
import pkgutil
import re
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from importlib import import_module
from operator import attrgetter

import numpy as np
import pytest

import gemmtrace
from gemmtrace import GemmtraceError, Pipeline
from replay.selftest import checks
from tests.support import ROOT, Workspace, synthetic
from tracer.record import launch
from tracer.support import child

_PROGRAM = """
    x, w = normal(16, 32), normal(24, 32)
    h = x @ w.T
    y = np.tanh(h / 8) @ normal(24, 8)
    np.savez("out.npz", x=x, w=w, h=h, y=y)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("api"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(work.path)
        return work, in_thread(gemmtrace.record, work.script(_PROGRAM))


@pytest.fixture
def trace(recorded, monkeypatch):
    """In its program's folder, whose result no test may change."""
    work, trace = recorded
    monkeypatch.chdir(work.path)
    before = (work.path / "out.npz").read_bytes()
    yield trace
    assert (work.path / "out.npz").read_bytes() == before


def in_thread(function, *arguments, **options):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


def check_documented(*names):
    page = (ROOT / "docs/reference/api.md").read_text()
    for name in set(names) - {"count", "index"}:  # which every sequence has
        assert re.search(rf"`[^`\n]*\b{name}\b[^`\n]*`", page), name


def check_members(value):
    check_documented(*(name for name in dir(value) if not name.startswith("_")))


def relative(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def half(array):
    return array.astype(np.float16).astype(float)


class Shown(HTMLParser):
    def __init__(self, value):
        super().__init__()
        self.text, self.tags = "", {}
        self.feed(value._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags[tag] = dict(attrs)

    def handle_data(self, data):
        self.text += data


def check_shown(value):
    """A notebook shows every line of the text, and nothing else."""
    shown = Shown(value)
    assert [*filter(None, shown.text.splitlines())] == [*filter(None, str(value).splitlines())]
    assert set(shown.tags) <= {"div", "pre", "b", "img"}
    assert "font-family:monospace" in shown.tags["pre"]["style"]
    return shown


def test_each_name_and_parameter_is_documented():
    assert gemmtrace.__all__ == dir(gemmtrace)
    for name in gemmtrace.__all__:
        value = getattr(gemmtrace, name)
        assert value.__doc__
        check_documented(name)
        if inspect.isfunction(value):
            check_documented(*inspect.signature(value).parameters)
    with pytest.raises(AttributeError):
        gemmtrace.Executor  # noqa: B018


# For each command's module: its function, and the options that are had in another way than as the
# parameter of their name. `--all` and `--json` are every report's.
COUNTERPARTS = {
    "tracer.commands.diff": ("diff", {}),
    "tracer.commands.doctor": ("doctor", {}),
    "tracer.commands.export": ("export", {}),
    "tracer.commands.extract": ("extract", {}),
    "tracer.commands.graph": ("Trace.write_graph", {"output": "Trace.write_graph"}),
    "tracer.commands.import_logs": ("import_logs", {}),
    "tracer.commands.recover": ("recover", {}),
    "tracer.commands.run": ("record", {"alone": "record"}),
    "tracer.commands.show": ("Trace.show", {}),
    "replay.commands.apply": ("apply", {"print_env": "job_env", "env_folder": "job_env"}),
    "replay.commands.blame": ("blame", {}),
    "replay.commands.default": (
        "replay",
        {
            "html": "ReplayReport.write_html",
            "output": "ReplayReport.plan",
            "version": "__version__",
        },
    ),
    "replay.commands.probe": ("probe", {}),
    "replay.commands.selftest": ("selftest", {}),
    "replay.commands.sweep": ("sweep", {"csv": "SweepReport.to_csv"}),
    "replay.commands.tune": ("tune", {}),
}


@pytest.mark.parametrize(
    "module",
    [
        each.name
        for package in ("tracer.commands", "replay.commands")
        for each in pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
    ],
)
def test_each_command_is_a_function_and_each_option_a_parameter_with_its_default(module):
    name, otherwise = COUNTERPARTS[module]
    parameters = inspect.signature(attrgetter(name)(gemmtrace)).parameters
    for option in import_module(module).command.params:
        flag = next((x[2:].replace("-", "_") for x in option.opts if x.startswith("--")), "all")
        if flag in otherwise:
            assert attrgetter(otherwise[flag])(gemmtrace)
        elif flag not in ("all", "json"):
            default = parameters["pipeline" if flag == "pass" else flag].default
            if option.show_default and flag != "target":  # whose default depends on `arithmetic`
                assert default == option.default


def test_a_trace_gives_the_programs_own_arrays(trace):
    saved = np.load("out.npz")
    first, second = trace
    check_members(trace), check_members(first)
    assert (first.id, first.source, first.m, first.n, first.k) == (0, "prog.py:5", 16, 24, 32)
    for found, wanted in ((first.a, saved["x"]), (first.b, saved["w"].T), (second.d, saved["y"])):
        np.testing.assert_array_equal(found, wanted, strict=True)
    assert first.c is first.bias is None
    assert first.error(saved["h"]) == pytest.approx(
        relative(saved["h"], saved["x"].astype(float) @ saved["w"].T)
    )
    assert first.error(saved["y"]) == first.error(saved["h"] * np.nan) == math.inf
    assert trace.select("k: 24") == trace[1:] == [trace[-1]] == [second]
    assert gemmtrace.Trace().path == trace.path
    with pytest.raises(IndexError, match="no call 2"):
        trace[2]


def test_batches_and_values_that_are_not_held(tmp_path):
    a, b, c = np.random.default_rng(0).standard_normal((3, 2, 4, 4), np.float32)
    for values in (True, False):
        made = synthetic.Recording(values)
        made.gemm(a, b, c.copy(), alpha=2.0, beta=0.5)
        made.save(tmp_path / f"{values}.h5").close()
    with gemmtrace.Trace(tmp_path / "True.h5") as opened:
        (call,) = opened
    np.testing.assert_array_equal(call.c, c)
    np.testing.assert_allclose(call.reference(), 2 * a.astype(float) @ b + c / 2)
    with pytest.raises(GemmtraceError, match="is closed"):
        opened.graph()
    with pytest.raises(GemmtraceError, match=r"`a` of call 0 .* was not captured"):
        gemmtrace.Trace(tmp_path / "False.h5")[0].reference()


def test_show_and_replay_say_what_the_commands_say(recorded, trace):
    work = recorded[0]
    shown = work.run("tracer", "show", trace.path, "--select", "k: 24", "--json", "-").stdout
    assert trace.show("k: 24").to_json() == json.loads(shown)
    pipeline = Pipeline({"demote": {"where": {"call": np.int64(0)}}})
    pipeline.save("pipeline")
    report, printed = (
        gemmtrace.replay(trace, pipeline, offline=True),
        work.replay("pipeline", "--offline", "-o", "lowered.yaml"),
    )
    for key in ("end_to_end", "floor", "basis", "cuts", "notes", "rewritten"):
        assert report.to_json()[key] == printed[key]
    untimed = [re.sub(r"[\d.]+ .?s\b| ", "", x.strip()) for x in (str(report), printed["text"])]
    assert untimed[0] == untimed[1]
    assert str(report.plan) == (work.path / "lowered.yaml").read_text()
    check_shown(report)
    with pytest.raises(GemmtraceError, match="it is an input"):
        report.write_html(trace.path)
    report.write_html("errors.html")
    assert "<script" in (work.path / "errors.html").read_text()


def test_a_live_replay_from_a_thread_misses_its_budget(trace):
    pipeline = Pipeline("demote", observe="out.npz:h", budget=1e-5)
    report, saved = in_thread(gemmtrace.replay, trace, pipeline), np.load("out.npz")
    check_members(report)
    wanted = relative(half(saved["x"]) @ half(saved["w"]).T, saved["h"])
    assert report.error == pytest.approx(wanted, rel=0.01)
    assert (report.basis, report.passed, bool(report)) == ("observed", False, False)
    assert 0 < report.floor < 1e-6


def test_a_budget_that_cannot_be_judged_raises_with_the_report(trace):
    with pytest.raises(GemmtraceError, match="under the floor") as refusal:
        gemmtrace.replay(trace, "refine", offline=True, budget=1e-12)
    assert "End-to-end error" in refusal.value.__notes__[0]


def test_a_probe_shows_in_the_open_trace(trace, tmp_path):
    copy = gemmtrace.Trace(shutil.copy(trace.path, tmp_path))
    assert not copy.graph().edges
    report = in_thread(gemmtrace.probe, copy)
    check_members(report)
    assert list(copy.graph().edges(data="evidence")) == [(0, 1, "probed")]
    assert "2 of 2 calls" in check_shown(report).text


def test_sweep_and_blame_rank_by_error(trace):
    swept = gemmtrace.sweep(trace, "demote(fp16)", backend="CPU")
    assert "estimate" in check_shown(swept).text.lower()
    assert "demote(fp16)" in json.dumps(swept.to_json())
    check_members(swept)
    rows = {(row["source"], row["recipe"]) for row in csv.DictReader(swept.to_csv().splitlines())}
    assert {("prog.py:5", "demote(fp16)"), ("prog.py:6", "native")} <= rows
    pipeline = Pipeline("demote", {"demote": {"format": "bf16", "where": {"call": 1}}})
    blamed = in_thread(gemmtrace.blame, trace, pipeline, observe="out.npz:y", quick=True)
    assert [site["source"] for site in blamed.to_json()["sites"]] == ["prog.py:6", "prog.py:5"]
    check_shown(blamed)


def test_tune_gives_the_plan_that_it_writes(recorded, trace):
    tuned = in_thread(gemmtrace.tune, trace, 1e-5, observe="out.npz:y", output="tuned.yaml")
    check_members(tuned), check_members(tuned.plan), check_shown(tuned)
    assert str(tuned.plan) == (recorded[0].path / "tuned.yaml").read_text()
    assert not tuned.beats_native
    assert "Nothing beats native" in str(tuned)


def test_apply_computes_what_matmul_does(here, capfd):
    assert in_thread(gemmtrace.apply, here.script(_PROGRAM), Pipeline("demote")) == 0
    assert "2 of 2 GEMM calls rewritten" in capfd.readouterr().err
    saved = np.load("out.npz")
    assert relative(saved["h"], half(saved["x"]) @ half(saved["w"]).T) < 1e-6
    np.testing.assert_array_equal(gemmtrace.matmul(saved["x"], saved["w"].T, "fp16"), saved["h"])


def test_a_job_scripts_variables_are_those_of_the_command(here):
    lines = gemmtrace.job_env("fp16", env_folder="jobs")
    assert f"export GEMMTRACE_PLAN={here.path}/jobs/" in lines
    assert lines == here.apply("fp16", "--print-env", "--env-folder", "jobs").stdout


def test_the_plan_after_each_pass_goes_to_stderr(trace, capsys):
    with pytest.raises(GemmtraceError, match="'demot'"):
        gemmtrace.replay(trace, Pipeline("refine", "demot"), dump_plan=True)
    assert "# after pipeline:2" in capsys.readouterr().err


def test_an_extract_has_the_calls_asked_for_and_says_what_it_lacks(trace, tmp_path, capsys):
    options = {"select": "k: 24", "upstream": True, "anonymous": True, "note": "a remark"}
    part = gemmtrace.extract(trace, tmp_path / "part.h5", **options)
    np.testing.assert_array_equal([call.d for call in part], [np.load("out.npz")["y"]])
    assert part.command == ("anonymous",)
    assert "a remark" in str(part)
    assert "through other code may be missing" in capsys.readouterr().err


def test_diff_says_what_the_command_says(here):
    x = np.ones((2, 2), np.float32)
    for name, scale in (("a.h5", 1), ("b.h5", 1.5)):
        made = synthetic.Recording()
        made.gemm(x, x), made.gemm(x * scale, x)
        made.save(here.path / name).close()
    report = gemmtrace.diff("a.h5", "b.h5")
    assert [(x["id"], x["error"]["rel_fro"]) for x in report.to_json()["calls"]] == [(1, 0.5)]
    assert f"{report}\n" == here.run("tracer", "diff", "a.h5", "b.h5").stdout
    check_shown(report)


def test_what_is_exported_can_be_imported(trace, tmp_path, capsys):
    log, table = tmp_path / "run.log", tmp_path / "calls.csv"
    assert gemmtrace.export(trace, log, each=True) == log.read_text()
    gemmtrace.export(trace, table, select="k: 24")
    assert [row["source"] for row in csv.DictReader(table.read_text().splitlines())] == [
        "prog.py:6"
    ]
    assert gemmtrace.export(trace, format="CSV").startswith("id,")
    assert capsys.readouterr().out == ""
    log.write_text(log.read_text() + "./rocblas-bench -f gemm -m x\n")
    imported = gemmtrace.import_logs(log, tmp_path / "t.h5")
    assert [(call.n, call.m, call.k) for call in imported] == [(16, 24, 32), (16, 8, 24)]
    assert "run.log:3: left out" in capsys.readouterr().err


def test_an_interrupted_recording_is_recovered_with_its_blind_spots(here, monkeypatch):
    def interrupted(*arguments, run=launch.run_as_child):
        run(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(launch, "run_as_child", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gemmtrace.record(here.script(_PROGRAM))
    for output, cause in (("prog.py", "is not a trace"), (os.devnull, "must be a regular file")):
        with pytest.raises(GemmtraceError, match=cause):
            gemmtrace.recover(output=output)
    recovered = gemmtrace.recover()
    np.testing.assert_array_equal(recovered[1].d, np.load("out.npz")["y"])
    assert "not known how the program ended" in str(recovered)
    assert "if the program makes any: LAPACK" in str(recovered)
    assert [*recovered.path.parent.iterdir()] == [recovered.path]


def test_doctor_reads_a_program_and_raises_for_a_broken_installation(here, monkeypatch):
    command = [sys.executable, here.write("prog.py", "import jax").name]
    report = gemmtrace.doctor(command)
    assert "XLA" in check_shown(report).text
    printed = here.run("tracer", "doctor", "--json", "-", *command).stdout
    assert report.to_json() == json.loads(printed)

    def built(package, name):
        if "probe" in name:
            raise GemmtraceError(f"{name} is not built")

    monkeypatch.setattr("tracer.tools.doctor.native_library", built)
    with pytest.raises(GemmtraceError, match="checks failed: libraries\n") as failure:
        gemmtrace.doctor()
    assert "NumPy sample was seen" in failure.value.__notes__[0]


def test_a_selftest_is_true_only_if_it_passes(monkeypatch):
    monkeypatch.setattr(child, "call", lambda _name, *given, **_: checks.perform(*given))
    report = gemmtrace.selftest(backend="cpu", check=["devices", "guard"])
    check_members(report), check_shown(report)
    assert report and str(report).splitlines()[-2] == "Passed (2 ok)."
    monkeypatch.setattr("replay.selftest.numerics.guard_faults", lambda _: ["it is wrong"])
    failed = gemmtrace.selftest(backend="cpu", check="guard")
    assert not failed and failed.to_json()["checks"][0]["summary"] == "it is wrong"


def test_a_strangers_command_is_never_run(trace, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert gemmtrace.replay(trace, "refine").to_json()["mode"] == "offline"
    for attempt in (
        lambda: gemmtrace.probe(trace),
        lambda: gemmtrace.blame(trace, "fp16"),
        lambda: gemmtrace.tune(trace, 1e-3, sinks=True),
    ):
        with pytest.raises(GemmtraceError, match="not recorded by you"):
            attempt()


def test_nothing_is_measured_under_a_plan(trace, monkeypatch):
    monkeypatch.setenv("GEMMTRACE_PLAN", "plan")
    for attempt in (lambda: gemmtrace.sweep(trace), lambda: gemmtrace.matmul([[1.0]], [[1.0]])):
        with pytest.raises(GemmtraceError, match="GEMMTRACE_PLAN is set"):
            attempt()


def test_a_failing_program_raises_and_its_trace_is_kept(here):
    with pytest.raises(GemmtraceError, match=r"sh exited with status 3\. Its trace is t\.h5"):
        gemmtrace.record("sh -c 'exit 3'", "t.h5")
    first = gemmtrace.Trace("t.h5")
    assert first.command == ("sh", "-c", "exit 3")
    assert "exited with status 4" in str(gemmtrace.record("sh -c 'exit 4'", "t.h5", check=False))
    with pytest.raises(GemmtraceError, match="was replaced after it was opened"):
        gemmtrace.replay(first, "refine")
    assert gemmtrace.apply("sh -c 'kill $$'", "refine", check=False) == -signal.SIGTERM


def test_an_interrupt_ends_the_program_and_reaches_the_caller(here):
    os.mkfifo("pid")
    pids = []

    def interrupt():
        pids.append(int((here.path / "pid").read_text()))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    was = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            gemmtrace.apply("sh -c 'sleep 0.3; echo $$ > pid; exec sleep 60'", "refine")
    finally:
        signal.signal(signal.SIGINT, was)
    with pytest.raises(ProcessLookupError):
        os.kill(pids[0], 0)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda t: gemmtrace.record([]), "is empty"),
        (lambda t: gemmtrace.record(["sleep", 1]), "a list of strings and paths"),
        (lambda t: gemmtrace.record("echo 'a"), "No closing quotation"),
        (lambda t: gemmtrace.record("no-such-program"), "no such program"),
        (lambda t: gemmtrace.record("true", "prog.py"), "exists and is not a trace"),
        (lambda t: gemmtrace.record("true", capture="all"), "capture: 'all' is not one of 'full'"),
        (lambda t: gemmtrace.record("true", max_size="much"), "max_size: 'much' is not a size"),
        (lambda t: gemmtrace.Trace("prog.py"), "is not a trace"),
        (
            lambda t: (Pipeline().save("plan.yaml"), gemmtrace.job_env("paln.yaml")),
            "mean 'plan.yaml'",
        ),
        (lambda t: t.select({"k": 1}), "a selector is text"),
        (lambda t: t.select("kk: 1"), "Did you mean 'k'"),
        (lambda t: gemmtrace.replay(t, "refine", budget=math.nan), "budget: it must be a positive"),
        (lambda t: gemmtrace.replay(t, Pipeline("refine", "demot")), "pipeline:3: .*'demote'"),
        (lambda t: gemmtrace.replay(t, Pipeline.from_yaml("")), "pipeline is empty"),
        (lambda t: Pipeline({"refine": {"p1": range(2)}}), r"range\(0, 2\) is not text"),
        (lambda t: gemmtrace.apply("true", Pipeline({"refine": {"where": {"call": 0}}})), "trace"),
        (lambda t: gemmtrace.tune(t, 1e-5), "name the result"),
        (lambda t: gemmtrace.tune(t, 1e-5, sinks=True, output=t.path), "it is an input"),
        (lambda t: gemmtrace.blame(t, "fp16", max_runs=0), "max_runs: 0 is not in the range"),
        (lambda t: gemmtrace.extract(t, t.path), "it is an input"),
        (lambda t: gemmtrace.export(t, format="tsv"), "format: 'tsv' is not one of"),
        (lambda t: gemmtrace.diff(t, "gone.h5"), "gone.h5 does not exist"),
        (lambda t: gemmtrace.import_logs([]), "at least one file"),
        (lambda t: gemmtrace.doctor("no-such-program"), "no such program"),
        (lambda t: gemmtrace.selftest(check="gaurd"), "Did you mean 'guard'"),
        (lambda t: gemmtrace.matmul(np.ones(2), np.ones((2, 2))), "each must be a matrix"),
        (lambda t: gemmtrace.matmul(np.ones((2, 3)), np.ones((2, 2))), "3 columns meet 2 rows"),
        (lambda t: gemmtrace.matmul(np.ones((2, 1, 1)), np.ones((3, 1, 1))), "do not broadcast"),
        (lambda t: gemmtrace.matmul([[1]], [[1]]), "int64 arrays. Valid: float32"),
        (lambda t: gemmtrace.matmul([[1.0]], [[1.0]], "refin"), "Did you mean 'refine'"),
    ],
)
def test_bad_input_raises_with_its_cause(trace, attempt, cause):
    with pytest.raises(GemmtraceError, match=cause):
        attempt(trace)


def test_text_in_a_pipeline_stays_text():
    from gemmtrace._pipeline import source_of
    from passes.pipeline import load_plan

    texts = ("stdout:a=(\\S+), {b}: #'\"", "no", "a\nb]\n- demote", "é–😀", "1e3")
    plan = load_plan(source_of(Pipeline("refine", observe=texts, budget=np.float64(1e-5))))
    assert (plan.observe, plan.budget, len(plan.rules)) == (texts, 1e-5, 1)


def test_a_notebook_shows_a_traces_text_as_text(tmp_path):
    made, x = synthetic.Recording(), np.ones((2, 2), np.float32)
    made.gemm(x, x, source="<img src=x onerror=alert(1)>$\x1b&amp;.py:1")
    made.save(tmp_path / "t.h5").close()
    shown = check_shown(gemmtrace.Trace(tmp_path / "t.h5"))
    assert "<img src=x onerror=alert(1)>$\\x1b&amp;.py:1" in shown.text
    kind, picture = shown.tags["img"]["src"].split(",")
    assert kind == "data:image/svg+xml;base64"
    assert b"<svg" in base64.b64decode(picture)


@pytest.mark.parametrize("dtype", ["f4", "c8", "f8", "c16", ">f4"])
@pytest.mark.parametrize(
    "shapes",
    [((5, 40), (40, 3)), ((1, 40), (40, 1)), ((2, 1, 5, 40), (3, 40, 1)), ((5, 40), (4, 40, 3))],
)
def test_matmul_is_as_accurate_as_its_recipe(dtype, shapes):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(1, 2, (*shape, 2)) @ [1, 1j if "c" in dtype else 0] for shape in shapes)
    a, b = a.astype(dtype)[..., ::-1], b.astype(dtype).mT.copy().mT
    exact = a.astype(complex) @ b
    refined = gemmtrace.matmul(a, b)
    assert (refined.shape, refined.dtype) == (exact.shape, (a @ b).dtype)
    assert relative(refined, exact) < 5e-7
    assert 5e-6 < relative(gemmtrace.matmul(a, b, "demote(bf16)"), exact) < 1e-2


def test_matmul_from_threads_and_of_nothing():
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal((32, 32)).astype(dtype) for dtype in ("f4", "c16") * 8]
    with ThreadPoolExecutor(4) as pool:
        products = pool.map(lambda x: gemmtrace.matmul(x, x, "native"), arrays)
    assert all(relative(p, x @ x) < 1e-6 for p, x in zip(products, arrays, strict=True))
    empty = gemmtrace.matmul(np.ones((2, 0)), np.ones((0, 3)))
    np.testing.assert_array_equal(empty, np.zeros((2, 3)), strict=True)
