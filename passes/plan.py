"""Plans: ordered rules that give each call a recipe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from passes.recipe import FLOOR, Recipe
from passes.require import Require
from tracer.errors import GemmtraceError
from tracer.selector import EVERY_CALL, Selector
from tracer.selector.globs import ModuleGlob
from tracer.selector.saved_site import SavedSite
from tracer.specs.abi import DType
from tracer.support import yaml_text
from tracer.support.text import counted, printable
from tracer.trace.grouping import grouped
from tracer.trace.model import UNKNOWN_MODULE
from tracer.trace.reader import Trace
from tracer.trace.schema import Array
from tracer.trace.table import Table

SINGLE = (DType.FP32, DType.COMPLEX64)
DOUBLE = (DType.FP64, DType.COMPLEX128)
"""Calls of these types are rewritten only by a rule whose `dtype` names them."""


@dataclass(frozen=True)
class Rule:
    """The selected calls take `recipe`, or stay native if it is None."""

    where: Selector
    recipe: Recipe | None
    origin: str = field(default="", compare=False)
    """What made the rule, for messages: `refine.yaml:3 (keep-native)`."""
    only_if_faster: bool = False
    """Whether `profitable` has been run since."""

    def __post_init__(self) -> None:
        if self.recipe and not self.dtypes:
            raise GemmtraceError(
                "only fp32, complex64, fp64 and complex128 calls can be rewritten, and `dtype` "
                "leaves them out"
            )

    @property
    def dtypes(self) -> tuple[DType, ...]:
        """The types of call that it rewrites. It leaves the others that it selects native."""
        asked = self.where.dtype or SINGLE
        return tuple(each for each in SINGLE + DOUBLE if self.recipe and each in asked)

    def takes(self, calls: Table) -> Array:
        """For each of some calls that it selects, whether it rewrites calls of that kind.

        An opt-in call, such as a trsm, is rewritten only by a rule whose `operation` names it.
        """
        is_named = (calls["opt_in"] == 0) | bool(self.where.operation)
        return np.asarray(np.isin(calls["a_type"], self.dtypes) & is_named)


@dataclass(frozen=True)
class Plan:
    """The last rule that matches a call decides it. A call that none matches stays native."""

    rules: tuple[Rule, ...] = ()
    observe: tuple[str, ...] = ()
    budget: float | None = None
    require: tuple[Require, ...] = ()
    sites: tuple[SavedSite, ...] = field(default=(), compare=False)
    """The recorded sites that its rules name, and those that read alike (`saved_sites.py`)."""

    @property
    def needs_trace(self) -> bool:
        return any(rule.where.needs_trace for rule in self.rules)

    @property
    def sought_sites(self) -> list[SavedSite]:
        """Those of `sites` that a rule rewrites, the most costly first."""
        named = {site for rule in self.rules if rule.recipe for site in rule.where.site}
        return sorted((site for site in self.sites if site in named), key=lambda x: -x.share)

    def with_rule(self, rule: Rule) -> Plan:
        """This plan, overridden by one more rule."""
        return replace(self, rules=(*self.rules, rule))

    def rule_indices(self, trace: Trace) -> Array:
        """For each call of the trace, the index of the rule that decides it, or -1.

        No rule decides a call of an unknown module that a later rule may be meant for.
        """
        indices = np.full(len(trace), -1)
        for index, rule in enumerate(self.rules):
            indices[rule.where.ids(trace)] = index
            if rule.where.module and UNKNOWN_MODULE in trace.modules:
                indices[replace(rule.where, module=(ModuleGlob(UNKNOWN_MODULE),)).ids(trace)] = -1
        return indices

    def describe_counts(self, trace: Trace) -> str:
        """How many calls of the trace each recipe is chosen for, in words."""
        indices = self.rule_indices(trace)
        counts: Counter[str] = Counter()
        for ids in grouped(np.arange(len(trace)), indices):
            rule = self.rules[indices[ids[0]]] if indices[ids[0]] >= 0 else None
            if rule and rule.recipe:
                name = rule.recipe.name + (" where profitable" if rule.only_if_faster else "")
                counts[name] += int(rule.takes(trace.calls[ids]).sum())
        counts["native"] = len(trace) - counts.total()
        return (
            "; ".join(f"{name}: {counted(n, 'call')}" for name, n in (+counts).items())
            or "no calls"
        )

    def to_yaml(self, trace: Trace | None = None) -> str:
        """A pipeline that gives this plan. With a trace, comments say where each site is."""
        sources = {site.id: site.source for site in trace.sites} if trace is not None else {}
        lines = ["passes:" if self.rules else "passes: []"]
        last = max((i for i, rule in enumerate(self.rules) if rule.only_if_faster), default=None)
        for index, rule in enumerate(self.rules):
            lines.extend(_rule_lines(rule, sources))
            if index == last:
                lines.append("  - profitable")
        if self.observe:
            lines.append(f"observe: [{', '.join(map(yaml_text.quote, self.observe))}]")
        if self.budget is not None:
            lines.append(f"budget: {self.budget}")
        if self.require:
            lines += ["require:", *(f"  - {each.to_yaml()}" for each in self.require)]
        if self.sites:
            lines += [
                "sites:  # how the plan finds its calls after an edit",
                *map(_site_line, self.sites),
            ]
        text = "\n".join(lines) + "\n"
        if len(text.encode()) > yaml_text.MAX_BYTES:
            raise GemmtraceError(
                f"the plan is larger than {yaml_text.MAX_BYTES >> 20} MiB, so it could not be read "
                "back: select by source or shape, and not call by call"
            )
        return text


def floor_plan(plan: Plan) -> Plan:
    """Rounds differently every call of the precisions that `plan` rewrites, to measure its floor.

    Single precision's rounding would hide all that a plan for fp64 calls alone does. Opt-in
    calls are rounded only if the plan names their operation.
    """
    rewritten = {dtype for rule in plan.rules for dtype in rule.dtypes}
    where = EVERY_CALL
    if not rewritten.isdisjoint(DOUBLE):
        where = Selector(dtype=DOUBLE if rewritten.isdisjoint(SINGLE) else SINGLE + DOUBLE)
    floor = Plan((Rule(where, FLOOR),))
    named = {operation for rule in plan.rules if rule.recipe for operation in rule.where.operation}
    if not named:
        return floor
    return floor.with_rule(Rule(replace(where, operation=tuple(sorted(named))), FLOOR))


def _site_line(site: SavedSite) -> str:
    source = yaml_text.quote(printable(site.source))
    identity = f"id: '{site}', fingerprint: {site.fingerprint}"
    return f"  - {{{identity}, share: {site.share}, source: {source}}}"


def _rule_lines(rule: Rule, sources: dict[str, str]) -> Iterator[str]:
    name, options = rule.recipe.as_pass() if rule.recipe else ("keep-native", {})
    listed = rule.where.module if len(rule.where.module) > 1 else ()
    if not (rule.where.site or listed):
        if rule.where != EVERY_CALL:
            options["where"] = str(rule.where)
        flow = ", ".join(f"{key}: {value}" for key, value in options.items())
        yield f"  - {name}: {{{flow}}}" if flow else f"  - {name}"
        return
    yield f"  - {name}:"
    yield from (f"      {key}: {value}" for key, value in options.items())
    yield "      where:"
    if rule.where.site:
        yield "        site:"
    for site in rule.where.site:
        comment = f"  # {printable(sources[site])}" if site in sources else ""
        yield f"          - {yaml_text.quote(site)}{comment}"
    for key, value in replace(rule.where, site=()).entries().items():
        if key == "module" and listed:
            yield "        module:"
            yield from (f"          - {yaml_text.quote(str(each))}" for each in listed)
        else:
            yield f"        {key}: {value}"
