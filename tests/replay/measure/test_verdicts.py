"""Programs on which a verdict is easy to get wrong, and requirements from the command line."""

import json
import re
import shlex
import sys

import numpy as np
import pytest

import gemmtrace
from tests.support import ROOT, system_blas

ENERGY, ITERATIONS, RESIDUAL = (rf"stdout:{x} (\S+)" for x in ("energy", "iterations", "residual"))
RULES = rf"""
require:
  - {{of: '{ENERGY}', abs: 1e-5}}
  - {{of: '{ITERATIONS}', max: native+1}}
  - {{of: '{RESIDUAL}', max: 1e-8}}
"""


@pytest.fixture
def solve(work):
    """Replays a Newton-Schulz solver in fp64, with so many slices of int8."""
    blas = system_blas("libblas.so.3")
    program = work.compile(
        (ROOT / "examples/solve.c").read_text(), blas, f"-Wl,-rpath,{blas.parent}", "-lm"
    )

    def solve(slices, *options, status=0, more=""):
        step = f"quantize: {{slices: {slices}, where: {{dtype: fp64}}}}" if slices else "refine"
        work.write("plan.yaml", f"passes: [{step}]\n{more}")
        (work.path / "report.json").write_text("{}")
        words = ("--pass", "plan.yaml", "--json", "report.json", *options, "--", program)
        done = work.run("replay", *words, status=status)
        document = json.loads((work.path / "report.json").read_text())
        return document | {"text": done.stdout, "stderr": done.stderr}

    return solve


def test_a_solver_is_held_to_its_three_rules(solve):
    report = solve(3, status=1, more=RULES)
    assert [(x["of"], x["rule"], x["holds"]) for x in report["requirements"]] == [
        (ENERGY, "abs=1e-05", True),
        (ITERATIONS, "max=native+1", False),
        (RESIDUAL, "max=1e-08", False),
    ]
    assert (report["verdict"], report["requirements"][1]["found"]) == ("missed", 50)
    lines = report["text"].splitlines()
    assert lines[0] == "Verdict: MISSED"
    assert lines[2].endswith("MISSED. Found: 50 (natively 5). Floor: 5 (natively 5)")
    assert solve(7, "--strict", more=RULES)["verdict"] == "met"
    # An option replaces the pipeline's rule for the same result, and leaves the others.
    looser = solve(3, "--quick", "--require", ITERATIONS, "max=60", status=1, more=RULES)
    assert [x["holds"] for x in looser["requirements"]] == [True, False, True]


def test_error_turned_into_work_is_said_first_and_fails_strict(solve):
    asked = "--quick", "--observe", ENERGY, "--budget", "1e-3"
    first = solve(3, *asked)["text"].partition("\n\n")[0]
    assert "makes 9.1 times the GEMM calls" in first
    assert "one draw" in first and "--also" in first
    (strict,) = solve(3, *asked, "--strict", status=1)["requirements"]
    assert (strict["holds"], strict["found"]) == (False, pytest.approx(100 / 11))


def test_a_count_is_exact(solve):
    report = solve(7, "--observe", ENERGY, "--observe", ITERATIONS, "--budget", "1e-6")
    assert (report["verdict"], report["within_budget"], report["requirements"]) == ("met", True, [])


