"""What a picture shows: a box for each site or call, and arrows that stand for edges."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from tracer.pictures.implied import HIGH_GAIN, implied
from tracer.support.text import counted
from tracer.trace.grouping import grouped_in_order
from tracer.trace.model import Site
from tracer.trace.naming import shapes, via_texts
from tracer.trace.reader import Trace
from tracer.trace.schema import Array, Evidence, Input

MAX_CALLS = 40
"""A trace of more calls is folded by site."""
MAX_BOXES = 150
MAX_ARROWS = 300


@dataclass(frozen=True)
class Box:
    """Calls of one site."""

    site: Site
    via: str
    shapes: str
    calls: str
    """Which or how many, in words."""
    time_share: float | None
    """Of the time of all GEMMs. None if no call was timed."""


@dataclass(frozen=True)
class Arrow:
    """The edges of one evidence between two boxes, which are given by index."""

    source: int
    target: int
    evidence: Evidence
    label: str


@dataclass(frozen=True)
class Diagram:
    """Boxes in the order of their first calls, and notes on what was folded or left out."""

    boxes: list[Box]
    arrows: list[Arrow]
    notes: list[str]


def diagram(trace: Trace) -> Diagram:
    """A trace's graph within the size limits. It keeps the slowest sites and proven arrows."""
    folded = len(trace) > MAX_CALLS
    groups = _site_groups(trace) if folded else list(np.arange(len(trace))[:, None])
    boxes = _boxes(trace, groups, folded)
    kept = sorted(sorted(range(len(boxes)), key=lambda i: -(boxes[i].time_share or 0))[:MAX_BOXES])
    box_of = np.full(len(trace), -1)
    for box, index in enumerate(kept):
        box_of[groups[index]] = box
    hidden = implied(trace.edges)
    arrows = _arrows(trace.edges[~hidden], box_of)

    notes = []
    if folded:
        notes.append("A box is a site. ×N counts edges; upward ones feed a later round of a loop.")
    if count := np.count_nonzero(hidden):
        notes.append(f"Left out, as longer paths imply them: {counted(count, 'probed edge')}.")
    if len(boxes) > MAX_BOXES:
        which = "that come first" if boxes[0].time_share is None else "with most GEMM time"
        notes.append(f"Only the {MAX_BOXES} sites {which} are drawn, of {len(boxes):,}.")
    if len(arrows) > MAX_ARROWS:
        notes.append(f"Only the {MAX_ARROWS} best-proven arrows are drawn, of {len(arrows):,}.")
    return Diagram([boxes[index] for index in kept], arrows[:MAX_ARROWS], notes)


def _site_groups(trace: Trace) -> list[Array]:
    """The ids of each site's calls, for the sites in the order of their first calls."""
    return grouped_in_order(trace.calls["id"], trace.calls["site"])


def _boxes(trace: Trace, groups: list[Array], folded: bool) -> list[Box]:
    """A box for each group of call ids."""
    calls, vias = trace.calls, via_texts(trace.sites, functions=True)
    durations = np.maximum(calls["duration_ns"], 0).astype(float)
    total = durations.sum()
    boxes = []
    for ids in groups:
        site = calls["site"][ids[0]]
        which = counted(len(ids), "call") if folded else f"call {ids[0]}"
        share = float(durations[ids].sum() / total) if total else None
        boxes.append(Box(trace.sites[site], vias[site], shapes(calls[ids]), which, share))
    return boxes


def _arrows(edges: Array, box_of: Array) -> list[Arrow]:
    """Proven arrows first, then by falling number of edges."""
    columns = (
        box_of[edges["source"]],
        box_of[edges["target"]],
        edges["evidence"],
        edges["operand"],
    )
    drawn = (columns[0] >= 0) & (columns[1] >= 0)
    extents = (MAX_BOXES, MAX_BOXES, len(Evidence), len(Input))
    keys = np.ravel_multi_index([column[drawn] for column in columns], extents)
    keys, index, counts = np.unique(keys, return_inverse=True, return_counts=True)
    gains = np.zeros(len(keys))
    np.fmax.at(gains, index, edges["gain"][drawn])
    labels: dict[tuple[int, int, Evidence], list[str]] = defaultdict(list)
    totals: Counter[tuple[int, int, Evidence]] = Counter()
    rows = np.column_stack((*np.unravel_index(keys, extents), counts)).tolist()
    for (source, target, evidence, operand, count), gain in zip(rows, gains.tolist(), strict=True):
        key = source, target, Evidence(evidence)
        labels[key].append(_operand_label(Input(operand).name, count, gain))
        totals[key] += count

    ranked = sorted(labels, key=lambda key: (key[2] == Evidence.ADDRESS, -totals[key]))
    return [Arrow(*key, ", ".join(labels[key])) for key in ranked]


def _operand_label(name: str, count: int, gain: float) -> str:
    text = f"{name} ×{count:,}" if count > 1 else name
    return f"{text} gain {gain:.3g}" if gain >= HIGH_GAIN else text
