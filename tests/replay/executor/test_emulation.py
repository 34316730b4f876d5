"""The emulated matrix units, against recorded hardware, mmasim, exact fractions and a live GPU."""

import functools
import os
import pickle
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from passes.names import parse_recipe
from replay.executor.abi import Reason
from replay.executor.emulation import emulation_lines, marked
from replay.executor.executor import Executor
from replay.gpus.devices import devices
from tests.support import ROOT, oracle, recorded, skip_without_gpu
from tests.support.recorded import mmasim_models, paths
from tracer.specs.abi import Backend

UNITS = ("hopper", "mi100", "mi200", "mi300", "mi355x")
FORMATS = ("fp16", "bf16", "tf32")
REFINE = "refine(1,1,0)"

load = functools.cache(recorded.load)


@functools.cache
def executor(where, recipe, fused=True):
    """`where` is an arithmetic, or `gpu`. AMD's fused kernel takes every shape."""
    kernel = "auto" if fused else "library"
    recipes = [parse_recipe(recipe)]
    if where != "gpu":
        with mock.patch.dict(os.environ, GEMMTRACE_TRIAL="check"):
            return Executor(recipes, Backend.CPU, kernel, where)
    skip_without_gpu()
    if "hopper" not in devices(Backend.CUDA)[0].gpu.names:
        pytest.skip("needs a Hopper GPU")
    return Executor(recipes, Backend.CUDA, kernel)


def product(where, recipe, a, b, fused=True, order="C"):
    a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
    c = np.zeros((len(a), b.shape[1]), np.float32, order)
    return executor(where, recipe, fused).multiply(parse_recipe(recipe), a[None], b[None], c[None])


def multiply(*arguments, **options):
    found = product(*arguments, **options)
    assert found.reason == Reason.REWRITTEN
    return found.output[0]


def assert_same_bits(ours, theirs):
    """A NaN's own bits mean nothing, and the epilogue may change the sign of a zero."""
    np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("case", ["normal", "positive", "wide", "small"])
def test_hopper_equals_the_recorded_matrix_unit(format, case):
    a, b, d = (load("hopper_mma.npz")[f"{format}_{case}_{name}"] for name in "abd")
    for order in "CF":
        assert_same_bits(multiply("hopper", f"demote({format})", a, b, order=order), d)


@pytest.mark.parametrize(("unit", "format"), mmasim_models.INSTRUCTIONS)
def test_each_model_equals_mmasim(unit, format):
    products = load("mmasim.npz")[f"{unit}_{format}"]
    for family, d in zip(mmasim_models.FAMILIES, products, strict=True):
        a, b = mmasim_models.operands(format, family)
        assert_same_bits(multiply(unit, f"demote({format})", a, b), d)


def test_mi100_rounds_the_exact_sum_once():
    def nearest(x):
        if not x:
            return x
        place = Fraction(2) ** (np.frexp(float(x))[1].item() - 24)
        return round(x / place) * place

    a, b = mmasim_models.operands("bf16", "ties", lines=20, k=12, seed=1)
    expected = np.zeros((20, 20), object)
    exact_a, exact_b = (np.vectorize(Fraction)(np.float64(x)) for x in (a, b))
    for first in range(0, 12, 2):
        group = slice(first, first + 2)
        expected = np.vectorize(nearest)(expected + exact_a[:, group] @ exact_b[group])
    assert_same_bits(multiply("mi100", "demote(bf16)", a, b), expected.astype(np.float32))
    # 2^24 + 1 is a tie, and what breaks it is too small for a double to hold beside it.
    rows = [[2**12, 1, sign * 2**-24] for sign in (-1, 0, 1)]
    found = multiply("mi100", "demote(fp16)", rows, [[2**12], [1], [2**-24]])
    assert found.ravel().tolist() == [2**24, 2**24, 2**24 + 2]


@pytest.mark.parametrize("unit", UNITS)
def test_any_shape_and_orientation_gives_each_output_the_bits_of_its_own_lines(unit):
    rng = np.random.default_rng(0)
    a, b = oracle.operands("normal", 130, 131, 70)
    whole = multiply(unit, REFINE, a, b)
    assert oracle.errors(whole, a, b)[1] < 2**-21
    for _ in range(12):
        rows, columns = (rng.permutation(130)[: rng.choice([1, 31, 33, 65])] for _ in "mn")
        left, right = (
            np.asarray(x, order=rng.choice(["C", "F"])) for x in (a[rows], b[:, columns])
        )
        assert_same_bits(multiply(unit, REFINE, left, right), whole[rows][:, columns])