def test_a_plan_that_rewrites_nothing_is_run_once_and_not_called_met(solve, work):
    asked = "--observe", ENERGY, "--budget", "1e-6"
    report = solve(0, *asked)
    assert report["verdict"] is None and not re.search(r"\bmet\b", report["text"])
    assert "only once" in report["stderr"] and "the calls are fp64" in report["text"]
    work.write("own.yaml", re.search("write: (.*)", report["text"])[1])
    assert work.replay("own.yaml", "--quick", "--", "./prog")["rewritten"] > 0
    narrow = work.pipeline("residues: {where: {operation: gemm, occurrence: 0}}")
    advice = work.replay(narrow, "--quick", "--", "./prog")["text"]
    work.write("narrow.yaml", re.search("write: (.*)", advice)[1])
    assert "2 of 11" in work.apply("narrow.yaml", "./prog").stderr
    assert "no call was rewritten" in solve(0, "--strict", status=1)["text"]
    assert "no GEMM was seen" in work.refuse("replay", "--pass", "refine", "--", "true")

    assert "0 of 11" in work.apply("refine", "./prog").stderr
    said = work.apply("refine", "--strict", "./prog", status=1).stderr
    assert "--strict fails it: no call was rewritten" in said
    work.apply("own.yaml", "--strict", "./prog")
    idle = work.pipeline("refine: {where: {dtype: fp64}}", "keep-native: {where: {k: 5}}")
    assert "pipeline.yaml:3" in work.apply(idle, "--strict", "./prog", status=1).stderr
    work.replay(idle, "--strict", "--quick", "--", "./prog", status=1)


def test_a_check_sees_each_runs_files_and_output(solve, work):
    check = "touch checked && grep -qx 'iterations 5' || { echo slow; exit 3; }"
    assert solve(7, "--check", check)["verdict"] == "met"
    (found,) = solve(3, "--check", check, "--quick", status=1)["requirements"]
    assert (found["found"], found["text"]) == (3, "status 3: slow")
    writing = "--quick", "--check", "grep -q 'ons 5$' solved", "--", "sh", "-c", "./prog > solved"
    work.replay("plan.yaml", *writing, status=1)
    work.write("log", "iterations 5\n")
    appending = "--quick", "--check", "grep -q 'ons 5$' log", "--", "sh", "-c", "./prog >> log"
    assert "on the old lines alone" in work.replay("plan.yaml", *appending, status=2)["text"]
    work.write("log", "iterations 9\n")
    assert "appends to log" in work.replay("plan.yaml", *appending, status=1)["text"]
    assert not (work.path / "solved").exists() and not (work.path / "checked").exists()


def test_a_check_does_not_pass_on_a_file_that_the_plans_run_left_unwritten(solve, work):
    work.write("ok", "PASS\n")
    program = "sh", "-c", "if ./prog | grep -q 'ons 5$'; then echo PASS > ok; fi"
    for slices, status in ((7, 0), (3, 2)):
        plan = work.pipeline(f"quantize: {{slices: {slices}, where: {{dtype: fp64}}}}")
        report = work.replay(
            plan, "--quick", "--check", "grep PASS ok", "--", *program, status=status
        )
    assert "the native run wrote ok and this run did not" in report["text"]


def test_only_the_text_that_a_run_appends_is_compared(solve, work):
    plan = work.pipeline("quantize: {slices: 3, where: {dtype: fp64}}")

    def error(old, redirection):
        work.write("log", old)
        program = "sh", "-c", f"./prog | grep energy | sed p {redirection} log"
        return work.replay(plan, "--quick", "--observe", "log", "--", *program)["end_to_end"]

    alone = error("", ">")
    assert alone["rel_fro"] > 0
    assert error("energy -15.123456789\n" * 3000, ">>") == alone
    # An interrupted run leaves the start of what the native run writes anew.
    assert error(re.search("energy.*\n", work.run("./prog").stdout)[0], ">") == alone


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--also", "exit 3"), "with --also `exit 3`: run natively, the program"),
        (("--check", "./absent"), "could not start: .*absent"),
        (("--check", "sleep 100", "--timeout", "2"), "had not ended after 2 s"),
        (("--check", "grep -q 'ons 5$' || kill -9 $$"), "killed by signal 9"),
        (("--check", "echo wrong; false"), "native run itself fails it, with status 1: wrong"),
        (("--check", " "), "the command is empty"),
        (("--require", RESIDUAL, "max=1e-20"), r"native run itself fails it, with 4.76\d+e-11"),
        (("--require", RESIDUAL, "mx=1"), "Did you mean 'max'.* abs, rel, equal, max, min"),
        (("--require", "absent.npy", "equal"), "there is no file"),
        (("--require", RESIDUAL, "abs=1e-20"), r"under the floor.*\(\d.\de-1\d\)"),
        (("--also", "./absent"), "status 127"),
    ],
)
def test_what_cannot_be_judged_is_an_error_and_never_a_miss(solve, options, message):
    said = solve(3, *options, status=2)["stderr"]
    assert re.search(message, said) and "Traceback" not in said


