"""The function of `replay probe`: plans the re-runs, makes them, and stores what they prove."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from replay.probing.board import Board
from replay.probing.latent import SCOUTS, add_latent_edges
from replay.probing.outcome import ProbeOutcome
from replay.probing.search import Search, most_runs
from replay.probing.trials import PinnedRuns
from replay.rerun import calling, inputs
from replay.rerun.protection import Protection
from replay.rerun.run import Rerunner
from replay.scheduler.scratch import scratch_folder
from tracer.compare.matching import first_other_output, match
from tracer.errors import GemmtraceError
from tracer.graph.loops import one_turn
from tracer.graph.proven import with_proven
from tracer.record.callee import callee_of
from tracer.record.launch import describe_command
from tracer.record.trace_files import check_replaceable
from tracer.selector import parse_selector
from tracer.specs.abi import Capture, State
from tracer.support import files, terminal
from tracer.support.child import describe_status
from tracer.support.command_result import CommandResult, Outputs
from tracer.support.text import counted
from tracer.trace import schema
from tracer.trace.model import Command
from tracer.trace.reader import Trace
from tracer.trace.schema import Array, Evidence, Input
from tracer.trace.writer import write_edges

MAX_SOURCES = 20_000
MAX_PAIRS = 500_000_000
"""Of a selected call and any call. The search keeps six bits for each."""
_CONTROLS = 2
_TIMEOUT_FACTOR = 10
_GRACE_SECONDS = 30
_STOPPED = "the probe was stopped early, and another will go on from there"
_UNFOLLOWED = "its operands are not followed (a grouped call, a GPU graph or an unknown type)"
_UNWATCHED = (
    "only the run's first {} were watched, as the operands of the rest did not fit --max-size or "
    "the disk. The edges found among those are stored"
)
_ANONYMOUS = "it, or a call that it feeds, cannot be told from one on another thread or process"


@dataclass(frozen=True)
class ProbeOptions:
    path: Path | None
    """Of the trace."""
    program: tuple[str, ...]
    select: str | None
    max_runs: int | None
    timeout: float | None
    max_size: int | None
    every_call: bool = False


@dataclass(frozen=True)
class ProbeResult(CommandResult):
    interrupted: bool
    """What was proven by then is stored all the same."""


def probe(options: ProbeOptions, outputs: Outputs = ()) -> ProbeResult:
    selector = parse_selector(options.select)
    if options.select and options.every_call:
        raise GemmtraceError("--every-call and --select both choose the calls: give only one")
    with ExitStack() as stack:
        trace = inputs.open_recording(stack, options.path)
        files.check_outputs(outputs, trace.path, *trace.run.command.files(*options.program))
        if not (selected := selector.mask(trace)).any():
            if options.select:
                raise GemmtraceError(f"--select {selector} matches no call of {trace.path}")
            raise GemmtraceError(f"there is no call in {trace.path}")
        command = inputs.required_command(trace, options.program)
        if by_turn := not (options.select or options.every_call):
            selected = one_turn(trace)
            if not (selected | trace.probed).all():
                terminal.say(
                    f"of {len(trace):,} calls, only the first turn of the loop and those outside "
                    "it are probed. --every-call probes all"
                )
        found = _probe_calls(trace, command, selected, options)
        found.by_turn = by_turn
    with Trace(trace.path) as probed:
        lines = list(found.describe(probed))
    return ProbeResult(lambda _: lines, found.to_json, found.interrupted)


def _probe_calls(
    trace: Trace, command: Command, selected: Array, options: ProbeOptions
) -> ProbeOutcome:
    """Probes the `selected` calls that are not yet, and replaces the trace's file."""
    wanted = selected & ~trace.probed
    if not wanted.any():
        return ProbeOutcome(trace.edges, trace.probed, trace.edges, selected)
    _check(trace)
    if wanted.sum() > (most := max(1, min(MAX_SOURCES, MAX_PAIRS // len(trace)))):
        terminal.say(f"one probe takes {counted(most, 'call')}, and another will go on from there")
        wanted[np.flatnonzero(wanted)[most:]] = False
    stamp = _stamp(trace.path)
    others = _CONTROLS + (not _holds_everything(trace))
    limit = math.inf if options.max_runs is None else options.max_runs - others
    if limit < 1:
        raise GemmtraceError(
            f"--max-runs must be at least {others + 1} here: {others} runs perturb nothing"
        )
    with scratch_folder() as folder:
        protection = Protection(command.cwd, folder)
        how = calling.HOW if callee_of(command.argv) else protection.describe()
        _announce(command, wanted, others, limit, how)
        rerunner = Rerunner(command, (), folder, options.max_size, protection)
        rerunner.sees_opt_in = trace.run.sees_opt_in
        rerunner.timeout = options.timeout or _timeout(max(trace.run.wall_ns, 0)) + _GRACE_SECONDS
        with _reference(trace, rerunner) as (reference, ids):
            trials = PinnedRuns(reference, rerunner)
            known = (ids >= 0) & ~trials.board.anonymous
            sources = np.flatnonzero(known & trials.board.pinned & wanted[ids]).tolist()
            _check_fit(trials.board, sources, rerunner)
            search = Search(len(reference), sources, trials.perturbed, limit)
            interrupted = _run(search, trials, rerunner, options.timeout)
            outcome = _outcome(trace, selected, np.where(known, ids, -1), search, trials)
    outcome.runs, outcome.interrupted = trials.runs + others - _CONTROLS, interrupted
    if _stamp(trace.path) != stamp:
        raise GemmtraceError(f"{trace.path} changed while it was probed, so nothing was stored")
    with files.replacing(trace.path) as partial:
        shutil.copy(trace.path, partial)
        write_edges(partial, outcome.edges, outcome.probed)
    return outcome


def _check(trace: Trace) -> None:
    if trace.run.lost_calls:
        raise GemmtraceError(
            f"{trace.path} lacks {counted(trace.run.lost_calls, 'call')}, and a probe must pin "
            "them all: record the program again"
        )
    # It is replaced by a copy, and that must not fail after all the runs.
    check_replaceable(trace.path)
    folder = trace.path.resolve().parent
    if not os.access(folder, os.W_OK):
        raise GemmtraceError(f"cannot replace {trace.path}: the folder {folder} is not writable")
    if shutil.disk_usage(folder).free < trace.path.stat().st_size:
        raise GemmtraceError(f"cannot replace {trace.path}: {folder} has no room for a copy of it")


def _check_fit(board: Board, sources: list[int], rerunner: Rerunner) -> None:
    """The start of a run can be probed alone, unless later calls are known by their operands."""
    if board.fitting == len(board.pinned):
        return
    if board.shared[board.fitting :].any() or min(sources, default=math.inf) >= board.fitting - 1:
        raise _no_room(rerunner)
    terminal.say(
        f"the operands of only the first {board.fitting:,} calls fit --max-size and the disk, so "
        "edges to later calls will not be found"
    )


def _no_room(rerunner: Rerunner) -> GemmtraceError:
    return GemmtraceError(
        "the operands that this probe needs did not fit: raise --max-size, or set TMPDIR to a "
        f"larger disk than that of {rerunner.folder.parent}"
    )


def _stamp(path: Path) -> tuple[int, int] | None:
    return ((status := path.stat()).st_ino, status.st_mtime_ns) if path.exists() else None


def _holds_everything(trace: Trace) -> bool:
    return trace.run.capture == "full" and not (trace.run.select or trace.run.lost_values)


def _timeout(wall_ns: int) -> float:
    return min(_TIMEOUT_FACTOR * wall_ns / 1e9, 1e9) + _GRACE_SECONDS


def _announce(command: Command, wanted: Array, others: int, limit: float, protection: str) -> None:
    # Nothing follows the last call, so it needs no run.
    search = most_runs(sources := int(wanted[:-1].sum()))
    probes = int(min(search + min(SCOUTS, sources), limit))
    recording = "once to record its values, " if others > _CONTROLS else ""
    more = (
        f"It takes up to {search:,} more if drastic perturbations show further edges, and more if "
        "the program leaves its path. "
    )
    terminal.say(
        f"probing {counted(wanted.sum(), 'call')}: running {describe_command(command)} at most "
        f"{probes + others:,} times: {recording}twice "
        f"as a control and up to {counted(probes, 'time')} perturbed. "
        f"{more if probes < limit else ''}{protection}"
    )


@contextmanager
def _reference(trace: Trace, rerunner: Rerunner) -> Iterator[tuple[Trace, Array]]:
    """A recording with all values that fit, and for each of its calls the id in `trace`, or -1."""
    if _holds_everything(trace):
        yield trace, np.arange(len(trace))
        return
    with rerunner.run("reference", None, Capture.FULL) as run:
        matching, status = match(run.trace, trace), run.trace.run.exit_status
        if run.timed_out:
            raise GemmtraceError("run natively, the program ran out of time: see --timeout")
        if matching.difference and status != trace.run.exit_status:
            raise GemmtraceError(f"run natively, the program {describe_status(status)}{run.stderr}")
        if difference := matching.difference or first_other_output(run.trace, trace, matching):
            raise GemmtraceError(
                f"the program does not repeat its recording ({difference}): the trace is stale, "
                "or the program unseeded"
            )
        if run.trace.run.lost_calls:
            raise _no_room(rerunner)
        yield run.trace, matching.partners


def _run(search: Search, trials: PinnedRuns, rerunner: Rerunner, timeout: float | None) -> bool:
    """Returns whether it was interrupted. What is proven by then is worth keeping."""
    wall_ns = trials.control()
    rerunner.timeout = timeout or _timeout(wall_ns)
    terminal.say(f"the control run repeats the recording, in {terminal.duration(wall_ns)}")
    try:
        groups = search.screen()
        if search.runs and groups:
            terminal.say(
                f"after {search.runs:,} runs of random groups, {len(groups):,} will finish"
            )
        search.run(groups)
        add_latent_edges(search)
        trials.control()
    except KeyboardInterrupt:
        return True
    return False


def _outcome(
    trace: Trace, selected: Array, ids: Array, search: Search, trials: PinnedRuns
) -> ProbeOutcome:
    """`ids` gives each call of the search its id in the trace, or -1 if that is not certain."""
    reasons = dict.fromkeys(np.flatnonzero(selected).tolist(), _ANONYMOUS)
    finished, rows = set(search.finished) - set(search.failures), []
    fitting = trials.board.fitting
    usual = _STOPPED if fitting == len(ids) else _UNWATCHED.format(counted(fitting, "call"))
    for source, call_id in enumerate(ids.tolist()):
        if call_id in reasons:
            followed = trials.board.pinned[source] or source >= fitting
            reasons[call_id] = search.failures.get(source, usual) if followed else _UNFOLLOWED
    for source, gains in search.gains.items():
        for slot, gain in gains.items():
            target, operand = divmod(slot, len(Input))
            if ids[target] > ids[source]:
                gain = gain if math.isfinite(gain) else math.nan
                rows.append((ids[source], ids[target], operand, Evidence.PROBED, 0, gain))
            else:
                finished.discard(source)
                reasons[ids.item(source)] = _ANONYMOUS

    probed, watched = np.zeros((2, len(trace)), bool)
    probed[ids[sorted(finished)]] = True
    watched[ids[(ids >= 0) & trials.board.pinned]] = True
    edges = with_proven(trace, np.array(rows, schema.EDGE), probed, watched)
    probed &= fitting == len(ids)  # or else they may feed calls that were not watched
    unfollowed = np.isin(trace.calls["state"], (State.CAPTURED, State.OPAQUE))
    probed |= trace.probed | (selected & ~unfollowed & (trace.calls["d_used"] == 0))
    reasons = {call_id: reason for call_id, reason in reasons.items() if not probed[call_id]}
    unpinned = np.count_nonzero(unfollowed) + np.count_nonzero(
        trace.calls["d_used"][ids[:fitting][((ids >= 0) & ~trials.board.pinned)[:fitting]]]
    )
    return ProbeOutcome(
        edges, probed, trace.edges, selected, reasons, trials.late_failures, int(unpinned)
    )
