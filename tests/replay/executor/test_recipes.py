"""bf16, TF32, int8, complex and fp64 on every back end, against the NumPy statement of each."""

import numpy as np
import pytest

from passes.names import parse_recipe
from passes.recipe import FLOOR
from replay.accuracy import precise
from replay.executor.abi import Reason
from replay.executor.executor import Executor
from tests.support import oracle, targets
from tracer.errors import GemmtraceError

THREE = [(0, 0), (0, 1), (1, 0)]


def triangle(count):
    return [(i, j) for i in range(count) for j in range(count - i)]


# Each recipe as the oracle takes it: pairs, format, quantized operands, and whether it is scaled.
STATED = {
    "refine": (THREE, "fp16", "", True),
    "bf16x3": (THREE, "bf16", "", True),
    "refine(slices=3, format=bf16)": (triangle(3), "bf16", "", True),
    "refine(0,1,0, format=tf32)": ([(0, 0), (1, 0)], "tf32", "", True),
    "demote(bf16)": ([(0, 0)], "bf16", "", False),
    "int8": ([(0, 0)], "", "ab", True),
    "quantize(1,1,0)": (THREE, "", "ab", True),
    "quantize(2,0,0)": ([(0, 0), (0, 1), (0, 2)], "", "ab", True),
    "quantize(weights=a)": ([(0, 0)], "fp16", "a", True),
    "quantize(weights=b)": ([(0, 0)], "fp16", "b", True),
    "quantize(1,1,0, weights=b)": (THREE, "fp16", "b", True),
}
TYPES = (np.float32, np.complex64, np.float64, np.complex128)


def _vendor_tf32(executor, a, b):
    with executor.vendor_tf32():
        return executor.multiply(None, a[None], b[None], np.zeros_like(a @ b)[None]).output[0]


class Target(targets.Target):
    def lacks(self, recipe):
        return "tf32" in recipe and self.name == "standin-mi200"

    def product(self, recipe, a, b, c=None, alpha=1.0, beta=0.0, row_major=False):
        a, b = (x if x.ndim == 3 else x[None] for x in (a, b))
        if c is None:
            members, m, n = max(len(a), len(b)), a.shape[1], b.shape[2]
            c = np.full((members, m, n) if row_major else (members, n, m), np.nan, a.dtype)
            c = c if row_major else c.mT
        parsed = FLOOR if recipe == "floor" else parse_recipe(recipe)
        found = self.multiply(parsed, a, b, c, alpha, beta)
        expected = Reason.NO_FORMAT if self.lacks(recipe) else Reason.REWRITTEN
        assert found.reason == (Reason.KEPT if recipe == "native" else expected)
        return found

    def __call__(self, recipe, a, b, **options):
        return self.product(recipe, a, b, **options).output[0]


@pytest.fixture(
    scope="module", params=targets.params(but=["cpu-portable", "gpu-library", "gpu-portable"])
)
def target(request):
    with Target.opened(request) as target:
        yield target


def normal(dtype, *shape, seed=0):
    rng = np.random.default_rng([seed, *shape])
    values = rng.standard_normal(shape)
    return (
        values + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else values
    ).astype(dtype)


def distance(result, reference):
    return float(np.linalg.norm(result - reference) / np.linalg.norm(reference))


@pytest.mark.parametrize("recipe", STATED)
def test_each_recipe_is_the_oracles_sum(target, recipe):
    for dtype in TYPES:
        m, n, k = (301, 523, 400) if target.is_gpu else (35, 18, 43)
        a = normal(dtype, m, k) * np.geomspace(1e-3, 1e3, m, dtype=np.float32)[:, None]
        b = normal(dtype, k, n) * np.geomspace(1e2, 1e-2, n, dtype=np.float32)
        expected = a @ b if target.lacks(recipe) else oracle.by_pairs(a, b, *STATED[recipe])
        is_exact = STATED[recipe][2] == "ab" and dtype in TYPES[2:]
        # The layout decides which complex factor is negated, and digits are lopsided.
        for row_major in (False, True)[: 1 + np.isrealobj(a)]:
            result = target(recipe, a, b, row_major=row_major)
            assert result.dtype == dtype
            assert distance(result, expected) < (
                1e-15 if is_exact else 2e-6 if target.is_gpu else 3e-7
            ), dtype


