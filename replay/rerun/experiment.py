"""Runs one program again and again, and compares each run with the first.

The first run is native: the *reference*. The *repeat* is a second native run. The *floor* takes one
more, with the GEMMs rounded differently. A *trial* is a run with a plan. An experiment only runs
and compares: replay/accuracy/criterion.py judges what it finds.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from passes.plan import Plan, floor_plan
from passes.require import Require
from replay.accuracy.criterion import NOTHING_REWRITTEN, Criterion, Verdict
from replay.accuracy.floor import Floor
from replay.accuracy.outcome import Outcome
from replay.accuracy.requirements import MOST_WORK, Tolerance
from replay.executor.abi import Reason
from replay.executor.emulation import IEEE
from replay.observe import returned
from replay.observe.results import own_files, parse_observation
from replay.rerun import calling, tasks
from replay.rerun.cache import Cache, key_here
from replay.rerun.comparison import Pair
from replay.rerun.protection import Protection
from replay.rerun.reference import check_reference
from replay.rerun.skipped import skipped_stage
from replay.rerun.tasks import Compared, Details, Inspect, Setup, Values, values_for_sinks
from replay.scheduler import Needs, open_scheduler
from tracer.compare.matching import match, needs_inputs
from tracer.errors import GemmtraceError
from tracer.graph.chains import sinks
from tracer.record.callee import callee_of, command_for
from tracer.record.launch import describe_command
from tracer.selector import Selector
from tracer.specs.abi import Backend, Capture, State
from tracer.support import terminal
from tracer.support.text import counted
from tracer.trace.caveats import caveats
from tracer.trace.metrics import ZERO
from tracer.trace.model import Command
from tracer.trace.reader import Trace

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_SITES_SELECTED = 1000  # a selection must fit in one environment variable
_EXPECTED_IN_FLOOR = (
    Reason.REWRITTEN,
    Reason.NOT_SELECTED,
    Reason.NOT_NAMED,
    Reason.NOT_FP32,
    Reason.INVALID,
)


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions:
    """The options that `replay`, `blame` and `tune` share."""

    path: Path | None = None
    """Of the trace."""
    program: tuple[str, ...] = ()
    observe: tuple[str, ...] = ()
    budget: float | None = None
    require: tuple[Require, ...] = ()
    check: str | None = None
    also: tuple[str, ...] = ()
    """Shell commands that run the program on other inputs."""
    strict: bool = False
    kernel: str = "auto"
    arithmetic: str = IEEE
    max_size: int | None = None
    timeout: float | None = None
    scheduler: str | None = None
    """The address of a Dask scheduler."""

    def over(self, plan: Plan) -> Self:
        """These options, and what the plan asks where they do not ask otherwise."""
        named = {each.topic for each in self.require}
        return replace(
            self,
            observe=self.observe or plan.observe,
            budget=self.budget or plan.budget,
            require=(*(each for each in plan.require if each.topic not in named), *self.require),
        )

    @property
    def criterion(self) -> Criterion:
        return Criterion.of(self.budget, self.require, self.check, self.strict)

    @property
    def end_to_end(self) -> tuple[str, ...]:
        """The results that the end-to-end error is of. With none, it is that of the sinks."""
        near = (each.of for each in self.criterion.of_results if each.is_an_error)
        return tuple(dict.fromkeys(self.observe or (() if self.budget else near)))

    @property
    def needs_runs(self) -> bool:
        """Whether they ask something that only running the program can show."""
        return bool(self.require or self.check or self.also)

    def own_files(self, command: Command) -> list[Path]:
        """The user's files that no report may replace."""
        words = (word for text in (*self.also, self.check or "") for word in text.split())
        return own_files(command, (*self.observe, *(each.of for each in self.require), *words))

    @property
    def trace_may_be_unrelated(self) -> bool:
        """The user named a command and no trace, so any trace is only the newest in ./traces."""
        return bool(self.program) and self.path is None


