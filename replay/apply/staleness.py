"""Tells the user where a plan may no longer fit the program."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from passes.plan import Plan, Rule
from tracer.selector import EVERY_CALL
from tracer.selector.site_index import site_index
from tracer.support.terminal import percent
from tracer.support.text import counted, printable
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_MAX_PARTS = 256  # each rule costs every call some nanoseconds
_MAX_MODULE_PARTS = 1024  # these cost only a module's first call at each site
_SHOWN = 5
_ADVICE = "If the program has changed, make the plan again"


def hazards(plan: Plan) -> Iterator[str]:
    """For before the run: the rules whose protection an edit would end."""
    broad: dict[object, Rule] = {}  # by recipe: the rules that take calls at unknown sites
    found = []
    for rule in plan.rules:
        where = rule.where
        if where.site or any(source.lines for source in where.source):
            others = (each for each in broad.values() if each.recipe != rule.recipe)
            if other := next(others, None):
                found.append(
                    f"after an edit that moves its calls, {rule.origin} would leave them "
                    f"to {other.origin}. A plan that is tied to a trace fails safe: give --trace"
                )
        if rule.recipe and not where.site:
            broad[rule.recipe] = rule
    return _first(
        list(dict.fromkeys(found)), "would also leave calls to another rule after an edit"
    )


def in_parts(plan: Plan) -> Plan:
    """The same plan with a rule for each site and module, or each few, to count them apart."""
    return _split(_split(plan, "site", _MAX_PARTS), "module", _MAX_MODULE_PARTS)


def _split(plan: Plan, key: str, most: int) -> Plan:
    lists = [getattr(rule.where, key) for rule in plan.rules]
    size = 1 + sum(map(len, lists)) // most
    parts = (
        replace(rule, where=replace(rule.where, **{key: values[first : first + size]}))
        for rule, values in zip(plan.rules, lists, strict=True)
        for first in range(0, len(values) or 1, size)
    )
    return replace(plan, rules=tuple(parts))


def unmatched(plan: Plan, counts: Sequence[int]) -> Iterator[str]:
    """The rules, sites and modules that matched no call.

    `counts` are how many calls each rule of `in_parts` decided, and then for each of the plan's
    `sought_sites` how many calls came from it.
    """
    decided, found = counts[: len(plan.rules)], counts[len(plan.rules) :]
    yield from _lost(plan, found)
    yield from _lost_modules(plan, decided)
    used = [rule for rule, count in zip(plan.rules, decided, strict=True) if count]
    lost = {site for site, hit in zip(plan.sought_sites, found, strict=True) if not hit}
    met = {*plan.sought_sites, *(site for rule in used for site in rule.where.site)}
    origins = {rule.origin for rule in used}
    # Lowering adds native rules for the occurrences and shapes that a site's trace did not show.
    idle = [
        rule
        for rule in plan.rules
        if rule.origin not in origins
        and not (used and _is_for_any_program(rule))
        and (rule.recipe or not rule.where.site or not met.issuperset(rule.where.site))
        and not (rule.where.site and lost.issuperset(rule.where.site))
    ]
    lines = (f"{rule.origin} matched nothing, or was always overridden. {_ADVICE}" for rule in idle)
    yield from _first(list(dict.fromkeys(lines)), "also matched no call")
    named = dict.fromkeys(site for rule in plan.rules for site in rule.where.site)
    told = {site for rule in idle for site in rule.where.site}
    if missing := [site for site in named if site not in met and site not in told]:
        ids = ", ".join(missing[:_SHOWN]) + (", …" if missing[_SHOWN:] else "")
        yield f"the plan matched nothing at {counted(len(missing), 'site')}: {ids}. {_ADVICE}"


def _is_for_any_program(rule: Rule) -> bool:
    """As in `fast64.yaml`, which has a rule for each precision, though most programs use one."""
    return rule.only_if_faster and replace(rule.where, dtype=(), operation=()) == EVERY_CALL


def unmatched_in(plan: Plan, trace: Trace) -> list[str]:
    """What `unmatched` would say after a run that makes this trace's calls."""
    parts = in_parts(plan)
    return list(unmatched(parts, [*_decided_in(parts, trace), *_found_in(plan, trace)]))


