"""A plan in the form that the native executor reads (native/plan.c), and its library."""

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import replay
from passes.plan import Plan, Rule
from passes.recipe import Recipe, Scaling
from replay.abi import Accumulate, Field
from replay.images import Image
from tracer.paths import native_library
from tracer.selector import MAX_NUMBER, Span

_Item = int | bytes


def executor_library() -> Path:
    return native_library(replay, "libgemmtrace_executor.so")


def write_plan(path: Path, plan: Plan, images: Sequence[Image]) -> dict[str, str]:
    """Writes a plan that needs no trace. Returns what makes the interposer apply it."""
    if plan.needs_trace:
        raise ValueError("the plan must be lowered first")
    items: list[_Item] = [len(plan.rules)]
    for rule in plan.rules:
        items += _rule(rule)
    items.append(len(images))
    for image in images:
        blocks = image.device.multiprocessors if image.fused else 0
        items += (image.device.backend, image.chunk, image.flush, blocks, image.code)
    path.write_bytes(b"".join(map(_encode, items)))
    return {"GEMMTRACE_EXECUTOR": str(executor_library()), "GEMMTRACE_PLAN": str(path)}


def _encode(item: _Item) -> bytes:
    return _encode(len(item)) + item if isinstance(item, bytes) else struct.pack("=q", item)


def _rule(rule: Rule) -> Iterator[_Item]:
    where = rule.where
    fields = {
        Field.SITE: [Span(int(site, 16), int(site, 16)) for site in where.site],
        Field.DTYPE: [Span(dtype, dtype) for dtype in where.dtype],
    }
    yield from _recipe(rule.recipe)
    for field in Field:
        spans = fields[field] if field in fields else getattr(where, field.name.lower())
        yield len(spans)
        for span in spans:
            yield from _span(span)
    yield len(where.source)
    for source in where.source:
        yield os.fsencode(source.path)
        yield from _span(source.lines or Span(-1, None))


def _recipe(recipe: Recipe | None) -> Iterator[int]:
    if recipe is None:
        yield from (0,) * 6
        return
    yield from (recipe.scaling == Scaling.ROWS, recipe.guard, Accumulate[recipe.accumulate.name])
    yield from (recipe.slices_a, recipe.slices_b, len(recipe.pairs))
    for pair in sorted(recipe.pairs, key=sum, reverse=True):
        yield from pair


def _span(span: Span) -> tuple[int, int, int]:
    return span.low, MAX_NUMBER if span.high is None else span.high, span.step
