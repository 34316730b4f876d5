"""Runs a program under the interposer, and makes its trace."""

import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path

from tracer import blindspots, files, launch, terminal
from tracer.abi import Capture
from tracer.edges import infer_edges
from tracer.errors import GemmtraceError
from tracer.job import Job, claim, current_job, whole_run
from tracer.manifest import Manifest, read_manifests, start_ticks, this_host
from tracer.model import Command, Run
from tracer.proven import inherited_edges
from tracer.show import caveats
from tracer.signature import sign
from tracer.spool import SYMBOLS, Spool
from tracer.text import counted
from tracer.trace import TRACE_FOLDER, Trace, check_replaceable
from tracer.wire import selection_environment
from tracer.writer import write_edges, write_run


class Recording:
    """One run of a program: `run` it, then `save` it, so that a failure to save is told apart."""

    def __init__(
        self, run: Run, capture: Capture, spool: Spool, path: Path, job: Job | None
    ) -> None:
        """With a `job`, the spool is this rank's part of the job's."""
        self.path = path
        self.has_run = False
        self._spool = spool
        self._capture = capture
        self._run = run
        self._job = job

    def run(
        self,
        limit: int | None = None,
        select: str | None = None,
        runner: launch.Runner = launch.run_in_foreground,
    ) -> int:
        """Runs the program, and returns its status."""
        selection = selection_environment(select)
        self._run = replace(self._run, select=select or "")
        self._manifest().write(self._spool.folder)
        if self._job:
            limit = (self._spool.default_limit() if limit is None else limit) // self._job.size
        with launch.preloading() as environment:
            environment |= self._spool.environment(self._capture, limit)
            environment |= selection
            started = time.monotonic_ns()
            status = runner(self._run.command, environment)
            self.has_run = True
        self._run = replace(self._run, wall_ns=time.monotonic_ns() - started, exit_status=status)
        unseen = blindspots.after_run(self._run.command, self._spool.folder)
        self._run = replace(self._run, blind_spots=unseen)
        return status

    def save(self) -> Path | None:
        """Writes the trace, unless another rank is to. If that fails the spool is kept."""
        spool = Spool(self._spool.folder.parent) if self._job else self._spool
        recover = f"tracer recover {shlex.quote(str(spool.folder))}"
        try:
            if self._job:
                manifests = self._finish_rank(self._job, recover)
            else:
                manifests = [self._manifest()]
                with suppress(GemmtraceError):  # only a recovery would miss it
                    manifests[0].write(spool.folder)
            if manifests:
                make_trace(spool, manifests, self.path)
        except (GemmtraceError, OSError) as error:
            raise GemmtraceError(
                f"{error}\nthe calls are kept: `{recover} -o TRACE` makes a trace of them"
            ) from error
        return self.path if manifests else None

    def let_go(self) -> None:
        """Lets a kept spool be recovered while this process lives on, as a notebook's does."""
        with suppress(GemmtraceError):
            replace(self._manifest(), started=-1).write(self._spool.folder)

    def _manifest(self) -> Manifest:
        rank, pid = self._job.rank if self._job else 0, os.getpid()
        recorder = (this_host(), pid, start_ticks(pid))
        return Manifest(self._run, SYMBOLS, self.path.name, rank, *recorder, self.has_run)

    def _finish_rank(self, job: Job, recover: str) -> list[Manifest]:
        """The manifests of all ranks, if it falls to this one to write the trace."""
        folder = self._spool.folder
        for path in folder.iterdir():  # another host sees only what has reached the file server
            with path.open("rb") as file:
                os.fsync(file.fileno())
        self._manifest().write(folder)
        try:
            manifests = read_manifests(folder.parent)
        except (GemmtraceError, OSError):
            if folder.exists():
                raise
            return []  # another rank has already made the trace
        if not all(manifest.finished for manifest in manifests):
            return []
        if len(manifests) < job.size and folder.exists():
            terminal.say(
                f"only {len(manifests)} of {job.size} ranks have recorded here so far, and the "
                f"last writes the trace. If no more come, run `{recover}`. --alone traces one rank"
            )
        if len(manifests) < job.size or not claim(folder.parent):
            return []
        return manifests


