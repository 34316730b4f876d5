"""The operations that are lowered to products, on every back end, against NumPy in long double."""

import itertools

import numpy as np
import pytest

from benchmarks.level3 import parse_call
from passes.names import parse_recipe
from replay.costs.model import Model
from replay.executor.abi import Reason
from replay.executor.executor import Executor
from replay.executor.form import Form
from replay.executor.image import absent_image
from replay.gpus.table import GPUS
from tests.support import ROOT, skip_without_gpu, targets
from tracer.specs.abi import Backend, Fill, Operation, Side

LOWERED = [each for each in Operation if each not in (Operation.GEMM, Operation.GEMMT)]
RECIPES = {
    np.float32: "refine",
    np.complex64: "refine",
    np.float64: "residues",
    np.complex128: "residues",
}
REFINE = parse_recipe("refine")
RECORDED = ROOT / "tests/support/recorded"


@pytest.fixture(scope="module", params=targets.params(but=["cpu-portable", "standin-mi200"]))
def target(request):
    with targets.Target.opened(request) as target:
        yield target


class Case:
    """A call with NaN wherever BLAS does not read. `lines` is its size that is not `order`."""

    def __init__(self, form, dtype, order, lines, rng, batch=1):
        self.form, operation, is_complex = form, form.operation, np.dtype(dtype).kind == "c"

        def normal(*shape):
            real, imaginary = rng.standard_normal((2, *shape))
            return (real + 1j * imaginary if is_complex else real).astype(dtype)

        self.alpha, self.beta = normal(2).tolist()
        if operation.is_hermitian and operation.is_rank_update:
            self.alpha = self.alpha if operation.is_rank_2k else self.alpha.real
            self.beta = self.beta.real
        if operation.is_triangular or not rng.integers(4):
            self.beta = 0.0
        self.stored = np.tri(order, dtype=bool)
        self.stored = self.stored if form.fill == Fill.LOWER else self.stored.T
        if form.side:
            shape = (order, lines) if form.side == Side.LEFT else (lines, order)
            square = normal(rng.choice([1, batch]), order, order)
            if operation.is_triangular:
                square = (square / order**0.5 / 2 + 2 * np.eye(order)).astype(dtype)
            self.a, self.b = self.spoiled(square), normal(batch, *shape)
            self.c = normal(batch, *shape)
        else:
            self.a = normal(batch, order, lines)
            self.b = normal(batch, lines, order) if operation.is_rank_2k else self.star(self.a)
            self.c = self.spoiled(normal(batch, order, order))
        if not self.beta:
            self.c[...] = np.nan
        self.a, self.b, self.c = (
            np.ascontiguousarray(x.mT).mT if rng.integers(2) else np.ascontiguousarray(x)
            for x in (self.a, self.b, self.c)
        )

    def star(self, x):
        return x.mT.conj() if self.form.operation.is_hermitian else x.mT

    def spoiled(self, square):
        square = np.where(self.stored, square, np.nan)
        diagonal = np.einsum("zii->zi", square)
        if self.form.operation.is_hermitian:
            diagonal.imag = np.nan
        if self.form.unit_diagonal:
            diagonal[...] = np.nan
        return square

    def whole(self, square):
        strict = np.where(self.stored & ~self.stored.T, square, 0)
        diagonal = np.einsum("zii->zi", square)
        diagonal = diagonal.real if self.form.operation.is_hermitian else diagonal
        whole = strict if self.form.operation.is_triangular else strict + self.star(strict)
        np.einsum("zii->zi", whole)[...] = 1 if self.form.unit_diagonal else diagonal
        return whole

    def run(self, executor, recipe):
        a, c = self.a.copy("K"), self.c.copy("K")
        if not recipe:  # a vendor need not ignore all that the reference BLAS does
            square = a if self.form.side else c
            square[...] = np.where(self.stored, np.nan_to_num(square), square)
        found = executor.multiply(recipe, a, self.b, c, self.alpha, self.beta, form=self.form)
        assert found.reason == (Reason.REWRITTEN if recipe else Reason.KEPT)
        return found.output

    def error(self, output):
        """Of the worst output, in units of eps·|A|·|B|. For trsm it is that of the residual."""
        form, operation, eps = self.form, self.form.operation, np.finfo(output.dtype).eps
        wider = np.result_type(output, np.float64 if eps > 1e-10 else np.longdouble)
        a, b, c, output = (x.astype(wider) for x in (self.a, self.b, self.c, output))
        alpha = self.alpha
        if operation == Operation.TRSM:
            b, output, alpha = output, alpha * b, 1
        if form.side:
            a, b = (self.whole(a), b) if form.side == Side.LEFT else (b, self.whole(a))
        else:
            assert np.isnan(output[:, ~self.stored]).all()
            if operation.is_hermitian:
                assert not np.einsum("zii->zi", output).imag.any()
            c, output = self.whole(c), self.whole(output)
        exact, size = alpha * (a @ b), abs(alpha) * (abs(a) @ abs(b))
        if operation.is_rank_2k:
            exact, size = exact + self.star(exact), size + size.mT
        if self.beta:
            exact, size = exact + self.beta * c, size + abs(self.beta * c)
        return float((abs(output - exact) / size).max() / eps)


