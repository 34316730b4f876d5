"""What each unit costs under each recipe: measured on the program's GPU, or else estimated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from passes.names import recipe_name
from passes.recipe import Recipe
from replay.costs import Costs, Shapes
from replay.sweep.timing import MeasuredCosts
from replay.tuning.jobs import Measurement, warm_seconds
from replay.tuning.lab import Lab
from replay.tuning.ledger import NATIVE, Choice, chosen
from replay.tuning.units import Unit, unit_of_calls
from tracer.abi import Backend
from tracer.schema import Array


@dataclass(frozen=True, eq=False)
class Times:
    seconds: Array
    """By unit and option. Infinite where the option cannot be had."""
    others: float
    """Those of the calls in no unit, which stay native."""
    measured: bool
    label: str
    notes: list[str]

    @property
    def native(self) -> float:
        return float(self.seconds[:, NATIVE].sum() + self.others)

    @property
    def best(self) -> float:
        """The least that any plan could take."""
        return float(self.seconds.min(axis=1).sum() + self.others)

    def seen(self, units: Sequence[Unit], choice: Choice, run: Measurement) -> Array | None:
        """What a trial shows of its rewritten units' times, or NaN.

        A call that the executor left native bought nothing, whatever the table says.
        """
        if run.failure or run.other_path:
            return None
        share = np.array(run.rewritten) / [len(unit.calls) for unit in units]
        mixed = share * chosen(self.seconds, choice) + (1 - share) * self.seconds[:, NATIVE]
        shown = np.array(run.seconds) if self.measured else np.full(len(units), np.nan)
        shown = np.where((share == 0) | (np.isnan(shown) & (share < 1)), mixed, shown)
        return np.where(np.array(choice) == NATIVE, np.nan, shown)


def estimate(lab: Lab, units: Sequence[Unit], recipes: Sequence[Recipe], costs: Costs) -> Times:
    shapes = Shapes.of(lab.trace.calls, lab.trace.sites)
    seconds, label, notes = _by_call(costs, shapes, _members(lab, units), recipes)
    return Times(*_by_unit(units, seconds), False, label, notes)


def measure(lab: Lab, units: Sequence[Unit], recipes: Sequence[Recipe]) -> Times:
    """Times each shape alone on the GPU. The program's own warm calls overrule that natively."""
    name = lab.name_of(f"times {[recipe_name(each) for each in recipes]}")
    if kept := lab.cache.get(name):  # so that a resumed search takes the same steps
        return Times(np.array(kept[0]), *kept[1:])
    calls, members = lab.trace.calls, _members(lab, units)
    task = partial(_on_device, lab.gpus[0], lab.options.kernel == "auto", recipes)
    alone, label, notes = lab.do(task, Shapes.of(calls)[members])
    seconds = np.zeros((len(calls), 1 + len(recipes)))
    seconds[:, NATIVE] = np.maximum(calls["duration_ns"], 0) / 1e9
    seconds[members] = alone
    warm = warm_seconds(lab.trace, np.zeros(len(calls), int))
    seconds[:, NATIVE] = np.where(np.isnan(warm), seconds[:, NATIVE], warm)
    table, others = _by_unit(units, seconds)
    lab.cache.put(name, [table.tolist(), others, True, label, notes])
    return Times(table, others, True, label, notes)


def _members(lab: Lab, units: Sequence[Unit]) -> Array:
    return unit_of_calls(units, len(lab.trace)) >= 0


def _on_device(
    backend: Backend, fused: bool, recipes: Sequence[Recipe], shapes: Shapes
) -> tuple[Array, str, list[str]]:
    with MeasuredCosts(backend, fused) as costs:
        return _by_call(costs, shapes, np.ones(len(shapes), bool), recipes)


def _by_call(
    costs: Costs, shapes: Shapes, members: Array, recipes: Sequence[Recipe]
) -> tuple[Array, str, list[str]]:
    seconds = np.full((len(shapes), 1 + len(recipes)), np.inf)
    seconds[:, NATIVE] = costs.seconds(shapes, None)
    for option, recipe in enumerate(recipes, 1):
        seconds[members, option] = costs.seconds(shapes[members], recipe)
    return seconds, costs.label, costs.notes(shapes)


def _by_unit(units: Sequence[Unit], seconds: Array) -> tuple[Array, float]:
    table = np.array([seconds[unit.calls].sum(axis=0) for unit in units])
    return table, float(seconds[unit_of_calls(units, len(seconds)) < 0, NATIVE].sum())
