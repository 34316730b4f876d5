"""Tunes one program: gives the search its figures and its trials, and confirms what it finds."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from passes.plan import Plan, Rule
from passes.recipe import Format, Recipe
from replay.accuracy.criterion import NOTHING_REWRITTEN, Criterion, Judgement, Verdict
from replay.accuracy.outcome import Outcome
from replay.accuracy.requirements import Strict
from replay.costs import Costs
from replay.costs.attention import attention_tiles
from replay.costs.larger import LargerRun, at_sites, sites_of
from replay.costs.model import Model
from replay.report.verdict import one_draw
from replay.rerun.experiment import Experiment
from replay.tuning.gauge import Gauge
from replay.tuning.groups import Group, divide, stretches
from replay.tuning.search.choose import Findings, Problem, Search
from replay.tuning.search.history import Choice, History, Trial, chosen
from replay.tuning.search.resume import ResumedSearch
from replay.tuning.trials import (
    Measurement,
    SearchOptions,
    Trials,
    measure_other,
    searchable_calls,
    without_a_plan,
)
from replay.tuning.tune import times
from replay.tuning.tune.earlier import EarlierPlan
from replay.tuning.tune.further import FurtherCommands
from replay.tuning.tune.recipes import Menu
from replay.tuning.tune.safe_path import COSTLY, SafePath
from replay.tuning.tune.workload import Workload, is_double, tunable
from tracer.errors import GemmtraceError
from tracer.selector import Selector
from tracer.support import terminal
from tracer.support.text import counted
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

USUAL_RUNS = 25
"""The default of --max-runs."""
TF32 = Recipe.cast(Format.TF32)
_WITH_TF32: Choice = ()  # stands for that plan among the choices
_BASE_RUNS = 3  # the reference, its repeat and the floor
_MOST_PIECES = 32  # into which the successive calls of one site and shape are cut
_MOST_GROUPS = 1024
_CONFIRMING_RUNS = 2  # kept back to confirm a plan, for a program that varies
_FEW_TRIALS = 4  # a search with no more than these gives up none of them to TF32
_UNGUARDED = 200  # a factor of variance, so that the guard goes only where that buys time
_TO_START_AGAIN = 3  # the trials that a search needs
_TYPES = "fp32, complex64, fp64 or complex128"
_WORTH_A_TRIAL = 0.04  # of a measured span. Users who allow more runs than usual want them spent
_TIMING_NOISE = 0.02  # a measured gain under this is no gain


class _Repriced(Exception):
    """Ends a search whose times turned out to lack the guard's safe path."""


@dataclass(frozen=True, kw_only=True)
class TuneOptions(SearchOptions):
    sinks: bool
    output: Path | None
    recipes: tuple[str, ...]
    target: str | None
    """None unless the user chose one."""
    costs_path: Path | None
    price_on: Path | None
    pipeline: str | None = None
    """An earlier plan to start from."""


