"""Chains and sinks: the connected parts of a trace's graph, and the outputs at which they end."""

from collections import defaultdict

import numpy as np

from tracer.footprint import Footprint, footprints, overlap
from tracer.schema import Array, Copied, Evidence, Input
from tracer.trace import Trace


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

    readers: dict[int, set[Footprint]] = defaultdict(set)
    for operand in Input:
        group = edges[exact & (edges["operand"] == operand) & unread[edges["source"]]]
        written = footprints(trace, "d", group["source"])
        read = footprints(trace, operand.name.lower(), group["target"])
        same = (written == read).all(axis=1)
        # A copy that lies within the output and is as large is a rearrangement of all of it.
        copied = group["copied"] != Copied.NO
        sizes = np.append(trace.values["size"], 0)
        same |= copied & (sizes[written[:, -1]] == sizes[read[:, -1]])
        unread[group["source"][same]] = False
        part = ~same & ~copied
        for source, row in zip(group["source"][part].tolist(), read[part].tolist(), strict=True):
            readers[source].add(Footprint(*row))

    ids = np.array([source for source in readers if unread[source]], np.int64)
    for source, row in zip(ids.tolist(), footprints(trace, "d", ids).tolist(), strict=True):
        unread[source] = not _covered(Footprint(*row), readers[source])
    return np.flatnonzero(unread)


def leaks(trace: Trace) -> Array:
    """The ids of the calls whose output may reach a later call otherwise than by `exact` edges."""
    leaking = np.zeros(len(trace), bool)
    leaking[sinks(trace, exact_only=True)] = True
    leaking &= ~trace.probed
    leaking[trace.edges["source"][trace.edges["evidence"] != Evidence.EXACT]] = True
    return np.flatnonzero(leaking[: np.flatnonzero(trace.calls["d_used"]).max(initial=0)])


def _covered(output: Footprint, readers: set[Footprint]) -> bool:
    if sum(reader.size for reader in readers) < output.size:
        return False
    shared = [overlap(output, reader) for reader in readers]
    starts = np.concatenate([part.source for part in shared])
    stops = starts + np.concatenate([part.length for part in shared])
    # Ranges leave no gap if, with both ends sorted, none starts after the one before has stopped.
    return bool(np.all(np.append(np.sort(starts), output.size) <= np.append(0, np.sort(stops))))
