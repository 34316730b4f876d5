"""Estimates of a GPU's times. The executor makes them, by the path that would run each call."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from passes.recipe import Format, Recipe
from replay.costs.guard import Trips
from replay.costs.shapes import Shapes, without_false_gains
from replay.executor.image import Image
from replay.executor.library import LoadedPlan
from tracer.support.text import counted
from tracer.trace.schema import Array

NATIVE = "native"
VENDOR_TF32 = "vendor-tf32"


@dataclass(frozen=True)
class Model:
    image: Image

    @property
    def label(self) -> str:
        gpu = self.image.gpu
        if self.image.timings:
            return f"estimated for {self.image.device.name} from the times of its trial"
        return f"estimated for {gpu.title} {'by a model' if gpu.fit else 'from its data sheet'}"

    def seconds(self, shapes: Shapes, recipe: Recipe | None) -> Array:
        """The time of each call, natively if there is no recipe. Inf where it cannot be had."""
        native = self._ask_executor(shapes, None)
        if not recipe:
            return native
        return without_false_gains(shapes, self._ask_executor(shapes, recipe), native)

    def safe_path(self, shapes: Shapes, recipe: Recipe | None, trips: Trips) -> Array:
        """The time that the guard's safe path adds to each call, as a multiple of the native time.

        In that form it also corrects a time that was measured on operands which trip no guard.
        """
        often, outputs = (np.broadcast_to(each, len(shapes)) for each in trips)
        added = np.zeros(len(shapes))
        if recipe and recipe.guard and (which := (often * outputs > 0) & (shapes.flop > 0)).any():
            ask = partial(self._ask_executor, shapes[which])
            with np.errstate(invalid="ignore"):  # both are infinite where the recipe cannot be had
                more = ask(recipe, rejected=outputs[which]) - ask(recipe)
            added[which] = often[which] * np.fmax(more, 0) / ask(None)
        return added

    def vendor_tf32(self, shapes: Shapes) -> Array:
        """The same for fp32 calls with the vendor's TF32 switched on."""
        if Format.TF32 not in self.image.gpu.formats:
            return np.full(len(shapes), np.inf)
        seconds = self._ask_executor(shapes, None, reduced_math=True)
        return without_false_gains(shapes, seconds, self.seconds(shapes, None))

    def notes(self, shapes: Shapes) -> list[str]:
        gpu, notes = self.image.gpu, []
        if gpu.fit:
            notes.append(
                f"on shapes that it was not fitted to, half of the model's times are within "
                f"{gpu.fit.median_error:.0%} of the measured ones, and nine in ten within "
                f"{gpu.fit.error_of_most:.0%}"
            )
        elif self.image.timings:
            notes.append(
                "each estimate is scaled from the nearest shape that the GPU's trial timed, and a "
                "recipe has none where that could not be timed"
            )
        elif gpu.rates:
            is_fused = bool(self.image.fused_path)
            path = "a fused kernel that wins its trial" if is_fused else "the library path"
            notes.append(
                f"nothing was measured on {gpu.title}. The estimates are for {path} at "
                "the data sheet's peak rates, by which three fp16 products gain at most "
                f"{gpu.rates.fp16 / gpu.rates.fp32 / 3:.2f} times"
            )
        if small := np.count_nonzero(shapes.launch_bound):
            notes.append(
                f"no gain is counted on {counted(small, 'call')} whose time on a GPU is mostly "
                "that of launching"
            )
        return notes

    def _ask_executor(
        self,
        shapes: Shapes,
        recipe: Recipe | None,
        reduced_math: bool = False,
        rejected: ArrayLike = 0,
    ) -> Array:
        rejected = np.broadcast_to(rejected, len(shapes))
        firsts, kinds = shapes.distinct(shapes.triangle, shapes.reads_c, rejected)
        records = shapes[firsts].records()
        records["reduced_math"] = reduced_math
        ask = partial(LoadedPlan.seconds, recipe=recipe, calls=records, rejected=rejected[firsts])
        seconds = ask(_plan(self.image, recipe))
        if (untimed := np.isnan(seconds)).any():  # no recipe is chosen there, but totals need these
            guess = np.inf if recipe else ask(_plan(replace(self.image, timings=()), None))
            seconds = np.where(untimed, guess, seconds)
        return np.asarray(seconds[kinds])


@cache
def _plan(image: Image, recipe: Recipe | None) -> LoadedPlan:
    return LoadedPlan([recipe] if recipe else [], [image])
