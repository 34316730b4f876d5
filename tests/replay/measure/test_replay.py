"""Live and offline replay, and `apply`, against independent NumPy calculations."""

import json
import re
import shutil
import signal
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.support import ROOT, oracle, wait_until
from tracer.errors import GemmtraceError
from tracer.support import files

NETWORK = """
    x, weights, biases = normal(64, 96), normal(3, 96, 96) / 10, normal(3, 96)
    np.savez("inputs.npz", x=x, weights=weights, biases=biases)
    for w, bias in zip(weights, biases):
        x = np.tanh(x @ w + bias)
    np.save("out.npy", x)
    print(f"mean={x.mean():.9g}")
"""

CHAIN = """
    kept = [normal(40, 60), *(normal(60, 60) / 8 for _ in range(3))]
    kept.append(kept[0] @ kept[1])
    kept.append(kept[2].T @ kept[-1].T)
    kept.append(kept[-1].T @ kept[3])
    np.save("out.npy", kept[-1])
"""


def relative(x, reference):
    return np.linalg.norm(np.float64(x) - reference) / np.linalg.norm(np.float64(reference))


def recipes(report):
    return [call["recipe"] for call in report["calls"]]


def test_live_error_agrees_with_an_independent_calculation(work):
    work.trace(*work.script(NETWORK), capture="meta")
    inputs, native = np.load(work.path / "inputs.npz"), np.load(work.path / "out.npy")
    x, first = inputs["x"], None
    for w, bias in zip(inputs["weights"], inputs["biases"], strict=True):
        product = np.float64(np.float16(x)) @ np.float64(np.float16(w))
        first = first or relative(product, np.float64(x) @ w)
        x = np.tanh(np.float32(product) + bias)

    report = work.replay(work.pipeline("refine: {p1: 0, p2: 0, p3: 0}"), "--observe", "out.npy")
    assert (report["mode"], report["basis"], report["rewritten"]) == ("live", "observed", 3)
    assert report["end_to_end"]["rel_fro"] == pytest.approx(relative(x, native), rel=0.02)
    assert report["calls"][0]["local"]["rel_fro"] == pytest.approx(first, rel=0.01)
    assert report["calls"][2]["total"]["rel_fro"] > report["calls"][2]["local"]["rel_fro"]
    assert not report["near_floor"]

    report = work.replay("refine.yaml", "--observe", "out.npy", "--observe", r"stdout:mean=(\S+)")
    assert 0 < report["observed"]["out.npy"]["error"]["rel_fro"] < 1e-6
    assert report["text"].startswith("End-to-end error")
    assert len(report["text"].splitlines()) <= 24
    np.testing.assert_array_equal(np.load(work.path / "out.npy"), native)


def test_the_floor_is_the_move_under_correct_rounding(work):
    work.trace(*work.script(NETWORK))
    inputs = np.load(work.path / "inputs.npz")
    x = inputs["x"]
    for w, bias in zip(inputs["weights"], inputs["biases"], strict=True):
        x = np.tanh(np.float32(np.float64(x) @ w) + bias)
    report = work.replay("refine.yaml", "--observe", "out.npy")
    floor = relative(x, np.load(work.path / "out.npy"))
    assert report["floor"]["rel_fro"] == pytest.approx(floor, rel=0.01)
    assert "indistinguishable from fp32 rounding" in report["text"]
    refused = work.refuse(
        "replay", "--pass", "refine.yaml", "--observe", "out.npy", "--budget", "1e-9"
    )
    assert f"under the floor, {floor:.1e}" in refused


def test_a_budget_sets_the_exit_status(work):
    work.trace(*work.script(NETWORK))
    work.write("p.yaml", "passes: [demote]\nobserve: out.npy\nbudget: 1e-5")
    assert "MISSED" in work.replay("p.yaml", "--quick", status=1)["text"]
    report = work.replay("p.yaml", "--quick", "--budget", "1e-2")
    assert (report["within_budget"], report["floor"]) == (True, None)


