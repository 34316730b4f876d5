"""What a plan buys: the calls, flops and GEMM time of the native run and of the plan's."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from passes.plan import DOUBLE, SINGLE, Plan
from passes.recipe import Recipe
from replay.costs import Shapes, load_model
from replay.costs.attention import attention_tiles, tiles_notes
from replay.costs.guard import Trips, rejected_shares
from replay.costs.larger import LargerRun
from replay.costs.measured import time_shapes
from replay.costs.model import Model
from replay.costs.warm import in_program, warm_medians
from replay.executor.abi import Reason
from replay.executor.emulation import IEEE, cpu_name, default_target
from replay.report.span import Span, estimated_span, measured_span
from tracer.specs.abi import Backend
from tracer.support.terminal import flops_text, percent, seconds_text
from tracer.support.text import counted
from tracer.trace.flops import call_flops
from tracer.trace.grouping import number_rows
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_FORM = ("m", "n", "k", "batch", "a_type", "trans_a", "trans_b", "row_major", "fill", "side")


@dataclass(frozen=True)
class Amount:
    calls: int
    flops: int

    def __str__(self) -> str:
        return f"{counted(self.calls, 'call')}, {flops_text(self.flops)}"


@dataclass(frozen=True)
class GemmTime:
    measured: bool
    label: str
    native_seconds: float
    plan_seconds: float
    share_of_flops: float
    """The part of a run's flops that the times cover: the smaller of the two runs'."""
    notes: list[str]

    @property
    def speedup(self) -> float:
        return self.native_seconds / self.plan_seconds


@dataclass(frozen=True)
class Work:
    native: Amount
    plan: Amount
    time: GemmTime | str
    """Or why there is none."""
    span: Span | None = None
    larger: LargerRun | None = None
    """The run that `time` is of, if not these."""

    def to_json(self) -> dict[str, Any]:
        """The report's keys `work`, `time` and `priced_on`."""
        time, span = self.time, self.span
        spans = {
            "native_span_seconds": span and span.native_seconds,
            "plan_span_seconds": span and span.plan_seconds,
            "span_speedup": span and span.speedup,
        }
        return {
            "work": {"native": asdict(self.native), "plan": asdict(self.plan)},
            "time": None
            if isinstance(time, str)
            else asdict(time) | {"gemm_speedup": time.speedup} | spans,
            "priced_on": self.larger.to_json() if self.larger else None,
        }

    def lines(self, rewritten: bool) -> list[str]:
        if not (self.native.calls or self.plan.calls):
            return []
        work = f"GEMM work: {self.plan} with the plan, and {self.native} natively."
        if self.plan == self.native:
            work = f"GEMM work: {self.plan}, with the plan and natively."
        if isinstance(time := self.time, str):
            return [f"GEMM time: not known, as {time}.", work]
        rewritten |= bool(self.larger)
        gain = f"{seconds_text(time.native_seconds)} natively"
        if rewritten:
            gain = (
                f"{seconds_text(time.plan_seconds)} with the plan and {gain}: "
                f"{time.speedup:.2f} times as fast"
            )
        notes = time.notes if rewritten or time.share_of_flops < 1 else []
        span = [self.span.line()] if self.span and rewritten else []
        if self.larger:
            notes = [self.larger.disclaimer, *notes]
            work = work.replace("GEMM work", "GEMM work in this run")
        return [f"GEMM time, {time.label}: {gain}.", *(f"  {note}" for note in notes), *span, work]


@dataclass(frozen=True, eq=False)
class _Run:
    trace: Trace
    recipes: Sequence[Recipe | None]
    choices: Array
    """For each call, its index in `recipes`, or -1 if it ran natively."""
    durations_ns: Array
    """Negative for a call that was not timed on a GPU."""
    trips: Trips | None = None
    """Of each call. Only an estimate needs them."""


