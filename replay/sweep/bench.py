"""Runs the calls of one case by every recipe, on the device of the process that it is in."""

import os
import statistics
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache, partial
from pathlib import Path
from typing import Final

import numpy as np

from passes.names import recipe_name
from passes.plan import DOUBLE
from passes.recipe import Format, Recipe
from replay.accuracy import call_errors
from replay.costs.measured import random_operands
from replay.costs.model import VENDOR_TF32
from replay.executor.abi import Reason
from replay.executor.emulation import IEEE
from replay.executor.executor import Executor, Resident
from replay.executor.form import GEMM, Form
from replay.executor.timing import warm_seconds
from replay.gpus.devices import devices
from replay.measure.offline import operands
from replay.sweep.results import Outcome, Row, merge
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, Epilogue, Side
from tracer.support import terminal
from tracer.trace.metrics import Metrics, compare
from tracer.trace.model import Call, Operand
from tracer.trace.reader import Trace
from tracer.trace.schema import ITEM_SIZES, Array

CORNER = 256
"""An error on random data depends on k alone, so this many rows and columns tell it."""
_TF32 = Recipe.cast(Format.TF32)
_WORKING_COPIES = {"operands": 4, "output": 14}  # with those in fp64 that the metrics make


class Vendor(Enum):
    TF32 = VENDOR_TF32


VENDOR: Final = Vendor.TF32
"""The vendor's own GEMM with TF32 switched on. A CPU rounds the operands to TF32 in its place."""
Candidate = Recipe | Vendor | None


def name_of(candidate: Candidate) -> str:
    return candidate.value if candidate is VENDOR else recipe_name(candidate)


@dataclass(frozen=True)
class Setting:
    candidates: tuple[Candidate, ...]
    backend: Backend
    kernel: str
    arithmetic: str


@dataclass(frozen=True)
class _Problem:
    arguments: tuple[Array, Array, Array, complex, complex]
    error_of: Callable[[Array], Metrics | None]
    is_whole: bool = True
    """Whether it has the call's shape, and so its time."""


def run_case(path: Path, setting: Setting, samples: Sequence[int]) -> Outcome | str:
    """What the calls give, or why they cannot be run."""
    status = path.stat()
    trace = _open(path, status.st_ino, status.st_mtime_ns)
    executor = _executor(setting, threading.get_ident())
    calls = [trace.call(call_id) for call_id in samples]
    recorded = all(operand.value >= 0 for operand in (calls[0].a, calls[0].b))
    recorded &= calls[0].c.value >= 0 or not calls[0].c.used
    on_gpu = setting.backend != Backend.CPU
    if lack := _lack_of_memory(calls[0], recorded, on_gpu):
        return lack
    runs: list[list[Row]] = []
    for call in calls:
        problem = _recorded(trace, call) if recorded else _random(call, on_gpu)
        # A CPU's time is only a curiosity, so it is taken once, and not of an emulation.
        timed = on_gpu or (not runs and problem.is_whole and setting.arithmetic == IEEE)
        try:
            with executor.resident(*problem.arguments, Form.of(call)) as resident:
                run = partial(_run, executor, resident, setting, problem, call, timed)
                runs.append([run(candidate) for candidate in setting.candidates])
        except GemmtraceError as error:
            return str(error)
    override = os.environ.get("NVIDIA_TF32_OVERRIDE") if setting.backend == Backend.CUDA else None
    notes = (
        [f"NVIDIA_TF32_OVERRIDE={override} overrules native or {VENDOR_TF32}"] if override else []
    )
    data = "recorded" if recorded else "random"
    return Outcome([*map(_merge, zip(*runs, strict=True))], data, executor.description, notes)


@lru_cache(1)
def _open(path: Path, *_version: int) -> Trace:
    return Trace(path)


@lru_cache(8)
def _executor(setting: Setting, _thread: int) -> Executor:
    """Kept, since its kernels and scratch last as long as the process. A context is a thread's."""
    recipes = (_TF32 if each is VENDOR else each for each in setting.candidates if each)
    return Executor(recipes, setting.backend, setting.kernel, setting.arithmetic)


def _lack_of_memory(call: Call, recorded: bool, on_gpu: bool) -> str:
    m, n, batch = _sizes(call, cut=not (recorded or on_gpu))
    copies = _WORKING_COPIES if recorded else dict.fromkeys(_WORKING_COPIES, 3)
    entries = copies["operands"] * (m + n) * call.k + copies["output"] * m * n
    needed = batch * entries * ITEM_SIZES[call.a.dtype]
    if needed <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2:
        return ""
    return f"it needs {terminal.size(needed)}, over half of this machine's memory"