@pytest.mark.parametrize("format", ["bf16", "tf32"])
def test_demote_rounds_to_nearest_over_all_of_fp32s_range(target, format):
    dropped = 16 if format == "bf16" else 13
    bits = np.random.default_rng(0).integers(0x00800000, 0x7F000000, 500, np.uint32)
    ties = bits >> dropped << dropped | 1 << dropped - 1
    values = np.concatenate([bits, ties, ties - 1, ties + 1]).view(np.float32)
    values = np.concatenate([values, -values[:100], np.float32([0, np.inf, np.nan])])
    recipe = f"demote({format})"
    result = target(recipe, values[:, None], np.ones((1, 1), np.float32))[:, 0]
    if target.lacks(recipe):
        np.testing.assert_array_equal(result, values)
    elif format == "tf32" and target.name == "gpu-fused":  # the library casts, if it sees fit
        np.testing.assert_allclose(result, values, rtol=2**-11)
        a, b = oracle.operands("normal", 512, 512, 512)
        assert (
            distance(target(recipe, a, b), oracle.by_pairs(a, b, [(0, 0)], format, "", False))
            < 3e-5
        )
    else:
        np.testing.assert_array_equal(result, np.float32(oracle.ROUND[format](values)))


def test_the_vendors_tf32_is_on_only_while_it_is_asked_for(target):
    a, b = oracle.operands("normal", *[512 if target.is_gpu else 20] * 3)
    if target.lacks("tf32"):
        with pytest.raises(GemmtraceError, match="lacks the recipe's format"):
            target.run(_vendor_tf32, None, a, b)
    elif target.name != "cpu":
        assert 1e-4 < oracle.errors(target.run(_vendor_tf32, None, a, b), a, b)[0] < 1e-3
    assert oracle.errors(target("native", a, b), a, b)[0] < 1e-6


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_six_bf16_products_are_as_accurate_as_native(target, family):
    a, b = oracle.operands(family, 33, 20, 150)
    found, native = (
        oracle.errors(target(x, a, b), a, b) for x in ("refine(slices=3, format=bf16)", "native")
    )
    assert found[1] <= max(4 * native[1], 2**-20)


def test_weights_are_the_factor_that_frameworks_put_them_in(target):
    x, w = normal(np.float32, 5, 40), normal(np.float32, 40, 30)
    dequantized = oracle.integer_slices(w, 1, 0)[0]
    for rows in (x, x[:1]):
        expected = rows.astype(np.float16) @ dequantized
        assert distance(target("quantize(weights=auto)", w.T, rows.T).T, expected) < 3e-7
    expected = x.astype(np.float16) @ dequantized
    assert distance(target("quantize(weights=auto)", x, w, row_major=True), expected) < 3e-7


def test_integer_sums_do_not_overflow(target):
    k = 140_000  # of 127·127, past 2^31
    assert target("int8", np.ones((1, k), np.float32), -np.ones((k, 1), np.float32))[0, 0] == -k
    lowest = np.full((1, k // 3), 126.5 - 2.0**-9)  # its digits are 127, -128 and -128
    assert target("quantize(slices=5)", lowest, lowest.T)[0, 0] == k // 3 * lowest[0, 0] ** 2


@pytest.mark.parametrize("name", ["quantize(slices={})", "refine(slices={}, format=bf16)"])
def test_each_slice_of_an_fp64_call_buys_eight_bits(target, name):
    k = 1100  # more than an fp32 sum holds exactly
    a, b = 1 + normal(np.float64, 3, k), 1 + normal(np.float64, k, 2)
    exact = oracle.exact_product(a, b)
    for count in range(4, 10):
        error = distance(target(name.format(count), a, b), exact)
        assert error <= max(2.0 ** (4 - 8 * count), 2**-53), count


def test_the_floor_is_rounded_once(target):
    for dtype in TYPES[1:]:
        a, b = normal(dtype, 9, 70), normal(dtype, 70, 5)
        exact = precise.product(np.complex128(a), np.complex128(b))
        found = target.product("floor", a, b)
        assert distance(found.output[0], exact) < 0.3 * np.finfo(dtype).eps
        assert found.guarded == 0


@pytest.mark.parametrize("recipe", ["refine", "quantize(slices=8)"])
def test_fp64s_range(target, recipe):
    a, b = normal(np.float64, 6, 30), normal(np.float64, 30, 5)
    for left, right in [(900, -900), (-500, -500), (1020, -1010), (500, 515), (-1040, 1000)]:
        x, y = np.ldexp(a, left), np.ldexp(b, right)
        result, expected = (
            np.ldexp(target(recipe, x, y), -left - right),
            np.ldexp(x, -left) @ np.ldexp(y, -right),
        )
        assert distance(result, expected) < (1e-6 if recipe == "refine" else 1e-15), (left, right)
    assert np.isinf(target(recipe, np.ldexp(a[:, :1], 600), np.ldexp(b[:1], 600))).all()


@pytest.mark.parametrize("recipe", ["int8", "quantize(weights=auto)", "bf16x3"])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.float64])
def test_inf_and_nan_come_out_where_native_gives_them(target, recipe, dtype):
    a, b = normal(dtype, 70, 9), normal(dtype, 9, 40)
    a[1, 2], a[66, 7], a[4], b[2, 10], b[4, 35] = np.inf, np.nan, 0, 0, -np.inf
    found, native = target.product(recipe, a, b), target("native", a, b)
    result, odd = found.output[0], ~np.isfinite(native)
    assert found.guarded == odd.sum() == 2 * 40 + 68
    np.testing.assert_array_equal(~np.isfinite(result), odd)
    if np.isrealobj(a):
        np.testing.assert_array_equal(result[odd], native[odd])
    assert distance(result[~odd], native[~odd]) < 0.02


