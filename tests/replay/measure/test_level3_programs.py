"""Programs whose symm, hemm, herk, syr2k, her2k, trmm and trsm are rewritten."""

import json
import re
import sys

import pytest

from tests.replay.accuracy.test_sketches import assert_agree, both_ways
from tests.support import EVERY_OPERATION, need, skip_without_gpu, standin, system_blas
from tests.support.programs import every_entry_point
from tracer.specs.entry_points import ENTRY_POINTS, Api

REFINE = f"refine: {{where: {{{EVERY_OPERATION}}}}}"
EVERY_TYPE = "dtype: [fp32, complex64, fp64, complex128]"
FULL = f"residues: {{where: {{{EVERY_OPERATION}, {EVERY_TYPE}}}}}"
ONE_PRODUCT = f"refine: {{slices: 1, where: {{{EVERY_OPERATION}, {EVERY_TYPE}}}}}"


@pytest.mark.parametrize(
    ("letter", "recipe"),
    [*((x, FULL) for x in "sdcz"), ("c", REFINE)],
    ids=lambda x: x.partition(":")[0],
)
def test_the_reference_test_suites_pass(work, letter, recipe):
    """They have every side, transpose, layout and triangle, padding, and special scalars."""
    suites = [(f"xblat3{letter}", f"{letter}blat3.in"), (f"x{letter}cblat3", f"{letter}in3")]
    script = "; ".join(f"{system_blas(x)} < {system_blas(data)}" for x, data in suites)
    work.variables["LD_LIBRARY_PATH"] = str(system_blas("libblas.so.3").parent)
    done = work.apply(work.pipeline(recipe), "sh", "-c", script)
    text = done.stdout + (work.path / f"{letter}blat3.out").read_text()
    passed = re.findall(r"PASSED THE .*COMPUTATIONAL TESTS \( *(\d+) CALLS", text)
    assert len(passed) == 3 * (9 if letter in "cz" else 6), text
    assert "FAIL" not in text
    assert f"{sum(map(int, passed)):,} of" in done.stderr
    assert re.findall(r"Not rewritten: .* calls: (\w+)", done.stderr) == ["invalid"]


PROGRAM = """
    from scipy.linalg import blas
    def spoiled(x):
        return np.where(np.tri(len(x), dtype=bool), x, np.nan)
    a, b = spoiled(normal(90, 90) / 20 + np.eye(90, dtype="f4")), normal(90, 600)
    h, z = a + 1j * np.tril(a), b + 1j * b[::-1]
    x = blas.strsm(2, a, b, lower=1)
    blas.ctrsm(1j, h, z.T, lower=1, side=1, trans_a=2, diag=1)
    blas.dtrsm(3, a.T, b[:, :50].T, side=1)
    blas.ztrsm(1, h * np.float64(1e160), z[:, :7] * np.float64(1e150), lower=1, trans_a=2)
    blas.strmm(2, a, x, lower=1, trans_a=1)
    blas.ctrmm(1j, h, z.T, lower=1, side=1, trans_a=2, diag=1)
    blas.ssymm(2, a.T, x, 3, b)
    blas.chemm(1j, h, z.T, side=1, lower=1)
    blas.cherk(2, z, 3, h, lower=1)
    blas.ssyr2k(2, x, b, trans=1)
    blas.cher2k(1 + 2j, z, x * 1j, 3, h, lower=1)
"""


def test_each_calls_errors_agree_however_they_are_measured(work):
    program, pipeline = work.script(PROGRAM), work.pipeline(ONE_PRODUCT)
    sketched, exact = both_ways(work, pipeline, *program)
    assert all(call["local"]["estimated"] for call in sketched["calls"])
    assert_agree(sketched, exact, 11)
    for ours, theirs in zip(sketched["calls"], exact["calls"], strict=True):
        assert ours["local"]["mean_rel"] == pytest.approx(theirs["local"]["mean_rel"], rel=3)

    work.trace(*program)
    offline = work.replay(pipeline, "--offline", "--quick")
    assert offline["rewritten"] == 11
    for call, live in zip(offline["calls"], exact["calls"], strict=True):
        assert 1e-5 < live["local"]["rel_fro"] < 1e-3
        assert 1e-17 < live["native"]["rel_fro"] < 1e-6
        assert call["local"]["rel_fro"] == pytest.approx(live["local"]["rel_fro"], rel=0.02)
    check_sweep(work)


