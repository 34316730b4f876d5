"""Pairs the calls of two runs of a program.

A site that one thread of a rank uses has its calls in a fixed order, and they are paired by that.
Where threads or processes share a site, any of them may take any piece of the work, so calls are
paired by what they read.
"""

import re
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from tracer.compare.match_by_inputs import Inputs, StoredInputs, pair_by_inputs
from tracer.trace.grouping import grouped, number_rows
from tracer.trace.model import Site
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_FORM = ("operation", "side", "m", "n", "k", "batch", "row_major", "a_type", "b_type", "d_type")
_READING = ("trans_a", "trans_b", "a_used", "b_used", "c_used", "bias_used")
_THREAD_POOL = re.compile(r"(^|/)lib(gomp|i?omp|tbb)[^/]*$")


@dataclass(frozen=True)
class Matching:
    partners: Array
    """For each call of the run, its call in the reference; -1 if unsure or past a difference."""
    unsure: Array
    """The calls before any difference whose partner could not be told from others like it."""
    positions: Array
    """Like `partners`, but each unsure call is given one of its possible partners, in order."""
    diverged_at: int | None
    """The id of the first call that differs."""
    difference: str


def match(run: Trace, reference: Trace, inputs: tuple[Inputs, Inputs] | None = None) -> Matching:
    """`inputs` tell what the calls of each read. By default the captured values do."""
    size = len(run)
    our_inputs, their_inputs = inputs or (StoredInputs(run), StoredInputs(reference))
    pool, shared = pools(run, reference)

    def column(name: str) -> Array:
        return np.concatenate([run.calls[name], reference.calls[name]])

    forms = number_rows(*map(column, _FORM), *(column(name) * shared for name in _READING))
    # Work is shared out in any order, so there a shape out of turn is no sign of another path.
    kinds = number_rows(pool, forms * shared)
    positions = np.full(size, -1)
    for group in grouped(np.flatnonzero(shared), kinds[shared]):
        ours, theirs = group[group < size], group[group >= size] - size
        for call, partner in pair_by_inputs(our_inputs, ours, their_inputs, theirs).items():
            positions[call] = partner
    unsure = shared[:size] & (positions < 0)
    _pair_in_order(positions, kinds[:size], kinds[size:])
    positions[forms[:size] != np.append(forms[size:], -1)[positions]] = -1

    first = _first_difference(run, len(reference), positions, shared[:size])
    difference = ""
    if first is not None:
        positions[first:], unsure[first:] = -1, False
        was, now = (_describe(trace, first) for trace in (reference, run))
        if repeats := _other_repeats(run, reference, pool, first):
            difference = f"from call {first} on, it makes {repeats}"
        elif was == now:
            now = "a call from an edited file, another caller or another thread"
        difference = difference or f"call {first} was {was}, and is now {now}"
    return Matching(np.where(unsure, -1, positions), unsure, positions, first, difference)


def first_other_output(run: Trace, reference: Trace, matching: Matching) -> str:
    """Names the first call whose output is not its partner's, among those that were captured."""
    ours, theirs = run.calls["d_value"], reference.calls["d_value"][matching.partners]
    ids = np.flatnonzero((ours >= 0) & (theirs >= 0) & (matching.partners >= 0))
    differs = run.values["hash_low"][ours[ids]] != reference.values["hash_low"][theirs[ids]]
    return f"call {ids[differs][0]} gives other values" if differs.any() else ""


def needs_inputs(trace: Trace) -> bool:
    """Whether another run of this program can be matched only if its inputs are captured."""
    return bool(pools(trace)[1].any())


def pools(*traces: Trace) -> tuple[Array, Array]:
    """For the calls of each trace in turn: their rank and site as a number, and if it is shared."""
    names: dict[object, int] = {}
    ranks, sites, users = [], [], []
    for trace in traces:
        calls = trace.calls
        rows = np.array(
            [names.setdefault(_site_key(site), len(names)) for site in trace.sites], int
        )
        sites.append(rows[calls["site"]])
        known = np.array([process.rank for process in trace.processes], int)
        ranks.append(known[calls["process"]] if len(known) else np.full(len(calls), -1))
        users.append(number_rows(calls["process"], calls["thread"]))
    pool = number_rows(np.concatenate(ranks), np.concatenate(sites))
    shared = np.zeros(len(pool), bool)
    ends = np.cumsum([len(trace) for trace in traces])
    for own, user in zip(np.split(pool, ends[:-1]), users, strict=True):
        someone = np.zeros(len(pool), int)
        someone[own] = user
        shared[own[someone[own] != user]] = True
    return pool, shared[pool]


def _site_key(site: Site) -> object:
    """What identifies a site in two runs. A parallel loop's body is one site on every thread."""
    body = tuple(takewhile(lambda frame: not _THREAD_POOL.search(frame.module), site.frames))
    if 0 < len(body) < len(site.frames):
        return tuple(frame.location(demangle=False) for frame in body)
    # The id of a site in the user's native code takes in that code, but not in every trace.
    if any(frame.own and frame.module for frame in site.frames):
        return tuple((frame.location(demangle=False), frame.offset) for frame in site.frames)
    return site.id


def _pair_in_order(positions: Array, ours: Array, theirs: Array) -> None:
    """Gives the nth call of a kind that has no partner the nth free one of that kind."""
    waiting = np.flatnonzero(positions < 0)
    free = np.setdiff1d(np.arange(len(theirs)), positions)
    waiting = waiting[np.argsort(ours[waiting], kind="stable")]
    free = free[np.argsort(theirs[free], kind="stable")]
    wanted, offered = ours[waiting], theirs[free]
    at = offered.searchsorted(wanted) + np.arange(len(wanted)) - wanted.searchsorted(wanted)
    found = at < offered.searchsorted(wanted, "right")
    positions[waiting[found]] = free[at[found]]


def _first_difference(run: Trace, expected: int, positions: Array, shared: Array) -> int | None:
    missed = np.setdiff1d(np.arange(expected), positions)[:1]
    # Processes interleave anew in each run, so a call past a missed one may have a lower id.
    overtaking = np.flatnonzero(positions > missed[0]) if len(missed) else missed
    ids = np.flatnonzero((positions >= 0) & ~shared)
    threads = number_rows(run.calls["process"], run.calls["thread"])
    ids = ids[np.argsort(threads[ids], kind="stable")]
    reordered = ids[:-1][(np.diff(threads[ids]) == 0) & (np.diff(positions[ids]) < 0)]
    differing = np.concatenate([np.flatnonzero(positions < 0), missed, overtaking, reordered])
    return int(differing.min()) if len(differing) else None


def _other_repeats(run: Trace, reference: Trace, pool: Array, first: int) -> str:
    """If the runs part because a loop goes round more or less often, that in words."""
    ours, theirs = pool[: len(run)], pool[len(run) :]
    if set(ours.tolist()) != set(theirs.tolist()):
        return ""
    for trace, own, other, word in (
        (run, ours, theirs, "more"),
        (reference, theirs, ours, "fewer"),
    ):
        if (
            first < len(own)
            and (extra := np.sum(own == own[first]) - np.sum(other == own[first])) > 0
        ):
            turns = f"one {word} iteration" if extra == 1 else f"{extra:,} {word} iterations"
            return f"{turns} at {trace.call(first).site.source}"
    return ""


def _describe(trace: Trace, call_id: int) -> str:
    if call_id >= len(trace):
        return "not made"
    call = trace.call(call_id)
    side = f" with A on the {call.side.name.lower()}" if call.side else ""
    return f"{call.shape}{side} at {call.site.source}"