def test_the_plan_must_pass_on_other_inputs_too(solve):
    report = solve(7, "--quick", "--also", "./prog 2 | cat", more=RULES)
    assert [x["also"] for x in report["requirements"]] == [None] * 3 + ["./prog 2 | cat"] * 3
    assert report["verdict"] == "met" and "one draw" not in report["text"]
    rule = "--quick", "--require", ENERGY, "abs=2e-6"
    solve(3, *rule)
    assert "with `./prog 9`:" in solve(3, *rule, "--also", "./prog 9", status=1)["text"]
    unseen = solve(3, *rule, "--also", "echo energy 1.00000000", status=2)
    assert "rewrites none of its calls" in unseen["stderr"]


def test_the_api_and_the_plugin_take_requirements(solve, gemms, work, monkeypatch):
    monkeypatch.chdir(work.path)
    coarse = {"quantize": {"slices": 3, "where": {"dtype": "fp64"}}}
    pipeline = gemmtrace.Pipeline(coarse, require={"of": ENERGY, "abs": 1e-5})
    asked = {"require": (ITERATIONS, "max=native+1"), "check": ["grep", "-q", "residual "]}
    report = gemmtrace.replay(None, pipeline, command="./prog", quick=True, **asked)
    assert (report.verdict, report.passed) == ("missed", False)
    assert [x["holds"] for x in report.to_json()["requirements"]] == [True, False, True]
    with pytest.raises(gemmtrace.GemmtraceError, match="require: unknown rule 'equals'"):
        gemmtrace.replay(None, pipeline, command="./prog", require=[{"of": "x", "equals": True}])

    command = ["sh", "-c", f"cd {work.path} && ./prog"]
    gemms.assert_result_within_budget(command, pipeline, also=[command])
    with pytest.raises(pytest.fail.Exception, match=r"strict: MISSED.*9\.09 times"):
        gemms.assert_result_within_budget(command, pipeline, strict=True)


def judged(work, body, pipeline, what, budget, status, *options):
    asked = "--observe", what, "--budget", budget, *options
    return work.replay(pipeline, *asked, "--", *work.script(body), status=status)


def test_neighbours_that_change_are_counted(work):
    body = """
        docs = np.repeat(normal(500, 64), 2, 0) + 3e-4 * normal(1000, 64)
        s = normal(100, 64) @ docs.T
        np.savez("out.npz", ids=s.argmax(1), scores=s.max(1))
    """
    work.run(*(program := work.script(body)))
    native = (work.path / "out.npz").rename(work.path / "native.npz")
    work.apply("fp16", *program)

    (changed,) = np.nonzero(np.load(native)["ids"] != np.load(work.path / "out.npz")["ids"])
    text = judged(work, body, "fp16", "out.npz", 1e-3, 1, "--quick")["text"]
    assert f"{len(changed)} of 100 differ, first at [{changed[0]}]" in text
    assert "--require out.npz:ids equal" in text and "largest absolute" not in text


def test_an_image_stays_a_magnitude_with_its_count_shown(work):
    body = "np.save('out', np.uint8(np.clip(128 + 5 * normal(64, 64) @ normal(64, 64), 0, 255)))"
    report = judged(work, body, "fp16", "out.npy", 1e-2, 0, "--quick")
    assert report["verdict"] == "met" and re.search(r"\d+ of 4,096 differ", report["text"])


