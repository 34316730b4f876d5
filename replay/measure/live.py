"""Live replay: runs the program natively, with the plan and for the floor, and compares."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from passes.plan import Plan
from replay.apply.backward import missed_in
from replay.apply.staleness import lost_in, renamed, unmatched_in
from replay.executor.abi import Reason
from replay.measure.calls import call_results, non_finite_failure, values_to_capture
from replay.report.findings import CallResult, Report
from replay.report.work import live_work
from replay.rerun.comparison import Pair
from replay.rerun.experiment import Experiment, ExperimentOptions
from tracer.compare.matching import Matching
from tracer.record.callee import callee_of
from tracer.specs.abi import State
from tracer.support import terminal
from tracer.support.text import counted
from tracer.trace.model import Command
from tracer.trace.reader import Trace


def replay_live(
    command: Command,
    plan: Plan,
    recorded: Trace | None,
    options: ExperimentOptions,
    quick: bool,
    exact: bool,
) -> Report:
    """Measures a plan that needs no trace. `quick` skips the two runs for the floor.

    With `exact`, every call's operands are stored and multiplied again, and none is sketched.
    """
    how_often = (
        "2 times: natively and with the plan"
        if quick
        else "4 times: natively, with the plan, and twice for the floor"
    )
    if quick and callee_of(command.argv):
        how_often = "3 times: twice natively, and with the plan"
    values = values_to_capture(exact, bool(options.end_to_end), options.max_size)
    with ExitStack() as stack:
        experiment = Experiment(
            stack,
            command,
            options,
            recorded,
            how_often=how_often,
            values=values,
            reserve_gpus=False,
        )
        as_recorded = experiment.as_recorded
        inspect = partial(_report, experiment.machine.name, options, plan, as_recorded)
        if options.also or _may_rewrite(plan, experiment.trace):
            report = experiment.trial(plan, inspect, values).details
        else:
            report = _as_natively(
                partial(_report, experiment.machine.name, options, plan, None), plan, experiment
            )
        # A recording that is up to date has already shown which rules select nothing.
        if as_recorded is None or as_recorded.difference:
            report.stale = unmatched_in(report.renamed or plan, experiment.trace)
        else:
            report.stale = lost_in(plan, experiment.trace)
        report.notes += missed_in(plan, experiment.trace)
        report.criterion = experiment.criterion
        if report.rewritten:
            experiment.settle_floor(plan, report.outcome, quick)
        for text, other in experiment.others.items():
            report.also[text] = other.try_plan(plan, quick)
    report.notes[:0] = experiment.notes
    report.repeatable &= experiment.repeatable
    report.floor = floor = experiment.floor
    if not floor.error:
        report.floor = replace(floor, problem="")
        if floor.problem and report.outcome.error:
            report.notes.append(f"the floor could not be measured: {floor.problem}")
    return report


def _may_rewrite(plan: Plan, trace: Trace) -> bool:
    """Sites are not looked at, as the executor also knows them by the ids of older releases."""
    selected = ((rule, replace(rule.where, site=()).ids(trace)) for rule in plan.rules)
    return any(rule.takes(trace.calls[ids]).any() for rule, ids in selected)


def _as_natively(inspect: Callable[[Pair], Report], plan: Plan, experiment: Experiment) -> Report:
    """The report on a plan that would rewrite nothing, from the reference run alone."""
    terminal.say("the plan rewrites none of its calls, so it was run only once")
    report = inspect(experiment.setup.pair(experiment.reference, experiment.reference))
    reasons = [Reason.NOT_FP32 if rule.recipe else Reason.KEPT for rule in plan.rules]
    deciding = plan.rule_indices(experiment.trace).tolist()
    report.calls = [
        replace(call, reason=[*reasons, Reason.NOT_SELECTED][index])
        for call, index in zip(report.calls, deciding, strict=True)
    ]
    return report


def _report(
    hardware: str, options: ExperimentOptions, plan: Plan, as_recorded: Matching | None, pair: Pair
) -> Report:
    trace, outcome = pair.run.trace, pair.outcome
    calls = call_results(pair, plan)
    report = Report("live", hardware, calls, outcome, diverged_at=pair.matching.diverged_at)
    machine = hardware, options.arithmetic, options.kernel
    report.work = live_work(
        pair.reference.trace, trace, plan, pair.reference.notes, pair.run.notes, *machine
    )
    notes = pair.run.notes
    report.renamed = renamed(plan, trace, np.where(notes["call"] >= 0, notes["rule"], -1))
    report.notes += _limits(pair, calls)
    if failed := next((call for call in calls if call.total and call.total.failed), None):
        failure = non_finite_failure(pair, failed.id)
        report.outcome = replace(outcome, failures=[failure, *outcome.failures])
    if first := next((call for call in calls if call.recipe), None):
        report.repeatable = not pair.differ_from_the_start(first.id)
    if not outcome.observed:
        before, after = pair.reference.outputs, pair.run.outputs
        report.changed = [name for name in after if name in before and before[name] != after[name]]
    # Threads and processes start their calls in another order each time. Keep the trace's ids.
    if as_recorded and not (as_recorded.difference or pair.matching.difference):
        ids = as_recorded.positions[pair.matching.positions]
        renumbered = (replace(call, id=int(ids[call.id])) for call in calls)
        report.calls = sorted(renumbered, key=lambda call: call.id)
    return report


def _limits(pair: Pair, calls: list[CallResult]) -> Iterator[str]:
    """Why some calls have no figures."""
    if pair.matching.difference:
        yield (
            f"with the plan the program takes another path: {pair.matching.difference}. No call "
            "past it is compared"
        )
    if count := np.count_nonzero(pair.matching.unsure):
        yield (
            f"{counted(count, 'call')} came from threads or processes that share a site, in an "
            "order that may vary, and could not be matched by their inputs for a total error"
        )
    if pair.run.cells:
        yield from _unsketched(pair, calls)
    elif any(each.trace.run.lost_values for each in (pair.run, pair.reference)):
        unmeasured = sum(call.local is None for call in calls)
        yield (
            f"{counted(unmeasured, 'call')} had no values captured, and so no errors: raise "
            "--max-size"
        )


def _unsketched(pair: Pair, calls: list[CallResult]) -> Iterator[str]:
    notes, done = pair.run.notes, pair.run.trace.calls["state"] == State.DONE
    if count := sum(
        calls[i].local is None for i in np.flatnonzero(done & (notes["sketched"] == 0))
    ):
        yield (
            f"{counted(count, 'call')} could not be sketched, and so have no errors. On a GPU a "
            "sketch needs our kernels, a little memory, and a normal exit. --exact needs none"
        )
    cut = np.flatnonzero(
        (notes["sketched"] > 0) & (notes["cells_at"] < 0) & (pair.matching.partners >= 0)
    )
    if count := sum(calls[i].total is None for i in cut):
        yield f"{counted(count, 'call')} had no room, and so no total error: raise --max-size"
