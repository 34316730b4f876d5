"""`tune` and `blame` under requirements, checks and further commands."""

import re
import shlex

import pytest

import gemmtrace
from passes.pipeline import load_plan
from tests.replay.tuning.test_tuning import FACTORS, FAST, SAFE, error_under, recipes, report

ITERATIONS = r"stdout:iterations (\d+)"
# Line 6 chooses among near-duplicates, and line 7 only scores.
_SEARCH = """
    docs, queries = np.repeat(normal(100, 32), 2, 0) + 3e-4 * normal(200, 32), normal(200, 32)
    a, b = normal(2, 32, 32)
    ids = (queries @ docs.T).argmax(1)
    np.savez("out.npz", ids=ids, scores=a @ b)
    print("ids", *ids)
"""
# Newton-Schulz. The residual, on line 7, must be accurate for it to stop. The update need not be.
_SOLVER = """
    a, eye = 2 * np.eye(32, dtype="f4") + normal(32, 32) / 16, np.eye(32, dtype="f4")
    x = 0.3 * eye
    for iterations in range(40):
        r = eye - a @ x
        if np.linalg.norm(r) < 1e-5: break
        x = x + x @ r
    np.save("out.npy", x)
    print("iterations", iterations)
"""
# The argument weighs the second product.
_WEIGHTED = """
    a, b = normal(2, 32, 32)
    c = a @ b
    np.save("out.npy", c + float(sys.argv[1]) * (b @ a))
"""


def tune(work, *arguments, costs=FACTORS, **options):
    work.write("costs.csv", costs)
    return report(work, "tune", "--costs", "costs.csv", "-o", "plan.yaml", *arguments, **options)


def shell(*words):
    return shlex.join(map(str, words))


def test_ids_stay_equal_with_no_budget_and_the_plan_carries_the_rules(work):
    program = work.script(_SEARCH)
    rules = "--require", "out.npz:ids", "equal", "--require", "out.npz:scores", "rel=1e-3"
    tuned = tune(work, *rules, "--", *program)
    assert (recipes(tuned), tuned["verdict"], tuned["budget"]) == ([SAFE, FAST], "met", None)
    found = [(x["of"], x["rule"], x["holds"]) for x in tuned["requirements"]]
    assert found == [("out.npz:ids", "equal", True), ("out.npz:scores", "rel=0.001", True)]
    lines = tuned["text"].splitlines()
    assert lines[:2] == [
        "Verdict: met",
        "  out.npz:ids equal: met. Found: no difference. Floor: no difference",
    ]
    assert re.search(r"it leaves \d+ unequal in out.npz:ids", tuned["choices"][0]["reason"])
    assert "only passes or fails" in tuned["text"]
    assert not tuned["tf32"]["within_budget"]

    plan = load_plan(str(work.path / "plan.yaml"))
    assert ([x.of for x in plan.require], plan.observe) == (["out.npz:ids", "out.npz:scores"], ())
    assert work.apply("plan.yaml", *program).stdout == work.run(*program).stdout


def test_a_check_alone_steers_the_api_and_is_named_in_the_plan(work, monkeypatch):
    program = work.script(_SEARCH)
    work.write("native.txt", work.run(*program).stdout)
    work.write("costs.csv", FACTORS)
    monkeypatch.chdir(work.path)
    tuned = gemmtrace.tune(None, command=program, check="cmp - native.txt", costs="costs.csv")
    assert (tuned.verdict, recipes(tuned.to_json())) == ("met", [SAFE, FAST])
    assert "cannot carry these options" in str(tuned.plan)
    assert "#   --check 'cmp - native.txt'" in str(tuned.plan)

    blamed = gemmtrace.blame(None, "fp16", command=program, check="cmp - native.txt", quick=True)
    sites = [(x["source"], x["failed"]) for x in blamed.to_json()["sites"]]
    assert sites == [("prog.py:6", True), ("prog.py:7", False)]


