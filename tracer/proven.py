"""Joins the edges that a probe has proven to those that a trace has."""

import numpy as np

from tracer import schema
from tracer.edges import edge_keys
from tracer.matching import match
from tracer.schema import Array, Evidence
from tracer.trace import Trace


def with_proven(trace: Trace, proven: Array, probed: Array, watched: Array) -> Array:
    """The trace's edges after a probe.

    A proven edge that was `exact` stays so, and takes the gain. Any other edge from a `probed`
    call to a `watched` one is disproved.
    """
    old, new = (edge_keys(edges, len(trace)) for edges in (trace.edges, proven))
    _, among_old, among_new = np.intersect1d(old, new, return_indices=True)
    kept = ~(probed[trace.edges["source"]] & watched[trace.edges["target"]])
    kept[among_old] = False
    exact = trace.edges["evidence"][among_old] == Evidence.EXACT
    proven = proven.copy()
    for name in ("evidence", "copied"):
        proven[name][among_new[exact]] = trace.edges[name][among_old[exact]]
    edges = np.concatenate((trace.edges[kept], proven))
    return np.asarray(edges[edge_keys(edges, len(trace)).argsort()], schema.EDGE)


def inherited_edges(trace: Trace, recorded: Trace) -> Array:
    """The edges of a re-run, with the `probed` edges of its recording if it took the same path."""
    proven = recorded.edges[recorded.edges["evidence"] == Evidence.PROBED]
    if not len(proven) or (matching := match(recorded, trace)).difference:
        return trace.edges
    for end in ("source", "target"):
        proven[end] = matching.partners[proven[end]]
    proven = proven[(proven["source"] >= 0) & (proven["source"] < proven["target"])]
    nobody = np.zeros(len(trace), bool)
    return with_proven(trace, proven, nobody, nobody)
