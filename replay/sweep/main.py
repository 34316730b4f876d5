"""The function of `replay sweep`: chooses its calls, its recipes and the device to run them."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from passes.names import FOR_DOUBLE, parse_recipe, split_recipes
from passes.plan import DOUBLE, SINGLE
from replay.costs import load_costs
from replay.executor.emulation import IEEE, check_backend, default_target
from replay.gpus.devices import devices
from replay.scheduler import Needs, Scheduler, open_scheduler
from replay.sweep import keep, output
from replay.sweep.bench import VENDOR, Candidate, Setting, name_of
from replay.sweep.cases import choose_cases, sweepable
from replay.sweep.results import Sweep
from replay.sweep.run import run_sweep
from tracer.errors import GemmtraceError
from tracer.record.trace_files import open_trace
from tracer.selector import parse_selector
from tracer.specs.abi import Backend
from tracer.support import files
from tracer.support.command_result import CommandResult, Outputs
from tracer.support.text import counted
from tracer.tools.extract import extract_caveats
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

MAX_RECIPES = 200


@dataclass(frozen=True)
class SweepOptions:
    path: Path | None
    """Of the trace."""
    select: str | None
    recipes: tuple[str, ...]
    backend: str | None
    kernel: str
    arithmetic: str
    target: str | None
    costs_path: Path | None
    shapes: int
    samples: int
    scheduler: str | None = None
    """The address of a Dask scheduler."""
    keep_times: bool = False


@dataclass(frozen=True)
class SweepResult(CommandResult):
    csv: Callable[[], str]


def sweep(options: SweepOptions, outputs: Outputs = ()) -> SweepResult:
    with open_trace(options.path) as trace:
        files.check_outputs(outputs, options.costs_path, *trace.own_files())
        found = sweep_trace(trace, options)
    return SweepResult(
        partial(output.summarise, found),
        partial(output.to_json, found),
        partial(output.to_csv, found),
    )


def sweep_trace(trace: Trace, options: SweepOptions) -> Sweep:
    if options.keep_times and options.scheduler:
        raise GemmtraceError("--keep-times is for this machine's GPU: leave out --scheduler")
    selector = parse_selector(options.select)
    named = parse_candidates(options.recipes) if options.recipes else ()
    target = options.target or default_target(options.arithmetic)
    costs = load_costs(target, options.costs_path, options.kernel)
    ids, notes = sweepable(trace, selector.mask(trace), with_fp64=bool(selector.dtype))
    if not len(ids):
        among = f"none of the {counted(len(trace), 'call')} of {trace.path} can be swept"
        raise GemmtraceError("\n".join([among, *(notes or ["none is selected"])]))
    candidates = named or default_candidates(trace.calls["a_type"][ids])
    cases = choose_cases(trace, ids, options.shapes, options.samples)
    with open_scheduler(options.scheduler) as scheduler:
        backend = _backend(options, np.unique(trace.calls["backend"][ids]).tolist(), scheduler)
        setting = Setting(candidates, backend, options.kernel, options.arithmetic)
        image = keep.timed_image(setting) if options.keep_times else None
        found = run_sweep(
            trace, cases, setting, costs if backend == Backend.CPU else None, scheduler
        )
    found.notes += notes + extract_caveats(trace.run)
    if image:
        found.notes.append(keep.keep_times(found, setting, image))
    return found


def parse_candidates(texts: Sequence[str]) -> tuple[Candidate, ...]:
    """Native, and then what the texts list."""
    names = split_recipes(texts)
    if len(names) > MAX_RECIPES:
        raise GemmtraceError(f"a sweep takes at most {MAX_RECIPES} recipes")
    chosen = (VENDOR if name.lower() == name_of(VENDOR) else parse_recipe(name) for name in names)
    return tuple(dict.fromkeys((None, *chosen)))


def default_candidates(dtypes: Array) -> tuple[Candidate, ...]:
    """For single precision, TF32 and the eight refinements. For double, those that `tune` tries."""
    orders = sorted(itertools.product((0, 1), repeat=3), key=lambda p: (sum(p), p[::-1]))
    single = [name_of(VENDOR), *(f"refine{each}" for each in orders)]
    names = single if np.isin(dtypes, SINGLE).any() else []
    return parse_candidates([*names, *(FOR_DOUBLE if np.isin(dtypes, DOUBLE).any() else ())])


def _backend(options: SweepOptions, recorded: list[int], scheduler: Scheduler) -> Backend:
    estimate = "--costs" if options.costs_path else "--target" if options.target else ""
    if options.backend:
        backend = Backend[options.backend.upper()]
        check_backend(options.arithmetic, backend)
        if estimate and backend != Backend.CPU:
            raise GemmtraceError(
                f"{estimate} asks for estimates, and --backend {options.backend} measures: leave "
                "out one or the other"
            )
        return backend
    if estimate or options.arithmetic != IEEE:
        return Backend.CPU
    gpus = sorted((Backend.CUDA, Backend.ROCM), key=lambda each: each not in recorded)
    ((_, backend),) = scheduler.map(_first_usable, [gpus], Needs())  # it is the workers' GPU
    return backend


def _first_usable(backends: list[Backend]) -> Backend:
    for backend in backends:
        with suppress(GemmtraceError):
            return devices(backend)[0].backend
    return Backend.CPU