def test_extra_iterations_count_as_time(work):
    program = work.script(_SOLVER)
    asked = "--budget", 1e-2, "--observe", "out.npy", "--max-runs", 5
    tuned = tune(work, *asked, "--", *program)
    assert recipes(tuned) == [SAFE, SAFE]
    assert tuned["work"]["plan"] == tuned["work"]["native"]
    # fp16 everywhere meets the budget, in 40 iterations of two calls.
    everywhere, calls = tuned["trials"][1], tuned["work"]["native"]["calls"]
    assert (everywhere["verdict"], everywhere["work"]) == ("met", pytest.approx(80 / calls))
    assert everywhere["seconds"] > tuned["time"]["native_seconds"]
    assert "but slower: its error turned into" in tuned["text"]

    cheap = f"recipe,factor\n{FAST},0.001\n"
    anyway = tune(work, *asked, "--", *program, costs=cheap)
    assert re.search("TF32.* times the GEMM work, which that time leaves out", anyway["text"])
    assert anyway["work"]["plan"]["calls"] == 80
    assert anyway["time"]["gemm_speedup"] == pytest.approx(1000 * calls / 80, rel=0.01)
    assert "times the GEMM work (80 calls" in anyway["text"].partition("\n\n")[0]
    strict = tune(work, *asked, "--strict", "--", *program, costs=cheap)
    assert (strict["trials"][0]["verdict"], strict["verdict"]) == ("missed", "met")
    assert strict["work"]["plan"]["calls"] == calls
    slow = tune(work, *asked, "--strict", "--", *program, costs="recipe,factor\nfp16,2", status=1)
    assert (slow["verdict"], slow["beats_native"]) == ("missed", False)


def test_a_bound_alone_is_searched_under_and_blamed_by(work):
    program = work.script(_SOLVER)
    rule = "--require", ITERATIONS, "max=native+1"
    tuned = tune(work, *rule, "--max-runs", 5, "--", *program)
    assert (tuned["verdict"], recipes(tuned)) == ("met", [SAFE, SAFE])
    assert (tuned["trials"][1]["verdict"], tuned["trials"][1]["failure"]) == ("missed", None)

    blamed = report(work, "blame", "--pass", "fp16", *rule, "--strict", "--", *program, status=1)
    assert blamed["text"].startswith("Verdict: MISSED")
    first, second = blamed["sites"]
    assert (first["source"], second["source"]) == ("prog.py:7", "prog.py:9")
    assert first["used"] > 30 and second["used"] <= 1


def test_a_site_with_a_thousandth_of_the_time_gets_no_lossy_recipe(work):
    program = work.script(_WEIGHTED)
    rows = (
        f'prog.py:{line},"{name}",{size * factor}\n'
        for line, size in ((5, 1), (6, 0.001))
        for name, factor in (("native", 1), (FAST, 0.15), (SAFE, 0.35))
    )
    costs = "site,recipe,seconds\n" + "".join(rows)
    tuned = tune(work, "--budget", 1e-2, "--observe", "out.npy", "--", *program, 1, costs=costs)
    assert recipes(tuned) == [FAST, "native"]
    assert "not worth its error" in tuned["choices"][1]["reason"]


def test_a_plan_backs_off_until_every_command_passes(work):
    program = work.script(_WEIGHTED.replace('"out.npy", c + ', '"out.npy", 1e-3 * c + 8 + '))
    asked = "--budget", 1e-5, "--observe", "out.npy"
    hard = shell(*program, 1)
    tuned = tune(work, *asked, "--also", hard, "--", *program, 1e-3)
    assert (tuned["verdict"], recipes(tuned)) == ("met", [FAST, SAFE])
    everywhere = tuned["trials"][1]
    assert everywhere["error"] < 1e-6 and everywhere["verdict"] == "missed"
    assert f"  with `{hard}`:\n    budget 1e-05: met" in tuned["text"]
    assert tuned["tf32"]["error"] < 1e-6 and not tuned["tf32"]["within_budget"]
    assert 4 < tuned["also_runs"][hard] <= tuned["runs"]
    assert error_under(work, "plan.yaml", (*program, 1)) <= 1e-5

    work.write("fast.yaml", "passes: [demote]\nbudget: 1e-5\nobserve: [out.npy]")
    options = "--pass", "fast.yaml", "--quick", "--also", hard
    blamed = report(work, "blame", *options, "--", *program, 1e-3)
    assert (blamed["verdict"], blamed["ranked_on"]) == ("missed", hard)
    assert blamed["sites"][0]["source"] == "prog.py:6" and blamed["sites"][0]["share"] > 0.99


