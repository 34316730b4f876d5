"""Holds a pipeline to a budget, and says which calls break it."""

import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from passes.lower import unmatched
from replay.accuracy.requirements import Budget
from replay.executor.abi import Reason
from replay.measure.main import ReplayOptions, load, measure
from replay.report.findings import CallResult, Report
from replay.report.summary import error_lines, figure, heading, opening, remarks
from replay.rerun import inputs
from replay.rerun.unapplied import check_unapplied
from tracer.errors import GemmtraceError
from tracer.support import terminal
from tracer.support.text import counted
from tracer.trace.metrics import Metrics
from tracer.trace.naming import site_names

_ROWS_SHOWN = 5


def check_calls(options: ReplayOptions) -> None:
    """Replays a trace offline, and holds the total error of every call to the budget."""
    check_unapplied()
    options, pipeline = replace(options, offline=True, quick=True), options.pipeline
    if (path := options.path) is None or options.budget is None:
        raise GemmtraceError("give a trace, and a budget such as 1e-5")
    budget = Budget(options.budget)
    with ExitStack() as stack:
        trace = inputs.open_recording(stack, path)
        if trace.run.capture != "full":
            raise GemmtraceError(f"{path} has no inputs to replay: record it with --capture full")
        # The pipeline's own budget and results are those of the whole program.
        plan = replace(load(options, trace), observe=(), budget=None, require=())
        report = measure(options, plan, trace)
        for text in report.stale:
            warnings.warn(text, stacklevel=3)
        for rule in unmatched(plan, trace):
            if not (trace.is_partial and rule.where.site):
                warnings.warn(f"{rule.origin} selects no call of {path}", stacklevel=3)
    if over := [call for call in report.calls if call.total and not budget.allows(call.total)]:
        problem = [
            f"{pipeline} takes {len(over):,} of the {counted(len(report.calls), 'call')} of {path} "
            f"over the budget {budget.limit:g}.",
            *report.outcome.failures,
            *_culprits(report, budget),
        ]
    elif lacking := [call for call in report.calls if call.reason == Reason.NO_VALUES]:
        problem = [
            f"{path} lacks the operands of {counted(len(lacking), 'call')} that {pipeline} "
            f"rewrites, first call {lacking[0].id} ({lacking[0].site.source}): extract only the "
            "calls that have them"
        ]
    elif not report.rewritten:
        problem = [f"{pipeline} rewrites no call of {path}, so nothing was checked."]
    else:
        return
    raise _failure(problem, report, pipeline)


def check_result(options: ReplayOptions) -> None:
    """Replays a program live, and holds its results to the budget and the requirements."""
    check_unapplied()
    pipeline, plan = options.pipeline, load(options, None)
    if plan.budget is None and not (plan.require or options.check):
        raise GemmtraceError(f"{pipeline} has no budget: give one, such as 1e-5, or a requirement")
    if plan.budget and not plan.observe:
        raise GemmtraceError(f"{pipeline} names no result: give one, as in observe='out.npy'")
    report = measure(options, plan, None)
    if report.verdict.refusal or report.verdict.missed:
        problem = [*opening(report), *error_lines(report)]
        if plan.budget and report.within_budget is False:
            problem += _culprits(report, Budget(plan.budget))
    elif not report.rewritten:
        problem = [f"{pipeline} rewrites no call of the program, so nothing was checked."]
        problem += filter(None, [report.advice])
    else:
        for text in report.cautions:
            warnings.warn(text, stacklevel=3)
        return
    raise _failure(problem, report, pipeline)


def _failure(problem: list[str], report: Report, pipeline: str) -> GemmtraceError:
    return GemmtraceError("\n".join([*problem, "", heading(report, pipeline), *remarks(report)]))


def _culprits(report: Report, budget: Budget) -> Iterator[str]:
    """The first call over the budget, the worst ones, and the rewritten one that errs most."""
    measured = [call for call in report.calls if call.total and call.local]
    over = [call for call in measured if call.total and not budget.allows(call.total)]
    worst = sorted(over or measured, key=lambda call: -_size(call.total))[:_ROWS_SHOWN]
    if not worst:
        return
    before = [call for call in measured if call.recipe and call.id <= worst[0].id]
    origin = max(before, key=lambda call: _size(call.local), default=worst[0])
    shown = {call.id: call for call in (*over[:1], *worst, origin)}
    sites = list(dict.fromkeys(call.site for call in report.calls))
    places = dict(zip(sites, site_names(sites), strict=True))
    rows = [
        (
            str(call.id),
            call.recipe.name if call.recipe else "native",
            *(figure(error) if error else "-" for error in (call.native, call.local)),
            _inherited(call),
            figure(call.total) if call.total else "-",
            places[call.site],
        )
        for _, call in sorted(shown.items())
    ]
    if over:
        yield f"The first over the budget is call {over[0].id}, at {over[0].site.source}."
    else:
        yield "No GEMM output that was compared errs by as much as the budget."
    yield ""
    heads = (">call", "recipe", ">native", ">local", ">inherited", ">total", "source")
    yield from terminal.table(heads, rows)
    if hidden := sum(call.id not in shown for call in over):
        yield f"… and {counted(hidden, 'more call')} over the budget"
    yield "local: its own error, against fp64. native: the same with no plan."
    yield "total: its error against the native run."
    yield "inherited: the part of total that its own error cannot explain, so from its inputs."


def _inherited(call: CallResult) -> str:
    """A lower bound, by the triangle inequality."""
    total, local, native = map(_size, (call.total, call.local, call.native))
    if not math.isfinite(total + local + native):
        return "NaN/Inf" if math.isfinite(local + native) else "-"
    rest = total - local * (1 + total) - native
    return f"≥ {rest:.1e}" if rest > native else "-"


def _size(error: Metrics | None) -> float:
    return error.rel_fro if error else 0.0