def forms(operation):
    sides = [Side.NONE] if operation.is_rank_update else [Side.LEFT, Side.RIGHT]
    units = [False, True][: 1 + operation.is_triangular]
    return [Form(operation, *x) for x in itertools.product([Fill.UPPER, Fill.LOWER], sides, units)]


def _errors(executor, recipe, operations, dtype, order, lines, batches):
    rng, found = np.random.default_rng(order), {}
    for form in itertools.chain(*map(forms, operations)):
        if np.dtype(dtype).kind == "c" or not form.operation.is_hermitian:
            case = Case(form, dtype, order, lines, rng, rng.choice(batches))
            found[form] = [case.error(case.run(executor, each)) for each in (recipe, None)]
    return found


def check(target, operations, dtype, order, lines, batches=(1,)):
    recipe = parse_recipe(RECIPES[dtype])
    errors = target.run(_errors, recipe, recipe, operations, dtype, order, lines, batches)
    for form, (rewritten, native) in errors.items():
        assert native < 16, form
        assert rewritten < max(8, 2 * native), form


@pytest.mark.parametrize("dtype", RECIPES)
def test_every_form_of_every_operation(target, dtype):
    check(
        target,
        LOWERED,
        dtype,
        75 if target.is_gpu else 11 if target.name == "cpu" else 4,
        5,
        batches=(1, 2),
    )


def test_triangles_and_solves_that_recurse_down_to_their_largest_blocks(target):
    order = 1100 if target.is_gpu or target.name == "cpu" else 70
    check(target, [Operation.SYR2K, Operation.SYMM], np.float32, order, 9)
    check(target, [Operation.TRSM], np.float32, order, 9)
    if target.is_gpu:  # Hopper's blocks work in pairs on an even number of tiles, in several bands
        check(target, [Operation.SYRK], np.float32, 2300, 70, batches=(2,))


def cases_in_parts():
    """Hopper cuts their products along k."""
    rng = np.random.default_rng(4)
    for operation, order, lines in ((Operation.SYRK, 130, 9000), (Operation.SYMM, 1100, 130)):
        case = Case(forms(operation)[0], np.float32, order, lines, rng)
        case.beta, case.c = 100.0, np.ones_like(case.c)
        case.c = case.c if case.form.side else case.spoiled(case.c)
        yield case


def solves():
    """Of every form. Hopper solves their diagonal blocks itself: ragged or whole, of up to 128."""
    rng = np.random.default_rng(5)
    for form, (order, lines, batch) in zip(
        forms(Operation.TRSM),
        itertools.cycle([(1024, 3, 1), (70, 131, 3), (900, 2, 1)]),
        strict=False,
    ):
        yield Case(form, np.float32, order, lines, rng, batch)


@pytest.mark.parametrize("cases", [cases_in_parts, solves])
def test_an_emulated_hopper_is_accurate_where_it_takes_steps_of_its_own(cases):
    with Executor([REFINE], arithmetic="hopper") as emulated:
        for case in cases():
            assert case.error(case.run(emulated, REFINE)) < 8, case.form


@pytest.mark.gpu
@pytest.mark.parametrize("cases", [cases_in_parts, solves])
def test_hopper_gives_the_emulated_bits_where_it_takes_steps_of_its_own(cases):
    skip_without_gpu()
    with Executor([REFINE], Backend.CUDA) as gpu, Executor([REFINE], arithmetic="hopper") as cpu:
        for case in cases():
            np.testing.assert_array_equal(case.run(gpu, REFINE), case.run(cpu, REFINE))