def test_one_number_is_called_one_draw_and_gets_a_wider_margin(work):
    program = work.script("np.save('out.npy', (normal(32, 32) @ normal(32, 32))[3, :1])")
    error = error_under(work, "fp16.yaml", program)
    tuned = tune(work, "--budget", error / 0.7, "--observe", "out.npy", "--", *program)
    assert recipes(tuned) == [SAFE]
    assert tune(work, "--budget", 1, "--observe", "out.npy", "--", *program)["cached"] == 4
    assert "used 70% of the budget, and was passed over" in tuned["text"]
    for text in (tuned["text"].partition("\n\n")[0], tuned["plan"].replace("\n#", "")):
        assert "1 number is one draw" in text and "--also" in text


_PRINTS = "x = normal(32, 32) @ normal(32, 32); np.save('out', x); print('iterations 5')"
_UNSEEDED = "np.save('out', np.random.rand(9, 9).astype('f4') @ normal(9, 9))"
# The check hangs only once a plan has changed the result.
_MOVES = """
    c = np.full((2, 2), 1.0001, "f4") @ np.eye(2, dtype="f4")
    print("same" if c[0, 0] > 1 else "moved")
"""


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (_PRINTS, ("--require", ITERATIONS, "max=4"), "native run itself fails it, with 5"),
        (_PRINTS, ("--check", "./absent"), "could not start"),
        (_PRINTS, ("--check", "true", "--also", "true"), "no GEMM call at any site"),
        (_UNSEEDED, ("--require", "out.npy", "equal"), "Two native runs differ: seed the program"),
        (_MOVES, ("--check", "grep same || sleep 99", "--timeout", 5), "had not ended after 5 s"),
    ],
)
def test_what_cannot_be_judged_is_an_error_and_writes_no_plan(work, source, options, message):
    work.write("costs.csv", FACTORS)
    work.write("plan.yaml", "mine")
    command = "replay", "tune", "--costs", "costs.csv", "-o", "plan.yaml", *options
    assert re.search(message, work.refuse(*command, "--", *work.script(source)))
    assert (work.path / "plan.yaml").read_text() == "mine"


def test_a_requirement_under_the_floor_of_another_command_is_refused(work):
    program = work.script(_WEIGHTED)
    rule, large = ("--require", "out.npy", "abs=1e-3"), shell(*program, 1e6)
    refused = tune(work, *rule, "--also", large, "--", *program, 1, status=2)
    assert (refused["verdict"], refused["plan"], refused["trials"]) == ("unknown", None, [])
    assert [x["holds"] for x in refused["requirements"]] == [None, None]
    assert refused["requirements"][1]["floor"] > 1e-3
    assert f"is refused with `{large}`: it is under the floor" in refused["text"]
    said = work.refuse("replay", "blame", "--pass", "fp16", *rule, "--", *program, 1e6)
    assert re.search(r"is refused: it is under the floor.*\(\d.\de[-+]\d\d\)", said)


def test_a_budget_is_not_met_by_a_plan_that_changes_an_id(work):
    """One id in 200 would be within this budget, if it were a magnitude."""
    program = work.script(_SEARCH)
    tuned = tune(work, "--budget", 0.5, "--observe", "out.npz", "--max-runs", 5, "--", *program)
    assert recipes(tuned) == [SAFE, SAFE]
    assert tuned["trials"][1]["error"] < 0.5 and tuned["trials"][1]["verdict"] != "met"
    work.write("fast.yaml", "passes: [demote]\nbudget: 0.5\nobserve: [out.npz]")
    blamed = report(work, "blame", "--pass", "fast.yaml", "--", *program)
    assert (blamed["sites"][0]["source"], blamed["sites"][0]["failed"]) == ("prog.py:6", True)
