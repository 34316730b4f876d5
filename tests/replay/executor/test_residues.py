"""`residues` on every back end, against products in extended precision and in whole numbers."""

import os
from unittest import mock

import numpy as np
import pytest

from passes.recipe import MAX_MODULI, MIN_MODULI, Recipe
from passes.refine import Refine
from replay.costs import Shapes, load_costs
from replay.executor.abi import Reason
from replay.executor.executor import Executor
from tests.replay.executor.test_recipes import TYPES, distance, normal
from tests.support import targets
from tracer.errors import GemmtraceError

AUTO = Recipe.residues()


def _multiply_within(executor, cap, *operands):
    executor.multiply(AUTO, *np.ones((3, 1, 1, 1)))  # a first call fixes the cap for all later ones
    with mock.patch.dict(os.environ, {"GEMMTRACE_MAX_SCRATCH": cap}):
        return executor.multiply(AUTO, *operands, 0.5, 3)


@pytest.fixture(
    scope="module", params=targets.params(but=["cpu-portable", "standin-mi200", "gpu-portable"])
)
def target(request):
    with targets.Target.opened(request) as target:
        yield target


@pytest.fixture(scope="module")
def cpu():
    with Executor([AUTO, *map(Recipe.residues, range(MIN_MODULI, MAX_MODULI + 1))]) as executor:
        yield executor


def product(multiplier, recipe, a, b):
    """Of two matrices, into a column-major C of NaN."""
    c = np.full((1, b.shape[1], len(a)), np.nan, a.dtype).mT
    found = multiplier.multiply(recipe, a[None], b[None], c, 1, 0)
    assert found.reason == Reason.REWRITTEN
    return found.output[0], found.guarded


def extended(x):
    return x.astype(np.result_type(x, np.longdouble))


def excess(found, a, b):
    """The largest error of any part of any output, over the native call's bound for it."""
    error = extended(found) - extended(a) @ extended(b)
    (ar, ai), (br, bi) = ((abs(x.real).astype("g"), abs(x.imag).astype("g")) for x in (a, b))
    terms = a.shape[1] * (1 + np.iscomplexobj(a))
    unit = max(terms, 8) * np.finfo(a.dtype).epsneg
    bounds = unit * (ar @ br + ai @ bi), unit * (ar @ bi + ai @ br)
    tiny = np.finfo(a.dtype).smallest_subnormal
    return max((abs(e) / (x + tiny)).max() for e, x in zip((error.real, error.imag), bounds))  # noqa: B905


@pytest.mark.parametrize("dtype", TYPES)
def test_ordinary_data_is_as_accurate_as_natively_and_never_trips_the_guard(cpu, dtype):
    for k in (9, 150, 2500):
        a, b = normal(dtype, 24, k), normal(dtype, k, 20)
        for x, y in ((a, b), (abs(a) + 0 * a, abs(b) + 0 * b), (a * (a.real > 0), b)):
            found, guarded = product(cpu, AUTO, x, y)
            exact = extended(x) @ extended(y)
            assert distance(found, exact) <= 2 * distance(x @ y, exact)
            assert excess(found, x, y) <= 1 and (guarded == 0 or k == 9)


@pytest.mark.parametrize("span", [0, 4, 6, 8, 12, 30, 250])
def test_a_wide_span_within_a_row_stays_within_dgemms_bound(target, span):
    n = 128
    x, d = 1 + np.random.default_rng(0).random(n), np.exp2(np.linspace(-span, span, n))
    turns = (np.arange(n) - np.arange(n)[:, None]) % n
    a, b = (x * d)[turns], (x / d)[turns].T
    found, guarded = product(target, AUTO, a, b)
    assert excess(found, a, b) <= 1
    assert {0: guarded == 0, 250: guarded == n * n}.get(span, True)


