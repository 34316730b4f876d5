"""Lowers a plan to rules that a running program can evaluate, and that fail safe.

Edits and rebuilds change sites, and new inputs change shapes and loop counts. Whatever the
trace cannot decide stays native: a call never falls through to an earlier, cheaper recipe because
the rule that overrode that recipe was narrowed to the trace.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from passes.plan import Plan, Rule
from passes.recipe import Recipe
from passes.saved_sites import with_sites_of
from passes.spans import compact, complement
from tracer.errors import GemmtraceError
from tracer.selector import EVERY_CALL, Selector, Span
from tracer.selector.saved_site import SavedSite
from tracer.trace.grouping import grouped
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

SitesByOccurrence = dict[tuple[Span, ...], list[str]]


def lower(plan: Plan, trace: Trace) -> Plan:
    """A plan that needs no trace, and rewrites only at sites where `plan` did in this one.

    Each call of the trace keeps its recipe. The exception is a (site, occurrence) that a selector
    picks in one process and not in another: no rule can tell them apart, so it may turn native.
    """
    if trace.is_partial:
        raise GemmtraceError(
            f"{trace.path} is an extract, and a plan is tied to the trace of a whole run: an "
            "extract has other call ids, and lacks sites and occurrences"
        )
    sites = _calls_by_site(trace, trace.calls["id"])
    rules: list[Rule] = []
    rewritten: set[str] = set()
    for rule in plan.rules:
        lowered = [
            *_outlast_names(rule, trace, sites, rewritten),
            *_lower_rule(rule, trace, sites, rewritten),
        ]
        rewritten.update(site for new in lowered if new.recipe for site in new.where.site)
        rules += (
            replace(new, only_if_faster=rule.only_if_faster and bool(new.recipe)) for new in lowered
        )
    if plan.needs_trace:
        rules += _keep_conflicts_native(plan, Plan(tuple(rules)), trace, sites)
    return with_sites_of(replace(plan, rules=tuple(rules), sites=()), trace)


def unmatched(plan: Plan, trace: Trace) -> list[Rule]:
    """The rules that select no call of the trace."""
    return [rule for rule in plan.rules if not len(rule.where.ids(trace))]


def _calls_by_site(trace: Trace, calls: Array) -> dict[str, Array]:
    sites = trace.calls["site"]
    return {trace.sites[sites[ids[0]]].id: ids for ids in grouped(calls, sites[calls])}


def _lower_rule(
    rule: Rule, trace: Trace, sites: dict[str, Array], rewritten: set[str]
) -> list[Rule]:
    """The rules that replace one. `rewritten` holds the sites at which earlier rules rewrite."""
    where = rule.where
    is_tied = where.needs_trace or any(isinstance(site, SavedSite) for site in where.site)
    if not (rule.recipe or is_tied or where.source or where.within):
        return [rule]
    # The keys that place a call in the program become sites and occurrences. That includes
    # Python sources, as a site's id outlives a move of the checkout and its path does not.
    traits = ("label", "module", "operation", "dtype", "m", "n", "k", "batch")
    place = replace(where, occurrence=(), **{key: getattr(EVERY_CALL, key) for key in traits})
    placed = place.ids(trace)
    if not (rule.recipe or is_tied or len(placed)):
        return [rule]
    conditions = Selector(**{key: getattr(where, key) for key in traits})
    by_occurrence = Selector(occurrence=where.occurrence)

    rewrite: SitesByOccurrence = defaultdict(list)
    protect: SitesByOccurrence = defaultdict(list)
    for site, calls in _calls_by_site(trace, placed).items():
        chosen = by_occurrence.among(trace, calls)
        spans = where.occurrence
        unrecorded: tuple[Span, ...] = ()
        if len(calls) < len(sites[site]):
            occurrences = trace.calls["occurrence"]
            spans, unrecorded = compact(occurrences[chosen]), complement(occurrences[sites[site]])
        if rule.recipe and len(conditions.among(trace, chosen)):
            rewrite[spans].append(site)
            if unrecorded and site in rewritten:
                protect[unrecorded].append(site)
        elif not rule.recipe or site in rewritten:
            protect[spans + unrecorded].append(site)
    return [
        *_rules(rewrite, conditions, rule.recipe, rule.origin),
        *_rules(protect, conditions, None, rule.origin),
    ]


def _outlast_names(
    rule: Rule, trace: Trace, sites: dict[str, Array], rewritten: set[str]
) -> Iterator[Rule]:
    """Native rules to go before one that overrides others by a label or a module's name.

    An edit may change that name alone. The earlier rule would then take the rule's calls.
    """
    protect: SitesByOccurrence = defaultdict(list)
    if rule.where.label or rule.where.module:
        for site, calls in _calls_by_site(trace, rule.where.ids(trace)).items():
            if site in rewritten and trace.sites[trace.calls["site"][calls[0]]].fingerprint:
                is_whole = len(calls) == len(sites[site])
                protect[() if is_whole else compact(trace.calls["occurrence"][calls])].append(site)
    return _rules(protect, EVERY_CALL, None, f"the guard of {rule.origin}")


def _keep_conflicts_native(
    plan: Plan, lowered: Plan, trace: Trace, sites: dict[str, Array]
) -> Iterator[Rule]:
    """Native rules for calls that would take the recipe of the same call in another process."""
    codes: dict[Recipe | None, int] = {None: 0}

    def recipes(of: Plan) -> Array:
        by_rule = [codes.setdefault(rule.recipe, len(codes)) for rule in of.rules]
        return np.array([*by_rule, 0])[of.rule_indices(trace)]

    given = recipes(lowered)
    wrong = (given != recipes(plan)) & (given != 0)
    conflicts: SitesByOccurrence = defaultdict(list)
    for site, calls in sites.items():
        if spans := compact(trace.calls["occurrence"][calls[wrong[calls]]]):
            conflicts[spans].append(site)
    return _rules(conflicts, EVERY_CALL, None, "processes that disagree")


def _rules(
    groups: SitesByOccurrence, conditions: Selector, recipe: Recipe | None, origin: str
) -> Iterator[Rule]:
    for spans, sites in groups.items():
        yield Rule(replace(conditions, site=tuple(sites), occurrence=spans), recipe, origin)
