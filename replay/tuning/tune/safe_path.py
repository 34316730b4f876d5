"""Adds the guard's safe path to a tuning's times, as its trials show where the guard trips."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from passes.recipe import Recipe
from replay.costs import Shapes
from replay.costs.guard import Trips
from replay.costs.model import Model
from replay.tuning.groups import Group
from replay.tuning.search.history import NATIVE, Choice, chosen
from replay.tuning.trials import Measurement
from replay.tuning.tune.recipes import Menu
from replay.tuning.tune.times import Times
from tracer.trace.schema import Array

COSTLY = 0.02
"""The share of a time from which the safe path is worth avoiding."""


class SafePath:
    """It starts from `times` that hold for operands which trip no guard.

    With no `model` they are a user's own, which may hold the safe path already, and stay as given.
    """

    def __init__(
        self, times: Times, groups: Sequence[Group], menu: Menu, model: Model | None
    ) -> None:
        self._times, self.menu, self._model = times, menu, model
        self._series = np.array([group.series for group in groups])
        self.added = np.zeros_like(times.seconds)
        """By group and option, the estimated seconds of the safe path."""

    def learn(self, choice: Choice, run: Measurement) -> Times:
        """The times, with what this trial's guards rejected and what earlier trials' did."""
        if self._model and run.trips:
            often, outputs = np.array(run.trips).T
            guards = [None, *map(_guard_of, self.menu.recipes)]
            for option, recipe in enumerate(self.menu.recipes, 1):
                alike = np.array([guards[each] == guards[option] for each in choice])
                if recipe.guard and (tripped := alike & (often > 0)).any():
                    found = self._estimate(self._model, recipe, often * tripped, outputs)
                    self.added[tripped, option] = found[tripped]
        return replace(self._times, seconds=self._with_unguarded(self._times.seconds + self.added))

    def seconds(self, choice: Choice) -> float:
        return float(chosen(self.added, choice).sum())

    def where_unseen(self, seen: Array | None, choice: Choice) -> Array:
        """A trial's times by group. Where it shows none but the guard tripped, the estimate."""
        added = chosen(self.added, choice)
        estimated = np.where(added > 0, chosen(self._times.seconds, choice) + added, np.nan)
        return estimated if seen is None else np.where(np.isnan(seen), estimated, seen)

    def _estimate(self, model: Model, recipe: Recipe, often: Array, outputs: Array) -> Array:
        """By group. The model gives the ratio to the native time, which may be a measured one."""
        workload = self._times.workload
        ids = np.concatenate(workload.calls)
        groups = np.repeat(np.arange(len(often)), [*map(len, workload.calls)])
        shapes = Shapes.of(workload.trace.calls[ids])
        native = model.seconds(shapes, None)
        added = native * model.safe_path(shapes, recipe, Trips(often[groups], outputs[groups]))
        ratios = np.bincount(groups, added, len(often)) / np.bincount(groups, native, len(often))
        return np.asarray(np.nan_to_num(ratios) * self._times.seconds[:, NATIVE])

    def _with_unguarded(self, seconds: Array) -> Array:
        recipes, plain = self.menu.recipes, self._times.seconds
        for unguarded, guarded in self.menu.unguarded.items():
            option, like = 1 + recipes.index(unguarded), 1 + recipes.index(guarded)
            costly = self._series[self.added[:, like] > COSTLY * plain[:, like]]
            seconds[:, option] = np.where(np.isin(self._series, costly), plain[:, like], np.inf)
        return seconds


def _guard_of(recipe: Recipe) -> object:
    """Equal for recipes whose guards reject about the same outputs."""
    slices = recipe.slices_a if recipe.integers else 0
    return recipe.guard, recipe.format, slices, bool(recipe.moduli), recipe.moduli == "auto"
