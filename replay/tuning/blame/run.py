"""Ranks a plan's sites, modules or one site's calls by the end-to-end error that each causes.

If the plan does not meet a requirement, they are ranked by what each does to that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from passes.plan import Plan, Rule
from passes.recipe import Recipe
from replay.accuracy.criterion import Judgement, Verdict
from replay.accuracy.requirements import Budget, Requirement, Strict
from replay.apply.backward import missed_in
from replay.apply.staleness import unmatched_in
from replay.rerun.experiment import Experiment
from replay.tuning.gauge import USUAL_BUDGET, part_errors, unmet, used
from replay.tuning.groups import Group, divide, modules_as_groups, stretches
from replay.tuning.search.attribution import Attribution, Subset
from replay.tuning.search.history import Choice, History, Trial
from replay.tuning.search.ranking import rank
from replay.tuning.trials import (
    Measurement,
    SearchOptions,
    Trials,
    searchable_calls,
    without_a_plan,
)
from tracer.errors import GemmtraceError
from tracer.selector import Selector, parse_selector
from tracer.selector.by_name import either
from tracer.specs.abi import DType
from tracer.support.text import counted
from tracer.support.yaml_text import quote
from tracer.trace.model import Site
from tracer.trace.naming import site_names
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_MOST_CALLS = 1024  # at a site with more, neighbouring calls are ranked together
_SITES_LISTED = 8
NO_MODULE = "(no module)"
_SURE_TO_FAIL = 1e6  # the variance expected of a recipe that overflows


@dataclass(frozen=True, kw_only=True)
class BlameOptions(SearchOptions):
    pipeline: str
    site: str | None
    by: str
    """`site` or `module`."""
    depth: int | None
    quick: bool


@dataclass(eq=False)
class Blame:
    program: Experiment
    command: str
    """The `--also` command whose runs are ranked, or empty for the program's own."""
    trials: Trials
    plan: Plan
    site: Site | None
    """The one whose calls are ranked, if not all the sites are."""
    groups: list[Group]
    recipes: list[str]
    """What the plan gives each group."""
    dtypes: set[DType]
    """Those of the groups' calls."""
    whole: Measurement
    """The run with every group rewritten."""
    expected: Array
    """For each group, the variance that it is expected to cause."""
    verdict: Verdict
    """On `whole`, and on the `--also` commands."""
    modules: list[str]
    """Each group's name, if modules are ranked."""
    by: Requirement | None = None
    """What is ranked, if not the error. A row's error is then `USUAL_BUDGET` times its `used`."""
    runs: dict[Trial, Measurement] = field(default_factory=dict)
    ranking: list[Subset] = field(default_factory=list)
    """Worst first. It is empty if the whole error is near the floor."""

    @property
    def experiment(self) -> Experiment:
        return self.trials.experiment

    @property
    def refusal(self) -> str:
        """Names a requirement that no plan could meet. A pipeline's budget stops no ranking."""
        judgements = without_a_plan(self.program).judgements
        refusals = (x.refusal for x in judgements if not isinstance(x.requirement, Budget))
        return next(filter(None, refusals), "")

    @property
    def fails_strict(self) -> bool:
        return any(x.requirement == Strict() and x.holds is False for x in self.verdict.judgements)


def find_blame(experiment: Experiment, plan: Plan, options: BlameOptions) -> Blame:
    """The plan must need no trace. The first command on which it is not met is the one ranked."""
    found = [_run_whole(experiment, "", plan, options)]
    verdict = found[0].verdict
    for command in experiment.others:
        try:
            found.append(last := _run_whole(experiment, command, plan, options))
        except GemmtraceError as error:
            raise GemmtraceError(f"with `{command}`: {error}") from None
        if last.whole.error is not None and not last.verdict.judgements:
            experiment.notes.append(f"with `{command}` the error is {last.whole.error:.1e}")
        verdict = verdict.also(command, last.verdict)
    ranked = next((each for each in found if not each.verdict.met), found[0])
    ranked.verdict = verdict
    if not ranked.refusal:
        _rank(ranked, options)
    return ranked


