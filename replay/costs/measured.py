"""What GEMMs cost on the GPU at hand, timed on random operands."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from passes.plan import DOUBLE, SINGLE
from passes.recipe import Format, Recipe
from replay.costs.shapes import Shapes, without_false_gains
from replay.executor.compile import other_toolkit
from replay.executor.executor import Executor
from replay.executor.form import GEMM, Form
from replay.executor.timing import warm_seconds
from replay.gpus.devices import bindings, devices
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, DType
from tracer.support import child, terminal
from tracer.trace.schema import Array, element_type

_POOL = 1_000_003  # a prime, so that no two rows of a matrix are alike
_RUNNABLE = SINGLE + DOUBLE
# A run counts as hung once it has taken far longer than the slowest GPU would.
_START_SECONDS = 600  # to compile the kernels, and for the GPU's trial
_SLOWEST_FLOP_RATE, _SLOWEST_BYTE_RATE = 1e10, 1e8


def random_matrix(shape: tuple[int, int, int], dtype: DType, skip: int = 0) -> Array:
    """Standard normal entries from one fixed sequence, less its first `skip`.

    The values matter to the time too: a GPU multiplies zeros faster.
    """
    pool = _pool(dtype)
    if skip + (size := math.prod(shape)) <= len(pool):
        return pool[skip : skip + size].reshape(shape).copy()
    return np.resize(np.roll(pool, -skip), shape)


def random_operands(
    m: int, n: int, k: int, batch: int, dtype: DType, form: Form = GEMM
) -> tuple[Array, Array, Array]:
    """A, B and a C of zeros, by rows. A triangular A is well conditioned."""
    a_rows, b_rows = (k, m) if form.side else (m, k)
    a = random_matrix((batch, a_rows, k), dtype)
    if form.operation.is_triangular:
        a /= 2 * math.sqrt(k)
        np.einsum("zii->zi", a)[...] = 1
    b = random_matrix((batch, b_rows, n), dtype, _POOL // 2)
    return a, b, np.zeros((batch, m, n), a.dtype)


@cache
def _pool(dtype: DType) -> Array:
    kind = element_type(dtype)
    parts = np.random.default_rng(0).standard_normal(_POOL * (1 + (kind.kind == "c")))
    return parts.astype(np.finfo(kind).dtype).view(kind)


def time_shapes(
    backend: Backend,
    kernel: str,
    recipes: Sequence[Recipe],
    shapes: Shapes,
    tf32: bool = False,
    in_process: bool = False,
) -> Array:
    """Warm seconds by shape and option, or Inf where a recipe cannot be had. Option 0 is native.

    With `tf32`, a last option is the vendor's own TF32, which is Inf if the GPU lacks it.

    They are timed in a child process, as a process keeps its GPU context to its end. Ours would
    take memory from the trials, or lock them out of a GPU that admits one process at a time.
    `in_process` says that the trials run in this process, which then does the timing too.
    """
    firsts, kinds = shapes.distinct(shapes.by_columns)
    distinct = shapes[firsts]
    moved = distinct.operand_bytes + distinct.output_bytes
    slowest = 1 + distinct.flop / _SLOWEST_FLOP_RATE + moved / _SLOWEST_BYTE_RATE
    limit = _START_SECONDS + int((1 + len(recipes) + tf32) * slowest.sum())
    records = distinct.records()
    rows = [tuple(map(int, x)) for x in records[["m", "n", "k", "batch", "d_type"]].tolist()]
    layouts = list(zip(distinct.by_columns.tolist(), map(Form.of_record, records), strict=True))
    arguments = backend, kernel, recipes, rows, layouts, tf32
    try:
        if (toolkit := other_toolkit(backend)) or not in_process:
            # With the program's environment, since a cap on scratch changes the times.
            settings = os.environ | toolkit
            found = child.call(
                f"{__name__}:_time_here",
                *arguments,
                seconds=limit,
                environment=settings,
                relay=terminal.say,
            )
        else:
            with ThreadPoolExecutor(1) as thread:  # so that the caller keeps its current device
                found = thread.submit(_time_here, *arguments).result()
    except GemmtraceError as error:
        raise GemmtraceError(
            f"cannot time the recipes on the GPU: {error}. `replay tune` takes a table of times "
            "instead with --costs, and estimates them with --target"
        ) from error
    native, *others = np.array(found, float)[kinds].T
    return np.column_stack([native, *(without_false_gains(shapes, x, native) for x in others)])


def _time_here(
    backend: Backend,
    kernel: str,
    recipes: Sequence[Recipe],
    rows: list[tuple[int, ...]],
    layouts: list[tuple[int, Form]],
    tf32: bool,
) -> list[list[float]]:
    has_tf32 = Format.TF32 in devices(backend)[0].gpu.formats
    with Executor(recipes, backend, kernel) as executor:
        _check_fits(backend, max(rows, key=_bytes))
        found = [
            _time_shape(executor, recipes, tf32 and has_tf32, row, *layout)
            for row, layout in zip(rows, layouts, strict=True)
        ]
    return [[*seconds, math.inf] for seconds in found] if tf32 and not has_tf32 else found


def _timed_type(code: int) -> DType:
    return DType(code) if code in _RUNNABLE else DType.FP32


def _bytes(row: tuple[int, ...]) -> int:
    m, n, k, batch, code = row
    size = batch * (m * k + k * n + m * n) * element_type(_timed_type(code)).itemsize
    return size if m * n * k else 0


def _check_fits(backend: Backend, row: tuple[int, ...]) -> None:
    """Asks the device first, since making such operands could use up the host's memory."""
    vendor, (m, n, k, batch, _) = bindings(backend), row
    try:
        vendor("release", int(vendor("allocate", min(max(1, _bytes(row)), 2**62))))
    except GemmtraceError as error:
        raise GemmtraceError(
            f"a call of {m}×{n}×{k}{f' in a batch of {batch}' if batch > 1 else ''} needs "
            f"{terminal.size(_bytes(row))}, which does not fit in the device's free memory"
        ) from error


def _time_shape(
    executor: Executor,
    recipes: Sequence[Recipe],
    tf32: bool,
    row: tuple[int, ...],
    by_columns: int,
    form: Form,
) -> list[float]:
    """For a type that cannot be run, native is fp32's."""
    m, n, k, batch, code = row
    if not m * n * k * batch:
        return [0] * (1 + len(recipes) + tf32)
    runnable = code in _RUNNABLE
    dtype = _timed_type(code)
    pattern = _pool(dtype) if form == GEMM else None
    arrays = (
        random_operands(m, n, k, batch, dtype, form)
        if pattern is None
        else (np.empty((batch, *size), pattern.dtype) for size in ((m, k), (k, n), (m, n)))
    )
    a, b, c = (
        array.reshape(array.mT.shape).mT if by_columns >> bit & 1 else array
        for bit, array in enumerate(arrays)
    )
    with executor.resident(a, b, c, form=form, pattern=pattern) as resident:
        seconds = warm_seconds(partial(resident.time, None))
        for recipe in recipes:
            taken = runnable and resident.takes(recipe)
            seconds += warm_seconds(partial(resident.time, recipe)) if taken else [math.inf]
        if tf32 and form != GEMM:
            seconds.append(math.inf)
        elif tf32:
            with executor.vendor_tf32():
                seconds += warm_seconds(partial(resident.time, None))
    return seconds