def test_a_sweep_draws_operands_for_each_operation(work):
    work.trace(*work.script(PROGRAM), capture="meta")
    check_sweep(work)


def check_sweep(work):
    work.run("replay", "sweep", "--recipe", "fp16", "--json", "sweep.json")
    sites = json.loads((work.path / "sweep.json").read_text())["sites"]
    assert len(sites) == 9
    for site in sites:
        errors = {row["recipe"]: row["rel_fro"] for row in site["recipes"]}
        assert errors["native"] < 1e-6 < 1e-5 < errors["demote(fp16)"] < 1e-3


def test_tune_chooses_them_and_its_plan_names_their_operations(work):
    program = work.script("""
        from scipy.linalg import blas
        a, b = normal(2, 640, 640)
        np.save("out.npy", blas.ssymm(1, a, b))
        blas.strsm(1, a[:64, :64] + 20 * np.eye(64, dtype="f4"), b[:64])  # too small to gain
    """)
    options = "--observe", "out.npy", "--budget", "1e-5", "--recipes", "refine", "--target", "h200"
    done = work.run("replay", "tune", *options, "-o", "plan.yaml", "--", *program)
    assert "tf32" not in done.stderr  # which would rewrite nothing here
    assert "operation: symm" in (work.path / "plan.yaml").read_text()
    assert "1 of 2 GEMM calls rewritten" in work.apply("plan.yaml", *program).stderr


ON_ROCM = [f"rocblas_s{name}" for name in ("syr2k_batched", "symm", "trmm", "trsm_batched")]


def checking_program(library, *symbols):
    return sys.executable, every_entry_point.__file__, library, *symbols


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"GEMMTRACE_MAX_SCRATCH": "100"}, "4 calls: no memory"),
        ({"STANDIN_FP16_GEMMS": "3"}, "3 calls: rewritten only in part"),
        ({"STANDIN_TRSM_STATUS": "7"}, "4 of 4 GEMM calls rewritten"),  # done, but slowly
    ],
)
def test_a_refusal_leaves_the_result_right_and_the_scalars_on_the_device(
    work, host, variables, said
):
    """The program checks its results. trsm and trmm start on a diagonal block, in place.

    The stand-in faults if a scalar is not where the handle's mode says.
    """
    work.variables = standin.environment(host) | variables
    command = checking_program("ROCM", *ON_ROCM, "--device-scalars")
    assert said in work.apply(work.pipeline(REFINE), *command).stderr


def test_a_gpus_sketches_find_no_error_in_exact_results(work, host):
    work.variables = standin.environment(host)
    names = [f"{letter}trsm{form}" for letter in "sz" for form in ("_batched", "_strided_batched")]
    symbols = (f"rocblas_{x}" for x in (*names, "ctrmm_batched", "chemm_batched", "cher2k_batched"))
    program = checking_program("ROCM", *symbols)
    (sketched,) = both_ways(work, work.pipeline(ONE_PRODUCT), *program, exact=False)
    assert [(x["local"]["estimated"], x["local"]["rel_fro"]) for x in sketched["calls"]] == [
        (True, 0)
    ] * 7


def test_a_solve_counts_no_more_failures_of_the_guard_than_it_has_outputs(work):
    program = work.script("""
        from scipy.linalg.blas import strsm
        a, b = normal(64, 64) + 20 * np.eye(64, dtype="f"), normal(64, 10)
        strsm(1, a, b), strsm(1, a, b * np.nan)
    """)
    assert "640 of 1,280 output entries" in work.apply(work.pipeline(REFINE), *program).stderr


def test_a_solve_that_fails_half_way_is_not_run_again(work, host):
    """The program gets the vendor's internal error, and not the 5 of a second, native solve."""
    work.variables = standin.environment(host) | {"STANDIN_TRSM_STATUS": "5"}
    done = work.apply(work.pipeline(REFINE), *checking_program("ROCM", "rocblas_strsm"), status=1)
    assert "AssertionError: ('rocblas_strsm', 6)" in done.stderr