@pytest.mark.parametrize("unit", UNITS)
def test_the_guard_and_the_flush_are_those_of_that_gpu(unit):
    for family in oracle.FAMILIES:
        a, b = oracle.operands(family, 20, 33, 300)
        assert oracle.errors(multiply(unit, REFINE, a, b), a, b)[1] < 2**-19, family
    tiny, ones = np.full((1, 64), 2**-15), np.ones((64, 1))
    assert multiply(unit, REFINE, tiny, ones) == 2**-9
    assert multiply(unit, "demote(fp16)", tiny, ones) == (0 if unit == "mi200" else 2**-9)
    assert multiply(unit, REFINE, [[0.0625152587890625]], [[1]]) == 0.0625152587890625
    assert multiply(unit, REFINE, [[np.inf]], [[1]]) == np.inf
    a, b = oracle.operands("normal", 16, 16, 1024)
    unscaled = oracle.errors(multiply(unit, "refine(1,1,0, scaling=none)", a, b), a, b)[0]
    assert (unscaled > 1e-5) == (unit == "mi200")


@pytest.mark.parametrize("unit", ["mi100", "mi200", "mi350"])
def test_a_format_that_the_gpu_lacks_stays_native(unit):
    found = product(unit, "demote(tf32)", [[1 + 2**-20]], [[1]])
    assert (found.reason, found.output.item()) == (Reason.NO_FORMAT, 1 + 2**-20)


@pytest.mark.parametrize("unit", ["mi100", "mi200", "mi300"])
def test_amds_leading_product_is_cut_into_chunks(unit):
    a, b = (np.float32(np.float16(x)) for x in oracle.operands("positive", 8, 8, 4200))
    parts = [
        multiply(unit, "demote(fp16)", a[:, i : i + 2048], b[i : i + 2048]) for i in (0, 2048, 4096)
    ]
    assert_same_bits(multiply(unit, "refine(0,0,0, scaling=none)", a, b, fused=False), sum(parts))


@pytest.mark.parametrize("unit", UNITS[1:])
@pytest.mark.parametrize("family", ["normal", "positive"])
def test_amds_fused_kernel_is_as_accurate_at_large_k_as_an_sgemm_that_splits_k(unit, family):
    a, b = oracle.operands(family, 32, 32, 16384)
    sgemm = sum(a[:, i : i + 512] @ b[i : i + 512] for i in range(0, 16384, 512))
    fused, library = (
        oracle.errors(multiply(unit, REFINE, a, b, x), a, b)[0] for x in (True, False)
    )
    assert fused < min(oracle.errors(sgemm, a, b)[0], library)


def test_amds_path_is_the_one_that_a_trial_could_choose(monkeypatch):
    def is_fused(setting, m, k):
        monkeypatch.setenv("GEMMTRACE_AMD_FUSED", setting)
        recipe, (a, b) = parse_recipe(REFINE), oracle.operands("normal", m, 128, k)
        c = np.zeros((1, m, 128), np.float32)
        found = Executor([recipe], arithmetic="mi300").multiply(recipe, a[None], b[None], c)
        is_fused, is_library = (
            np.array_equal(found.output[0], multiply("mi300", REFINE, a, b, fused))
            for fused in (True, False)
        )
        assert is_fused != is_library
        return is_fused

    assert [is_fused(x, 64, 513) for x in ("never", "always", "auto")] == [False, True, True]


def test_a_report_says_what_an_emulation_of_amd_presumes():
    (own,), (borrowed,), (hopper,) = map(emulation_lines, ("mi300a", "mi355x", "hopper"))
    assert "presumed to win its trial" in own and "presumed" not in hopper
    assert "no model of AMD MI355X" in borrowed and "no model" not in own
    assert marked("x", "mi355x") == "x; mi355x emulated with the rounding of AMD MI300"


