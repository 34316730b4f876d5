"""The products on which a trial holds each path against fp64."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from passes.recipe import FLOOR, Format, Recipe
from passes.refine import Refine
from replay.executor.form import GEMM, Form
from replay.executor.trial.times import RECIPES, Shape
from replay.gpus.table import Gpu
from tracer.specs.abi import Backend, DType, Fill, Operation, Side
from tracer.trace.metrics import widen
from tracer.trace.schema import Array, element_type

ORDERS = [Refine(p1, p2, 0).recipe for p1, p2 in ((0, 0), (1, 0), (0, 1), (1, 1))]
"""A fused path has a kernel for each."""
_BITS = {Format.FP16: 11, Format.TF32: 11, Format.BF16: 8}
_SYRK, _TRSM = Form(Operation.SYRK, Fill.LOWER), Form(Operation.TRSM, Fill.LOWER, Side.LEFT)


class Check(NamedTuple):
    name: str
    dtype: DType
    recipe: Recipe
    shape: Shape
    only_on: str = ""
    """The path that it is for, if it is too large to be worth running on another."""
    form: Form = GEMM

    def arguments(self) -> tuple[Array, Array, Array, complex, complex]:
        """A, B, C, alpha and beta. A factor that gets one slice is one that a slice can hold."""
        rng, kind = np.random.default_rng(0), element_type(self.dtype)

        def normal(*shape: int) -> Array:
            parts = rng.standard_normal((*shape[:-1], shape[-1] * (1 + (kind.kind == "c"))))
            return parts.astype(np.finfo(kind).dtype).view(kind)

        a, b, c, alpha, beta = _MAKERS.get(self.name, _plain)(normal, self.shape)
        if bits := _BITS.get(self.recipe.format):
            a = _rounded(a, bits) if self.recipe.slices_a == 1 else a
            b = _rounded(b, bits) if self.recipe.slices_b == 1 else b
        return a, b, c, alpha, beta

    def expected(
        self, a: Array, b: Array, c: Array, alpha: complex, beta: complex
    ) -> tuple[Array, Array]:
        """The result in fp64, and the size against which each entry's error is measured."""
        a, b, c = map(widen, (a, b, c))
        if self.form.operation == Operation.TRSM:
            a = np.linalg.inv(np.tril(a))
        exact, size = alpha * a @ b + beta * c, abs(alpha) * abs(a) @ abs(b) + abs(beta * c)
        if self.form.operation.is_rank_update:
            is_written = np.tri(self.shape.n, dtype=bool)
            return np.where(is_written, exact, c), size * is_written
        return exact, size


def tolerance(dtype: DType, recipe: Recipe | None, sliced_exactly: bool) -> float:
    """The share of |A|·|B| that no right path errs by. It is to catch faults, not to rank."""
    is_wide = np.finfo(element_type(dtype)).bits == 64
    if not recipe or recipe.moduli:
        return 2**-44 if is_wide else 2**-17
    if recipe.integers:
        return 2**-4
    if recipe.format == Format.BF16:
        return 2**-13
    return 2**-17 if sliced_exactly or min(recipe.slices_a, recipe.slices_b) > 1 else 2**-8


def checks(gpu: Gpu) -> Iterator[Check]:
    """Together they reach every path. A path that builds on another comes after it."""
    ragged, batch = Shape(150, 131, 100), Shape(70, 33, 20, 3)
    long = Shape(70, 70, 2 * gpu.chunk + 1)  # a first chunk, a middle one and a last
    for recipe in ORDERS:
        yield Check("ragged edges", DType.FP32, recipe, ragged)
        yield Check("a batch", DType.FP32, recipe, batch)
        yield Check("a long sum", DType.FP32, recipe, long)
        yield Check("small entries", DType.FP32, recipe, Shape(70, 40, 40))
    yield Check("a triangle", DType.FP32, ORDERS[-1], Shape(200, 200, 40), form=_SYRK)
    if gpu.vendor == Backend.CUDA and gpu.fused_path:  # which solves the diagonal blocks itself
        yield Check("a solve", DType.FP32, ORDERS[-1], Shape(1000, 70, 1000), gpu.fused_path, _TRSM)
    for dtype, recipes in RECIPES.items():
        for recipe in recipes:
            if recipe.format in gpu.formats and (dtype != DType.FP32 or recipe not in ORDERS):
                yield Check("ragged edges", dtype, recipe, Shape(70, 67, 100))
                yield Check("a batch", dtype, recipe, batch)
                if recipe.moduli or (recipe.guard and recipe.format == Format.FP16):
                    yield Check("small entries", dtype, recipe, Shape(20, 12, 12))
    yield Check("a batch", DType.FP32, FLOOR, batch)
    yield Check("a large product", DType.FP32, FLOOR, Shape(400, 390, 330), only_on="dgemm")
    yield Check("a very long sum", DType.FP32, ORDERS[-1], Shape(150, 131, 12_001), only_on="parts")


_Normal = Callable[..., Array]
_Arguments = tuple[Array, Array, Array, float, float]


def _plain(normal: _Normal, shape: Shape) -> _Arguments:
    m, n, k, _ = shape
    return normal(1, m, k), normal(1, k, n), normal(1, m, n), 1, 0


def _ragged(normal: _Normal, shape: Shape) -> _Arguments:
    """Transposed, and with rows of very different sizes."""
    m, n, k, _ = shape
    a = normal(1, m, k)
    a *= 2.0 ** (np.arange(m)[:, None] * 7 % 41 - 20)
    return a, normal(1, n, k).mT, normal(1, n, m).mT, 0.5, 3


def _batch(normal: _Normal, shape: Shape) -> _Arguments:
    m, n, k, batch = shape
    return normal(1, k, m).mT, normal(batch, k, n), normal(batch, m, n), -1, 0


def _small_entries(normal: _Normal, shape: Shape) -> _Arguments:
    """A selection keeps each entry apart: subnormal residuals, and entries for the guard."""
    a = normal(1, shape.m, shape.k) * 2.0**-25
    a += np.sign(a) * 2.0**-27
    a[:, :, 0], a[:, ::9, 5] = 1, 1e-20
    return a, np.eye(shape.k, dtype=a.dtype)[None], np.zeros_like(a), 1, 0


def _triangle(normal: _Normal, shape: Shape) -> _Arguments:
    a = normal(1, shape.m, shape.k)
    return a, a.mT, normal(1, shape.m, shape.n), 1, 2


def _solve(normal: _Normal, shape: Shape) -> _Arguments:
    a, b = normal(1, shape.m, shape.m), normal(1, shape.m, shape.n)
    np.einsum("zii->zi", a)[...] += 3 * shape.m**0.5  # so that it is well conditioned
    return a, b, np.zeros_like(b), -2, 0


_MAKERS = {
    "ragged edges": _ragged,
    "a batch": _batch,
    "small entries": _small_entries,
    "a triangle": _triangle,
    "a solve": _solve,
}


def _rounded(x: Array, bits: int) -> Array:
    fractions, exponents = np.frexp(x)
    return np.asarray(np.ldexp(np.round(fractions * 2**bits), exponents - bits))