def test_nan_is_not_quantized_away_without_the_guard(target):
    a = np.float32([[np.nan, 1], [2, 1]])
    result = target("quantize(guard=false)", a, np.ones((2, 1), np.float32))
    assert np.isnan(result[:, 0]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("recipe", "dtype", "bound"),
    [
        ("refine", np.complex64, 2**-19),
        ("refine", np.float64, 2**-19),
        ("quantize(slices=8)", np.float64, 2**-40),
        ("refine(slices=8)", np.complex128, 2**-40),
    ],
)
def test_the_guard_saves_small_entries_that_a_sparse_partner_picks_out(
    target, recipe, dtype, bound
):
    a = normal(dtype, 20, 70)
    assert target.product(recipe, a, normal(dtype, 70, 20)).guarded == 0
    a[:, ::5] *= np.float32(2.0) ** -np.random.default_rng(1).integers(10, 90, (20, 14)).astype(
        np.float32
    )
    for left, right in ((a, np.eye(70, dtype=dtype)), (np.eye(70, dtype=dtype), a.T)):
        found = target.product(recipe, left, right)
        assert 0 < found.guarded < a.size / 2
        assert np.max(np.abs(found.output[0] / (left @ right) - 1)) < bound


def test_any_shape_orientation_batch_and_scalars(target):
    rng = np.random.default_rng(2)

    def matrices(dtype, members, rows, cols):
        stored = normal(dtype, members, rows * cols, seed=rng.integers(99))
        turned = stored.reshape(members, cols, rows).mT
        return turned if rng.random() < 0.5 else stored.reshape(members, rows, cols)

    for trial in range(40):
        m, n, k = rng.permutation(
            [rng.choice([1, 31, 65, 260]), rng.choice([2, 33, 64]), rng.choice([1, 7])]
        )
        dtype, batch = TYPES[trial % 4], rng.choice([1, 3])
        a, b = (matrices(dtype, rng.choice([1, batch]), *shape) for shape in ((m, k), (k, n)))
        c, turn = matrices(dtype, batch, m, n), 1j if trial % 2 else 1
        alpha, beta = rng.choice([1, -0.5 + turn / 4, 0]), rng.choice([0, 1, 3 * turn])
        recipe = rng.choice(
            ["refine", "refine(format=tf32)", "quantize(slices=4)", "floor", "native"]
        )
        exact = alpha * np.complex128(a) @ b + beta * np.complex128(c)
        size = abs(alpha) * k * np.abs(a).max() * np.abs(b).max() + np.abs(beta * c)
        error = np.abs(target.product(str(recipe), a, b, c, alpha, beta).output - exact)
        assert np.all(error <= 2**-20 * size), (m, n, k, batch, dtype, recipe)


def test_complex_calls_drift_on_an_emulated_unit_and_integers_do_not():
    a, b = (np.complex64(x)[None] for x in oracle.operands("positive", 4, 4, 2048))
    c, exact = np.zeros((1, 4, 4), np.complex64), np.complex128(a) @ b
    recipes = [
        parse_recipe(x) for x in ("refine(accumulate=plain)", "refine", "quantize(slices=4)")
    ]
    with Executor(recipes, arithmetic="hopper") as executor:
        plain, *others = (distance(executor.multiply(x, a, b, c).output, exact) for x in recipes)
    assert plain > 5e-6
    assert max(others) < 5e-7


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_the_reference_for_fp64_calls_is_far_better_than_fp64(family):
    a, b = oracle.FAMILIES[family](np.random.default_rng(0), 6, 5, 200)
    exact = oracle.exact_product(a, b)
    rounded = precise.product(a, b).astype(np.float64)
    assert np.linalg.norm(rounded - exact) <= 2**-56 * np.linalg.norm(np.abs(a) @ np.abs(b))
    assert np.mean(rounded == exact) > 0.8 > np.mean(a @ b == exact)


def test_the_reference_keeps_inf_nan_and_range():
    a, b = np.array([[np.inf, 1], [np.nan, 0], [1e300, 1e-300]]), np.array([[1e-300], [1e300]])
    np.testing.assert_allclose(np.float64(precise.product(a, b)), [[np.inf], [np.nan], [2]], 1e-15)