@pytest.mark.gpu
def test_cublas_with_scalars_on_the_device(work):
    skip_without_gpu()
    lowered = [x for x in ENTRY_POINTS if x.api is Api.CUBLAS and x.opt_in and x.bits == 32]
    command = checking_program("CUDA", *(x.symbol for x in lowered), "--device-scalars")
    done = work.apply(work.pipeline(FULL), *command)
    assert f"{len(lowered)} of {len(lowered)} GEMM calls rewritten" in done.stderr


@pytest.mark.gpu
def test_a_captured_graph_runs_the_steps_on_its_later_inputs(work):
    skip_without_gpu()
    need("torch")
    program = work.script("""
        import ctypes, torch
        n, lower, left, plain, stored = 1100, 0, 0, 0, 0
        a, b, *outputs = torch.zeros(7, n, n, device="cuda")  # cuBLAS sees their transposes
        path = next(x for x in open("/proc/self/maps") if "libcublas.so" in x).split()[-1]
        ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        one, zero = (ctypes.byref(ctypes.c_float(x)) for x in (1, 0))
        def call(name, *arguments):
            given = [torch.cuda.current_blas_handle(), *arguments]
            given[0] = ctypes.c_void_p(given[0])
            given = [y for x in given for y in (
                (ctypes.c_void_p(x.data_ptr()), n) if torch.is_tensor(x) else (x,))]
            assert ctypes.CDLL(None)[f"cublasS{name}_v2"](*given) == 0
        def step():
            call("symm", left, lower, n, n, one, a, b, zero, outputs[0])
            call("syr2k", lower, plain, n, n, one, a, b, zero, outputs[1])
            call("trmm", left, lower, plain, stored, n, n, one, a, b, outputs[2])
            x, y = (each.copy_(b) for each in outputs[3:])
            call("trmm", left, lower, plain, stored, n, n, one, a, x, x)
            call("trsm", left, lower, plain, stored, n, n, one, a, y)
        step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
        a.normal_(0, 0.5 / n**0.5).diagonal().fill_(1), b.normal_()
        graph.replay()
        a, b = (x.T.cpu().numpy().astype(float) for x in (a, b))
        t, p = np.tril(a), a @ b.T
        exact = (t + np.tril(a, -1).T) @ b, np.tril(p + p.T), t @ b, t @ b, np.linalg.solve(t, b)
        for x, y in zip(outputs, exact):
            print(np.linalg.norm(x.T.cpu().numpy() - y) / np.linalg.norm(y))
    """)
    one_product = f"refine: {{slices: 1, where: {{{EVERY_OPERATION}}}}}"
    done = work.apply(work.pipeline(one_product), *program)
    assert "10 of " in done.stderr
    assert [1e-5 < float(x) < 1e-3 for x in done.stdout.split()] == [True] * 5


@pytest.mark.gpu
def test_pytorchs_solves_under_the_stock_pipeline(work):
    skip_without_gpu()
    need("torch")
    program = work.script("""
        import torch
        for shape in (6144, 6144), (12, 300, 300), (40, 24, 24):
            a, b = torch.randn(2, *shape, device="cuda")
            a = a.triu() / shape[-1] ** 0.5 / 2 + torch.eye(shape[-1], device="cuda")
            for left in True, False:
                x = torch.linalg.solve_triangular(a, b, upper=True, left=left).double()
                rest = (a.double() @ x if left else x @ a.double()) - b
                print(float(rest.norm() / b.norm()))
    """)
    for pipeline, count in ("fast.yaml", 4), (work.pipeline(REFINE), 6):
        done = work.apply(pipeline, *program)
        assert f"{count} of 12 GEMM calls rewritten" in done.stderr
        assert max(map(float, done.stdout.split())) < 1e-6


@pytest.mark.gpu
def test_the_sketches_of_pytorchs_solves(work):
    skip_without_gpu()
    need("torch")
    program = work.script("""
        import torch
        torch.manual_seed(0)
        for dtype, shape in (torch.float32, (700, 700)), (torch.complex128, (10, 90, 90)):
            a, b = torch.randn(2, *shape, dtype=dtype, device="cuda")
            a = a / shape[-1] ** 0.5 / 2 + torch.eye(shape[-1], device="cuda")
            for left in True, False:
                torch.linalg.solve_triangular(a, b, upper=left, left=left)
    """)
    assert_agree(*both_ways(work, work.pipeline(ONE_PRODUCT), *program), 4)