@pytest.mark.parametrize("dtype", TYPES)
def test_any_data_stays_within_the_native_bound(cpu, dtype):
    rng = np.random.default_rng(1)
    kept = 0
    for _ in range(150):
        m, n, k = *rng.integers(1, 5, 2), rng.choice([1, 2, 3, 8, 9, 40, 300])

        def part(*shape):
            spread = np.exp(rng.choice([0, 1, 2, 4]) * rng.standard_normal(shape))
            values = rng.standard_normal(shape) * (rng.random(shape) < rng.choice([0.3, 1, 1]))
            return values * spread * rng.choice([1, 1, 1e-2, 1e-9])

        a, b = (part(*x) + 1j * part(*x) for x in ((m, k), (k, n)))
        a, b = ((x if np.dtype(dtype).kind == "c" else x.real).astype(dtype) for x in (a, b))
        found, guarded = product(cpu, AUTO, a, b)
        assert excess(found, a, b) <= 1
        kept += not guarded
    assert 10 < kept < 140


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_whole_numbers_that_fit_the_moduli_multiply_exactly(cpu, dtype):
    rng = np.random.default_rng(2)
    for moduli in range(MIN_MODULI, MAX_MODULI + 1):
        most = int(2 ** min(3.4 * moduli - 4, 24))
        a, b = (
            (rng.integers(-most, most, x) + 1j * rng.integers(-most, most, x))
            for x in ((7, 6), (6, 5))
        )
        a, b = (x if dtype == np.complex128 else x.real for x in (a, b))
        b[:, 0] = -a[0].conj()  # the largest sum that lines of these norms can have
        found, guarded = product(cpu, Recipe.residues(moduli), a, b)
        np.testing.assert_array_equal(found, a @ b)
        assert not guarded


def test_each_modulus_gives_about_four_bits(cpu):
    a, b = normal(np.float64, 20, 200), normal(np.float64, 200, 20)
    errors = [distance(product(cpu, Recipe.residues(n), a, b)[0], a @ b) for n in range(3, 13)]
    assert 3.7 < np.log2(errors[0] / errors[-1]) / 9 < 4.1 and errors[7] < 2e-11


@pytest.mark.parametrize("recipe", [AUTO, Recipe.residues(9)], ids=lambda x: x.name)
def test_inf_nan_and_the_ends_of_the_range_come_out_as_natively(target, recipe):
    a, b = normal(np.float64, 260, 9), normal(np.float64, 9, 6)
    a[0, 1], a[1, 2], a[2, :2], b[1, 3] = np.inf, np.nan, (np.inf, -np.inf), 0
    a[3] *= 1e300
    a[4] *= 1e-310
    a[5], a[257] = 0, 0
    with np.errstate(all="ignore"):
        expected = np.einsum("ik,kj", a, b)
    found, guarded = product(target, recipe, a, b)
    np.testing.assert_allclose(found, expected, rtol=1e-7)
    assert guarded == 256 * 6


def _operands(rng, dtype, m, n, k, members):
    a, b = normal(dtype, members[0], m, k), normal(dtype, members[1], k, n)
    a *= np.exp2(rng.integers(-20, 20, (m, 1))).astype(np.float32)
    arrays = a, b, normal(dtype, max(members), m, n)
    return [x.mT.copy().mT if rng.random() < 0.5 else x for x in arrays]


@pytest.mark.parametrize("dtype", TYPES)
def test_every_back_end_gives_the_cpus_bits(target, cpu, dtype):
    if target.name == "cpu":
        pytest.skip("the others are compared with it")
    rng = np.random.default_rng(3)
    shapes = [(33, 5, 130, (2, 1)), (3, 34, 600, (1, 1))]
    if target.is_gpu:
        shapes += [(700, 530, 1100, (1, 1)), (260, 300, 70, (1, 3)), (1, 1, 1, (40, 40))]
        shapes += [(20, 12, 140_000, (1, 1)), (2600, 1100, 2200, (1, 1))]
    for index, shape in enumerate(shapes):
        a, b, c = _operands(rng, dtype, *shape)
        if index % 2 == 0:
            a[-1, -1, :-1], b[-1, -1] = 0, b[-1, -1] * 1e-9  # for the safe path
        if index == 2:
            a[0, :300, :200] = 0  # so that the first terms prove nothing
        alpha = 0.3 + 0.7j if np.iscomplexobj(a) else 0.3
        for recipe in (AUTO, Recipe.residues(5))[: 1 + (index != 6)]:
            found, expected = (x.multiply(recipe, a, b, c, alpha, 1.1) for x in (target, cpu))
            assert (found.reason, found.guarded) == (Reason.REWRITTEN, expected.guarded), shape
            np.testing.assert_array_equal(found.output, expected.output, str(shape))


