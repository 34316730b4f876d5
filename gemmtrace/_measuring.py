"""The commands of `replay` that measure. Each calls the function that its command calls."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from gemmtrace._arguments import File, Requirements, Texts, options_of
from gemmtrace._callables import Check, Program, Programs, program_of, take_callables
from gemmtrace._pipeline import Pipeline, source_of
from gemmtrace._reports import (
    ReplayReport,
    Report,
    SelftestReport,
    SweepReport,
    TuneReport,
    checked,
)
from gemmtrace._trace import Trace, path_of, refresh
from replay.commands.blame import command as blame_command
from replay.commands.default import command as replay_command
from replay.commands.probe import command as probe_command
from replay.commands.selftest import command as selftest_command
from replay.commands.sweep import command as sweep_command
from replay.commands.tune import command as tune_command
from replay.measure import main as replaying
from replay.probing import main as probing
from replay.rerun.unapplied import check_unapplied
from replay.selftest import main as selftesting
from replay.sweep import main as sweeping
from replay.tuning import main as tuning
from replay.tuning.blame.run import BlameOptions
from replay.tuning.tune.run import TuneOptions
from tracer.errors import GemmtraceError
from tracer.support import terminal
from tracer.support.command_result import CommandResult

_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def _measuring(command: click.Command, arguments: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields what the command would receive for a function's arguments, which are its `locals()`.

    Threads take turns: re-runs side by side would undo each other's files, and distort times.
    """
    given, options = dict(arguments), dict[str, Any]()
    if "pipeline" in given:
        pipeline = given.pop("pipeline")
        is_left_out = pipeline is None and command is tune_command
        options["pipeline"] = None if is_left_out else source_of(pipeline)
    if "command" in given:
        options["program"] = program_of(given.pop("command"))
        options |= take_callables(given, options["program"])
    if "price_on" in given:
        given["price_on"] = path_of(given["price_on"])
    check_unapplied()
    with _ONE_AT_A_TIME:
        if "trace" in given:
            options["path"] = path_of(given.pop("trace"))
        yield options_of(command, **given) | options


def replay(
    trace: Trace | File | None,
    pipeline: Pipeline | File,
    *,
    command: Program | None = None,
    observe: Texts = (),
    budget: float | None = None,
    offline: bool = False,
    backend: str | None = None,
    kernel: str = "auto",
    arithmetic: str = "ieee",
    quick: bool = False,
    max_size: int | str | None = None,
    dump_plan: bool = False,
    price_on: Trace | File | None = None,
    exact: bool = False,
    require: Requirements = (),
    check: Check | None = None,
    also: Programs = (),
    strict: bool = False,
    timeout: float | None = None,
) -> ReplayReport:
    """Measures what a pipeline does to a program's result, as `replay` does.

    The verdict `missed` gives a false report, and `unknown` raises GemmtraceError.
    """
    with _measuring(replay_command, locals()) as options:
        result = replaying.replay(replaying.ReplayOptions(**options), terminal.say_each)
    return checked(ReplayReport(result), result)


def probe(
    trace: Trace | File | None,
    *,
    command: Program | None = None,
    select: str | None = None,
    every_call: bool = False,
    max_runs: int | None = None,
    timeout: float | None = None,
    max_size: int | str | None = None,
) -> Report:
    """Proves which GEMM feeds which, and stores the edges in the trace, as `replay probe` does."""
    with _measuring(probe_command, locals()) as options:
        result = probing.probe(probing.ProbeOptions(**options))
        refresh(trace)
    if result.interrupted:
        raise KeyboardInterrupt
    return Report(result)


def sweep(
    trace: Trace | File | None,
    recipes: Texts = (),
    *,
    select: str | None = None,
    backend: str | None = None,
    kernel: str = "auto",
    arithmetic: str = "ieee",
    target: str | None = None,
    costs: File | None = None,
    shapes: int = 8,
    samples: int = 3,
    scheduler: str | None = None,
    keep_times: bool = False,
) -> SweepReport:
    """Compares recipes' times and errors by site, as `replay sweep` does. It runs no program."""
    with _measuring(sweep_command, locals()) as options:
        return SweepReport(sweeping.sweep(sweeping.SweepOptions(**options)))


def blame(
    trace: Trace | File | None,
    pipeline: Pipeline | File,
    *,
    command: Program | None = None,
    observe: Texts = (),
    site: str | None = None,
    by: str = "site",
    depth: int | None = None,
    quick: bool = False,
    max_runs: int = 25,
    timeout: float | None = None,
    fresh: bool = False,
    kernel: str = "auto",
    arithmetic: str = "ieee",
    scheduler: str | None = None,
    max_size: int | str | None = None,
    require: Requirements = (),
    check: Check | None = None,
    also: Programs = (),
    strict: bool = False,
) -> Report:
    """Ranks sites, modules or one site's calls by the error of each, as `replay blame` does."""
    with _measuring(blame_command, locals()) as options:
        result = tuning.blame(BlameOptions(**options))
    return checked(Report(result), result)


def tune(
    trace: Trace | File | None,
    budget: float | None = None,
    *,
    command: Program | None = None,
    observe: Texts = (),
    sinks: bool = False,
    output: File | None = None,
    pipeline: Pipeline | File | None = None,
    recipes: Texts = (),
    target: str | None = None,
    costs: File | None = None,
    price_on: Trace | File | None = None,
    max_runs: int = 25,
    timeout: float | None = None,
    fresh: bool = False,
    kernel: str = "auto",
    arithmetic: str = "ieee",
    scheduler: str | None = None,
    max_size: int | str | None = None,
    require: Requirements = (),
    check: Check | None = None,
    also: Programs = (),
    strict: bool = False,
) -> TuneReport:
    """Finds the fastest plan that keeps `budget`, `require` and `check`, as `replay tune` does.

    `pipeline` is an earlier plan to start from.
    A budget needs `observe`, or else `sinks`. What cannot be judged raises GemmtraceError.
    A KeyboardInterrupt has the best plan so far as its `report`, if one has passed.
    """
    output = output or None
    with _measuring(tune_command, locals()) as options:
        result = tuning.tune(TuneOptions(**options))
    if result.error:
        raise GemmtraceError(result.error)
    report = TuneReport(result)
    if result.interrupted:
        interrupt = KeyboardInterrupt()
        vars(interrupt)["report"] = report
        raise interrupt
    return report


def selftest(
    *, backend: Texts = (), check: Texts = (), timeout: int = 180, retry: bool = False
) -> SelftestReport:
    """Verifies tracing and rewriting on this machine's CPU and GPUs, as `replay selftest` does.

    `backend` and `check` name what to test, by default all. A failed check gives a false report.
    """
    with _measuring(selftest_command, locals()) as options:
        shown: list[str] = []
        document = selftesting.selftest(**options, show=shown.extend)
    return SelftestReport(CommandResult(lambda _: shown, lambda: document))