def _run_whole(program: Experiment, command: str, plan: Plan, options: BlameOptions) -> Blame:
    experiment = program.others[command] if command else program
    trace = experiment.trace
    recipes, given = _recipes_given(plan, trace)
    site = _find_site(trace, options.site, given >= 0) if options.site is not None else None
    wanted = (given >= 0) & Selector(site=(site.id,) if site else ()).mask(trace)
    if not len(order := searchable_calls(experiment, wanted)):
        raise GemmtraceError(
            f"there is nothing to blame: the plan rewrites none of the program's "
            f"{counted(len(trace), 'GEMM call')}"
            + "".join(f"\n{note}" for note in experiment.notes)
        )
    experiment.notes += missed_in(plan, trace)
    modules = _modules(experiment, order, options.depth) if options.by == "module" else {}
    groups = [*modules.values()] or divide(trace, order, _MOST_CALLS if site else 1, by_shape=False)
    if site and not modules and len(groups) == 1 and len(order) > 1:
        experiment.notes.append(
            "threads or processes share this site, so its calls have no fixed order"
        )
    names = [", ".join(recipes[i].name for i in np.unique(given[group.calls])) for group in groups]
    trials = Trials(experiment, groups, recipes, options.fresh)
    dtypes = set(map(DType, np.unique(trace.calls["a_type"][order])))
    by_call = np.minimum(trials.expected, _SURE_TO_FAIL)
    expected = np.array([by_call[group.calls, given[group.calls]].sum() for group in groups])
    if not options.quick:
        experiment.measure_floor(plan, announce=True)
    everyone = (1,) * len(groups)
    restricted = _restricted(plan, trace, site, groups, everyone)
    (whole,) = trials.measure([restricted], [_title(site, groups, [*modules], everyone)])
    outcome = whole.judged
    if not (command or outcome.misfits):
        outcome = replace(outcome, misfits=unmatched_in(plan, trace))
    experiment.settle_floor(plan, outcome, options.quick)
    if experiment.floor.problem and whole.outcome.parts is not None:
        experiment.notes.append(f"there is no floor: {experiment.floor.problem}")
    verdict = experiment.judge(outcome)
    return Blame(
        program,
        command,
        trials,
        plan,
        site,
        groups,
        names,
        dtypes,
        whole,
        expected,
        verdict,
        [*modules],
    )


def _modules(experiment: Experiment, order: Array, depth: int | None) -> dict[str, Group]:
    modules = modules_as_groups(experiment.trace, order, depth)
    if not any(modules):
        raise GemmtraceError(
            "no call that the plan rewrites has a PyTorch module's name: leave out --by module"
        )
    if left := len(order) - sum(len(group.calls) for group in modules.values()):
        experiment.notes.append(f"no row has the {counted(left, 'call')} whose module is unknown")
    return modules


def _rank(found: Blame, options: BlameOptions) -> None:
    experiment, groups, floor = found.experiment, found.groups, found.experiment.floor
    everyone, deciding = (1,) * len(groups), _deciding(found)
    found.by = deciding.requirement if deciding else None

    def run(choices: Sequence[Choice]) -> list[Trial]:
        runs = [found.whole]
        if list(choices) != [everyone]:
            plans = [
                _restricted(found.plan, experiment.trace, found.site, groups, each)
                for each in choices
            ]
            runs = found.trials.measure(
                plans, [_title(found.site, groups, found.modules, x) for x in choices]
            )
        trials = [_trial(found, each) for each in runs]
        found.runs.update(zip(trials, runs, strict=True))
        return trials

    if deciding:
        floors = np.array([USUAL_BUDGET * ((deciding.floor and deciding.floor.used) or 0)])
    else:
        floors = part_errors(experiment, None if floor.problem else floor.parts)
    allowed = options.max_runs - experiment.runs - experiment.cached + 1  # `whole` has been made
    history = History(run, allowed, found.trials.width)
    series = np.arange(len(groups))
    attribution = Attribution(history, everyone, found.expected, series, floors**2 / 2)
    is_rounding = not deciding and floor.explains(found.whole.outcome, found.dtypes)
    if history.trials[everyone].error and not is_rounding:
        found.ranking = rank(attribution, history)