@pytest.mark.parametrize("step", ["refine", "refine: {p1: 0}", "demote: {where: {call: 0}}"])
def test_offline_and_live_agree_on_a_pure_chain(work, step):
    work.trace(*work.script(CHAIN))
    live, offline = (work.replay(work.pipeline(step), *flags) for flags in ([], ["--offline"]))
    assert (offline["mode"], offline["basis"], offline["cuts"]) == ("offline", "sinks", [])
    assert recipes(offline) == recipes(live)
    for key in ("end_to_end", "floor"):
        assert offline[key]["rel_fro"] == pytest.approx(live[key]["rel_fro"], rel=1e-3)
    for ours, theirs in zip(offline["calls"], live["calls"], strict=True):
        for key in ("local", "native", "total"):
            assert ours[key]["rel_fro"] == pytest.approx(theirs[key]["rel_fro"], rel=1e-3)
    assert "GEMM outputs, not the program's result" in live["text"]
    assert live["changed"] == ["out.npy"]


def test_offline_says_where_a_chain_is_cut(work):
    work.trace(*work.script(NETWORK))
    report = work.replay("fp16.yaml", "--offline")
    assert report["cuts"] == [0, 1]
    assert "cut after call 0 (prog.py:7)" in report["text"]
    assert "could not follow" in work.refuse(
        "replay", "--pass", "fp16.yaml", "--offline", "--budget", "1"
    )


def test_apply_gives_what_replay_measured(work):
    program = work.script(NETWORK)
    work.trace(*program)
    native = np.load(work.path / "out.npy")
    measured = work.replay("fp16.yaml", "--quick", "--observe", "out.npy")["end_to_end"]["rel_fro"]
    work.apply("fp16.yaml", *program)
    assert relative(np.load(work.path / "out.npy"), native) == pytest.approx(measured, rel=1e-9)


def test_the_executor_picks_the_calls_that_the_plan_does(work):
    work.trace(
        *work.script("""
        for k in range(2, 9): normal(3, k) @ normal(k, 4)
        for k in range(2, 9): normal(5, k) @ normal(k, 4)
        np.float64(normal(3, 3)) @ normal(3, 3)
    """)
    )
    pipeline = work.pipeline(
        "refine",
        "demote: {where: {source: prog.py:5, occurrence: '1..:3'}}",
        "keep-native: {where: {k: [2, 7..], m: 3, n: 4, batch: 1, dtype: fp32}}",
        "keep-native: {where: {source: og.py}}",
    )
    r, d, n = "refine(1,1,0)", "demote(fp16)", "native"
    for flags in ([], ["--offline"]):
        report = work.replay(pipeline, "--quick", *flags)
        assert recipes(report) == [n, r, r, r, r, n, n, r, d, r, r, d, r, r, n]
        assert "3 calls: kept native by the plan" in report["text"]
        assert "1 call: not fp32" in report["text"]
        assert "pipeline.yaml:5 (keep-native) selects no call" in report["text"]


def test_a_stale_plan_never_cheapens_a_protected_call(work):
    body = "a, b = normal(9, 9), normal(9, 9)\nnp.save('kept', a @ b)\nnp.save('cheap', b @ a)"
    program = work.script(body)
    path = work.trace(*program).path
    kept = np.load(work.path / "kept.npy")
    pipeline = work.pipeline("demote", "keep-native: {where: {call: 0}}")
    assert "needs a trace" in work.refuse("replay", "apply", "--pass", pipeline, *program)
    work.replay(pipeline, "--quick", "-o", "plan.yaml")
    assert "1 of 2 GEMM calls rewritten" in work.apply("plan.yaml", *program).stderr
    work.script("# The protected call is now on the other one's line.\n" + body)
    assert "1 of 2 GEMM calls rewritten" in work.apply("plan.yaml", *program).stderr
    np.testing.assert_array_equal(np.load(work.path / "kept.npy"), kept)
    assert "the trace is stale" in work.replay("refine.yaml", "--quick")["text"]
    other = work.run("replay", path, "--pass", "refine", "--quick", "--", *program, "other")
    assert "the command is not the recorded one" in other.stdout
    assert "an input" in work.refuse("replay", "sweep", "-o", "prog.py")


def test_new_inf_is_a_failure_that_names_the_first_call(work):
    work.trace(
        *work.script("""
        a = normal(4, 4) @ normal(4, 4)
        b = (1e6 * a) @ normal(4, 4)
        b @ normal(4, 4)
        np.save("out.npy", a)
    """)
    )
    for flags in (["--observe", "out.npy"], ["--offline"]):
        report = work.replay("fp16.yaml", "--quick", *flags, status=1)
        assert "call 1 (prog.py:5, 4×4×4) has NaN or Inf where the native" in report["text"]
        assert report["end_to_end"]["rel_fro"] > 1e300