@dataclass(eq=False)
class Tuning:
    """Made by `prepare`, and completed by `run`. Option i, from 1, is `recipes[i - 1]`."""

    experiment: Experiment
    trials: Trials
    options: TuneOptions
    recipes: list[Recipe]
    groups: list[Group]
    expected: Array
    """By group and option, the squared error that it is expected to cause."""
    times: times.Times
    further: FurtherCommands
    gauge: Gauge
    safe_path: SafePath
    earlier: EarlierPlan | None = None
    findings: Findings | None = None
    tried: dict[Choice, Measurement] = field(default_factory=dict)
    """Each trial's run of the program itself. `further` has those of the other commands."""
    choice: Choice | None = None
    """The fastest that passed, if any beats native."""
    confirmed: set[Choice] = field(default_factory=set)
    """Those that were run once more after their trial, wherever that was due."""
    tf32: Measurement | None = None
    """The run with TF32 at every site that is tuned, if one was made."""
    interrupted: bool = False
    cached: set[Choice] = field(default_factory=set)
    """Those whose trial may have come from the cache."""

    @classmethod
    def prepare(
        cls,
        experiment: Experiment,
        options: TuneOptions,
        named: list[Recipe],
        costs: Costs,
        measured: bool,
        large: Trace | None,
        earlier: EarlierPlan | None,
    ) -> Self:
        """`named` are the user's recipes, if any, and `large` is what to price on.

        If times are `measured` on the program's GPU, `costs` give only those of the safe path.
        """
        trace, on_gpu = experiment.trace, bool(experiment.gpus)
        if not (wanted := tunable(trace, on_gpu)).any():
            where = " on its GPU" if on_gpu else ""
            if not on_gpu and attention_tiles(trace).any():
                where = " but the tiles of PyTorch's attention, which a GPU fuses into one kernel"
            raise GemmtraceError(
                f"there is nothing to tune: the program made {counted(len(trace), 'GEMM call')}, "
                f"and none in {_TYPES}{where}" + "".join(f"\n{note}" for note in experiment.notes)
            )
        further = FurtherCommands(experiment)
        if large is None:
            sites = len(np.unique(trace.calls["site"][wanted]))
            pieces = min(max(_MOST_GROUPS // sites, 1), _MOST_PIECES)
            # A callable's stack is not that of the program which will serve with the plan.
            order, is_callable = searchable_calls(experiment, wanted), experiment.setup.is_callable
            groups = divide(
                trace, order, pieces, True, by_name=True, without_sites=is_callable, by_kind=True
            )
            workload = Workload(trace, [group.calls for group in groups])
        else:
            larger = LargerRun.match(large, sites_of(trace))
            groups = _shared_sites(experiment, wanted, large)
            workload = Workload.of_larger(larger, groups, on_gpu)
            experiment.notes += larger.notes()
        rules = earlier.plan.rules if earlier and not options.recipes else ()
        double = is_double(trace)
        menu = Menu.of(named, double[[group.calls[0] for group in groups]], rules)
        recipes, offered = menu.recipes, menu.offered(double)
        trials = Trials(experiment, groups, recipes, options.fresh)
        # Runs are not spent on a recipe that underflows, if there is one that does not.
        unfit = trials.underflows & ~(trials.underflows | ~offered).all(axis=1, keepdims=True)
        by_call = np.where(unfit, np.inf, trials.expected)
        expected = np.array([[0, *by_call[group.calls].sum(axis=0)] for group in groups])
        if measured:
            table = times.measure(workload, trials, menu)
        else:
            table = times.estimate(workload, menu, costs)
        experiment.notes += table.notes
        known = table.known(recipes)
        lacking = ", ".join(x.name for x in recipes if x not in known and x not in menu.unguarded)
        if not known:
            raise GemmtraceError(
                f"there is no time for {lacking}, and so nothing to choose by. Times are "
                f"{table.label}: give other --recipes, or --costs that list these"
            )
        if lacking:
            experiment.notes.append(f"left out, as there is no time for them: {lacking}")
        safe_path = SafePath(table, groups, menu, costs if isinstance(costs, Model) else None)
        helpers = further, Gauge(experiment), safe_path, earlier
        return cls(experiment, trials, options, recipes, groups, expected, table, *helpers)

    def run(self) -> None:
        """Measures the floor, and unless that refuses a requirement, searches and then tries TF32.

        An interrupt is raised again only if no plan has passed a run yet.
        """
        experiment = self.experiment
        # The floor is that of the types of call which a plan might rewrite.
        fastest = self.times.seconds.argmin(axis=1)
        widest = self.plan(tuple(fastest.tolist()) if fastest.any() else (1,) * len(fastest))
        experiment.measure_floor(widest, announce=True)
        if not self.refusal:
            self.further.measure_floors(widest)
        if self.refusal:
            return
        try:
            self._find_choice()
            if self.times.has_tf32 and experiment.runs < self.options.max_runs:
                self._try_tf32()
        except KeyboardInterrupt:
            self.interrupted, self.choice = True, self._best_so_far()
            if not self.choice:
                raise

    @cached_property
    def start(self) -> tuple[Choice, Array] | None:
        """The earlier plan's choice, and the groups that it has settled."""
        if not self.earlier:
            return None
        trace, seconds = self.experiment.trace, self.times.seconds
        return self.earlier.start(trace, self.groups, self.recipes, seconds)

    @property
    def criterion(self) -> Criterion:
        return self.experiment.criterion

    @property
    def refusal(self) -> str:
        """Why no plan can be said to meet the criterion, if the runs with no plan show that."""
        return next(
            filter(None, (x.refusal for x in without_a_plan(self.experiment).judgements)), ""
        )

    @property
    def verdict(self) -> Verdict:
        """On the plan that is written. With none, only `--strict` can be judged."""
        if self.choice:
            return self.judge(self.choice)
        unfit = Outcome(misfits=[NOTHING_REWRITTEN])
        judgements = tuple(
            self.experiment.judge(unfit).judgements[self.criterion.requirements.index(Strict())]
            if each.requirement == Strict() and not self.refusal
            else Judgement(
                each.requirement, None, floor=each.floor, reason=each.reason, command=each.command
            )
            for each in without_a_plan(self.experiment).judgements
            if self.refusal or not each.command
        )
        return Verdict(judgements, untried=not (self.refusal or self.options.strict))

    def judge(self, choice: Choice) -> Verdict:
        """The verdict on a choice's runs so far."""
        return self.further.with_verdicts(self.experiment.judge(self.tried[choice].judged), choice)

    def meets_criterion(self, choice: Choice) -> bool:
        return not self.further.unrun(choice) and self.judge(choice).met

    @property
    def repeatable(self) -> bool:
        return all(x.repeatable for x in (self.experiment, *self.further.experiments.values()))

    def plan(self, choice: Choice) -> Plan:
        rules = (
            Rule(each.where, self.recipes[each.option - 1])
            for each in stretches(self.groups, choice)
            if each.option
        )
        return Plan(tuple(rules), self.options.observe, self.options.budget, self.options.require)

    def seconds(self, choice: Choice) -> float:
        """The time of all the program's GEMMs under a choice, and of any work that it adds."""
        table = self.findings.seconds if self.findings else self.times.seconds
        return float(chosen(table, choice).sum() + self.times.others + self.extra(choice))

    def extra(self, choice: Choice) -> float:
        """The seconds of the work that a choice was seen to add."""
        if choice not in self.tried:
            return 0.0
        return self.times.extra(self.experiment.trace, self.groups, choice, self.tried[choice])

    def figures(self, choice: Choice) -> Trial:
        """The worst of a choice's runs so far."""
        others = self.further.runs.get(choice, {}).items()
        runs = ((self.further.experiments[command], run.outcome) for command, run in others)
        return self.gauge.trial([(self.experiment, self.tried[choice].outcome), *runs])

    def _find_choice(self) -> None:
        experiment, max_runs = self.experiment, self.options.max_runs
        self._search(max_runs - _BASE_RUNS - (0 if self.repeatable else _CONFIRMING_RUNS))
        if not self._confirm():
            self.findings = None
            experiment.notes.append("a cached trial did not repeat, so the cache was dropped")
            experiment.cache.clear()
            experiment.cached = 0
            self._search(max_runs - experiment.runs)
            self._confirm()

    def _search(self, runs: int) -> None:
        self.tried.clear()
        self.confirmed.clear()
        self.cached.clear()
        self.further.runs.clear()
        allowed = max(1, runs - (self.times.has_tf32 and runs > _FEW_TRIALS))
        while True:
            try:
                return self._search_at_these_times(allowed - len(self.tried))
            except _Repriced:
                terminal.say("the guard's safe path costs time here, so the search starts again")

    def _search_at_these_times(self, allowed: int) -> None:
        series = np.array([group.series for group in self.groups])
        unguarded = self.safe_path.menu.unguarded
        assert self.experiment.repeated
        problem = Problem(
            self.times.seconds,
            self.expected,
            series,
            self.gauge.floors([self.experiment, *self.further.experiments.values()]),
            self.gauge.budget,
            untuned=self.times.others,
            roles=self.gauge.roles,
            risks=np.array([1, *(_UNGUARDED if x in unguarded else 1 for x in self.recipes)]),
            by_chance=not self.repeatable or bool(one_draw(self.experiment.repeated)),
        )
        if outside := self.times.outside:
            fixed = self.times.others + outside.span / outside.share
            worth = _WORTH_A_TRIAL if self.options.max_runs <= USUAL_RUNS else 0
            problem = replace(problem, fixed=fixed, worth_a_trial=worth)
        started, runs_before = time.monotonic(), self.experiment.runs
        foreseen, tried_before = self.safe_path.added.copy(), len(self.tried)

        def show_progress() -> None:
            self.findings = search.findings()
            unforeseen = (self.safe_path.added - foreseen).max(axis=1).sum()
            has_runs = allowed - (len(self.tried) - tried_before) >= _TO_START_AGAIN
            if unforeseen > COSTLY * self.times.native and has_runs:
                raise _Repriced
            if made := self.experiment.runs - runs_before:
                terminal.say(self._progress((time.monotonic() - started) / made))

        history = History(self._try, allowed, self.trials.width, show_progress)
        search = (
            ResumedSearch(problem, history, *self.start) if self.start else Search(problem, history)
        )
        self.findings = search.findings()
        self.findings = search.run()

    def _progress(self, seconds_a_run: float) -> str:
        left = max(0, self.options.max_runs - self.experiment.runs)
        wait = timedelta(seconds=math.ceil(left * seconds_a_run))
        best = "no plan has passed yet"
        if choice := self._best_so_far():
            seconds, times = self.seconds(choice), self.times
            gain = f"GEMMs {'' if times.measured else 'est. '}{times.speedup(seconds):.2f}"
            if times.outside:
                gain = f"first GEMM to last up to {times.span_speedup(seconds):.2f}"
            best = f"best so far: {gain} times as fast"
            if (error := self.tried[choice].error) and (
                self.options.budget or self.options.observe
            ):
                best += f", error {error:.1e}"
        return f"{best}. At most {counted(left, 'run')} left, about {wait}" if left else best

    def _try(self, choices: Sequence[Choice]) -> list[Trial]:
        cached, new = self.experiment.cached, [x for x in choices if x not in self.tried]
        runs = self.trials.measure([*map(self.plan, new)], [*map(self.title, new)])
        self.tried.update(zip(new, runs, strict=True))
        if self.experiment.cached > cached:
            self.cached.update(new)
        trials = []
        for choice in choices:
            run = self.tried[choice]
            self.times = self.safe_path.learn(choice, run)
            self._try_further(choice)
            seen = self.times.seen(self.groups, choice, run)
            seen = self.safe_path.where_unseen(seen, choice)
            trials.append(replace(self.figures(choice), seconds=seen, extra=self.extra(choice)))
        return trials

    def _try_further(self, choice: Choice, to_confirm: bool = False) -> None:
        """Runs the watched `--also` commands, and the others while the choice would be the best."""
        further, best = self.further, self._best_so_far()
        has_margin = best and self.findings and best in self.findings.passed
        to_beat = self.seconds(best) if best and has_margin else self.times.native
        is_best = to_confirm or self.seconds(choice) < to_beat
        for command in further.unrun(choice):
            before = self.figures(choice)
            is_watched = command in further.watched and not to_confirm
            if before.failure or not (is_watched or (is_best and self.judge(choice).met)):
                return
            further.run(choice, self.plan(choice), command)
            assert self.findings
            is_over = self.figures(choice).errors > np.maximum(before.errors, self.findings.aims)
            if is_over.any() and command not in further.watched:
                further.watched.append(command)

    def _try_tf32(self) -> None:
        trace, tuned = self.experiment.trace, np.concatenate([x.calls for x in self.groups])
        switched = ~is_double(trace) & (trace.calls["opt_in"] == 0)
        rows = np.unique(trace.calls["site"][tuned[switched[tuned]]])
        if not (sites := tuple(trace.sites[row].id for row in rows)):
            return
        plan = Plan((Rule(Selector(site=sites), TF32),), self.options.observe)
        (run,) = self.trials.measure([plan], [f"{TF32.name} at every tuned site, to compare"])
        if run.outcome.failures or any(run.flops[1]):
            self.tf32 = run
            for command in self.further.unrun(_WITH_TF32):
                has_runs = self.further.experiments[command].runs < self.options.max_runs
                if has_runs and self.tf32_verdict.met:
                    self.further.run(_WITH_TF32, plan, command)

    @property
    def tf32_verdict(self) -> Verdict:
        assert self.tf32
        return self.further.with_verdicts(self.experiment.judge(self.tf32.outcome), _WITH_TF32)

    @property
    def tf32_untried(self) -> list[str]:
        """The `--also` commands that TF32 was not run on."""
        return self.further.unrun(_WITH_TF32)

    def _passed(self) -> Iterator[Choice]:
        """The choices that beat native and have not missed, best first."""
        enough = self.times.native * (1 - _TIMING_NOISE if self.times.measured else 1)
        for choice in (*self.findings.passed, *self.findings.tight) if self.findings else ():
            if self.seconds(choice) < enough and self.judge(choice).met:
                yield choice

    def _best_so_far(self) -> Choice | None:
        return next(filter(self.meets_criterion, self._passed()), None)

    def _confirm(self) -> bool:
        """Picks the choice. One from the cache, or of a program that varies, is run once more.

        Returns False if that shows the cache to be stale.
        """
        for choice in self._passed():
            self._try_further(choice, to_confirm=True)
            if self.meets_criterion(choice) and not self._run_again(choice):
                return False
            if self.meets_criterion(choice):
                break
        self.choice = self._best_so_far()
        return True

    def _run_again(self, choice: Choice) -> bool:
        """Keeps each command's worse run. Returns False if a cached trial does not repeat."""
        experiment, max_runs, plan = self.experiment, self.options.max_runs, self.plan(choice)
        is_due = choice in self.cached or not experiment.repeatable
        is_whole = not is_due or experiment.runs < max_runs
        if is_due and is_whole:
            (again,) = self.trials.measure([plan], ["to confirm the plan"], fresh=True)
            was, now = (self._errors(experiment, run) for run in (self.tried[choice], again))
            if experiment.repeatable and not np.allclose(now, was, rtol=0.01, atol=0):
                return False
            self.tried[choice] = self._worse(experiment, self.tried[choice], again)
        for command, other in self.further.experiments.items():
            if not other.repeatable and self.meets_criterion(choice):
                if other.runs >= max_runs:
                    return True
                runs = self.further.runs[choice]
                again = measure_other(other, command, plan)
                runs[command] = self._worse(other, runs[command], again)
        if is_whole:
            self.confirmed.add(choice)
        return True

    def _errors(self, experiment: Experiment, run: Measurement) -> Array:
        return self.gauge.trial([(experiment, run.outcome)]).errors

    def _worse(self, experiment: Experiment, *runs: Measurement) -> Measurement:
        def badness(run: Measurement) -> tuple[bool, float]:
            errors = self._errors(experiment, run)
            return not experiment.judge(run.judged).met, self.gauge.error(errors)

        return max(runs, key=badness)

    def title(self, choice: Choice) -> str:
        counts = np.bincount(
            choice, [len(group.calls) for group in self.groups], len(self.recipes) + 1
        )
        return ", ".join(
            f"{recipe.name} on {counted(count, 'call')}"
            for recipe, count in zip(self.recipes, counts[1:], strict=True)
            if count
        )


def _shared_sites(experiment: Experiment, wanted: Array, large: Trace) -> list[Group]:
    """A group for each site with calls to tune in both runs.

    None is split: a rule by shape or occurrence would select other calls in the larger run.
    """
    rows = np.unique(large.calls["site"][tunable(large, bool(experiment.gpus))])
    shared = wanted & at_sites(experiment.trace, [large.sites[row] for row in rows])
    if not shared.any():
        raise GemmtraceError(
            f"there is nothing to tune: no site has {_TYPES} calls both in this run and "
            f"in {large.path}" + (", on a GPU" if experiment.gpus else "")
        )
    order = searchable_calls(experiment, shared)
    return divide(experiment.trace, order, 1, by_shape=False, by_kind=True)
