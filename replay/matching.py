"""Pairs the calls of two runs of a program, by process, site and occurrence."""

from dataclasses import dataclass

import numpy as np

from tracer.schema import Array
from tracer.trace import Trace

_FORM = ["m", "n", "k", "batch", "row_major", "a_type", "b_type", "d_type"]


@dataclass(frozen=True)
class Matching:
    partners: Array
    """For each call of the run, its call in the reference, or -1 from the first difference on."""
    diverged_at: int | None
    """The id of the first call that differs."""
    difference: str


def match(run: Trace, reference: Trace) -> Matching:
    index = {key: call_id for call_id, key in enumerate(_keys(reference))}
    partners = np.array([index.get(key, -1) for key in _keys(run)], np.int64)
    paired = np.zeros(len(reference), bool)
    paired[partners[partners >= 0]] = True
    differing = [np.flatnonzero(partners < 0), np.flatnonzero(~paired), _reordered(run, partners)]
    if not (firsts := [int(ids[0]) for ids in differing if len(ids)]):
        return Matching(partners, None, "")
    first = min(firsts)
    partners[first:] = -1
    theirs, ours = (_describe(trace, first) for trace in (reference, run))
    if theirs == ours:
        ours = "a call from an edited file, another caller or another thread"
    return Matching(partners, first, f"call {first} was {theirs}, and is now {ours}")


def shared_by_threads(trace: Trace) -> Array:
    """The calls at sites that several threads of a process use: their order is left to chance."""
    calls = trace.calls
    places = calls["process"].astype(np.int64) << 32 | calls["site"]
    users = np.unique(np.column_stack([places, calls["thread"]]), axis=0)[:, 0]
    return np.isin(places, users[1:][users[1:] == users[:-1]])


def _keys(trace: Trace) -> list[tuple[object, ...]]:
    calls = trace.calls
    # Threads take a site's occurrences in any order, so there a shape is no sign of another path.
    forms = calls[_FORM].copy()
    forms[shared_by_threads(trace)] = 0
    sites = [trace.sites[site].id for site in calls["site"].tolist()]
    return list(
        zip(
            calls["process"].tolist(),
            sites,
            calls["occurrence"].tolist(),
            forms.tolist(),
            strict=True,
        )
    )


def _reordered(run: Trace, partners: Array) -> Array:
    """The calls that their own thread makes earlier than it did in the reference."""
    ids = np.flatnonzero((partners >= 0) & ~shared_by_threads(run))
    ids = ids[np.argsort(run.calls["thread"][ids], kind="stable")]
    threads, order = run.calls["thread"][ids], partners[ids]
    return np.sort(ids[:-1][(threads[1:] == threads[:-1]) & (order[1:] < order[:-1])])


def _describe(trace: Trace, call_id: int) -> str:
    if call_id >= len(trace):
        return "not made"
    call = trace.call(call_id)
    return f"{call.shape} at {call.site.source}"