def _sizes(call: Call, cut: bool) -> tuple[int, int, int]:
    """A square A is never cut."""
    if not cut:
        return call.m, call.n, call.batch
    m = call.m if call.side == Side.LEFT else min(call.m, CORNER)
    return m, call.n if call.side == Side.RIGHT else min(call.n, CORNER), 1


def _recorded(trace: Trace, call: Call) -> _Problem:
    inputs = {name: trace.matrix(x) for name, x in call.inputs.items() if x.value >= 0}
    if call.epilogue == Epilogue.OTHER:  # which every recipe would be given alike
        call = replace(call, epilogue=Epilogue.NONE)
    reference = call_errors.gemm(call, inputs)
    is_telling = bool(np.isfinite(reference).any())

    def error_of(output: Array) -> Metrics | None:
        return compare(call_errors.finish(call, output, inputs), reference) if is_telling else None

    return _Problem((*operands(call, inputs), call.alpha, call.beta), error_of)


def _random(call: Call, on_gpu: bool) -> _Problem:
    """Laid out as the call's operands are. A CPU need compute no more than the corner."""

    def laid_out(array: Array, operand: Operand) -> Array:
        is_shared = operand.members < call.d.members
        members, rows, cols = (array := array[:1] if is_shared else array).shape
        return array if operand.by_rows else array.reshape(members, cols, rows).mT

    m, n, batch = _sizes(call, cut=not on_gpu)
    a, b, c = random_operands(m, n, call.k, batch, call.a.dtype, Form.of(call))
    a, b, c = laid_out(a, call.a), laid_out(b, call.b), laid_out(c, call.d)
    if call.operation.is_rank_update and not call.operation.is_rank_2k:
        b = a.mT.conj() if call.operation.is_hermitian else a.mT
    rows, cols, _ = _sizes(call, cut=True)
    corner = replace(call, m=rows, n=cols, batch=1, alpha=1, epilogue=Epilogue.NONE)
    factors = (a[:1], b[:1, :rows, :cols]) if call.side else (a[:1, :rows], b[:1, :, :cols])
    reference = call_errors.gemm(corner, dict(zip("AB", factors, strict=True)))
    return _Problem(
        (a, b, c, 1, int(call.c.used)),
        lambda output: compare(call_errors.finish(corner, output[:1, :rows, :cols], {}), reference),
        is_whole=(m, n, batch) == _sizes(call, cut=False),
    )


def _run(
    executor: Executor,
    resident: Resident,
    setting: Setting,
    problem: _Problem,
    call: Call,
    timed: bool,
    candidate: Candidate,
) -> Row:
    name, on_gpu = name_of(candidate), setting.backend != Backend.CPU
    switched = on_gpu and candidate is VENDOR
    if candidate is VENDOR and call.a.dtype in DOUBLE:
        return Row(name, problem="not for fp64")
    if switched and Form.of(call) != GEMM:
        return Row(name, problem=f"not timed for {call.operation.name.lower()}")
    if switched and Format.TF32 not in devices(setting.backend)[0].gpu.formats:
        return Row(name, problem=Reason.NO_FORMAT.text)
    recipe = (None if on_gpu else _TF32) if candidate is VENDOR else candidate
    with executor.vendor_tf32() if switched else nullcontext():
        try:
            product = resident.product(recipe)
        except GemmtraceError as failure:
            if candidate is None:
                raise
            return Row(name, problem=str(failure))
        if recipe and product.reason != Reason.REWRITTEN:
            return Row(name, problem=product.reason.text)
        error = problem.error_of(product.output)
        time = partial(resident.time, recipe)
        seconds = warm_seconds(time, quick=not on_gpu)[0] if timed else None
    guarded = min(1.0, product.guarded / product.output.size)
    if on_gpu:
        return Row(name, seconds, error, guarded)
    return Row(name, None, error, guarded, cpu_seconds=seconds)


def _merge(rows: Sequence[Row]) -> Row:
    """The mean of the samples' times, which differ where the guard trips, and the worst errors."""
    if refused := next((row for row in rows if row.problem), None):
        return refused
    return replace(merge(rows, statistics.fmean), cpu_seconds=rows[0].cpu_seconds)
