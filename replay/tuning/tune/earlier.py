"""What an earlier plan, given with `--pass`, chose for the groups of today's program."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from passes.plan import Plan
from passes.recipe import Recipe
from replay.apply.staleness import lost_share
from replay.tuning.groups import Group
from replay.tuning.search.choose import Findings
from replay.tuning.search.history import NATIVE, Choice
from tracer.selector import Selector
from tracer.selector.globs import ModuleGlob
from tracer.support.text import counted
from tracer.trace.grouping import grouped
from tracer.trace.reader import Trace
from tracer.trace.schema import Array


@dataclass(frozen=True)
class EarlierPlan:
    name: str
    plan: Plan
    same_criterion: bool
    """Whether it was made for the budget and requirements that are asked now."""

    @property
    def is_saved(self) -> bool:
        """Whether it names sites, as the plans that we write do."""
        return bool(self.plan.sites) or any(rule.where.site for rule in self.plan.rules)

    def start(
        self, trace: Trace, groups: Sequence[Group], recipes: Sequence[Recipe], seconds: Array
    ) -> tuple[Choice, Array]:
        """Its choice, and for each group whether it has settled that: by a recipe, or as native.

        A group is open if its calls are new, differ in their recipes, or gain nothing by them.
        """
        plan, unknown = self.plan, -1
        options = {None: NATIVE} | {recipe: i for i, recipe in enumerate(recipes, 1)}
        by_rule = [options.get(rule.recipe, unknown) for rule in plan.rules]
        indices = plan.rule_indices(trace)
        by_call = np.array([*by_rule, unknown])[indices]
        for ids in grouped(np.flatnonzero(indices >= 0), indices[indices >= 0]):
            if (rule := plan.rules[indices[ids[0]]]).recipe:
                by_call[ids[~rule.takes(trace.calls[ids])]] = unknown
        if plan.sites:
            is_old = Selector(site=plan.sites).mask(trace) & ~self._may_be_new(trace)
            by_call[(by_call == unknown) & is_old] = NATIVE
        choice = np.full(len(groups), unknown)
        for index, (group, times) in enumerate(zip(groups, seconds, strict=True)):
            option, *others = np.unique(by_call[group.calls])
            if not others and (option <= NATIVE or times[option] < times[NATIVE]):
                choice[index] = option
        is_tuned = self.same_criterion and self.is_saved
        return tuple(np.maximum(choice, NATIVE).tolist()), (choice != unknown) & is_tuned

    def _may_be_new(self, trace: Trace) -> Array:
        """Where its rules go by name, a call that they miss may be of a new or renamed layer."""
        named = [rule.where for rule in self.plan.rules if rule.where.module or rule.where.label]
        found = np.zeros(len(trace), bool)
        if sites := tuple(site for where in named for site in where.site):
            found |= Selector(site=sites).mask(trace)
        if any(where.module and not where.site for where in named):
            found |= Selector(module=(ModuleGlob("*"),)).mask(trace)
        return found

    def notes(
        self, trace: Trace, groups: Sequence[Group], start: Choice, findings: Findings
    ) -> Iterator[str]:
        if lost := lost_share(self.plan, trace):
            yield f"{self.name} {lost}"
        if findings.kept:
            kept = sum(len(groups[group].calls) for group in findings.kept)
            rest = sum(len(group.calls) for group in groups) - kept
            yield (
                f"{self.name} still passes, so its choices for {counted(kept, 'call')} were kept"
                + (f", and only {counted(rest, 'call')} searched" if rest else "")
                + ". To search them all, leave out --pass"
            )
            return
        cause = "does not pass with a margin"
        if not any(start):
            cause = "speeds up no call of this run"
        elif start in findings.passed:
            cause = "passes, but was not tuned for what is asked"
        yield f"all calls were searched, as {self.name} {cause}"
