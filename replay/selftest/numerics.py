"""The checks of the arithmetic: recipes, the guard, and the matrix unit itself."""

import numpy as np

from passes.demote import Demote
from passes.pipeline import load_plan, stock_pipelines
from passes.recipe import Format, Recipe
from passes.refine import Refine
from replay.executor.abi import Reason
from replay.executor.executor import Executor, Product
from replay.gpus.devices import devices
from replay.selftest.finding import Finding, Status, verdict
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, DType
from tracer.support import terminal
from tracer.trace.schema import Array

REFINE, CAST = Refine().recipe, Demote().recipe
_BITS = {Format.FP16: 11, Format.BF16: 8, Format.TF32: 11, Format.INT8: 6}
"""What a slice keeps of normally distributed entries."""


def multiply(executor: Executor, recipe: Recipe | None, a: Array, b: Array) -> Product:
    """Of two fp32 matrices. Raises if the recipe was not followed."""
    c = np.full((1, len(a), b.shape[1]), np.nan, np.float32)
    product = executor.multiply(recipe, a[None], b[None], c)
    if recipe and product.reason != Reason.REWRITTEN:
        raise GemmtraceError(f"{recipe.name} ran natively: {product.reason.text}")
    return product


def normal(m: int, n: int, k: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    return rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)


def error(product: Product, a: Array, b: Array) -> float:
    """Relative to the fp64 product, in the Frobenius norm."""
    exact = a.astype(np.float64) @ b
    return float(np.linalg.norm(product.output[0] - exact) / np.linalg.norm(exact))


def recipes(backend: Backend) -> Finding:
    """An error far under its format's would be as wrong as one over: nothing was rounded."""
    stock: dict[Recipe, str] = {}  # from the last name on, so that refine.yaml names its recipe
    for name, path in sorted(stock_pipelines().items(), reverse=True):
        for rule in load_plan(str(path)).rules:
            if rule.recipe and DType.FP32 in rule.dtypes:
                stock.setdefault(rule.recipe, name)
    a, b = normal(70, 45, 2100)  # more than one chunk of k on every GPU
    faults, absent = [], []
    with Executor(stock, backend, kernel="library") as executor:
        native = error(multiply(executor, None, a, b), a, b)
        rows = [("native", "", f"{native:.1e}", "")]
        for recipe, name in reversed(stock.items()):
            product = executor.multiply(recipe, a[None], b[None], np.zeros((1, 70, 45), "f4"))
            if product.reason == Reason.NO_FORMAT:
                absent.append(f"{name}: {product.reason.text}")
                continue
            roundoff = 2.0 ** -(_BITS[recipe.format] * min(recipe.slices_a, recipe.slices_b))
            found, most = error(product, a, b), max(2 * roundoff, 2 * native)
            rows.append((name, recipe.name, f"{found:.1e}", f"{most:.1e}"))
            if product.reason != Reason.REWRITTEN:
                faults.append(f"{name} ran natively: {product.reason.text}")
            elif not (least := roundoff / 32) <= found <= most:
                faults.append(f"{name} errs by {found:.1e}, outside {least:.1e} to {most:.1e}")
    if not native < 1e-5:
        faults.insert(0, f"the library's own sgemm errs by {native:.1e}: is a reduced mode on?")
    table = terminal.table(("pipeline", "recipe", ">error", ">limit"), rows)
    summary = f"{len(rows) - 1} stock recipes err against fp64 as their formats should"
    return verdict(summary, faults, [*table, *absent])


def guard_faults(executor: Executor) -> list[str]:
    """For an executor that has REFINE."""
    a, b = normal(70, 90, 64)
    scales = np.float32(2) ** np.linspace(-20, 20, 64).round().astype(np.float32)
    odd = a.copy()
    odd[3, 5], odd[69, 0] = np.inf, np.nan
    cases = (
        ("ordinary data", a, b, 0),
        ("opposed scales", a * scales, b / scales[:, None], 70 * 90),
        ("Inf and NaN", odd, b, 2 * 90),
    )
    faults = []
    for name, x, y, count in cases:
        product = multiply(executor, REFINE, x, y)
        with np.errstate(invalid="ignore"):
            exact, found = x.astype(np.float64) @ y, product.output[0]
            close = np.abs(found - exact) <= 2**-19 * (np.abs(x) @ np.abs(y))
        alike = (found == exact) | (np.isnan(found) & np.isnan(exact))
        if wrong := np.count_nonzero(~np.where(np.isfinite(exact), close, alike)):
            faults.append(f"with {name}, {wrong:,} of {found.size:,} results are wrong")
        elif product.guarded != count:
            faults.append(f"with {name}, the guard took {product.guarded:,} results, not {count:,}")
    return faults


def guard(backend: Backend) -> Finding:
    with Executor([REFINE], backend, kernel="library") as executor:
        faults = guard_faults(executor)
    return verdict("it takes opposed scales, Inf and NaN to the safe path, and no more", faults)


def subnormals(backend: Backend) -> Finding:
    """The split must know of a matrix unit that takes fp16 subnormals for zero."""
    expected = backend != Backend.CPU and devices(backend)[0].gpu.flushes
    a, b = np.full((64, 64), 2**-15, np.float32), np.ones((64, 64), np.float32)
    with Executor([CAST], backend, kernel="library") as executor:
        sums = np.unique(multiply(executor, CAST, a, b).output).tolist()
    if sums not in ([0], [2**-9]):
        raise GemmtraceError(f"64 fp16 subnormals of 2^-15 add up to {sums[0]:g}")
    flushes = sums == [0]
    summary = f"fp16 subnormals are {'flushed' if flushes else 'kept'}"
    if flushes == expected:
        return Finding(f"{summary}, as we assume")
    if flushes:
        raise GemmtraceError(f"{summary}, and we assume not: refine would lose accuracy")
    return Finding(f"{summary}; we assume not, which is safe", Status.NOTE)


def arithmetic(backend: Backend) -> Finding:
    """One instruction's worth of k shows the unit's rounding, and more the library's order too."""
    device = devices(backend)[0]
    if not device.gpu.emulation:
        return Finding(f"--arithmetic has no model of {device.architecture}", Status.SKIPPED)
    model, rows, exact = device.gpu.arithmetic, [], True
    with (
        Executor([CAST, REFINE], backend, kernel="library") as real,
        Executor([CAST, REFINE], kernel="library", arithmetic=model) as emulated,
    ):
        for recipe, k in ((CAST, 16), (CAST, 256), (REFINE, 256)):
            a, b = normal(128, 128, k)
            products = [multiply(each, recipe, a, b) for each in (real, emulated)]
            equal = products[0].output == products[1].output
            exact &= bool(equal.all())
            errors = (f"{error(each, a, b):.2e}" for each in products)
            rows.append((recipe.name, str(k), f"{equal.sum():,} of {equal.size:,}", *errors))
    table = terminal.table(("recipe", ">k", ">equal", ">error here", ">of the model"), rows)
    if exact:
        return Finding(f"--arithmetic {model} gives this GPU's results bit for bit", details=table)
    return Finding(f"--arithmetic {model} differs from this GPU in some bits", Status.NOTE, table)
