"""Hands a sweep's cases to a scheduler, and gathers what they give by site."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from replay.costs import Costs, Shapes
from replay.costs.attention import attention_tiles, tiles_notes
from replay.costs.guard import Trips
from replay.costs.model import Model
from replay.executor.emulation import IEEE
from replay.scheduler import Needs, Scheduler
from replay.sweep.bench import CORNER, VENDOR, Candidate, Setting, name_of, run_case
from replay.sweep.cases import Case
from replay.sweep.results import Block, Row, ShapeResult, SiteResult, Sweep, combine, mark_front
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, Operation
from tracer.support.progress import track
from tracer.support.text import counted
from tracer.trace import naming
from tracer.trace.reader import Trace
from tracer.trace.schema import Array


def run_sweep(
    trace: Trace, cases: Sequence[Case], setting: Setting, costs: Costs | None, scheduler: Scheduler
) -> Sweep:
    """Times are those of `costs`, or with none the measured ones, which needs a GPU."""
    work = partial(run_case, trace.path.resolve(), setting)
    finished = scheduler.map(work, [case.samples for case in cases], Needs((setting.backend,)))
    outcomes = dict(track(finished, len(cases), "sweeping"))
    done, notes = [], []
    for index, case in enumerate(cases):
        call = trace.call(case.samples[0])
        if isinstance(outcome := outcomes[index], str):
            count = counted(len(case.stands_for), "call")
            notes.append(f"left out {count} at {call.site.source}, like {call.shape}: {outcome}")
        else:
            block = partial(_block, trace, case, outcome.rows, setting.candidates, costs)
            one, total = block(np.array(case.samples[:1])), block(case.stands_for)
            done.append(ShapeResult(call, case, outcome, one, total))
    if not done:
        raise GemmtraceError("\n".join(["no call could be run", *notes]))
    labels = naming.site_names(trace.sites)
    by_site = groupby(done, lambda shape: shape.case.site)
    sites = [_site(trace, labels[site], tuple(shapes)) for site, shapes in by_site]
    sites.sort(key=lambda site: -(site.total.rows[0].seconds or 0))
    hardware = " and ".join(sorted({shape.outcome.hardware for shape in done}))
    tiles = attention_tiles(trace)
    priced = [site for site in sites if not tiles[site.shapes[0].call.id]]
    if priced and len(priced) < len(sites):
        notes += (f"in the total, {note}" for note in tiles_notes(trace))
    elif not priced:
        notes.append(
            "these are the tiles of PyTorch's attention, which a GPU fuses into one kernel"
        )
    return Sweep(
        hardware,
        setting.arithmetic,
        measured=not costs,
        timing=costs.label if costs else f"measured on {hardware}",
        sites=sites,
        total=combine([site.total for site in priced or sites]),
        notes=[*_notes(trace, done, setting, costs), *notes],
    )


def _site(trace: Trace, label: str, shapes: tuple[ShapeResult, ...]) -> SiteResult:
    ids = np.concatenate([shape.case.stands_for for shape in shapes])
    total = combine([shape.total for shape in shapes])
    return SiteResult(shapes[0].call.site, label, naming.shapes(trace.calls[ids]), shapes, total)


def _block(
    trace: Trace,
    case: Case,
    rows: Sequence[Row],
    candidates: Sequence[Candidate],
    costs: Costs | None,
    ids: Array,
) -> Block:
    """The rows of a case, with the time that the calls `ids` take together."""
    shapes = Shapes.of(trace.calls[ids], trace.sites)
    scale = float(shapes.flop.sum() / Shapes.of(trace.calls[[case.samples[0]]]).flop[0])
    timed = []
    for row, candidate in zip(rows, candidates, strict=True):
        if row.problem:
            timed.append(row)
        elif not costs:
            timed.append(replace(row, seconds=row.seconds and row.seconds * scale))
        elif math.isfinite(seconds := _estimate(costs, shapes, candidate, row.guarded)):
            timed.append(replace(row, seconds=seconds))
        else:
            timed.append(replace(row, problem="no time is known for it"))
    moved = shapes.operand_bytes + shapes.output_bytes
    return Block(mark_front(timed), len(ids), float(shapes.flop.sum()), float(moved.sum()))


def _estimate(costs: Costs, shapes: Shapes, candidate: Candidate, guarded: float) -> float:
    if candidate is VENDOR:
        return float(costs.vendor_tf32(shapes).sum())
    times = costs.seconds(shapes, candidate)
    if isinstance(costs, Model):  # a user's table may hold the safe path already
        times += costs.seconds(shapes, None) * costs.safe_path(shapes, candidate, Trips(1, guarded))
    return float(times.sum())


def _notes(
    trace: Trace, done: list[ShapeResult], setting: Setting, costs: Costs | None
) -> Iterator[str]:
    ids = np.concatenate([shape.case.stands_for for shape in done])
    if random := sum(shape.total.calls for shape in done if shape.outcome.data == "random"):
        why = (
            f"an imported {trace.run.imported_from} has no values"
            if trace.run.imported_from
            else f"the trace holds no operands for {counted(random, 'call')}"
        )
        yield (
            f"{why}, so their shapes ran on random data, standard normal. Those errors, from a "
            f"corner of at most {CORNER}×{CORNER}, say nothing of the program's own numbers"
        )
    if skipped := sum(shape.total.calls - shape.case.calls for shape in done):
        yield (
            f"{counted(skipped, 'call')} had shapes that were not run, and are not in the errors"
            + ("" if costs else ". Their times are scaled from similar shapes'")
            + "; --shapes runs more"
        )
    if reduced := np.count_nonzero(trace.calls["reduced_math"][ids]):
        yield (
            f"the program ran {counted(reduced, 'call')} in a reduced math mode: their baseline "
            f"is {name_of(VENDOR)}, and not native"
        )
    if costs:
        yield from costs.notes(Shapes.of(trace.calls[ids], trace.sites))
        if any(row.guarded for shape in done for row in shape.outcome.rows):
            yield (
                "the estimates include the guard's recomputing, as in each shape's worst sample"
                if isinstance(costs, Model)
                else "nothing is added to the table's times for the guard's recomputing"
            )
    else:
        yield from _timing_notes(Shapes.of(trace.calls[ids]))
    if setting.arithmetic != IEEE:
        yield "the recipes' errors come from an emulation, and native's from this CPU's own BLAS"
    elif setting.backend == Backend.CPU:
        yield "errors are of IEEE sums, and a GPU's may be larger: --arithmetic emulates one"
    yield from sorted({note for shape in done for note in shape.outcome.notes})


def _timing_notes(shapes: Shapes) -> Iterator[str]:
    if small := np.count_nonzero(shapes.launch_bound):
        yield (
            f"for {counted(small, 'call')} the time is mostly that of launching, which differs in "
            "your program: expect no recipe to gain there, whatever the table shows"
        )
    if triangles := np.count_nonzero(shapes.operation == Operation.GEMMT):
        yield (
            f"{counted(triangles, 'call')} of gemmt were timed as whole products: "
            "natively they may take half as long"
        )