def test_the_report_counts_what_the_guard_held_back(work):
    np.savez(work.path / "in.npz", *oracle.operands("opposed scales", 10, 20, 64))
    work.trace(
        *work.script("np.matmul(*np.load('in.npz').values())\nnormal(10, 9) @ normal(9, 20)")
    )
    report = work.replay("refine.yaml", "--quick")
    assert [call["guarded"] for call in report["calls"]] == [200, 0]
    assert "200 of 400 output entries (50.0%) failed the" in report["text"]


def test_another_path_is_named_and_results_are_still_compared(work):
    work.trace(
        *work.script("""
        a, b = normal(8, 8), normal(8, 8)
        c = a @ b
        if abs(c - np.einsum("ij,jk", a, b)).max() > 1e-4:
            b[:4] @ a
        np.save("out.npy", c @ b)
    """)
    )
    report = work.replay("fp16.yaml", "--quick", "--observe", "out.npy")
    assert report["diverged_at"] == 1
    assert "call 1 was 8×8×8 at prog.py:8, and is now 4×8×8 at prog.py:7" in report["text"]
    assert [call["total"] is None for call in report["calls"]] == [False, True, True]
    assert 1e-4 < report["end_to_end"]["rel_fro"] < 1e-2
    assert work.replay("fp16.yaml", "--quick")["end_to_end"] is None


def test_an_unseeded_program_is_told_apart(work):
    work.trace(*work.script("np.save('out', np.random.rand(9, 9).astype('f4') @ normal(9, 9))"))
    report = work.replay("refine.yaml", "--observe", "out.npy")
    assert "the program is unseeded" in report["text"]
    assert "between two native runs" in report["text"]
    assert "nothing can be concluded" in report["text"]
    assert report["floor"]["rel_fro"] > 0.05
    assert "seed it" in work.replay("refine.yaml", "--quick")["text"]


def test_a_noisy_result_does_not_hide_the_error_of_another(work):
    work.trace(
        *work.script("""
        x, w = 300 + normal(40, 60), normal(60, 60)
        gram = x @ x.T.copy()
        distances = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
        np.savez("out.npz", distances=distances, plain=w @ w)
    """)
    )
    report = work.replay(
        work.pipeline("refine", "demote: {where: {m: 60}}"), "--observe", "out.npz"
    )
    assert report["floor"]["rel_fro"] > 1e-3
    assert not report["near_floor"]
    assert "out.npz (plain) errs by 2.9e-04, and its own floor" in report["text"]


def test_what_was_not_checked_is_not_passed_off_as_right(work):
    work.trace(
        *work.script("""
        np.float64(normal(9, 9)) @ normal(9, 9)
        print(f"{(normal(9, 9) @ normal(9, 9)).std():.1f}")
    """)
    )
    text = work.replay("fp16.yaml", "--quick", "--observe", "stdout")["text"]
    assert "as far as the printed digits show" in text.splitlines()[0]
    assert re.search(r"native fp64 +1 +\S+e-1[67] +\S+e-1[67] +0 ", text)
    assert (
        "result was NOT checked" in work.replay("fp16.yaml", "--quick", "--budget", "0.1")["text"]
    )


def test_threads_that_share_a_site_are_not_mismatched(work):
    work.trace(
        *work.script("""
        import threading
        gate = threading.Barrier(2)
        def job(a):
            gate.wait(); a @ a.T.copy(); gate.wait()
        for size in (5, 6): threading.Thread(target=job, args=(normal(size, size),)).start()
    """)
    )
    report = work.replay("refine.yaml", "--quick")
    assert report["diverged_at"] is None
    assert all(call["total"] is None or call["total"]["rel_fro"] < 1e-6 for call in report["calls"])


def test_stdin_is_read_again_from_its_file(work):
    program = work.script("n = int(input()); np.save('out', normal(n, n) @ normal(n, n))")
    with work.write("input.txt", "skipped\n7\n").open("rb", buffering=0) as stdin:
        stdin.seek(8)
        work.trace(*program, stdin=stdin)
    report = work.replay("refine.yaml", "--quick", "--observe", "out.npy")
    assert (report["rewritten"], report["notes"]) == (1, [])
    (work.path / "input.txt").unlink()
    assert "input.txt" in work.refuse("replay", "--pass", "refine.yaml")


