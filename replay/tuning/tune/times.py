"""What each group costs under each recipe: measured on the program's GPU, or else estimated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from passes.recipe import Format, Recipe
from replay.costs import Costs, Shapes
from replay.costs.attention import attention_tiles, tiles_notes
from replay.costs.measured import time_shapes
from replay.costs.model import Model
from replay.costs.table import CostTable
from replay.costs.warm import in_program, recorded_seconds
from replay.rerun.cache import digest
from replay.tuning.groups import Group
from replay.tuning.search.history import NATIVE, Choice, chosen
from replay.tuning.timeline import Outside, outside_gemms
from replay.tuning.trials import Measurement, Trials
from replay.tuning.tune.recipes import Menu
from replay.tuning.tune.workload import Workload, is_double, tunable
from tracer.specs.abi import Operation
from tracer.support import terminal
from tracer.support.text import counted
from tracer.trace.flops import call_flops
from tracer.trace.reader import Trace
from tracer.trace.schema import Array


@dataclass(frozen=True, eq=False)
class Times:
    workload: Workload
    seconds: Array
    """By group and option. Infinite where the option cannot be had."""
    others: float
    """The seconds of the calls in no group, which stay native."""
    tf32: float
    """The seconds of all calls with the vendor's TF32 switched on. Infinite if not known."""
    has_tf32: bool
    outside: Outside | None
    """None unless it was measured on the same machine as the GEMMs."""
    measured: bool
    label: str
    notes: list[str]
    launches: Array | None = None
    """In an estimate, the native seconds of each call if it is too small to gain, and else 0."""

    @property
    def native(self) -> float:
        return float(self.seconds[:, NATIVE].sum() + self.others)

    @property
    def best(self) -> float:
        """The least that any plan could take."""
        return float(self.seconds.min(axis=1).sum() + self.others)

    def speedup(self, seconds: float) -> float:
        """The GEMMs' gain if they took `seconds`."""
        return _ratio(self.native, seconds)

    def span(self, seconds: float) -> float:
        """The time from the first GEMM to the last, if they took `seconds`. At least theirs."""
        outside = self.outside or Outside()
        return outside.span + outside.share * seconds

    def span_speedup(self, seconds: float) -> float:
        return _ratio(self.span(self.native), self.span(seconds))

    def program_speedup(self, seconds: float) -> float:
        outside = self.outside or Outside()
        return _ratio(*(outside.program + outside.share * x for x in (self.native, seconds)))

    def known(self, recipes: Sequence[Recipe]) -> list[Recipe]:
        """Those that have a time for some group. Option i, from 1, is `recipes[i - 1]`."""
        return [r for i, r in enumerate(recipes, 1) if np.isfinite(self.seconds[:, i]).any()]

    def seen(self, groups: Sequence[Group], choice: Choice, run: Measurement) -> Array | None:
        """What a trial shows of its rewritten groups' times, or NaN.

        A call that the executor left native bought nothing, whatever the table says.
        """
        if run.outcome.failures or run.outcome.other_path:
            return None
        share = np.array(run.rewritten) / [len(group.calls) for group in groups]
        mixed = share * chosen(self.seconds, choice) + (1 - share) * self.seconds[:, NATIVE]
        timed = self.measured and not self.workload.larger
        shown = np.array(run.seconds) if timed else np.full(len(groups), np.nan)
        shown = np.where((share == 0) | (np.isnan(shown) & (share < 1)), mixed, shown)
        return np.where(np.array(choice) == NATIVE, np.nan, shown)

    def extra(
        self, reference: Trace, groups: Sequence[Group], choice: Choice, run: Measurement
    ) -> float:
        """The seconds that a trial adds by taking another path, as in iterating more.

        Each site's added flops are priced as its others are, native or rewritten. Where the time
        between GEMMs is known, it is taken to grow with them. Less work is luck, and gains nothing.
        """
        if run.outcome.failures or not run.outcome.other_path:
            return 0.0
        calls, made = call_flops(reference.calls), np.array(run.flops)
        flops = np.array([calls[group.calls].sum() for group in groups], float)
        sites = np.array([reference.calls["site"][group.calls[0]] for group in groups])
        by_site = partial(np.bincount, sites, minlength=made.shape[1])
        is_rewritten = np.array(choice) != NATIVE
        rewritten, tuned = by_site(flops * is_rewritten), by_site(flops)
        native = np.bincount(reference.calls["site"], calls, made.shape[1]) - rewritten
        untuned = calls.sum() - flops.sum()
        elsewhere = self.others / untuned if self.others and untuned else self.native / calls.sum()
        with np.errstate(all="ignore"):
            native_price = np.where(tuned, by_site(self.seconds[:, NATIVE]) / tuned, elsewhere)
            price = by_site(chosen(self.seconds, choice) * is_rewritten) / rewritten
        added = (made[0] - native) @ native_price
        added += (made[1] - rewritten) @ np.where(rewritten, price, native_price)
        if self.outside:
            added += (run.outcome.work - 1) * self.outside.span / self.outside.share
        return max(0.0, float(added))


