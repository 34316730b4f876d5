"""The functions of `replay blame` and `replay tune`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from passes.lower import lower
from passes.plan import DOUBLE
from replay.costs import Shapes, load_costs
from replay.costs.larger import open_larger
from replay.executor.emulation import IEEE, default_target
from replay.rerun import inputs
from replay.rerun.experiment import Experiment
from replay.tuning.blame import report as blame_report
from replay.tuning.blame.run import BlameOptions, find_blame, site_selector
from replay.tuning.trials import SearchOptions
from replay.tuning.tune import report as tune_report
from replay.tuning.tune.earlier import EarlierPlan
from replay.tuning.tune.recipes import named_recipes
from replay.tuning.tune.run import TuneOptions, Tuning
from tracer.errors import GemmtraceError
from tracer.record.callee import callee_of
from tracer.specs.abi import Backend
from tracer.support import files, progress, terminal
from tracer.support.command_result import CommandResult, Outputs, rendered
from tracer.trace.reader import Trace

_SLOWEST_FLOPS, _SLOWEST_EMULATED_FLOPS = 1e9, 5e7  # generous bounds for a rewritten call on a CPU
_DOUBLE_COST = 15  # the floor of an fp64 call is 45 products, where refine(1,1,0) is 3


@dataclass(frozen=True)
class SearchResult(CommandResult):
    failed: bool = False
    """Whether `--strict` fails it."""
    interrupted: bool = False
    """The best plan so far has been written all the same."""


def blame(options: BlameOptions, outputs: Outputs = ()) -> SearchResult:
    if options.depth and options.by != "module":
        raise GemmtraceError("--depth groups modules, so it needs --by module")
    if options.site is not None:
        site_selector(options.site)  # a mistyped one is refused before any run
    with ExitStack() as stack:
        trace = inputs.find_recording(stack, options.path, required=not options.program)
        plan = inputs.read_plan(options.pipeline, trace)
        if plan.needs_trace and trace is not None:
            plan = lower(plan, trace)
        options = options.over(plan)
        pipeline = Path(options.pipeline)
        meter = progress.meter(options.max_runs, f"at most {options.max_runs} runs")
        report_runs = stack.enter_context(meter)
        experiment = stack.enter_context(_experiment(options, trace, outputs, pipeline))
        experiment.report_runs = report_runs
        found = find_blame(experiment, plan, options)
        result = rendered(
            partial(blame_report.summarise, found, pipeline.name), blame_report.to_json(found)
        )
        return SearchResult(result.lines, result.document, found.fails_strict, error=found.refusal)


def tune(options: TuneOptions, outputs: Outputs = ()) -> SearchResult:
    """Says the best gain that is possible, searches, and writes the plan to `options.output`."""
    options, earlier = _from_earlier(options, outputs)
    if not options.budget and (options.sinks or not (options.require or options.check)):
        raise GemmtraceError(
            "--sinks needs --budget, such as 1e-5"
            if options.sinks
            else "say what a plan must keep: give --budget, such as 1e-5, or --require or --check"
        )
    if options.budget and options.sinks == bool(options.observe):
        raise GemmtraceError(
            "name the result that the budget is for with --observe, or else give --sinks to judge "
            "by GEMM outputs, which can be far from the program's result"
            + (". Not both" if options.sinks else "")
        )
    target = options.target or default_target(options.arithmetic)
    costs = load_costs(target, options.costs_path, options.kernel)
    recipes, outputs = named_recipes(options.recipes, costs), [*outputs, options.output]
    with ExitStack() as stack:
        large = open_larger(stack, options.price_on) if options.price_on else None
        trace = inputs.find_recording(stack, options.path, not options.program, options.price_on)
        read = options.costs_path, options.price_on
        experiment = stack.enter_context(_experiment(options, trace, outputs, *read))
        if measured := bool(experiment.gpus) and not (options.costs_path or options.target):
            costs = load_costs(experiment.machine.target, kernel=options.kernel)
        tuning = Tuning.prepare(experiment, options, recipes, costs, measured, large, earlier)
        terminal.say_each(tune_report.ceiling(tuning))
        tuning.run()
        document = tune_report.to_json(tuning)
        if tuning.refusal:
            return SearchResult(lambda _: [], lambda: document, error=tuning.refusal)
        if options.output:
            files.write_text(options.output, document["plan"])
        result = rendered(partial(tune_report.summarise, tuning), document)
        return SearchResult(
            result.lines, result.document, tuning.verdict.missed, tuning.interrupted
        )


def _from_earlier(options: TuneOptions, outputs: Outputs) -> tuple[TuneOptions, EarlierPlan | None]:
    """The plan of `--pass`, and the options with what it asks. `-o` may replace a saved plan."""
    if options.pipeline is None:
        return options, None
    remedy = f"Make a plan of it with `replay --pass {options.pipeline} -o plan.yaml`"
    plan, path = inputs.read_plan(options.pipeline, None, remedy), Path(options.pipeline)
    asked = options.over(replace(plan, observe=()) if options.sinks else plan)
    before, now = ((set(x.observe), x.budget, set(x.require)) for x in (plan, asked))
    earlier = EarlierPlan(path.name, plan, before == now)
    files.check_outputs([*outputs, None if earlier.is_saved else options.output], path)
    return asked, earlier


@contextmanager
def _experiment(
    options: SearchOptions, recorded: Trace | None, outputs: Outputs, *also_read: Path | None
) -> Iterator[Experiment]:
    """Makes the reference run. `outputs` are refused if they would replace a file that is read."""
    command = inputs.required_command(recorded, options.program)
    trace_path = None if recorded is None else recorded.path
    files.check_outputs(outputs, *also_read, trace_path, *options.own_files(command))
    try:
        with ExitStack() as stack:
            experiment = Experiment(
                stack,
                command,
                options,
                recorded,
                how_often=f"at most {options.max_runs} times",
                reserve_gpus=True,
            )
            for each in (experiment, *experiment.others.values()):
                timeout = options.timeout or _default_timeout(each.trace, options.arithmetic)
                each.setup = replace(each.setup, timeout=timeout)
            yield experiment
    except KeyboardInterrupt:
        if not callee_of(command.argv):
            terminal.say("interrupted. The trials so far are cached: the same command resumes")
        raise


def _default_timeout(trace: Trace, arithmetic: str) -> float:
    """Seconds after which a run is taken to hang. On a CPU, rewritten calls are the slower."""
    shapes = Shapes.of(trace.calls)[trace.calls["backend"] == Backend.CPU]
    flop = float(shapes.flop @ np.where(np.isin(shapes.dtype, DOUBLE), _DOUBLE_COST, 1))
    slowest = _SLOWEST_FLOPS if arithmetic == IEEE else _SLOWEST_EMULATED_FLOPS
    return 60 + 10 * trace.run.wall_ns / 1e9 + flop / slowest
