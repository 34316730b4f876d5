"""Chooses the calls that a sweep runs, so that a few stand for all of a site's."""

from dataclasses import dataclass

import numpy as np

from passes.plan import DOUBLE, SINGLE
from replay.costs import Shapes
from replay.executor.abi import Reason
from tracer.specs.abi import State
from tracer.support.text import counted
from tracer.trace.grouping import grouped, number_rows
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_LAYOUT = ("row_major", "trans_a", "trans_b", "c_used", "fill", "side")
_FORM = ("operation", "m", "n", "k", "batch", "a_type", *_LAYOUT)
"""Calls that agree in these take the same time, unless their values trip the guard."""


@dataclass(frozen=True)
class Case:
    """Calls of one site and one form."""

    site: int
    samples: tuple[int, ...]
    """The ids of those to run, spread from the first to the last."""
    calls: int
    stands_for: Array
    """The ids of them all, and of the site's calls of similar forms that are not run."""


def sweepable(trace: Trace, selected: Array, with_fp64: bool) -> tuple[Array, list[str]]:
    """The ids of the selected calls that a recipe applies to, and notes on the others.

    Without `with_fp64`, calls in double precision are swept only if there are none in single.
    """
    calls = trace.calls
    alike = np.all([calls[f"{x}_type"] == calls["a_type"] for x in "bd"], axis=0)
    has_work = np.all([calls[x] > 0 for x in ("m", "n", "k", "batch", "a_used")], axis=0)
    is_double = np.isin(calls["a_type"], DOUBLE)
    names = [x.name.lower() for x in DOUBLE if x in calls["a_type"][selected]]
    listed = names[0] if len(names) == 1 else f"[{', '.join(names)}]"
    with_fp64 |= not np.isin(calls["a_type"][selected & has_work], SINGLE).any()
    # A log gives no stride for a batch of pointers.
    apart = (calls["batch"] == 1) | (calls["d_stride"] != 0) | bool(trace.run.imported_from)
    left, notes = selected.copy(), []
    for kept, cause in (
        (np.isin(calls["state"], (State.DONE, State.CAPTURED)), "invalid, failed or only counted"),
        (
            ~is_double | with_fp64,
            f"{' and '.join(names)}, which --select 'dtype: {listed}' asks for",
        ),
        (alike & np.isin(calls["a_type"], SINGLE + DOUBLE), "of a type that no recipe rewrites"),
        (has_work, "nothing to multiply"),
        (apart, Reason.OVERLAP.text),
    ):
        if count := np.count_nonzero(left & ~kept):
            notes.append(f"left out {counted(count, 'call')}: {cause}")
        left &= kept
    return np.flatnonzero(left), notes


def choose_cases(trace: Trace, ids: Array, shapes: int, samples: int) -> list[Case]:
    """Site by site, at most `shapes` cases, of at most `samples` calls each."""
    flop = Shapes.of(trace.calls).flop
    cases = []
    for of_site in grouped(ids, trace.calls["site"][ids]):
        forms = grouped(of_site, number_rows(*(trace.calls[name][of_site] for name in _FORM)))
        forms.sort(key=lambda form: flop[form[0]])
        for run, others in _strata(forms, flop, shapes):
            site = int(trace.calls["site"][run[0]])
            cases.append(Case(site, _samples(trace, run, samples), len(run), others))
    return cases


def _strata(forms: list[Array], flop: Array, most: int) -> list[tuple[Array, Array]]:
    """Cuts forms, which rise in size, into runs of equal weight. The middle one stands for each.

    Half of the weight is work and half is the count, since small calls cost their launch.
    """
    if len(forms) <= most:
        return [(form, form) for form in forms]
    counts = np.array([len(form) for form in forms])
    work = counts * flop[[form[0] for form in forms]]
    weights = (counts / counts.sum() + work / work.sum()) / 2
    middles = np.cumsum(weights) - weights / 2
    strata = []
    for members in grouped(np.arange(len(forms)), (middles * most).astype(int)):
        centre = np.average(middles[members], weights=weights[members])
        run = forms[members[np.abs(middles[members] - centre).argmin()]]
        strata.append((run, np.concatenate([forms[index] for index in members])))
    return strata


def _samples(trace: Trace, ids: Array, most: int) -> tuple[int, ...]:
    """Calls whose operands the trace holds, if it holds any's. Random data needs only one."""
    calls = trace.calls
    held = [(calls[f"{x}_value"][ids] >= 0) | (calls[f"{x}_used"][ids] == 0) for x in "abc"]
    if not len(pool := ids[np.all(held, axis=0)]):
        return (int(ids[0]),)
    places = np.linspace(0, len(pool) - 1, min(most, len(pool))).round().astype(int)
    return tuple(pool[places].tolist())