def lost_in(plan: Plan, trace: Trace) -> list[str]:
    """The part of that which is about the plan's saved sites and its lists of modules."""
    lost = list(_lost(plan, _found_in(plan, trace)))
    if any(rule.where.module[1:] for rule in plan.rules):
        lost += _lost_modules(parts := in_parts(plan), _decided_in(parts, trace))
    return lost


def lost_share(plan: Plan, trace: Trace) -> str:
    """The same without its advice, as in "matched nothing at 1 site, ...", or ""."""
    return _describe_lost(plan, _found_in(plan, trace))


def _found_in(plan: Plan, trace: Trace) -> list[int]:
    return [len(site_index(trace).with_id(site)) for site in plan.sought_sites]


def _decided_in(plan: Plan, trace: Trace) -> list[int]:
    counts = np.bincount(plan.rule_indices(trace) + 1, minlength=len(plan.rules) + 1)
    return [*counts[1:].tolist()]


def _lost_modules(plan: Plan, decided: Sequence[int]) -> Iterator[str]:
    """The modules that made no call, where a rule lists them beside others that did."""
    used = [rule for rule, count in zip(plan.rules, decided, strict=True) if count]
    origins = {rule.origin for rule in used if rule.where.module}
    met = {module for rule in used for module in rule.where.module}
    listed = (x for rule in plan.rules if rule.origin in origins for x in rule.where.module)
    if lost := [str(module) for module in dict.fromkeys(listed) if module not in met]:
        names = ", ".join(map(printable, lost[:_SHOWN])) + (", …" if lost[_SHOWN:] else "")
        yield (
            f"the plan decided no call in {counted(len(lost), 'module')} that it lists: {names}. "
            f"{_ADVICE}"
        )


def _lost(plan: Plan, found: Sequence[int]) -> Iterator[str]:
    if lost := _describe_lost(plan, found):
        yield (
            f"the plan {lost}. A call runs natively once a statement on its stack has changed, or "
            f"cannot be told from a copy. {_ADVICE}, starting from this one with "
            "`replay tune --pass PLAN`, or for a callable `gemmtrace.tune(..., pipeline=PLAN)`"
        )


def _describe_lost(plan: Plan, found: Sequence[int]) -> str:
    lost = [site for site, hit in zip(plan.sought_sites, found, strict=True) if not hit]
    if not lost:
        return ""
    places = [f"{site.source} ({percent(site.share)})" for site in lost[:_SHOWN]]
    listed = ", ".join(places + ["…"] * (len(lost) > _SHOWN)) if lost[1:] else lost[0].source
    return (
        f"matched nothing at {counted(len(lost), 'site')}, which took "
        f"{percent(min(1, sum(site.share for site in lost)))} of the recorded GEMM time: "
        f"{listed} (as numbered then)"
    )


def renamed(plan: Plan, trace: Trace, deciding: Array) -> Plan | None:
    """The plan with the trace's site ids in place of those of an older release, if it has any.

    Only the executor knows those, so this goes by the rule that it gave each call: `deciding`.
    """
    known, rules = {*plan.sites, *(site.id for site in trace.sites)}, [*plan.rules]
    for index, rule in enumerate(plan.rules):
        if old := set(rule.where.site) - known:
            numbers = np.unique(trace.calls["site"][deciding == index])
            new = {trace.sites[number].id for number in numbers} - set(rule.where.site)
            if len(new) >= len(old):
                sites = tuple(sorted(new | set(rule.where.site) - old))
                rules[index] = replace(rule, where=replace(rule.where, site=sites))
    return replace(plan, rules=tuple(rules)) if rules != [*plan.rules] else None


def warnings(notes: Iterable[str]) -> list[str]:
    return [f"Warning: {note}." for note in notes]


def _first(lines: list[str], rest: str) -> Iterator[str]:
    """A few of the lines, and then what is true of the `rest` of the rules."""
    yield from lines[:_SHOWN]
    if lines[_SHOWN:]:
        yield f"{counted(len(lines) - _SHOWN, 'more rule')} {rest}"