class Experiment:
    def __init__(
        self,
        stack: ExitStack,
        command: Command,
        options: ExperimentOptions,
        recorded: Trace | None,
        *,
        how_often: str,
        reserve_gpus: bool,
        values: Values | None = None,
    ) -> None:
        """Makes the reference run, which lasts as long as `stack`.

        `how_often` tells the user how many runs to expect. With `reserve_gpus`, a run waits until
        no other such run is using its GPUs. By default it captures only what outcomes need.
        """
        callee = callee_of(command.argv)
        for text in (*options.observe, *(each.of for each in options.require)):
            # A mistyped one is refused before any run.
            (returned.check_name if callee else parse_observation)(text)
        self.scheduler = stack.enter_context(open_scheduler(options.scheduler))
        protection = Protection(command.cwd, self.scheduler.folder, options.scheduler is not None)
        how = calling.HOW
        if not callee:
            ((_, how),) = self.scheduler.map(Protection.describe, [protection], Needs())
        terminal.say(f"running {describe_command(command)} {how_often}. {how}")
        self.setup = Setup(
            command,
            options.end_to_end,
            options.kernel,
            options.arithmetic,
            options.max_size,
            self.scheduler.folder,
            protection,
            recorded.path.resolve() if recorded is not None and recorded.probed.any() else None,
            options.timeout,
            options.criterion,
            sees_opt_in=recorded is None
            or recorded.run.sees_opt_in
            or (options.trace_may_be_unrelated and recorded.run.command.argv != command.argv),
        )
        self._needs = Needs((Backend.ROCM, Backend.CUDA) if reserve_gpus else (), command.cwd)
        backends = tuple(Backend if recorded is None or options.program else recorded.backends)
        if values is None:
            values = (
                Values(Capture.META) if self.setup.observe else values_for_sinks(options.max_size)
            )
        self.reference_values = values
        self.machine = self.run_task(partial(tasks.record_reference, self.setup, backends), values)
        reference = stack.enter_context(tasks.open_reference(self.setup))
        if reference.timed_out:
            raise GemmtraceError(
                f"run natively, the program outlasts --timeout {options.timeout:g}"
            )
        self.trace, self.recorded = reference.trace, recorded
        """The reference's trace, and the user's own if there is one."""
        self.as_recorded = None if recorded is None else match(self.trace, recorded)
        self.reference, self.criterion = reference, self.setup.criterion
        unrelated = options.trace_may_be_unrelated
        to_compare = None if unrelated else self.as_recorded
        self.notes = [
            *check_reference(reference, recorded, to_compare, self.criterion),
            *caveats(self.trace, needs_values=not values.sketch),
            *_sinks_note(self.trace, bool(self.setup.observe)),
            *self.machine.notes,
        ]
        differs = self.as_recorded and self.as_recorded.difference
        if (recorded is not None and differs and not (callee and unrelated)) and (
            skipped := skipped_stage(self.trace, recorded, reference.written, unrelated)
        ):
            self.criterion = replace(self.criterion, incomplete=skipped)
            self.notes += [] if self.criterion.requirements else [skipped]
        self.gpus = tuple(each for each in self.trace.backends if each != Backend.CPU)
        self._needs = Needs(self.gpus if reserve_gpus else (), command.cwd)
        self.cache = Cache(None)
        self.runs, self.cached = 1, 0
        """How often the program has been run, and how many results came from the cache."""
        self.report_runs: Callable[[int], None] = lambda _: None
        """Is given `runs` after each of the `trials`, to show progress."""
        self.repeated: Outcome | None = None
        self.floor = Floor()
        self.others: dict[str, Experiment] = {}
        """An experiment for each `--also` command."""
        for text in options.also:
            try:
                self.others[text] = Experiment(
                    stack,
                    command_for((text,) if callee else ("sh", "-c", text)),
                    replace(options, also=()),
                    None,
                    how_often="too",
                    reserve_gpus=reserve_gpus,
                )
            except GemmtraceError as error:
                raise GemmtraceError(f"with --also `{text}`: {error}") from error

    def judge(self, outcome: Outcome) -> Verdict:
        return self.criterion.judge(outcome, self.floor)

    def try_plan(self, plan: Plan, quick: bool = False) -> Verdict:
        """Runs a plan that was made for another command, measures the floor, and judges it."""
        ((outcome, rewritten),) = self.trials([plan], _count_rewritten, [])
        if not rewritten:
            outcome = replace(outcome, incomplete=NOTHING_REWRITTEN, misfits=[NOTHING_REWRITTEN])
        self.settle_floor(plan, outcome, quick)
        return self.judge(outcome)

    def settle_floor(self, plan: Plan, outcome: Outcome, quick: bool) -> None:
        """Measures the floor once. With `quick`, only if the outcome cannot be judged without."""
        if self.floor.repeated or (quick and not self.judge(outcome).needs_floor):
            return
        if quick:
            terminal.say("measuring the floor after all, to see what differs with no plan too")
        self.measure_floor(plan)

    @property
    def repeatable(self) -> bool:
        """False once two native runs have been seen to differ at all."""
        if self.repeated is None:
            return True
        error = self.repeated.error
        return error == ZERO if error else not self.repeated.other_path

    def run_task(self, task: Callable[[_Item], _Result], item: _Item) -> _Result:
        """Runs one task where the program runs."""
        ((_, result),) = self.scheduler.map(task, [item], self._needs)
        return result

    def trial(
        self, plan: Plan | None, inspect: Inspect[Details], values: Values | None = None
    ) -> Compared[Details]:
        """One run, never from the cache. By default it captures only what its outcome needs."""
        if plan is not None:
            self._check_callable()
        self.runs += 1
        task = partial(tasks.run_and_compare, self.setup, values or self._least_values(), inspect)
        return self.run_task(task, plan)

    def repeat(self, inspect: Inspect[Details], values: Values | None = None) -> Details:
        """Runs natively again, and sets `repeated`."""
        self.repeated, details, _ = self.trial(None, inspect, values)
        return details

    def measure_floor(self, plan: Plan, announce: bool = False) -> None:
        """Sets `floor`, for plans that rewrite the types that this one does. Repeats if need be."""
        if self.repeated is None:
            self.repeat(_no_details)
        assert self.repeated
        titles = []
        if announce:
            terminal.say(f"runs 1 and 2, natively: {_natively(self.repeated)}")
            titles = ["the GEMMs rounded differently" if self.repeatable else "for the floor"]
        ((rounded, note),) = self.trials([floor_plan(plan)], _unrounded_note, titles)
        if note:
            self.notes.append(note)
        self.floor = Floor.of(rounded, self.repeated)

    def open_cache(self, inputs: str, scope: str) -> None:
        """From now on `trials` are kept, and reused while the program and its `inputs` stay alike.

        `scope` stands for whatever else their details depend on. A callable's trials are never
        kept, as its code and state are in no file.
        """
        if self.setup.is_callable:
            return
        key = self.run_task(partial(key_here, self.setup), (repr(self.machine), inputs))
        self.cache = Cache.open(key, scope)

    def trials(
        self,
        plans: Sequence[Plan],
        inspect: Inspect[Any],
        titles: Sequence[str],
        fresh: bool = False,
    ) -> list[tuple[Outcome, Any]]:
        """The outcome and details of each plan: from the cache, unless `fresh`, or side by side.

        Details must survive JSON. With `titles`, each run is announced as it ends.
        """
        self._check_callable()
        names = [repr([replace(rule, origin="") for rule in plan.rules]) for plan in plans]
        found = {
            index: (Outcome.from_json(kept[0]), kept[1])
            for index, name in enumerate(names)
            if not fresh and (kept := self.cache.get(name))
        }
        self.cached += len(found)
        missing = [index for index in range(len(plans)) if index not in found]
        task = partial(tasks.run_and_compare, self.setup, self._least_values(), inspect)
        for at, run in self.scheduler.map(task, [plans[i] for i in missing], self._needs):
            index = missing[at]
            found[index] = run.outcome, run.details
            self.runs += 1
            if run.cacheable:
                self.cache.put(names[index], (asdict(run.outcome), run.details))
            if titles:
                work = run.outcome.work
                more = f", in {work:.2f} times the GEMM work" if work > MOST_WORK else ""
                terminal.say(f"run {self.runs}, {titles[index]}: {self._brief(run.outcome)}{more}")
            self.report_runs(self.runs)
        return [found[index] for index in range(len(plans))]

    def _check_callable(self) -> None:
        """The repeat refuses one that changes its own state, which a plan must not get to spoil."""
        if self.setup.is_callable and self.repeated is None:
            self.repeat(_no_details)

    def _brief(self, outcome: Outcome) -> str:
        """A run's result on one line: its error, or the first requirement that it fails."""
        if outcome.failures:
            return _in_brief(outcome)
        judgements = self.judge(outcome).judgements
        if not (self.criterion.of_results or self.criterion.check):
            # Before there is a floor, it is not known what differs with no plan too.
            doubts = (x.reason for x in judgements if x.differences and self.floor.repeated)
            return ", but ".join([_in_brief(outcome), *doubts])
        if unmet := next((x for x in judgements if not x.holds), None):
            found = f": {unmet.finding.text}" if unmet.finding else ""
            return f"{unmet.requirement.title} is not met{found}"
        tolerances = [x for x in judgements if isinstance(x.requirement, Tolerance) and x.used]
        nearest = max(tolerances, key=lambda each: each.used or 0, default=None)
        if nearest and nearest.finding and not self.criterion.budget:
            return f"met, with {nearest.finding.text}"
        has_error = outcome.observed and not outcome.problem and outcome.error != ZERO
        return f"met, {_in_brief(outcome)}" if has_error else "met"

    def _least_values(self) -> Values:
        if self.setup.observe:
            return Values(Capture.META)
        if needs_inputs(self.trace) and not self.reference_values.sketch:
            return self.reference_values
        numbers = np.unique(self.trace.calls["site"][sinks(self.trace)])
        sites = tuple(self.trace.sites[number].id for number in numbers)
        select = str(Selector(site=sites)) if 0 < len(sites) <= _MOST_SITES_SELECTED else None
        return self.reference_values._replace(capture=Capture.OUTPUTS, select=select)