@contextmanager
def recording(
    command: Command, capture: Capture, path: Path | None, alone: bool = False
) -> Iterator[Recording]:
    """Prepares to record into `path`, or into a new file in ./traces.

    The ranks of a job that name the same path, or none, share a trace unless they are `alone`.
    """
    run, job = _signed(new_run(command, capture)), current_job()
    if job:
        run = replace(run, launcher=job.launcher, ranks=job.size)
    prefix = f"{path.name}." if path else ""
    program = next((word for word in command.argv if word.endswith(".py")), command.argv[0])
    rank = f"-rank{job.rank}" if job and alone else ""
    path = (
        path.with_stem(path.stem + rank) if path and rank else path or new_trace_path(program, rank)
    )
    check_replaceable(path)
    job = None if alone else job
    # Beside the trace, as the temporary folder is often small.
    beside = path.resolve().parent
    if path.exists() and not path.is_file():
        beside = Path(tempfile.gettempdir())
    try:
        if job:
            folder = job.join(beside, prefix)
        else:
            folder = Path(tempfile.mkdtemp(".spool", f".{path.name}.", beside))
    except OSError as error:
        raise GemmtraceError(f"cannot make a spool in {beside}: {error.strerror}") from error
    recorder = Recording(run, capture, Spool(folder), path, job)
    try:
        yield recorder
    finally:
        if not recorder.has_run and not any(folder.glob("*.calls")):
            shutil.rmtree(folder, ignore_errors=True)
            if job:
                with suppress(OSError):  # other ranks may be in it
                    folder.parent.rmdir()
        elif not job and folder.is_dir():
            recorder.let_go()


def make_trace(spool: Spool, manifests: list[Manifest], path: Path, keep: bool = False) -> None:
    """Puts a whole trace at `path` and removes the spool, or else leaves both as they were."""
    with files.replacing(path) as partial:
        try:
            spool.assemble(partial, whole_run(manifests), manifests[0].symbols)
            _add_edges_if_possible(partial)
        except (ValueError, GemmtraceError) as error:
            reason = error.__cause__ or error
            raise GemmtraceError(f"the spool {spool.folder} is damaged: {reason}") from error
        except MemoryError as error:
            raise GemmtraceError(f"cannot write {path}: there is not enough memory") from error
    if not keep:
        with suppress(OSError):  # renamed first, so that nothing takes half of it for a spool
            spent = spool.folder.rename(f"{spool.folder}.{os.getpid()}.spent")
            shutil.rmtree(spent, ignore_errors=True)


def announce(path: Path) -> None:
    """Says what a new trace holds, and what it lacks."""
    with Trace(path) as trace:
        what = f"{counted(len(trace), 'GEMM call')} at {counted(len(trace.sites), 'site')}"
        terminal.say(f"{what} in {path} ({terminal.size(path.stat().st_size)})")
        terminal.say("\n".join(caveats(trace)))


def new_run(command: Command, capture: Capture) -> Run:
    """The record of a run that starts now."""
    started = datetime.now().astimezone().isoformat(timespec="seconds")
    return Run(command, "", capture.name.lower(), started, wall_ns=0, exit_status=0)


def add_edges(path: Path, recorded: Trace | None = None) -> None:
    """Infers a trace's edges. A re-run of `recorded` also takes those that a probe proved there."""
    with Trace(path) as trace:
        trace.edges = infer_edges(trace)
        edges = trace.edges if recorded is None else inherited_edges(trace, recorded)
    write_edges(path, edges)


def _add_edges_if_possible(path: Path) -> None:
    with Trace(path) as trace:
        try:
            edges, problem = infer_edges(trace), ""
        except Exception as error:  # whatever it is, the calls are worth more than their edges
            problem = f"this trace has no edges, as they could not be inferred: {error!r}"
    if problem:
        write_run(path, replace(trace.run, caveats=(*trace.run.caveats, problem)))
    else:
        write_edges(path, edges)


def _signed(run: Run) -> Run:
    try:
        return replace(run, signature=sign(run.command))
    except GemmtraceError as error:
        terminal.say(f"{error}. Replay will need the command after `--`")
        return run


def new_trace_path(program: str, suffix: str = "") -> Path:
    """A free name in ./traces, after a program or a log."""
    try:
        TRACE_FOLDER.mkdir(exist_ok=True)
    except OSError as error:
        raise GemmtraceError(
            f"cannot make ./traces: {error.strerror}. Name a file with -o"
        ) from error
    name = re.sub(r"[^\w-]", "_", Path(program).stem)[:64]
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}{suffix}"
    names = (TRACE_FOLDER / (f"{stem}-{n}.h5" if n > 1 else f"{stem}.h5") for n in count(1))
    # A name is also taken while another run has a spool for it.
    return next(p for p in names if not p.exists() and not any(p.parent.glob(f".{p.name}.*")))
