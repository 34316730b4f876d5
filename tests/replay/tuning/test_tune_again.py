"""`replay tune --pass`, which starts from an earlier plan."""

from tests.replay.tuning.test_tuning import FACTORS, FAST, recipes, report

# The second product cancels, so it cannot take fp16.
_SOURCE = """
    w, x, offset = np.linalg.qr(normal(3, 32, 32))[0], normal(32, 32), 300 * normal(32, 32)
    x = x @ w[0]
    x = (x + offset) @ w[1] - np.float32((np.float64(offset)[..., None] * w[1]).sum(1))
    last = x @ w[2]
    np.save("out.npy", last)
"""
_OPTIONS = ("--costs", "costs.csv", "--recipes", FAST, "-o", "plan.yaml")


def test_only_the_changed_statement_is_searched_again(work):
    work.write("costs.csv", FACTORS)
    program = work.script(_SOURCE)
    first = report(
        work, "tune", "--budget", 4e-3, "--observe", "out.npy", *_OPTIONS, "--", *program
    )
    assert recipes(first) == [FAST, "native", FAST]

    work.script("    # A comment." + _SOURCE.replace("last", "final"))
    again = report(work, "tune", "--pass", "plan.yaml", *_OPTIONS, "--", *program)
    assert (recipes(again), again["budget"]) == ([FAST, "native", FAST], 4e-3)
    assert [trial["recipes"] for trial in again["trials"]] == [
        f"{FAST} on 1 call",
        f"{FAST} on 2 calls",
    ]
    assert [each["reason"] for each in again["choices"]] == ["As in plan.yaml."] * 2 + [""]
    assert "GEMM time: prog.py:7" in again["text"]
    assert "its choices for 2 calls were kept, and only 1 call searched" in again["text"]
    assert "2 of 3 GEMM" in work.apply("plan.yaml", "--strict", *program).stderr

    looser = report(
        work,
        "tune",
        "--pass",
        "plan.yaml",
        "--budget",
        0.5,
        "--max-runs",
        5,
        *_OPTIONS,
        "--",
        *program,
    )
    assert recipes(looser) == [FAST] * 3


def test_a_pipeline_of_the_users_own_is_not_replaced(work):
    mine = work.pipeline("refine")
    said = work.refuse(
        "replay", "tune", "--pass", mine, "-o", mine, "--check", "true", "--", "true"
    )
    assert "it is an input of this command" in said