def estimate(workload: Workload, menu: Menu, costs: Costs) -> Times:
    shapes = Shapes.of(workload.trace.calls, workload.trace.sites)
    offered = menu.offered(is_double(workload.trace))
    seconds = np.full((len(shapes), 2 + len(menu.recipes)), np.inf)
    seconds[:, NATIVE], seconds[:, -1] = costs.seconds(shapes, None), costs.vendor_tf32(shapes)
    for option, (recipe, own) in enumerate(zip(menu.recipes, offered.T, strict=True), 1):
        if own.any():
            seconds[own, option] = costs.seconds(shapes[own], recipe)
    seconds[tiles := attention_tiles(workload.trace)] = 0
    table, others, tf32 = _totals(workload, seconds)
    gpu = (costs.model if isinstance(costs, CostTable) else costs).image.gpu
    has_tf32 = Format.TF32 in gpu.formats and bool(menu.single)
    launches = seconds[:, NATIVE] * shapes.launch_bound if isinstance(costs, Model) else None
    notes = [*tiles_notes(workload.trace), *costs.notes(shapes[~tiles])]
    return Times(workload, table, others, tf32, has_tf32, None, False, costs.label, notes, launches)


def measure(workload: Workload, trials: Trials, menu: Menu) -> Times:
    """Times each shape alone on the GPU. The program's own warm calls overrule that."""
    experiment, trace, larger = trials.experiment, workload.trace, workload.larger
    shapes, timed = Shapes.of(trace.calls), tunable(trace, on_gpu=True)
    recorded = larger.recorded_seconds() if larger else recorded_seconds(trace)
    # A resumed search must get the same times, to take the same steps.
    name = f"times {menu}"
    if larger:
        name += f" on {digest(shapes.records(), shapes.by_columns, recorded, *workload.calls)}"
    if not (kept := experiment.cache.get(name)):
        seconds = np.tile(np.nan_to_num(recorded)[:, None], 2 + len(menu.recipes))
        seconds[timed, 1:] = np.inf
        double, setup = is_double(trace), experiment.setup
        timer = partial(time_shapes, experiment.gpus[0], setup.kernel, in_process=setup.is_callable)
        for recipes, own in ((menu.single, timed & ~double), (menu.double, timed & double)):
            if own.any():
                single = not double[own].any()
                task = partial(timer, recipes, tf32=single)
                options = [NATIVE, *(1 + menu.recipes.index(x) for x in recipes), *[-1] * single]
                alone = experiment.run_task(task, shapes[own])
                seconds[np.ix_(np.flatnonzero(own), np.array(options))] = in_program(
                    alone, recorded[own]
                )
        table, others, tf32 = _totals(workload, seconds)
        kept = [table.tolist(), others, tf32]
        experiment.cache.put(name, kept)
    untimed = ~timed & np.isnan(recorded) & (trace.calls["duration_ns"] > 0)
    calls, outside, notes = counted(untimed.sum(), "call"), None, []
    if larger and not larger.timed_here:
        notes.append(larger.untimed_note)
        if untimed.any():
            notes.append(f"the times leave out {calls} that cannot be tuned")
    else:
        outside = outside_gemms(trace) if larger else trials.outside
        # Such a call may have paid for the library's start-up, which would dwarf the warm times.
        if untimed.any():
            taken = terminal.duration(int(trace.calls["duration_ns"][untimed].sum()))
            notes.append(
                f"{calls} that cannot be tuned and never ran warm counted as start-up: {taken}"
            )
    (rows, others, tf32), label = kept, f"measured on {experiment.machine.name}, warm"
    has_tf32 = bool(np.isfinite(tf32) and menu.single)
    return Times(workload, np.array(rows), others, tf32, has_tf32, outside, True, label, notes)


def _ratio(before: float, after: float) -> float:
    return before / after if after else 1.0


def _totals(workload: Workload, seconds: Array) -> tuple[Array, float, float]:
    """A `Times`' seconds, others and tf32, from seconds by call and option, with TF32's last."""
    others = float(seconds[~workload.members, NATIVE].sum())
    # The switch is the whole program's, so it also takes the calls that only a larger run makes.
    calls = workload.trace.calls
    switched = tunable(workload.trace, on_gpu=False) & ~is_double(workload.trace)
    # Other operations are taken to stay as they are, unless there is a time for them.
    switched &= (calls["operation"] <= Operation.GEMMT) | np.isfinite(seconds[:, -1])
    switched &= calls["opt_in"] == 0
    tf32 = float(np.where(switched, seconds[:, -1], seconds[:, NATIVE]).sum())
    return workload.by_group(seconds[:, :-1]), others, tf32
