"""`tune` and `blame` on fp64 and complex128 calls, and on data that trips the guard."""

import h5py
import numpy as np
import pytest

from passes.pipeline import load_plan
from replay.tuning.main import _default_timeout
from tests.replay.tuning.test_tuning import recipes, report
from tests.support import ROOT, need, skip_without_gpu, standin, system_blas
from tracer.trace.reader import Trace

COARSE, FINE = "residues(6)", "residues(13)"
_FACTORS = f"recipe,factor\n{COARSE},0.3\n{FINE},0.7\n"
# Entries that a point group forbids are rounding noise, and not exact zeros.
_SYMMETRY = """
    irrep = rng.integers(0, 4, 64)
    mask = np.where(irrep[:, None] == irrep, 1, 1e-16)
    a, b = (rng.standard_normal((2, 64, 64)) * mask).astype(sys.argv[1])
    np.save("out.npy", a @ b)
"""


def tune(work, *arguments):
    return report(work, "tune", "-o", "plan.yaml", *arguments)


def enlarged(work, *program):
    """A trace of the program, as if its matrices were 128 times as large in each dimension."""
    work.run("tracer", "run", "--capture", "meta", "-o", "large.h5", "--", *program)
    with h5py.File(work.path / "large.h5", "r+") as file:
        for name in "mnk":
            file["calls"][name] = 128 * file["calls"].pop(name)[...].astype(int)
    return "--price-on", "large.h5"


def test_a_solver_gets_a_coarse_recipe_at_first_and_a_fine_one_for_its_last_residuals(work):
    blas = system_blas("libblas.so.3")
    source = (ROOT / "examples/solve.c").read_text()
    program = work.compile(source, blas, f"-Wl,-rpath,{blas.parent}", "-lm")
    energy, iterations = r"stdout:energy (\S+)", r"stdout:iterations (\d+)"
    rules = "--require", energy, "abs=1e-10", "--require", iterations, "max=native"
    work.write("costs.csv", _FACTORS)
    tuned = tune(work, "--costs", "costs.csv", *rules, "--", program)
    assert (tuned["verdict"], tuned["tf32"]) == ("met", None)
    assert recipes(tuned) == [COARSE, FINE, COARSE]
    assert "occurrence" in tuned["choices"][0]["where"]
    native, planned = (
        dict(zip(words[::2], map(float, words[1::2]), strict=True))
        for words in (
            x.stdout.split() for x in (work.run(program), work.apply("plan.yaml", program))
        )
    )
    assert planned["iterations"] == native["iterations"]
    assert planned["energy"] == pytest.approx(native["energy"], abs=1e-10, rel=0)


def test_the_default_timeout_allows_for_the_slow_floor_of_fp64_calls(work):
    program = work.script("a = np.ones((32, 32), sys.argv[1]); a @ (a + 1)")
    seconds = {}
    for dtype in ("float32", "float64"):
        with Trace(work.path / enlarged(work, *program, dtype)[1]) as trace:
            seconds[dtype] = _default_timeout(trace, "ieee")
    assert 137 < seconds["float32"] < seconds["float64"] / 5  # of 137 Gflop


def test_each_precision_has_its_own_recipes_and_rules_name_the_type_and_the_operation(work):
    program = work.script(f"""
        from ctypes import CDLL, RTLD_GLOBAL, byref, c_double, c_int
        a = rng.standard_normal((64, 64))
        single, double = (x @ x[::-1].copy() for x in (np.float32(a), a))
        z, herk = a + 1j * a.T, np.zeros((64, 64), complex)
        n, one = byref(c_int(64)), byref(c_double(1))
        CDLL("{system_blas("libblas.so.3")}", RTLD_GLOBAL)
        CDLL(None).zherk_(b"U", b"N", n, n, one, z.ctypes, n, one, herk.ctypes, n)
        np.savez("out.npz", single=single, double=double, herk=herk)
    """)
    limits = {"single": 1e-2, "double": 1e-10, "herk": 3e-8}
    rules = [
        x for key, rel in limits.items() for x in ("--require", f"out.npz:{key}", f"rel={rel}")
    ]
    tuned = tune(work, *enlarged(work, *program), *rules, "--", *program)
    single, double, herk = recipes(tuned)
    assert single in ("refine(0,0,0)", "demote(fp16)")
    assert double in ("residues(10)", "residues(11)") and herk in ("residues(8)", "residues(9)")
    assert "k is up to 128 times this run's" in tuned["text"]
    with Trace(work.path / "large.h5") as trace:
        assert "native" not in load_plan(str(work.path / "plan.yaml")).describe_counts(trace)
    work.run(*program)
    native = dict(np.load(work.path / "out.npz"))
    work.apply("plan.yaml", *program)
    for key, planned in np.load(work.path / "out.npz").items():
        error = np.linalg.norm(planned - native[key]) / np.linalg.norm(native[key])
        assert limits[key] / 1000 < error < limits[key]