def _sinks_note(reference: Trace, observes: bool) -> list[str]:
    if observes or not reference.run.lost_values:
        return []
    return [
        f"{counted(reference.run.lost_values, 'operand')} did not fit the size limit, so outputs "
        "that feed those count as sinks too. Raise --max-size, or name a result with --observe"
    ]


def _in_brief(outcome: Outcome) -> str:
    if outcome.error and not outcome.problem:
        return f"error {outcome.error.rel_fro:.1e}"
    return f"failed: {outcome.problem.splitlines()[0]}"


def _natively(repeated: Outcome) -> str:
    if repeated.error and 0 < repeated.error.rel_fro < math.inf:
        return (
            f"they differ by {repeated.error.rel_fro:.1e}. To get finer figures, seed the program"
        )
    return "the same result" if repeated.error == ZERO else _in_brief(repeated)


def _count_rewritten(pair: Pair) -> int:
    return int(np.count_nonzero(pair.run.reasons == Reason.REWRITTEN))


def _no_details(_: Pair) -> None:
    return None


def _unrounded_note(pair: Pair) -> str:
    run = pair.run
    reasons = run.reasons[(run.notes["call"] >= 0) | (run.trace.calls["state"] == State.DONE)]
    if not len(missed := reasons[~np.isin(reasons, _EXPECTED_IN_FLOOR)]):
        return ""
    return (
        f"the floor may be too low: {counted(len(missed), 'call')} kept their own rounding "
        f"({Reason(missed[0]).text})"
    )