def test_a_call_that_exceeds_the_cap_is_made_in_panels(target, cpu):
    if target.name == "cpu":
        pytest.skip("a CPU has no cap")
    rng = np.random.default_rng(4)
    cases = [("700K", (270, 3, 9, (3, 1)))]
    cases += [("6M", (900, 600, 100, (1, 2))), ("30M", (200, 40, 300, (9, 9)))] * target.is_gpu
    for cap, shape in cases:
        operands = [x.copy() for x in _operands(rng, np.float64, *shape)]
        cap = "3M" if target.name == "gpu-fused" and cap == "700K" else cap
        found = target.run(_multiply_within, AUTO, cap, *operands)
        assert found.reason == Reason.REWRITTEN
        np.testing.assert_array_equal(found.output, cpu.multiply(AUTO, *operands, 0.5, 3).output)


def _fail_after_writing(executor, beta):
    a = normal(np.complex128, 1, 3, 3)
    with mock.patch.dict(os.environ, STANDIN_FAULT="rejected:gt_residues_repair"):
        return executor.multiply(AUTO, a, a, a, 1, beta).reason


def test_a_call_that_has_overwritten_c_is_not_run_again(target):
    if not target.name.startswith("standin"):
        pytest.skip("only a stand-in can be made to fail")
    assert target.run(_fail_after_writing, AUTO, 0) == Reason.DEVICE_ERROR
    for beta in (1, 1j, 1e-60):
        with pytest.raises(GemmtraceError, match="after the output was written"):
            target.run(_fail_after_writing, AUTO, beta)


def test_sums_longer_than_int32_holds_stay_exact(cpu):
    a = np.full((1, 140_000), 3.0)
    assert product(cpu, AUTO, a, -a.T) == (-9 * 140_000, 0)


@pytest.mark.parametrize("recipe", [Refine().recipe, AUTO], ids=lambda x: x.name)
def test_a_complex_step_keeps_its_imaginary_part(target, recipe):
    x, v = normal(np.float32, 2, 48, 48)
    for step in (1e-2, 1e-5, 1e-8, 1e-11, 1e-15, 1e-20, 1e-32):
        z = (x + step * 1j * v).astype(np.complex64)
        found, native, exact = product(target, recipe, z, z)[0], z @ z, extended(z) @ extended(z)
        for part in (np.real, np.imag):
            assert distance(part(found), part(exact)) < 10 * distance(part(native), part(exact))


def test_exact_sums_do_not_drift_as_hoppers_fused_sums_do():
    q = np.linalg.qr(normal(np.float64, 128, 128))[0].astype(np.float32)
    start, steps = normal(np.float32, 128, 8), 1000
    exact = np.linalg.matrix_power(np.float64(q), steps) @ start
    recipes = [None, Refine().recipe, AUTO]
    errors = []
    with Executor(recipes[1:], arithmetic="hopper") as executor:
        for recipe in recipes:
            x = start[None]
            for _ in range(steps):
                x = executor.multiply(recipe, q[None], x, np.zeros_like(x)).output
            errors.append(distance(x[0], exact))
    native, fused, residues = errors
    assert residues < 3 * native and fused > 5 * native
    hopper, large = load_costs("hopper"), Shapes(8192, 8192, 8192)
    assert hopper.seconds(large, AUTO) < hopper.seconds(large, None)