def _deciding(found: Blame) -> Judgement | None:
    """The requirement to rank by, if the end-to-end error will not do: the one missed by most.

    One that is graded tells more in each run than one that only passes or fails.
    """
    outcome = found.whole.outcome
    if outcome.failures:
        return None
    judgements = found.experiment.judge(outcome).judgements
    # A budget counts only where it is not met for something that the error does not show.
    asked = [
        each
        for each in judgements
        if not isinstance(each.requirement, Budget)
        or (each.differences and each.finding and each.finding.holds)
    ]
    if outcome.observed or found.experiment.criterion.budget:
        asked = [each for each in asked if not each.holds]
    else:  # a bound or a check says more of the program than the sinks do
        asked = [x for x in asked if not x.holds or x.requirement != Strict()]
    return max(asked, key=lambda x: (not x.holds, math.isfinite(used(x)), used(x)), default=None)


def _trial(found: Blame, run: Measurement) -> Trial:
    outcome, problem = run.outcome, run.outcome.problem
    if found.by:
        judgements = found.experiment.judge(outcome).judgements
        judgement = next(each for each in judgements if each.requirement == found.by)
        errors = np.array([USUAL_BUDGET * used(judgement)])
        problem = problem if outcome.failures else ""
        if np.isinf(errors[0]):
            problem = problem or unmet(judgement)
    else:
        errors = part_errors(found.experiment, outcome.parts)
    return (
        Trial(np.full_like(errors, np.inf), problem.splitlines()[0]) if problem else Trial(errors)
    )


def _recipes_given(plan: Plan, trace: Trace) -> tuple[list[Recipe], Array]:
    """The plan's recipes, and for each call the one that it takes, or -1."""
    recipes = list(dict.fromkeys(rule.recipe for rule in plan.rules if rule.recipe))
    given, deciding = np.full(len(trace), -1), plan.rule_indices(trace)
    for index, rule in enumerate(plan.rules):
        if rule.recipe:
            taken = (deciding == index) & rule.takes(trace.calls)
            given[taken] = recipes.index(rule.recipe)
    return recipes, given


def site_selector(text: str) -> Selector:
    """Reads a site's id, or its source."""
    is_id = len(text) == 12 and all(digit in "0123456789abcdef" for digit in text.lower())
    return parse_selector(f"{'site' if is_id else 'source'}: {quote(text)}")


def _find_site(trace: Trace, text: str, rewritten: Array) -> Site:
    def sites(calls: Array) -> list[Site]:
        return [trace.sites[each] for each in np.unique(trace.calls["site"][calls])]

    if len(found := sites(rewritten & site_selector(text).mask(trace))) == 1:
        return found[0]
    choices = found or sites(rewritten)
    lines = [f"  {s.id}  {label}" for s, label in zip(choices, site_names(choices), strict=True)]
    if more := len(lines[_SITES_LISTED:]):
        lines[_SITES_LISTED:] = [f"  … and {more} more"]
    problem = f"--site {text} names {len(found) or 'none'} of the sites that the plan rewrites"
    if lines:
        problem += ". Give one of these ids:"
    raise GemmtraceError("\n".join([problem, *lines]))


def _restricted(
    plan: Plan, trace: Trace, site: Site | None, groups: list[Group], choice: Choice
) -> Plan:
    """The plan, with all the trace's calls native but those of the chosen groups."""
    if groups[0].names.module:
        left = [group.names for group, option in zip(groups, choice, strict=True) if not option]
        native = [Rule(either(left), None)] if left else []
        ranked = {each.id for each in ([site] if site else trace.sites)}
    else:
        native = [Rule(each.where, None) for each in stretches(groups, choice) if not each.option]
        ranked = {group.site.id for group in groups}
    if others := tuple(each.id for each in trace.sites if each.id not in ranked):
        native.append(Rule(Selector(site=tuple(sorted(others))), None))
    return replace(plan, rules=(*plan.rules, *native))


def _title(site: Site | None, every_group: list[Group], modules: list[str], choice: Choice) -> str:
    if modules:
        names = [name or NO_MODULE for name, option in zip(modules, choice, strict=True) if option]
        return f"{names[0] if len(names) == 1 else f'{len(names)} modules'} rewritten"
    groups = [group for group, option in zip(every_group, choice, strict=True) if option]
    if site and len(groups) == 1:
        return f"occurrence {groups[0].occurrences} rewritten"
    if site:
        return f"{counted(sum(len(group.calls) for group in groups), 'call')} rewritten"
    return f"{groups[0].site.source if len(groups) == 1 else f'{len(groups)} sites'} rewritten"