def live_work(
    native: Trace,
    planned: Trace,
    plan: Plan,
    native_notes: Array,
    notes: Array,
    hardware: str,
    arithmetic: str,
    kernel: str,
) -> Work:
    """The notes are the executor's, of each call of `native` and of `planned`."""
    rewritten = (notes["call"] >= 0) & (notes["reason"] == Reason.REWRITTEN)
    recipes, codes = _distinct([rule.recipe for rule in plan.rules])
    choices = np.full(len(planned), -1)
    choices[rewritten] = codes[notes["rule"][rewritten]]
    trips = Trips(1, rejected_shares(planned.calls, notes["guarded"]))
    runs = (
        _Run(native, [], np.full(len(native), -1), _on_gpu(native)),
        _Run(planned, recipes, choices, _on_gpu(planned), trips),
    )
    time: GemmTime | str
    if planned.run.exit_status != native.run.exit_status:
        time = "the program ended differently with the plan"
    elif planned.run.lost_calls or native.run.lost_calls:
        time = "some calls were not recorded"
    elif arithmetic == IEEE and set(native.backends) - {Backend.CPU}:
        gpus = hardware.removeprefix(f"{cpu_name(IEEE)} and ")
        time = _measured(runs, f"measured on {gpus}, warm", "run on a GPU")
    else:
        time = _estimated(runs, load_model(default_target(arithmetic), kernel))
    if isinstance(time, str):
        span = None
    elif time.measured:
        span = measured_span((native, native_notes), (planned, notes))
    else:
        span = estimated_span(native, time.speedup)
    return Work(_amount(native), _amount(planned), time, span)


def offline_work(
    trace: Trace,
    ran: Sequence[Recipe | None],
    guarded: Sequence[int],
    durations_ns: tuple[Array, Array] | None,
    hardware: str,
    arithmetic: str,
    kernel: str,
) -> Work:
    """`ran` has each call's recipe, and `guarded` its guard's count.

    `durations_ns` are a GPU's, natively and by those recipes.
    """
    trips = Trips(1, rejected_shares(trace.calls, guarded))
    unknown = np.full(len(trace), -1)
    before, after = durations_ns or (unknown, unknown)
    runs = _Run(trace, [], unknown, before), _Run(trace, *_distinct(ran), after, trips)
    if durations_ns:
        time = _measured(runs, f"measured on {hardware}, warm, one call at a time", "be rewritten")
    else:
        time = _estimated(runs, load_model(default_target(arithmetic), kernel))
    return Work(_amount(trace), _amount(trace), time)


def estimated_larger(
    larger: LargerRun, recipes: Sequence[Recipe | None], trips: Trips, model: Model
) -> GemmTime | str:
    """The time of a run that is not made, if its calls took these recipes."""
    trace, unknown = larger.trace, np.full(len(recipes), -1)
    runs = _Run(trace, [], unknown, unknown), _Run(trace, *_distinct(recipes), unknown, trips)
    return _estimated(runs, model)


def measured_larger(
    larger: LargerRun,
    recipes: Sequence[Recipe | None],
    trips: Trips,
    model: Model,
    backend: Backend,
    kernel: str,
    hardware: str,
    live: bool,
) -> GemmTime | str:
    """The same, from each shape timed alone. If `live`, only its calls on a GPU count.

    The timed operands trip no guard, so `model` adds the safe path.
    """
    calls, (distinct, choices) = larger.trace.calls, _distinct(recipes)
    flops = call_flops(calls)
    counts = (calls["backend"] != Backend.CPU) | (not live)
    counts &= ~attention_tiles(larger.trace)
    recorded = np.where(counts & live, larger.recorded_seconds(), np.nan)
    timed = counts & (flops > 0) & np.isin(calls["a_type"], SINGLE + DOUBLE)
    timed &= (choices >= 0) | np.isnan(recorded)
    seconds = np.tile(recorded[:, None], 1 + len(distinct))
    if timed.any():
        alone = time_shapes(backend, kernel, distinct, Shapes.of(calls)[timed])
        seconds[timed] = in_program(alone, recorded[timed])
    native, planned = seconds[:, 0], seconds[np.arange(len(calls)), 1 + choices]
    if not np.nansum(native):
        return f"no call of {larger.trace.path.name} can be timed on a GPU"
    safe = native * _safe_path(model, Shapes.of(calls), distinct, choices, trips)
    planned = planned + safe
    left_out, refused = np.isnan(native) & (flops > 0), np.isinf(planned)
    share = 1 - float(flops[left_out].sum() / max(flops.sum(), 1))
    notes = [] if larger.timed_here or not live else [larger.untimed_note]
    if left_out.any():
        notes.append(
            f"this leaves out {counted(left_out.sum(), 'call')} with {percent(1 - share)} of the "
            "flops, made on the CPU or in a type that cannot be timed alone"
        )
    if refused.any():
        notes.append(
            f"the GPU refused the recipe of {counted(refused.sum(), 'call')}, priced as native"
        )
    notes += _safe_path_note(float(np.nansum(safe)))
    totals = float(np.nansum(native)), float(np.nansum(np.where(refused, native, planned)))
    return GemmTime(True, f"measured on {hardware}, each shape alone", *totals, share, notes)