@pytest.mark.parametrize("where", ["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_our_solve_divides_as_ieee_does(where):
    """A batch of systems with one unknown, over all of fp32's range."""
    rng = np.random.default_rng(6)
    special = np.float32([0, np.inf, np.nan, 1e-45, 3e-39, 1e-38, 3e38, 1, 3, -7])
    pivots, sides = (
        np.append(special, rng.uniform(1, 2, 200) * 2.0 ** rng.integers(-149, 127, 200)).astype("f")
        for _ in range(2)
    )
    a, b = pivots[:, None, None], np.tile(sides, (len(pivots), 1, 1))
    if where == "gpu":
        skip_without_gpu()
    options = {"backend": Backend.CUDA} if where == "gpu" else {"arithmetic": "hopper"}
    with Executor([REFINE], **options) as executor:
        found = executor.multiply(REFINE, a, b, b, form=Form(Operation.TRSM, Fill.LOWER, Side.LEFT))
    with np.errstate(all="ignore"):
        expected = b / a
    assert found.reason == Reason.REWRITTEN
    np.testing.assert_allclose(found.output, expected, rtol=2**-23, atol=2**-149)
    is_ordinary = (abs(b) > 2.0**-100) & (abs(expected) > 2.0**-100) & (abs(a) < 2.0**126)
    np.testing.assert_array_equal(found.output[is_ordinary], expected[is_ordinary])


def _non_finite_outputs(executor):
    rng, found = np.random.default_rng(1), {}
    for operation in LOWERED:
        dtype = np.complex64 if operation.is_hermitian else np.float32
        case = Case(forms(operation)[0], dtype, 6, 4, rng)  # an upper triangle, on the left
        case.a[0, 1, 3] = case.b[0, 3, 2] = np.inf
        found[operation] = ~np.isfinite(case.run(executor, REFINE)[0])
    return found


def test_inf_and_nan_reach_only_the_outputs_that_depend_on_them(target):
    """As in the reference BLAS. The vendors' libraries may spread them further."""
    i, j = np.indices((6, 6))
    of_a, of_b = (i == 1) | (j == 1), (i == 2) | (j == 2)
    for operation, found in target.run(_non_finite_outputs, REFINE).items():
        if operation.is_rank_update:
            expected = (i > j) | of_a | (of_b & operation.is_rank_2k)
        elif operation.is_triangular:
            expected = (i == 1) | ((i == 0) & (operation == Operation.TRSM)) | ((i <= 3) & (j == 2))
        else:
            expected = (i == 1) | (i == 3) | (j == 2)
        np.testing.assert_array_equal(found, expected[:, : found.shape[1]], operation.name)


def _residuals(executor):
    """Random triangles have condition numbers near 2^order, so an inverse would be of no use."""
    rng = np.random.default_rng(2)
    case = Case(Form(Operation.TRSM, Fill.LOWER, Side.LEFT), np.float32, 96, 8, rng)
    case.a = case.spoiled(rng.standard_normal((1, 96, 96), np.float32))
    case.b = np.float32(case.whole(case.a) @ case.b)
    return np.linalg.cond(np.float64(case.whole(case.a)[0])), case.error(case.run(executor, REFINE))


def test_trsm_is_backward_stable_on_an_ill_conditioned_triangle(target):
    condition, error = target.run(_residuals, REFINE)
    assert condition > 1e15
    assert error < 8


def _error_in_fp16(executor, recipe):
    rng = np.random.default_rng(3)
    cases = (Case(forms(each)[0], np.complex64, 5, 3, rng) for each in LOWERED)
    return [case.error(case.run(executor, recipe)) for case in cases]


def test_the_recipe_does_the_work_even_of_small_calls(target):
    recipe = parse_recipe("fp16")
    assert all(100 < error < 1e4 for error in target.run(_error_in_fp16, recipe, recipe))


def model(target):
    return Model(absent_image(next(x for x in GPUS if target in x.names), target, "auto"))


def test_estimates_follow_the_lowering():
    def seconds(target, operation, n, recipe=REFINE):
        return model(target).seconds(parse_call(f"s{operation.name} {n} {n}")[0], recipe)[0]

    for target in ("h200", "mi300x"):
        share = {
            x: seconds(target, x, 8192) / seconds(target, Operation.GEMM, 8192) for x in LOWERED
        }
        assert 0.45 < share[Operation.SYRK] < 0.7
        assert share[Operation.SYR2K] == pytest.approx(2 * share[Operation.SYRK], rel=0.05)
        assert 1 < share[Operation.SYMM] < 1.1
        assert min(share[Operation.TRMM], share[Operation.TRSM]) > 0.5
        assert (share[Operation.TRSM] < share[Operation.TRMM]) == (target == "h200")  # our solve
        assert seconds(target, Operation.TRSM, 8192) < seconds(target, Operation.TRSM, 8192, None)
        assert seconds(target, Operation.TRSM, 256) > seconds(target, Operation.TRSM, 256, None)


@pytest.mark.parametrize("line", (RECORDED / "level3_times.txt").read_text().splitlines()[1:])
def test_estimates_are_near_an_h200s_times_and_promise_no_false_gain(line):
    *call, milliseconds, speed_up = line.split()
    shapes, _, recipe = parse_call(" ".join(call))
    native, ours = (model("h200").seconds(shapes, each)[0] for each in (None, recipe))
    assert 0.55 < 1e3 * native / float(milliseconds) < 1.15
    assert 0.45 < native / ours / float(speed_up) < 1.35  # the margin that `profitable` asks
