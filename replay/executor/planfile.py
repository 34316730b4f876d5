"""A plan in the form that the native executor reads (native/common/plan.c), and its library."""

import math
import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import replay
from passes.plan import DOUBLE, Plan
from passes.recipe import Recipe, Scaling
from replay.executor.abi import Accumulate, Format, Integers, Limit, Rounding
from replay.executor.image import Image
from replay.gpus.table import Rates
from tracer.selector import Selector
from tracer.selector.wire import Item, encode, selector_items
from tracer.support.paths import native_library


def executor_library() -> Path:
    return native_library(replay, "libgemmtrace_executor.so")


def write_plan(
    path: Path, plan: Plan, images: Sequence[Image], supplier: str = ""
) -> dict[str, str]:
    """Writes a plan that needs no trace. Returns what makes the interposer apply it.

    `supplier` is the address at which the program may ask for other images.
    """
    if plan.needs_trace:
        raise ValueError("the plan must be lowered first")
    items: list[Item] = [len(plan.rules)]
    for rule in plan.rules:
        takes_fp64 = any(dtype in DOUBLE for dtype in rule.dtypes)
        items += (
            *_recipe(rule.recipe, takes_fp64),
            rule.only_if_faster,
            *selector_items(rule.where),
        )
    items.append(len(sought := plan.sought_sites))
    for site in sought:
        items += (*selector_items(Selector(site=(site,))), site.source.encode())
        items.append(round(site.share * 1e6))
    path.write_bytes(encode([*items, supplier.encode()]) + encode_images(images))
    return {"GEMMTRACE_EXECUTOR": str(executor_library()), "GEMMTRACE_PLAN": str(path)}


def encode_images(images: Sequence[Image]) -> bytes:
    return encode([len(images), *(item for image in images for item in _image(image))])


def _recipe(recipe: Recipe | None, takes_fp64: bool) -> Iterator[int]:
    if recipe is None:
        yield from (0,) * 10
        return
    yield from (Format[recipe.format.name], Integers[recipe.integers.name], takes_fp64)
    yield from (recipe.scaling == Scaling.ROWS, recipe.guard, Accumulate[recipe.accumulate.name])
    yield -1 if recipe.moduli == "auto" else recipe.moduli or 0
    yield from (recipe.slices_a, recipe.slices_b, len(recipe.pairs))
    for pair in sorted(recipe.pairs, key=sum, reverse=True):
        yield from pair


def _image(image: Image) -> Iterator[Item]:
    device, gpu, emulation = image.device, image.gpu, image.gpu.emulation
    yield from (device.backend, image.vendor, gpu.arithmetic.encode(), os.fsencode(image.toolkit))
    yield from (image.code, image.fused_path.encode())
    yield len(image.failed_paths)
    yield from map(str.encode, image.failed_paths)
    yield len(image.timings)
    for (way, dtype, format, is_residues), timings in image.timings:
        yield from (way, dtype, Format[format.name] if format else 0, is_residues, len(timings))
        for *sizes, ratio, loses in timings:
            yield from (*map(int, sizes), math.ceil(ratio * Limit.RATIO_UNIT), loses)
    yield device.multiprocessors
    yield struct.pack(f"={len(Rates._fields)}d", *(image.rates or [0] * len(Rates._fields)))
    yield from (sum(1 << Format[name.upper()] for name in gpu.formats), gpu.chunk, gpu.flushes)
    yield Rounding[emulation.rounding.upper()] if emulation else 0
    yield from (emulation.groups.get(each.name.lower(), 0) if emulation else 0 for each in Format)
    yield emulation.depth if emulation else 0
