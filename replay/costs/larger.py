"""A trace of a larger run, whose shapes and counts price a plan that was tried on a small one."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from passes.plan import Plan
from passes.recipe import Recipe
from replay.costs.shapes import Shapes
from replay.costs.warm import recorded_seconds
from replay.executor.abi import Reason
from replay.executor.image import Image
from replay.executor.library import LoadedPlan
from tracer.errors import GemmtraceError
from tracer.record.trace_files import open_trace
from tracer.support.child import describe_status
from tracer.support.terminal import percent, say
from tracer.support.text import counted
from tracer.trace.caveats import caveats
from tracer.trace.flops import call_flops
from tracer.trace.model import Site
from tracer.trace.naming import site_names
from tracer.trace.reader import Trace
from tracer.trace.schema import Array
from tracer.trace.signature import is_ours

_SITES_NAMED = 3
_MANY_CALLS = 1_000_000
_MUCH_UNMATCHED = (
    0.25  # of the flops, from where it is said beside the times and not only in a note
)


def open_larger(stack: ExitStack, path: Path) -> Trace:
    """The trace that --price-on names. One that cannot stand for a whole run is refused."""
    trace = stack.enter_context(open_trace(path))
    if trace.run.imported_from:
        fault = f"was imported from a {trace.run.imported_from}, which has no call sites"
    elif trace.is_extract:
        fault = "is an extract, which has only some of a run's calls"
    elif not len(trace):
        fault = "has no GEMM call"
    else:
        if len(trace) >= _MANY_CALLS:
            say(f"pricing on the {len(trace):,} calls of {path.name} takes a while")
        return trace
    raise GemmtraceError(
        f"--price-on {path} {fault}. Record the larger run with `tracer run --capture meta`"
    )


@dataclass(frozen=True, eq=False)
class LargerRun:
    """Its sites are matched with a small run's by their ids, as the rules of a plan match them."""

    trace: Trace
    only_small: list[Site]
    only_large: list[Site]

    @classmethod
    def match(cls, large: Trace, small: Iterable[Site]) -> Self:
        ours, theirs = ({site.id: site for site in each} for each in (small, sites_of(large)))
        if ours and ours.keys().isdisjoint(theirs):
            raise GemmtraceError(
                f"--price-on {large.path} has no site in common with this run: it has "
                f"{name_sites(theirs.values())}, and this run {name_sites(ours.values())}. "
                "An edit or a rebuild changes a program's sites, so give the size as an "
                "argument, and record the larger run again"
            )
        only_small = [site for key, site in ours.items() if key not in theirs]
        return cls(large, only_small, [site for key, site in theirs.items() if key not in ours])

    @property
    def timed_here(self) -> bool:
        """Whether its own times are this machine's, and so may stand beside those measured now."""
        return is_ours(self.trace.run)

    def recipes(self, plan: Plan, images: Sequence[Image]) -> list[Recipe | None]:
        """For each call, the recipe that the plan gives it on the first of these devices."""
        calls, indices = self.trace.calls, plan.rule_indices(self.trace)
        found, works = np.full(len(calls), None), call_flops(calls) > 0
        for index, rule in enumerate(plan.rules):
            ids = np.flatnonzero((indices == index) & works & rule.takes(calls))
            if rule.recipe and rule.only_if_faster and len(ids):
                shapes, judge = Shapes.of(calls)[ids], LoadedPlan([rule.recipe], images[:1])
                firsts, kinds = shapes.distinct(shapes.triangle, shapes.reads_c)
                reasons = [judge.profit(rule.recipe, np.array(calls[i])) for i in ids[firsts]]
                ids = ids[np.array(reasons)[kinds] == Reason.REWRITTEN]
            found[ids] = rule.recipe
        return list(found)

    def recorded_seconds(self) -> Array:
        """For each call, its native time, or NaN if that is unknown or another machine's."""
        if not self.timed_here:
            return np.full(len(self.trace), np.nan)
        return recorded_seconds(self.trace)

    @property
    def untimed_note(self) -> str:
        return (
            f"{self.trace.path.name} was not recorded by you on this machine, so its own times are "
            "not used: each shape was timed alone"
        )

    @cached_property
    def unmatched_share(self) -> float:
        """The share of its flops at sites that the small run lacks."""
        own, flops = at_sites(self.trace, self.only_large), call_flops(self.trace.calls)
        return float(flops[own].sum() / max(flops.sum(), 1))

    @property
    def disclaimer(self) -> str:
        text = (
            f"Shapes and counts are those of {self.trace.path.name}, and errors at that size were "
            "not measured."
        )
        if (share := self.unmatched_share) < _MUCH_UNMATCHED:
            return text
        return (
            f"{text} {percent(share)} of its flops are at sites that the small run lacks: the "
            "code differs, or takes other paths at that size."
        )

    def notes(self) -> list[str]:
        """The sites that only one run has, and what the larger one's trace lacks."""
        name, notes = self.trace.path.name, []
        if self.only_large:
            own = at_sites(self.trace, self.only_large)
            notes.append(
                f"only {name} has {counted(len(self.only_large), 'site')}, with "
                f"{counted(own.sum(), 'call')} whose error no run has shown "
                f"({percent(self.unmatched_share)} of its flops): "
                f"{name_sites(self.only_large, beside=self.only_small)}"
            )
        if self.only_small:
            notes.append(
                f"only the small run has {counted(len(self.only_small), 'site')}, for which no "
                f"time is counted: {name_sites(self.only_small, beside=self.only_large)}"
            )
        if status := self.trace.run.exit_status:
            notes.append(f"the run of {name} {describe_status(status)}, so it may lack calls")
        return [*notes, *(f"in {name}, {caveat}" for caveat in caveats(self.trace))]

    def to_json(self) -> dict[str, Any]:
        def listed(sites: list[Site]) -> list[dict[str, str]]:
            return [{"site": site.id, "source": site.source} for site in sites]

        return {
            "trace": str(self.trace.path),
            "calls": len(self.trace),
            "errors_measured": False,
            "only_small": listed(self.only_small),
            "only_large": listed(self.only_large),
        }


def at_sites(trace: Trace, sites: Sequence[Site]) -> Array:
    """For each call of the trace, whether it is at one of these sites, of any trace."""
    ids = {site.id for site in sites}
    found: Array = np.array([site.id in ids for site in trace.sites], bool)[trace.calls["site"]]
    return found


def sites_of(trace: Trace) -> list[Site]:
    """Those that have calls, with the most flops first."""
    rows = np.unique(trace.calls["site"])
    flops = np.bincount(trace.calls["site"], call_flops(trace.calls))[rows]
    return [trace.sites[row] for row in rows[np.argsort(-flops, kind="stable")]]


def name_sites(sites: Collection[Site], beside: Collection[Site] = ()) -> str:
    """The first few, by names that also tell them from those `beside`."""
    names = "; ".join(site_names([*sites, *beside])[: min(len(sites), _SITES_NAMED)])
    return f"{names} and {len(sites) - _SITES_NAMED} more" if len(sites) > _SITES_NAMED else names
