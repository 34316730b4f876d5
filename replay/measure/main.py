"""The function of `replay`: chooses between a live and an offline replay, and makes it."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from passes.lower import lower
from passes.pipeline import dump_plans
from passes.plan import DOUBLE, Plan
from replay.apply.backward import missed_in
from replay.apply.staleness import lost_in
from replay.costs.larger import LargerRun, open_larger, sites_of
from replay.executor.abi import Reason
from replay.executor.emulation import check_calls
from replay.measure.live import replay_live
from replay.measure.offline import replay_offline
from replay.measure.price_on import priced_work
from replay.report.findings import Report
from replay.report.summary import summarise
from replay.rerun import inputs
from replay.rerun.experiment import ExperimentOptions
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend
from tracer.support import files, terminal
from tracer.support.command_result import CommandResult, Outputs, Show
from tracer.trace.model import Command
from tracer.trace.reader import Trace


@dataclass(frozen=True, kw_only=True)
class ReplayOptions(ExperimentOptions):
    pipeline: str
    offline: bool = False
    backend: str | None = None
    quick: bool = False
    exact: bool = False
    dump_plan: bool = False
    price_on: Path | None = None


@dataclass(frozen=True)
class ReplayResult(CommandResult):
    report: Report
    name: str
    """Of the pipeline."""
    plan: Plan
    trace: Trace | None

    def plan_text(self) -> str:
        """The pipeline, tied to the trace's sites."""
        return lower(self.plan, self.recording()).to_yaml(self.recording())

    def page(self) -> str:
        from replay.report.page import error_page

        return error_page(self.report, self.recording(), self.name)

    def recording(self) -> Trace:
        if self.trace is None:
            raise GemmtraceError("this needs a trace, and the replay had none: record one first")
        return self.trace


def replay(
    options: ReplayOptions, show: Show, outputs: Outputs = (), needs_trace: bool = False
) -> ReplayResult:
    """`needs_trace` says that the caller will ask for the plan's text or the page."""
    with ExitStack() as stack:
        required = needs_trace or options.offline or not options.program
        large = open_larger(stack, options.price_on) if options.price_on else None
        trace = inputs.find_recording(stack, options.path, required, options.price_on)
        if large is not None and trace is not None and not options.program:
            LargerRun.match(large, sites_of(trace))  # another program's is refused before any run
        if options.dump_plan:  # before loading, so that a failing pass shows those before it
            show(dump_plans(options.pipeline, trace))
        plan = load(options, trace)
        if trace is not None and (needs_trace or plan.needs_trace):
            options = replace(options, path=trace.path)
        asked = options.over(plan)
        read = [Path(options.pipeline), *asked.own_files(Command(options.program, "."))]
        if trace is not None:
            read += [trace.path, *asked.own_files(trace.run.command)]
        files.check_outputs(outputs, *read, options.price_on)
        report = measure(options, plan, trace)
        if large is not None:
            lowered = lower(plan, trace) if plan.needs_trace and trace is not None else plan
            report.work = priced_work(report, large, lowered, _backend(options), options.kernel)
        stack.pop_all()  # the result keeps the trace, which is closed when both are gone
    name = Path(options.pipeline).name
    lines = partial(summarise, report, name)
    return ReplayResult(lines, report.to_json, report, name, plan, trace, error=report.refusal)


def load(options: ReplayOptions, trace: Trace | None) -> Plan:
    """The pipeline's plan, with what the options ask in place of its own."""
    plan = inputs.read_plan(options.pipeline, trace)
    asked = options.over(plan)
    return replace(plan, observe=asked.observe, budget=asked.budget, require=asked.require)


def measure(options: ReplayOptions, plan: Plan, trace: Trace | None) -> Report:
    if options.trace_may_be_unrelated and trace is not None and not plan.needs_trace:
        trace = trace if trace.run.command.argv == options.program else None
    notes = [] if trace is None else inputs.unmatched_notes(plan, trace)
    asked = options.over(plan)
    if command := _command(options, trace):
        if options.backend:
            raise GemmtraceError(
                "--backend needs --offline: a live replay runs where the program does"
            )
        if trace is not None and not options.program:  # sooner than the reference run would
            check_calls(options.arithmetic, trace.backends)
        lowered = lower(plan, trace) if plan.needs_trace and trace is not None else plan
        report = replay_live(command, lowered, trace, asked, options.quick, options.exact)
        if report.renamed and trace is not None and lowered is plan:
            notes = inputs.unmatched_notes(report.renamed, trace)
        misfits = [*notes]
    else:
        assert trace is not None
        if options.observe or (plan.observe and plan.budget) or asked.needs_runs:
            inputs.refuse_extract(trace, "the program's results cannot be observed")
            raise GemmtraceError(
                "the program's results can be observed only by running it: "
                + ("leave out --offline" if options.offline else inputs.why_not_run(trace)[1])
            )
        misfits = [*notes]
        if plan.observe:
            notes.append("the pipeline's `observe` needs a live replay, and was not used")
        report = replay_offline(
            trace,
            plan,
            backend=_backend(options),
            quick=options.quick,
            kernel=options.kernel,
            arithmetic=options.arithmetic,
        )
        notes += missed_in(plan, trace)
        report.criterion = asked.criterion
        report.stale = [] if trace.is_partial else lost_in(plan, trace)
    report.notes[:0] = notes
    misfits = [*report.stale, *misfits] if report.rewritten else [*misfits, "no call was rewritten"]
    report.outcome = replace(report.outcome, misfits=misfits)
    report.arithmetic, report.advice = options.arithmetic, _advice(plan, report)
    return report


def _backend(options: ReplayOptions) -> Backend:
    return Backend[(options.backend or "cpu").upper()]


def _advice(plan: Plan, report: Report) -> str:
    """For a plan that rewrote nothing: the pass that would take the fp64 calls that it left."""
    left = {call.dtype for call in report.calls if call.reason == Reason.NOT_FP32}
    dtypes = tuple(each for each in DOUBLE if each in left)
    rule = next((each for each in reversed(plan.rules) if each.recipe), None)
    if report.rewritten or not (dtypes and rule and rule.recipe):
        return ""
    name, options = rule.recipe.as_pass()
    options["where"] = str(replace(rule.where, dtype=dtypes))
    flow = ", ".join(f"{key}: {value}" for key, value in options.items())
    return (
        f"the calls are {' and '.join(each.name.lower() for each in dtypes)}, which a pass takes "
        "only if it names that type. fast64.yaml does, and keeps their accuracy. To give them "
        f"this plan's recipe, write: passes: [{name}: {{{flow}}}]"
    )


def _command(options: ReplayOptions, trace: Trace | None) -> Command | None:
    """What to run, or None for an offline replay."""
    if options.offline:
        if options.program:
            raise GemmtraceError("--offline runs no program: leave out one or the other")
        return None
    if trace is not None and trace.is_extract and not options.program:
        return None
    if not (command := inputs.live_command(trace, options.program)):
        assert trace is not None
        reason, remedy = inputs.why_not_run(trace)
        terminal.say(f"this trace {reason} and the replay is offline. For a live replay, {remedy}")
    return command
