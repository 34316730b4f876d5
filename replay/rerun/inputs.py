"""Finds the trace, the plan and the program that a command's options name."""

import shlex
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from passes.lower import unmatched
from passes.pipeline import load_plan
from passes.plan import Plan
from tracer.errors import GemmtraceError
from tracer.record.callee import command_for
from tracer.record.launch import LaunchError, check_program
from tracer.record.trace_files import newest_trace, open_trace
from tracer.selector import Selector
from tracer.support import terminal
from tracer.trace.model import Command, Run, names_callable
from tracer.trace.reader import Trace
from tracer.trace.signature import is_ours


def open_recording(stack: ExitStack, path: Path | None) -> Trace:
    """The named trace, else the newest. One that was imported from a log is refused."""
    trace = stack.enter_context(open_trace(path))
    if trace.run.imported_from:
        raise GemmtraceError(
            f"{trace.path} was imported from a {trace.run.imported_from}, which has no values, "
            "call sites or command to replay. Record the program with `tracer run`"
        )
    return trace


def find_recording(
    stack: ExitStack, path: Path | None, required: bool, larger: Path | None = None
) -> Trace | None:
    """The same, or None if there is no trace and none is required.

    The trace of a `larger` run, which is not to be repeated, is never taken for being the newest.
    """
    try:
        named, path = path, path or newest_trace()
        if larger and not named and path.samefile(larger):
            raise GemmtraceError(
                f"the newest trace is {path}, which --price-on names as the larger run. Name the "
                "small run's trace, or give its command after `--`"
            )
    except GemmtraceError:
        if required:
            raise
        return None
    return open_recording(stack, path)


def read_plan(
    pipeline: str, trace: Trace | None, remedy: str = "Record the program with `tracer run` first"
) -> Plan:
    """`remedy` says what to do if the plan needs a trace and there is none."""
    plan = load_plan(pipeline, trace)
    for rule in plan.rules:
        if trace is None and rule.where.needs_trace:
            raise GemmtraceError(
                f"{rule.origin} selects by {rule.where}, which needs a trace. {remedy}"
            )
    if trace is not None and trace.calls["opt_in"].any():
        first = int(trace.calls["opt_in"].argmax())
        if rules := [rule.origin for rule in plan.rules if _is_renumbered(rule.where, first)]:
            terminal.say(
                f"warning: {rules[0]} selects by `call` or `chain`, and this trace also numbers "
                "routines such as symm and trsm, which gemmtrace 0.1 skipped. If the numbers are "
                "from a trace of that release, give that trace. If not, add `operation` to the "
                "selector to silence this"
            )
    return plan


def _is_renumbered(where: Selector | None, first_opt_in: int) -> bool:
    """Whether it could have been written for a trace without opt-in calls, and mean others now."""
    if where is None or where.operation:
        return False
    return (
        any(span.high is None or span.high >= first_opt_in for span in where.call)
        or bool(where.chain)
        or any(_is_renumbered(x, first_opt_in) for x in (where.upstream_of, where.downstream_of))
    )


def unmatched_notes(plan: Plan, trace: Trace) -> list[str]:
    return [f"{rule.origin} selects no call of the trace" for rule in unmatched(plan, trace)]


def live_command(trace: Trace | None, program: tuple[str, ...]) -> Command | None:
    """The program after `--`, else the trace's own if this user recorded it on this machine.

    A stranger's trace never chooses it, and an extract is refused.
    """
    if trace is not None:
        refuse_extract(trace, "no program is run for it")
    recorded = trace.run.command if trace is not None and is_ours(trace.run) else None
    if recorded and names_callable(recorded.argv):  # whose name is nothing to run
        recorded = None
    if trace is not None and (recorded or program):
        _refuse_one_rank(trace.run, program)
    try:
        if not program:
            if recorded:
                check_program(recorded)
            return recorded
        command = command_for(program)
    except LaunchError as error:  # here it is bad input, and not a shell's status to pass on
        remedy = "" if program else ". If it has moved, give the command after `--`"
        raise GemmtraceError(f"{error}{remedy}") from error
    if recorded and recorded.argv == command.argv and not command.stdin:
        return replace(command, stdin=recorded.stdin, stdin_offset=recorded.stdin_offset)
    return command


def required_command(trace: Trace | None, program: tuple[str, ...]) -> Command:
    """The same, for a command that cannot do without running the program."""
    if command := live_command(trace, program):
        return command
    assert trace is not None
    reason, remedy = why_not_run(trace)
    raise GemmtraceError(f"{trace.path} {reason}: {remedy}")


def why_not_run(trace: Trace) -> tuple[str, str]:
    """For a trace that `live_command` takes no command from: why, and what to do."""
    if names_callable(trace.run.command.argv):
        return "is of a callable, which it cannot call again", "give that as `command` in Python"
    return (
        "was not recorded by you on this machine, so its command is not run",
        "give the command after `--`",
    )


def refuse_extract(trace: Trace, consequence: str) -> None:
    if trace.is_extract:
        raise GemmtraceError(
            f"{trace.path} is an extract, so {consequence}. Name the trace of a whole run, or "
            "record one with `tracer run`"
        )


def _refuse_one_rank(run: Run, program: tuple[str, ...]) -> None:
    """The launcher's own options were never seen, so the job's command is only suggested."""
    if run.ranks > 1 and program in ((), run.command.argv):
        words = shlex.join(run.command.argv)
        raise GemmtraceError(
            f"`{words}` was recorded as one of {run.ranks} ranks, and alone it is not that job. "
            f"Give the job's command, as in `-- {run.launcher} {words}`, or use --offline"
        )