def _distinct(recipes: Sequence[Recipe | None]) -> tuple[list[Recipe], Array]:
    """The recipes without repeats, and the index of each among those, or -1 for None."""
    found: dict[Recipe, int] = {}
    codes = [found.setdefault(each, len(found)) if each else -1 for each in recipes]
    return list(found), np.array(codes, int)


def _on_gpu(trace: Trace) -> Array:
    return np.where(trace.calls["backend"] != Backend.CPU, trace.calls["duration_ns"], -1)


def _amount(trace: Trace) -> Amount:
    return Amount(len(trace), int(call_flops(trace.calls).sum()))


def _measured(runs: tuple[_Run, _Run], label: str, needed: str) -> GemmTime | str:
    """Each call counts as the median warm call of its site, form and recipe.

    A site and form that lacks such a time in either run is left out of both.
    """
    ids = np.unique([site.id for run in runs for site in run.trace.sites], return_inverse=True)[1]
    numbers = np.split(ids, [len(runs[0].trace.sites)])
    sites = [own[run.trace.calls["site"]] for own, run in zip(numbers, runs, strict=True)]
    forms = (np.concatenate([run.trace.calls[name] for run in runs]) for name in _FORM)
    kinds = np.split(number_rows(np.concatenate(sites), *forms), [len(runs[0].trace)])
    seconds = [
        warm_medians(run.durations_ns, number_rows(own, run.choices), run.trace.calls["process"])
        for run, own in zip(runs, kinds, strict=True)
    ]
    cold = np.concatenate([own[np.isnan(x)] for own, x in zip(kinds, seconds, strict=True)])
    kept = [~np.isin(own, cold) for own in kinds]
    native, planned = (float(x[own].sum()) for x, own in zip(seconds, kept, strict=True))
    if not (native and planned):
        return f"a warm time needs three calls of one site and shape to {needed}"
    flops = [call_flops(run.trace.calls) for run in runs]
    share, left_out = min(
        (1 - float(x[~own].sum() / max(x.sum(), 1)), int(np.count_nonzero(x[~own])))
        for x, own in zip(flops, kept, strict=True)
    )
    notes = [
        f"this leaves out {counted(left_out, 'call')} with {percent(1 - share)} of the flops: a "
        f"warm time needs three calls of one site and shape to {needed}"
    ]
    return GemmTime(True, label, native, planned, share, notes if left_out else [])


def _safe_path(
    model: Model, shapes: Shapes, recipes: Sequence[Recipe | None], choices: Array, trips: Trips
) -> Array:
    """`Model.safe_path` of each call, under its own choice among the recipes."""
    added = np.zeros(len(shapes))
    for choice, recipe in enumerate(recipes):
        added += model.safe_path(
            shapes, recipe, trips._replace(often=trips.often * (choices == choice))
        )
    return added


def _safe_path_note(seconds: float) -> list[str]:
    if not seconds:
        return []
    return [f"this includes an estimated {seconds_text(seconds)} for the guard's safe path"]


def _estimated(runs: tuple[_Run, _Run], costs: Model) -> GemmTime | str:
    """No time of this machine's enters it."""
    totals, lacking, safe, share = [], 0, 0.0, 1.0
    for run in runs:
        flops, tiles = call_flops(run.trace.calls), attention_tiles(run.trace)
        working = (flops > 0) & ~tiles
        shapes, choices = Shapes.of(run.trace.calls)[working], run.choices[working]
        if tiles.any() and not len(shapes):
            return "every call is a tile of PyTorch's attention, which on a GPU is one fused kernel"
        if not len(shapes):
            return "no call is known to multiply anything"
        share = min(share, 1 - float(flops[tiles].sum() / flops.sum()))
        seconds = costs.seconds(shapes, None)
        if run.trips:
            added = _safe_path(
                costs, Shapes.of(run.trace.calls), run.recipes, run.choices, run.trips
            )
            safe = float(added[working] @ seconds)
        for choice in np.unique(choices[choices >= 0]):
            own = choices == choice
            found = costs.seconds(shapes[own], run.recipes[choice])
            lacking += int(np.isinf(found).sum())
            seconds[own] = np.where(np.isinf(found), seconds[own], found)
        totals.append(float(seconds.sum()) + safe)
    notes = [*tiles_notes(run.trace), *_safe_path_note(safe), *costs.notes(shapes[choices >= 0])]
    if lacking:
        notes.append(f"that GPU lacks the recipe of {counted(lacking, 'call')}, priced as native")
    return GemmTime(False, costs.label, totals[0], totals[1], share, notes)