_DIGEST = """
    import hashlib, pickle
    from tests.support import oracle
    from tests.replay.executor import test_emulation as t
    digest = hashlib.sha256()
    for case in pickle.load(open("cases.pickle", "rb")):
        d = t.multiply(*case)
        digest.update(np.where(np.isnan(d), 1, d).tobytes())
    for family, size in (("normal", 170), ("opposed scales", 20)):
        a, b = oracle.operands(family, size, size, size)
        digest.update(t.multiply("hopper", t.REFINE, a, b).tobytes())
    print(digest.hexdigest())
"""


def test_the_bits_depend_on_neither_threads_nor_instructions(work):
    cases = [
        (unit, f"demote({format})", *mmasim_models.operands(format, family))
        for unit, format in mmasim_models.INSTRUCTIONS
        for family in mmasim_models.FAMILIES
    ]
    (work.path / "cases.pickle").write_bytes(pickle.dumps(cases))
    digests = set()
    for threads, instructions in [("1", "portable"), ("2", "avx2"), ("5", "")]:
        work.variables |= {
            "GEMMTRACE_THREADS": threads,
            "GEMMTRACE_INSTRUCTIONS": instructions,
            "PYTHONPATH": str(ROOT),
        }
        digests.add(work.run(*work.script(_DIGEST)).stdout)
    assert len(digests) == 1


def error_of(case, output):
    a, b, c = (np.float64(x) for x in case.operands(len(output)))
    exact = np.float32(case.alpha) * a @ b + np.float32(case.beta) * c
    return np.linalg.norm(output - exact) / np.linalg.norm(exact)


def emulate(case, lines, arithmetic="hopper"):
    return case.multiply(executor(arithmetic, case.recipe, case.fused), lines).output[0]


@pytest.mark.parametrize("name", paths.CASES)
def test_hopper_gives_the_bits_that_each_path_gave_on_an_h200(name):
    assert_same_bits(emulate(paths.CASES[name], paths.CORNER), load("hopper_paths.npz")[name])


def test_ieee_is_far_from_the_gpus_error_on_a_long_plain_sum():
    case, hardware = paths.CASES["textbook"], load("hopper_paths.npz")["textbook"]
    assert error_of(case, hardware) > 10 * error_of(case, emulate(case, paths.CORNER, "ieee"))


@pytest.fixture(scope="module")
def corners():
    """What the GPU gave, which is written to the folder that GEMMTRACE_RECORD names."""
    found = {}
    yield found
    if found and (folder := os.environ.get("GEMMTRACE_RECORD")):
        np.savez_compressed(Path(folder, "hopper_paths.npz"), **found)


@pytest.mark.gpu
@pytest.mark.parametrize("name", paths.CASES)
def test_hopper_is_what_the_gpu_does(corners, name):
    case = paths.CASES[name]
    found = case.multiply(executor("gpu", case.recipe, case.fused), case.size)
    assert (found.reason, found.guarded) == (Reason.REWRITTEN, 0)
    corners[name] = found.output[0, : paths.CORNER, : paths.CORNER]
    ours, theirs = emulate(case, case.compared), found.output[0, : case.compared, : case.compared]
    assert error_of(case, ours) == pytest.approx(error_of(case, theirs), rel=0.2)
    if case.exact:
        assert_same_bits(ours, theirs)


@pytest.mark.gpu
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_the_fused_kernel_is_emulated_at_any_shape(family):
    for shape in [(1, 1, 1), (70, 45, 3), (130, 67, 200), (24, 20, 4500), (520, 700, 1030)]:
        a, b = oracle.operands(family, *shape)
        ours, theirs = (product(where, REFINE, a, b) for where in ("hopper", "gpu"))
        assert ours.guarded == theirs.guarded
        # The safe path sums a few outputs of a tile in another order.
        assert np.count_nonzero(ours.output != theirs.output) <= theirs.guarded, shape


@pytest.mark.gpu
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("family", mmasim_models.FAMILIES)
def test_the_gpu_agrees_at_the_ends_of_the_range(format, family):
    # For a small TF32 product cuBLAS takes another kernel.
    a, b = mmasim_models.operands(format, family, lines=2048, k=64)
    recipe = f"refine(0,0,0, format={format}, scaling=none)"
    ours = multiply("hopper", recipe, a[:256], b[:, :256], fused=False)
    assert_same_bits(ours, multiply("gpu", recipe, a, b, fused=False)[:256, :256])
