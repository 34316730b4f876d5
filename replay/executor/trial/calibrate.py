"""Turns a trial's times into what the executor goes by (native/common/timings.h).

A call is priced by the model of its path, times the ratio of the measured time to the model's at
the nearest shape that was timed. So the model only carries a measurement over a short distance,
and accounts for padding, triangles and the reading of C.
"""

from dataclasses import replace

from passes.recipe import Format
from replay.executor.abi import Way
from replay.executor.image import Image, Series, Timing
from replay.executor.trial.times import Case, Times
from replay.executor.trial.ways import Ways
from replay.gpus.table import BY_NAME, DEFAULT_TARGET, Rates
from tracer.specs.abi import DType


def with_times(image: Image, times: Times) -> Image:
    if not times:
        return image
    image = replace(image, gpu=replace(image.gpu, rates=_rates(image, times)))
    ways = Ways(image, (case.recipe for case in times))
    series: dict[Series, list[Timing]] = {}
    for case, seconds in times.items():
        recipe = case.recipe
        format = recipe.format if recipe else None
        key = Series(case.way, case.dtype, format, bool(recipe and recipe.moduli))
        rival = times.get(case._replace(way=Way.LIBRARY))
        timing = Timing(
            *case.shape,
            products=len(recipe.pairs) if recipe else 1,
            ratio=seconds / ways.estimate(case) if seconds else 0,
            loses=bool(seconds and rival and rival < seconds),
        )
        series.setdefault(key, []).append(timing)
    return replace(image, timings=tuple((key, tuple(each)) for key, each in series.items()))


def _rates(image: Image, times: Times) -> Rates:
    """The best that were seen. The others are the row's, or those of a Hopper GPU of this size."""
    rates = image.rates or replace(image, gpu=BY_NAME[DEFAULT_TARGET]).rates
    assert rates
    best: dict[str, float] = {}
    for case, seconds in times.items():
        if seconds and (unit := _unit(case)):
            products = len(case.recipe.pairs) if case.recipe else 1
            best[unit] = max(best.get(unit, 0), 2 * case.shape.work * products / seconds)
    if "fp16" in best:
        best |= {"bf16": best["fp16"], "int8": best["fp16"] * rates.int8 / rates.fp16}
    return rates._replace(**best)


def _unit(case: Case) -> str:
    """The field of `Rates` that the case shows, if any."""
    if case.dtype not in (DType.FP32, DType.FP64):
        return ""
    if case.recipe:
        return "fp16" if case.recipe.format == Format.FP16 and case.dtype == DType.FP32 else ""
    return "tf32" if case.way == Way.VENDOR_TF32 else case.dtype.name.lower()