def test_only_our_own_recorded_command_is_run(work, tmp_path_factory):
    marks = tmp_path_factory.mktemp("marks")
    program = work.script(f"os.mkfifo('{marks}/%d' % os.getpid())\nnormal(4, 4) @ normal(4, 4)")
    trace = work.trace(*program)
    shutil.copy(trace.path, work.path / "altered.h5")
    with h5py.File(work.path / "altered.h5", "r+") as file:
        run = json.loads(file["run"][0])
        run["command"]["argv"].append("--other")
        del file["run"]
        file["run"] = np.array([json.dumps(run).encode()])
    assert work.replay("refine.yaml", "altered.h5")["mode"] == "offline"
    work.variables["XDG_STATE_HOME"] = str(work.path / "a stranger")
    assert work.replay("refine.yaml")["mode"] == "offline"
    assert len(list(marks.iterdir())) == 1
    assert work.replay("refine.yaml", "--quick", "--", *program)["mode"] == "live"


def test_a_killed_replay_leaves_the_checkpoint_as_it_was(work):
    program = work.script("""
        import time
        state = np.load("state.npy") if os.path.exists("state.npy") else normal(4, 4)
        np.save("state.npy", state @ normal(4, 4))
        time.sleep(int(os.environ.get("NAP", 0)))
    """)
    work.trace(*program)
    checkpoint = work.path / "state.npy"
    before = checkpoint.read_bytes()

    work.variables |= {"NAP": "100", "TMPDIR": str(work.path), "GEMMTRACE_ISOLATE": "0"}
    with work.start("replay", "--pass", "fp16.yaml") as process:
        wait_until(lambda: checkpoint.read_bytes() != before)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: checkpoint.exists() and checkpoint.read_bytes() == before)


def test_scikit_learn_trains_to_the_same_result(work):
    command = [sys.executable, ROOT / "examples" / "digits.py"]
    native = work.run(*command).stdout
    assert work.run("tracer", "run", *command).stdout == native
    done = work.run(
        "replay",
        "--pass",
        "refine.yaml",
        "--observe",
        "probabilities.npy",
        "--quick",
        "--json",
        "-",
    )
    report = json.loads(done.stdout)
    assert report["rewritten"] == len(report["calls"]) > 500
    assert 0 < report["end_to_end"]["rel_fro"] < 1e-5


def test_a_reference_that_can_show_no_error_is_refused_with_its_cause(work):
    program = work.script("np.save('out', normal(9, 9) @ normal(9, 9) * np.nan)")
    said = work.refuse("replay", "--pass", "fp16", "--observe", "out.npy", "--", *program)
    assert "out.npy cannot be observed: the reference is all NaN" in said

    broken = ("sh", "-c", "echo no such module >&2; exit 3")
    assert "status 3, perhaps before" in work.refuse("tracer", "run", *broken, status=3)
    said = work.refuse("replay", "--pass", "fp16", "--observe", "out.npy")
    assert "exited with status 3" in said and "\ngemmtrace:   no such module" in said


def test_json_goes_to_stdout_from_a_folder_that_cannot_be_written(monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)
    files.check_outputs([files.STDOUT, None])
    with pytest.raises(GemmtraceError, match="permission denied"):
        files.check_outputs([Path("report.json")])


def test_a_met_budget_says_when_the_result_is_unmoved_or_the_plan_stale(work):
    program = work.script("np.save('in', x := normal(9, 9)); np.save('out', x @ normal(9, 9))")
    pipeline = work.pipeline("demote", "refine: {where: {site: '0123456789ab'}}")
    options = ("--budget", "0.1", "--quick", "--", *program)
    unmoved, stale = work.replay(pipeline, "--observe", "in.npy", *options)["notes"][-2:]
    assert re.match(r"GEMM outputs moved by up to \S+e-04, and in.npy not at all", unmoved)
    assert re.match(r"pipeline.yaml:3 .* matched nothing.* make the plan again", stale)
    text = work.replay("fp16", "--observe", "out.npy", *options)["text"]
    assert "not at all" not in text and "matched nothing" not in text


def test_a_copied_project_is_told_whose_program_runs(work):
    work.write("copy/x", "")
    path = work.trace("true", capture="meta").path
    for folder, named in ((work.path, ""), (work.path / "copy", f"in {work.path} ")):
        done = work.run("replay", path, "--pass", "fp16", "--quick", cwd=folder, status=2)
        assert f"running `true` {named}2 times" in done.stderr
