"""How a run's GEMMs differ from those of a golden trace.

A golden trace must outlive edits, another Python and another BLAS, which all change site ids and
symbols. So calls are paired by their order and their form, and never by where they were made.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from tracer.compare.match_by_inputs import StoredInputs, pair_by_inputs
from tracer.specs.abi import OPERANDS, State
from tracer.support.text import counted
from tracer.trace.grouping import number_rows
from tracer.trace.metrics import compare
from tracer.trace.model import Call, Operand
from tracer.trace.reader import Trace

_Pair = tuple[Call | None, Call | None]
"""A call of the run and its golden partner. None is a call that is missing."""


class _Excess(NamedTuple):
    call: Call
    errors: dict[str, float]
    """Of each operand or scalar that is past the tolerance."""


def differences(run: Trace, golden: Trace, tolerance: float | None) -> list[str]:
    """Sentences, the earliest difference first. There are none if the run matches."""
    if golden.run.imported_from:
        return [f"it was imported from a {golden.run.imported_from}, and was not recorded"]
    excesses, changed, unheld = [], [], 0
    for new, old in _pairs(run, golden):
        if not (new and old) or _form(run, new) != _form(golden, old):
            changed = [_change(run, new, golden, old), *_counts(run, golden)]
            break
        if tolerance is not None:
            unheld += new.d.value >= 0 > old.d.value
            errors = {name: x for name, x in _errors(run, new, golden, old) if x > tolerance}
            if errors:
                excesses.append(_Excess(new, errors))
    found = [*_describe(excesses, tolerance), *changed]
    if unheld:
        found.append(
            f"it holds no values for {counted(unheld, 'call')}, so they cannot be compared"
        )
    return found


def _pairs(run: Trace, golden: Trace) -> list[_Pair]:
    """A wrong pair can fail a test, but cannot pass one: every call is compared with just one."""
    if not (_is_parallel(run) or _is_parallel(golden)):
        return list(zip_longest(run, golden))
    groups: dict[tuple[int, str], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, trace in enumerate((run, golden)):
        for call in trace:
            rank = trace.processes[call.process].rank if trace.processes else -1
            groups[rank, _form(trace, call)][side].append(call.id)
    partners: dict[int, int | None] = {}
    unmade: list[int] = []
    for ours, theirs in groups.values():
        found = pair_by_inputs(
            StoredInputs(run), np.array(ours, int), StoredInputs(golden), np.array(theirs, int)
        )
        free = iter(sorted(set(theirs) - set(found.values())))
        partners |= {call: found[call] if call in found else next(free, None) for call in ours}
        unmade += free
    return [
        *((call, None if (at := partners[call.id]) is None else golden.call(at)) for call in run),
        *((None, golden.call(at)) for at in sorted(unmade)),
    ]


def _is_parallel(trace: Trace) -> bool:
    return bool(number_rows(trace.calls["process"], trace.calls["thread"]).any())


def _form(trace: Trace, call: Call) -> str:
    """All that makes it the GEMM that it is, but for its numbers."""
    types = (x.dtype.name.lower() for x in (call.a, call.b, call.d))
    extras = (
        *(f"reading {name}" for name in call.inputs if name not in ("A", "B")),
        "reading no A or B" if call.state == State.DONE and not call.a.used else "",
        f"{call.fill.name.lower()} triangle" if call.fill else "",
        f"A on the {call.side.name.lower()}" if call.side else "",
        f"{call.epilogue.name.lower()} epilogue" if call.epilogue else "",
        "reduced math" if trace.calls["reduced_math"][call.id] else "",
        call.state.name.lower() if call.state != State.DONE else "",
    )
    return ", ".join(filter(None, (f"{call.shape} {'/'.join(dict.fromkeys(types))}", *extras)))


def _change(run: Trace, new: Call | None, golden: Trace, old: Call | None) -> str:
    def described(trace: Trace, call: Call) -> str:
        return f"{_form(trace, call)} at {call.site.source}"

    if new and old:
        return f"call {new.id} was {described(golden, old)}, and is now {described(run, new)}"
    if new:
        return f"call {new.id} is new: {described(run, new)}"
    assert old
    return f"golden call {old.id} is no longer made: {described(golden, old)}"


def _counts(run: Trace, golden: Trace) -> Iterator[str]:
    if len(run) != len(golden):
        yield f"there were {counted(len(golden), 'call')}, and there are now {len(run):,}"
    if golden.is_partial and not run.is_partial:
        yield "the golden trace is an extract: give the select= that it was made with"


def _errors(run: Trace, new: Call, golden: Trace, old: Call) -> Iterator[tuple[str, float]]:
    for name in ("alpha", "beta"):
        scalars = [np.array([getattr(call, name)]) for call in (new, old)]
        yield name, compare(*scalars).rel_fro
    for name in OPERANDS:
        ours: Operand = getattr(new, name)
        theirs: Operand = getattr(old, name)
        if ours.value >= 0 and theirs.value >= 0:
            matrices = np.broadcast_arrays(run.matrix(ours), golden.matrix(theirs))
            yield name if name == "bias" else name.upper(), compare(*matrices).rel_fro


def _describe(excesses: list[_Excess], tolerance: float | None) -> Iterator[str]:
    def sentence(excess: _Excess) -> str:
        call = excess.call
        parts = (
            f"{'the output' if name == 'D' else name} "
            + ("in its NaN and Inf" if np.isinf(error) else f"by {error:.1e}")
            for name, error in excess.errors.items()
        )
        return f"call {call.id} ({call.shape} at {call.site.source}) differs: {', '.join(parts)}"

    if not excesses:
        return
    first, worst = excesses[0], max(excesses, key=lambda each: max(each.errors.values()))
    yield sentence(first)
    if worst is not first:
        yield f"at worst, {sentence(worst)}"
    yield f"the tolerance {tolerance:g} is exceeded in {counted(len(excesses), 'call')}"