def test_where_the_fp64_units_win_the_answer_is_native_and_it_says_so(work):
    program = work.script("""
        a, b = rng.standard_normal((2, 64, 64))
        np.save("out.npy", a @ b)
    """)
    arguments = *enlarged(work, *program), "--budget", 1e-15, "--observe", "out.npy", "--", *program
    tuned = tune(work, "--target", "mi300x", *arguments)
    assert not tuned["beats_native"] and "passes: []" in tuned["plan"]
    assert "At full fp64 accuracy the answer is native" in tuned["text"]
    tuned = tune(work, "--target", "mi355x", *arguments)
    assert recipes(tuned) == ["residues"] and "answer is native" not in tuned["text"]
    assert tuned["runs"] <= 7


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_symmetry_trips_the_guard_and_the_times_apply_and_tune_all_know_it(work, dtype):
    program = *work.script(_SYMMETRY), dtype
    rule = "--require", "out.npy", "abs=3e-5"
    arguments = *enlarged(work, *program), *rule, "--", *program
    pipeline = work.pipeline("refine: {where: {dtype: [fp32, fp64]}}")
    replayed = work.replay(pipeline, "--quick", *arguments)
    assert replayed["time"]["plan_seconds"] > replayed["time"]["native_seconds"]
    assert "for the guard's safe path" in replayed["text"]
    assert "can make these calls slower than native" in work.apply(pipeline, *program).stderr

    # With so few runs the search does not start again, and must correct its times as it goes.
    named = ("--recipes", "refine", "--max-runs", 5) * (dtype == "float64")
    tuned = tune(work, *named, *arguments)
    assert "The guard trips on this program's data" in tuned["text"]
    assert tuned["trials"][0]["seconds"] == pytest.approx(replayed["time"]["plan_seconds"])
    if named:
        assert not tuned["beats_native"]
    else:
        assert recipes(tuned) == ["refine(1,1,0, guard=false)"]
        assert "runs without the guard" in tuned["text"]
        assert tuned["time"]["gemm_speedup"] > 2


def test_blame_ranks_double_precision_sites_far_below_fp32s_rounding(work):
    program = work.script("""
        a, b = rng.standard_normal((2, 32, 32))
        faint = (a + 1j * b) @ (b + 1j * a)
        strong = a @ b
        np.save("out.npy", strong + 0.05 * faint.real)
    """)
    pipeline = work.pipeline("residues: {moduli: 11, where: {dtype: [fp64, complex128]}}")
    blamed = report(work, "blame", "--pass", pipeline, "--observe", "out.npy", "--", *program)
    strong, faint = blamed["sites"]
    assert (strong["source"], faint["source"]) == ("prog.py:6", "prog.py:5")
    assert 10 * blamed["floor"]["rel_fro"] < faint["error"] < strong["error"] < 1e-11


def test_on_a_gpu_both_precisions_are_timed(work, host):
    work.variables |= standin.environment(host)
    client = standin.build_client("sized", work.path, host)
    arguments = "--budget", 1e-2, "--observe", "stdout", "--recipes", "residues(4)"
    tuned = tune(work, *arguments, "--", client, 16, "fp64")
    single, double = tuned["choices"]
    assert tuned["time"]["measured"] and "no time for" not in tuned["text"]
    assert ("fp64" in double["where"], "dtype" in single["where"]) == (True, False)
    assert double["native_seconds"] > 0


@pytest.mark.gpu
def test_fp64_is_tuned_by_measured_times_and_the_guard_is_seen_on_a_gpu(work):
    skip_without_gpu()
    need("torch")
    program = work.script("""
        import torch, gemmtrace
        torch.manual_seed(0)
        a, b = torch.randn(2, 6144, 6144, dtype=torch.float64, device="cuda")
        report = gemmtrace.tune(None, 1e-9, command=lambda: (a @ b)[:64].cpu())
        print(report)
        assert report.verdict == "met" and report.to_json()["time"]["gemm_speedup"] > 1.1
        assert report.to_json()["choices"][0]["recipe"] in ("residues(9)", "residues(10)")

        irrep = torch.randint(4, (6144,), device="cuda")
        a, b = (x.float() * torch.where(irrep[:, None] == irrep, 1, 1e-16) for x in (a, b))
        report = gemmtrace.tune(None, 1e-5, command=lambda: (a @ b).sum(0).cpu())
        print(report)
        assert report.to_json()["choices"][0]["recipe"] == "refine(1,1,0, guard=false)"
    """)
    print(work.run(*program).stdout)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fast64_is_not_called_stale_on_a_program_of_one_precision(work, dtype):
    said = work.apply("fast64.yaml", *work.script(_SYMMETRY), dtype).stderr
    assert "0 of 1 GEMM call" in said and "matched nothing" not in said