def test_a_word_that_flips_is_not_met_and_a_name_that_always_varies_is(work):
    body = """
        w = np.ones((8, 2), "f4"); w[:, 1] += 1e-4
        z = (np.ones((2, 8), "f4") @ w)[0]
        print("job_" + os.urandom(8).hex(), "answer:", ["yes", "no"][z.argmax()], f"{z.max():.7f}")
    """
    report = judged(work, body, "fp16", "stdout", 1e-3, 2, "--quick")
    assert (report["verdict"], report["within_budget"]) == ("unknown", None)
    remedy = shlex.split(re.search("--require .*", report["text"])[0])
    work.replay("fp16", "--quick", *remedy, "--", sys.executable, "prog.py", status=1)
    assert "left out: 1 word" in judged(work, body, "refine", "stdout", 1e-3, 0)["text"]


@pytest.mark.parametrize(
    ("saving", "what"),
    [
        ("r[:, 0] = -1e9; np.save('out', r)", "out.npy"),
        ("np.savetxt('out', np.c_[1766810962.5 + np.arange(64), r], '%.9f')", "out"),
    ],
)
def test_large_cells_that_no_gemm_moves_hide_nothing(work, saving, what):
    body = f"r = normal(64, 64) @ normal(64, 64)\n{saving}"
    report = judged(work, body, "int8", what, 1e-5, 2)
    assert report["end_to_end"]["rel_fro"] < 1e-8 and not report["near_floor"]
    assert re.search(r"the cells that moved err by 8.\de-03", report["text"])


def test_an_imaginary_part_is_judged_apart_unless_it_is_noise(work):
    step = "z = np.complex64(normal(48, 48) + 1e-20j * normal(48, 48)); np.save('out', z @ z)"
    text = judged(work, step, "fp16", "out.npy", 1e-2, 1)["text"]
    assert "the imaginary part errs by 1.0e+00" in text
    real = """
        z = np.complex64(normal(48, 48) + 1j * normal(48, 48))
        np.save("out", np.c_[z, z.conj()] @ np.r_[z.conj(), z])
    """
    assert judged(work, real, "refine", "out.npy", 1e-5, 0, "--quick")["verdict"] == "met"


def test_a_stage_that_reruns_skip_makes_it_unknown(work):
    body = """
        if not os.path.exists("features.npy"): np.save("features.npy", normal(9, 9) @ normal(9, 9))
        np.save("out.npy", np.load("features.npy") @ np.eye(9, dtype="f4"))
    """
    work.trace(*work.script(body), capture="meta")
    for command in ((), ("--", sys.executable, "prog.py")):
        asked = "--quick", "--observe", "out.npy", "--budget", "0.1", *command
        text = work.replay("fp16", *asked, status=2)["text"]
        assert "skip 1 recorded site (prog.py:4)" in text and "made features.npy" in text


def test_an_unseeded_program_is_told_so_by_tune(work):
    program = work.script("np.save('out', np.random.rand(9, 9).astype('f4') @ normal(9, 9))")
    said = work.refuse("replay", "tune", "--budget", "1e-3", "--observe", "out.npy", "--", *program)
    assert "Two native runs differ: seed the program" in said and "runs 1 and 2" in said
    assert "rounded differently" not in said


def test_the_words_for_one_more_iteration_and_for_an_old_trace(work):
    work.trace(*work.script("normal(3, 3) @ normal(3, 3)"), capture="meta")
    program = work.script("""
        def step(): return np.full((2, 2), 1.0001, "f4") @ np.eye(2, dtype="f4")
        for _ in range(3):
            if step()[0, 0] > 1 and _: break
        step()
    """)
    text = work.replay("fp16", "--quick", "--", *program)["text"]
    assert "from call 2 on, it makes one more iteration at prog.py:" in text
    assert "stale" not in text and "recording" not in text


def test_a_product_of_nan_has_no_known_error_offline(work):
    work.trace(*work.script("normal(4, 4) * np.nan @ normal(4, 4)"))
    report = work.replay("fp16", "--offline", "--budget", "1", status=2)
    assert (report["verdict"], report["calls"][0]["local"]) == ("unknown", None)
