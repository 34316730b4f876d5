"""Runs a program under the interposer, and makes its trace."""

import os
import shlex
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tracer.errors import GemmtraceError
from tracer.record import blindspots, launch, notices
from tracer.record.assembly import make_trace
from tracer.record.callee import callee_of, command_for
from tracer.record.job import Job, current_job
from tracer.record.manifest import Manifest, start_ticks, this_host
from tracer.record.spool import SYMBOLS, Spool
from tracer.record.trace_files import NAMING, check_replaceable, new_trace_path
from tracer.selector.wire import selection_environment
from tracer.specs.abi import Capture
from tracer.support import terminal
from tracer.trace import tuning
from tracer.trace.caveats import announce
from tracer.trace.model import CALLABLE_PREFIX, Command, Run
from tracer.trace.signature import sign


class Recorded(NamedTuple):
    status: int
    path: Path
    error: GemmtraceError | None = None
    """Why the trace could not be saved, if so."""
    raised: Exception | None = None
    """By a callable, whose status is then 1."""


def record(
    program: tuple[str, ...],
    output: Path | None,
    capture: str,
    select: str | None,
    max_size: int | None,
    alone: bool,
    runner: launch.Runner,
) -> Recorded:
    """The function of `tracer run`. It records into `output`, or into a new file in ./traces.

    The ranks of a job that name the same output, or none, share a trace unless they are `alone`.
    """
    command, level = command_for(program), Capture[capture.upper()]
    run, job = _signed(replace(new_run(command, level), select=select or "")), current_job()
    if callee_of(command.argv):
        run = replace(run, process_started=_process_started())
    if tuning.tunableop_tunes(program):
        run = replace(run, caveats=(*run.caveats, tuning.IN_A_RECORDING))
    if job:
        run = replace(run, launcher=job.launcher, ranks=job.size)
    suffix = f"-rank{job.rank}" if job and alone else ""
    job = None if alone else job
    with NAMING:
        path = _trace_path(program, output, suffix)
        spool = _new_spool(path, job, prefix=f"{output.name}." if output else "")
    rank, pid = job.rank if job else 0, os.getpid()
    manifest = Manifest(run, SYMBOLS, path.name, rank, this_host(), pid, start_ticks(pid))
    try:
        selection = selection_environment(select)
        manifest.write(spool.folder)
        if job:
            max_size = (spool.default_max_size() if max_size is None else max_size) // job.size
        settings = spool.environment(level, max_size) | selection
        # In the spool, they become notes of the trace.
        settings[notices.VARIABLE] = str(spool.folder.absolute() / notices.FILE_NAME)
        status, wall_ns, raised = _run(command, settings, runner)
        run = replace(run, wall_ns=wall_ns, exit_status=status)
        manifest = replace(manifest, run=run, finished=True)
        manifest = replace(manifest, run=blindspots.with_findings(run, spool.folder))
        try:
            _save(spool, manifest, job, path)
        except GemmtraceError as error:
            return Recorded(status, path, error)
        return Recorded(status, path, raised=raised)
    finally:
        _release(spool, manifest, job)


def _run(
    command: Command, settings: dict[str, str], runner: launch.Runner
) -> tuple[int, int, Exception | None]:
    """Its status, its nanoseconds, and what a callable raised."""
    if callee := callee_of(command.argv):
        _, raised, wall_ns = callee.run(settings, measures=False)
        return int(raised is not None), wall_ns, raised
    with launch.preloading() as environment:
        started = time.monotonic_ns()
        return runner(command, environment | settings), time.monotonic_ns() - started, None


def new_run(command: Command, capture: Capture) -> Run:
    """The record of a run that starts now."""
    started = datetime.now().astimezone().isoformat()
    return Run(
        command, "", capture.name.lower(), started, wall_ns=0, exit_status=0, sees_opt_in=True
    )


def _process_started() -> str:
    after_boot = start_ticks(os.getpid()) / os.sysconf("SC_CLK_TCK")
    boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return datetime.fromtimestamp(boot + after_boot).astimezone().isoformat()


def _signed(run: Run) -> Run:
    try:
        return replace(run, signature=sign(run.command))
    except GemmtraceError as error:
        terminal.say(f"{error}. Replay will need the command after `--`")
        return run


def _trace_path(program: tuple[str, ...], output: Path | None, suffix: str) -> Path:
    if output:
        path = output.with_stem(output.stem + suffix) if suffix else output
    else:
        script = next((word for word in program if word.endswith(".py")), program[0])
        path = new_trace_path(script.removeprefix(CALLABLE_PREFIX), suffix)
    check_replaceable(path)
    return path


def _new_spool(trace: Path, job: Job | None, prefix: str) -> Spool:
    """With a `job`, it is this rank's part of the spool of all ranks that have this `prefix`."""
    # Beside the trace, as the temporary folder is often small.
    beside = trace.resolve().parent
    if trace.exists() and not trace.is_file():
        beside = Path(tempfile.gettempdir())
    try:
        if job:
            return Spool(job.join(beside, prefix))
        return Spool(Path(tempfile.mkdtemp(".spool", f".{trace.name}.", beside)))
    except OSError as error:
        raise GemmtraceError(f"cannot make a spool in {beside}: {error.strerror}") from error


def _save(spool: Spool, manifest: Manifest, job: Job | None, path: Path) -> None:
    """Writes the trace, unless another rank is to. If that fails the spool is kept."""
    whole = Spool(spool.folder.parent) if job else spool
    recover = f"tracer recover {shlex.quote(str(whole.folder))}"
    try:
        if job:
            manifests = job.finish(spool.folder, manifest, recover)
        else:
            manifests = [manifest]
            with suppress(GemmtraceError):  # only a recovery would miss it
                manifest.write(spool.folder)
        if not manifests:
            return
        make_trace(whole, manifests, path)
    except (GemmtraceError, OSError) as error:
        raise GemmtraceError(
            f"{error}\nthe calls are kept: `{recover} -o TRACE` makes a trace of them"
        ) from error
    announce(path)


def _release(spool: Spool, manifest: Manifest, job: Job | None) -> None:
    """Removes a spool that was never used.

    One that is kept can then be recovered while this process lives on, as a notebook's does.
    """
    if not manifest.finished and not any(spool.folder.glob("*.calls")):
        shutil.rmtree(spool.folder, ignore_errors=True)
        if job:
            with suppress(OSError):  # other ranks may be in it
                spool.folder.parent.rmdir()
    elif not job and spool.folder.is_dir():
        with suppress(GemmtraceError):
            replace(manifest, started=-1).write(spool.folder)
