"""Chains and sinks: the connected parts of a trace's graph, and the outputs at which they end."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from tracer.graph.contents import comparable, read_stored
from tracer.graph.footprint import ITEM_SIZES, Footprint, footprints, overlap
from tracer.graph.triangles import Triangle
from tracer.graph.views import find_view
from tracer.trace.reader import Trace
from tracer.trace.schema import Array, Copied, Evidence, Input


@dataclass
class _Parts:
    """The operands that hold a part of one output."""

    in_place: set[tuple[Footprint, Triangle | None]] = field(default_factory=set)
    copies: dict[int, tuple[str, int]] = field(default_factory=dict)
    """For each value, the name and the call of an operand that has it."""


def chain_ids(trace: Trace) -> Array:
    """Each call's chain, or -1 for a call that has no edge.

    A chain is a weakly connected component of two or more calls, over edges of any evidence.
    Chains are numbered from 0 in the order of their first calls.
    """
    sources, targets = trace.edges["source"], trace.edges["target"]
    first = np.arange(len(trace))
    # Each round hooks every component to its earliest neighbour, and then flattens the trees.
    while not np.array_equal(left := first[sources], right := first[targets]):
        np.minimum.at(first, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(higher := first[first], first):
            first = higher
    starts_chain = np.bincount(first, minlength=len(trace)) > 1
    return np.where(starts_chain[first], starts_chain.cumsum()[first] - 1, -1)


def sinks(trace: Trace, exact_only: bool = False) -> Array:
    """The ids of the calls whose output, or a part of it, is not known to feed another call.

    `exact` edges consume the elements that they share, `probed` edges the whole output unless
    `exact_only`, and `address` edges nothing.
    """
    edges = trace.edges
    unread = trace.calls["d_used"] != 0
    exact = edges["evidence"] == Evidence.EXACT
    whole = exact & np.isin(edges["copied"], (Copied.WHOLE, Copied.AROUND))
    if not exact_only:
        whole |= edges["evidence"] == Evidence.PROBED
    unread[edges["source"][whole]] = False

    parts: dict[int, _Parts] = defaultdict(_Parts)
    for operand in Input:
        name = operand.name.lower()
        group = edges[exact & (edges["operand"] == operand) & unread[edges["source"]]]
        copied = group["copied"] != Copied.NO
        unread[_take_in_place(trace, name, group[~copied], parts)] = False
        unread[_take_copies(trace, name, group[copied], parts)] = False

    ids = np.array([source for source in parts if unread[source]], np.int64)
    for source, row in zip(ids.tolist(), footprints(trace, "d", ids).tolist(), strict=True):
        unread[source] = not _covered(trace, source, Footprint(*row), parts[source])
    return np.flatnonzero(unread)


def leaks(trace: Trace) -> Array:
    """The ids of the calls whose output may reach a later call otherwise than by `exact` edges."""
    leaking = np.zeros(len(trace), bool)
    leaking[sinks(trace, exact_only=True)] = True
    leaking &= ~trace.probed
    leaking[trace.edges["source"][trace.edges["evidence"] != Evidence.EXACT]] = True
    return np.flatnonzero(leaking[: np.flatnonzero(trace.calls["d_used"]).max(initial=0)])


def _take_in_place(trace: Trace, name: str, edges: Array, parts: dict[int, _Parts]) -> Array:
    """The sources that operand `name` is the whole output of. What else it is joins `parts`."""
    sources, targets = edges["source"], edges["target"]
    written, read = footprints(trace, "d", sources), footprints(trace, name, targets)
    whole = (written == read).all(axis=1)
    partly = ~whole & (written[:, -1] >= 0) & (read[:, -1] >= 0)
    for source, target, *row in np.column_stack((sources, targets, read))[partly].tolist():
        parts[source].in_place.add((Footprint(*row), Triangle.of(trace.calls, name, target)))
    return np.asarray(sources[whole])


def _take_copies(trace: Trace, name: str, edges: Array, parts: dict[int, _Parts]) -> Array:
    """The same for copies that lie within an output. One that is as large rearranges all of it."""
    edges = edges[comparable(trace, edges["source"], name, edges["target"])]
    sources, targets, sizes = edges["source"], edges["target"], trace.values["size"]
    values = trace.calls[f"{name}_value"][targets]
    whole = sizes[trace.calls["d_value"][sources]] == sizes[values]
    for source, target, value in np.column_stack((sources, targets, values))[~whole].tolist():
        parts[source].copies[value] = name, target
    return np.asarray(sources[whole])


def _covered(trace: Trace, source: int, output: Footprint, parts: _Parts) -> bool:
    """Whether each element of the output of call `source` is in one of the parts."""
    sizes = trace.values["size"]
    size, item = sizes.item(trace.calls["d_value"][source]), ITEM_SIZES.item(output.dtype)
    own = Triangle.of(trace.calls, "d", source)
    most = sum(each.size for each, _ in parts.in_place) + sum(map(sizes.item, parts.copies))
    if most < size and not own:
        return False
    read = np.full(size // item, bool(own))  # what it does not write needs no reader
    for elements, _ in own.whole().elements(item) if own else ():
        read[elements] = False
    for reader, triangle in parts.in_place:
        shared = overlap(output, reader)
        for elements, _ in (triangle.clip(shared) if triangle else shared).elements(item):
            read[elements] = True
    if parts.copies:
        # A trace does not store which elements a copy is of, so they are found again.
        written = read_stored(trace, "d", source)
        for name, target in parts.copies.values():
            if view := find_view(read_stored(trace, name, target), written):
                view.of(read)[...] = True
    return bool(read.all())
