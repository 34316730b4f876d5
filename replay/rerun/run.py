"""Runs the program once more, keeps what it produced, and leaves the user's files as they were."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from hashlib import file_digest
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import xxhash

from passes.plan import Plan
from replay.accuracy.sketches import Sketches
from replay.executor.abi import Reason
from replay.executor.planfile import write_plan
from replay.executor.supplier import Kernels
from replay.observe.results import Observation, Result, Start
from replay.rerun import calling
from replay.rerun.check import run_check
from replay.rerun.protection import Protection
from replay.undo.protect import Mode, Undo
from replay.undo.view import View
from tracer.errors import GemmtraceError
from tracer.record import launch
from tracer.record.assembly import add_edges
from tracer.record.blindspots import hidden_lapack, loaded_files
from tracer.record.recorder import new_run
from tracer.record.spool import Spool
from tracer.selector.wire import selection_environment
from tracer.specs.abi import Capture
from tracer.support.toolkits import anchors_among
from tracer.trace.caveats import HIDDEN_CALLS
from tracer.trace.model import Command
from tracer.trace.reader import Trace
from tracer.trace.schema import Array

_STDERR_LINES = 8
_HEAD_BYTES = 4096


@dataclass
class Rerun:
    trace: Trace
    notes: Array
    """What the executor noted of each call."""
    results: dict[str, Result | GemmtraceError]
    """Each observed result, or why there is none."""
    outputs: dict[str, str]
    """A digest of stdout and of each file that it wrote."""
    stderr: str
    """The last lines of its stderr."""
    timed_out: bool = False
    """Whether it was killed for outlasting the rerunner's `timeout`."""
    cells: Path | None = None
    """The folder of its sketches' cells, if its calls were sketched."""
    checked: tuple[int, str] | None = None
    """The exit status and the last line of the user's check, if there is one."""
    written: dict[str, int] = field(default_factory=dict)
    """The size of each file that it wrote."""
    appended: list[str] = field(default_factory=list)
    """With a check, the files that are longer than before the run, and begin as they did."""
    passes_unrun: bool = False
    """Whether the check is known to pass on their old text alone."""

    @property
    def sketches(self) -> Sketches | None:
        return Sketches(self.notes, self.trace.calls, self.cells) if self.cells else None

    @property
    def reasons(self) -> Array:
        """For each call, why the executor left it native, or that it rewrote it."""
        return np.where(self.notes["call"] >= 0, self.notes["reason"], Reason.UNKNOWN)


class _Ended(NamedTuple):
    status: int
    wall_ns: int
    timed_out: bool
    results: dict[str, Result | GemmtraceError]
    outputs: dict[str, str]
    checked: tuple[int, str] | None
    written: dict[str, int]
    heads: dict[str, bytes]


@dataclass
class Rerunner:
    """Makes the re-runs of a program, in a folder that outlasts their results."""

    command: Command
    observations: Sequence[Observation]
    folder: Path
    max_size: int | None
    protection: Protection | None = None
    """That of a command that has several rerunners, or that describes it to the user."""
    kernels: Kernels = field(default_factory=Kernels)
    anchors: list[Path] = field(default_factory=list, init=False)
    """Of the ROCm and CUDA installations that the last run loaded."""
    timeout: float | None = None
    """In seconds, for each run."""
    recorded: Trace | None = None
    """A re-run that is given edges takes this trace's probed ones too."""
    check: str | None = None
    """A shell command that is run after each run, before its files are put back."""
    sees_opt_in: bool = True
    """Is false if the runs are to match a trace that lacks those calls (`Run.sees_opt_in`)."""
    notes_lapack: bool = False
    """Whether to find out if LAPACK hides calls, which may read every library of the program."""

    @contextmanager
    def run(
        self,
        name: str,
        plan: Plan | None,
        capture: Capture,
        edges: bool = False,
        select: str | None = None,
        variables: Mapping[str, str] | None = None,
        sketch: bool = False,
        max_size: int | None = None,
        reset: Callable[[], object] | None = None,
    ) -> Iterator[Rerun]:
        """`select` limits the capture to some calls; `variables` join the program's environment.

        With `sketch`, the executor measures each call. `max_size` lowers the limit on values.
        `reset` is called if the run has to start again, under another protection.
        """
        home = self.folder / name
        spool, path = Spool(home / "spool"), home / "trace.h5"
        spool.folder.mkdir(parents=True)
        most = spool.default_max_size() if self.max_size is None else self.max_size
        settings = spool.environment(capture, min(most, max_size or most)) | selection_environment(
            select
        )
        settings |= variables or {}
        if plan or sketch:
            settings |= write_plan(
                home / "plan", plan or Plan(), self.kernels.images, self.kernels.address
            )
        if sketch:
            settings.setdefault("GEMMTRACE_SKETCHES", str(most))
        hidden = (spool.folder / "hidden").absolute()
        if not self.sees_opt_in:
            settings["GEMMTRACE_HIDE_OPT_IN"] = str(hidden)
        record = replace(new_run(self.command, capture), sees_opt_in=self.sees_opt_in)

        def attempt(undo: Undo) -> _Ended:
            if (home / "stdout").exists():
                shutil.rmtree(spool.folder)
                spool.folder.mkdir()
                if reset:
                    reset()
            return self._attempt(home, undo, settings)

        if isinstance(callee := self.command.argv[0], calling.Repeated):
            ended = self._call(callee, home, settings)
        else:
            ended = self._protection.run(attempt, [self.folder])
        status, wall_ns, timed_out, results, outputs, checked, written, heads = ended
        appended = [x for x, head in heads.items() if self._was_extended(x, written[x], head)]
        if hidden.exists():
            record = replace(record, caveats=(HIDDEN_CALLS,))
        if self.notes_lapack:
            record = replace(record, blind_spots=hidden_lapack(self.command, spool.folder))
        notes = spool.assemble(path, replace(record, exit_status=status, wall_ns=wall_ns))
        cells = home / "cells" if sketch else None
        if cells:
            cells.mkdir()
            for number, process in enumerate(spool.processes()):
                process.move_cells(cells / str(number))
        loaded = (Path(self.command.cwd, name) for name in loaded_files(spool.folder))
        self.anchors = anchors_among(loaded)
        for file in spool.folder.iterdir():
            file.unlink()
        if edges:
            add_edges(path, self.recorded)
        with Trace(path) as trace:
            if trace.run.lost_calls:  # it would seem to have taken another path
                raise GemmtraceError(
                    f"cannot record all of the program's calls in {self.folder}: No space left. "
                    "Make room, or set TMPDIR to a larger folder"
                )
            stderr = _tail(home / "stderr")
            yield Rerun(
                trace, notes, results, outputs, stderr, timed_out, cells, checked, written, appended
            )
        path.unlink(missing_ok=True)

    def _call(self, callee: calling.Repeated, home: Path, settings: dict[str, str]) -> _Ended:
        """An exception counts as status 1, with its text on stderr."""
        observe = [each.name for each in self.observations]
        problem, wall_ns, results, checked = calling.call(
            callee, settings, observe, self.check, home
        )
        (home / "stderr").write_text(problem, errors="replace")
        return _Ended(int(bool(problem)), wall_ns, False, results, {}, checked, {}, {})

    def _was_extended(self, name: str, size: int, head: bytes) -> bool:
        """Is asked once the file is as it was before the run."""
        old = Path(self.command.cwd, name)
        return 0 < _size(old) < size and head.startswith(_head(old))

    def passes_unrun(self, run: Rerun) -> bool:
        """Whether the check reads a file that the run appended to, and passes with no run at all.

        It is taken to read the files that it names, and any if the run did nothing but append.
        """
        check, written = self.check or "", [x for x in run.written if "__pycache__" not in x]
        if not any(Path(x).name in check or written == run.appended for x in run.appended):
            return False
        (empty := self.folder / "empty").touch()
        timeout = self.timeout or _check_seconds(run.trace.run.wall_ns)

        def attempt(undo: Undo) -> bool:
            with suppress(GemmtraceError):  # it may well break on files that no run has made
                return not run_check(check, undo, self.command.cwd, empty, timeout)[0]
            return False

        return self._protection.run(attempt, [self.folder])

    @property
    def _protection(self) -> Protection:
        return self.protection or Protection(self.command.cwd, self.folder)

    def _attempt(self, home: Path, undo: Undo, settings: dict[str, str]) -> _Ended:
        """Runs the program and reads its results. Its files last until this returns."""
        if undo.mode == Mode.CONFINED:  # so that it has no need to write outside its folder
            (temporary := self.folder / "tmp").mkdir(exist_ok=True)
            undo.defaults = {"TMPDIR": str(temporary), "PYTHONDONTWRITEBYTECODE": "1"}
        before = [each.before_run(Path(self.command.cwd)) for each in self.observations]
        started_ns = time.time_ns()
        with self._stdin() as stdin:
            status, wall_ns, timed_out = self._execute(
                self.command, undo, settings, stdin, home / "stdout", home / "stderr"
            )
        written = undo.written()
        results = self._observe(home, undo.view, written, started_ns, before)
        unread = any(isinstance(result, GemmtraceError) for result in results.values())
        self._protection.judge(undo, not (status or unread), _tail(home / "stderr"))
        outputs = {"stdout": _digest(home / "stdout")}
        if not self.observations:
            kept = (path for path in written if "__pycache__" not in path.parts)
            outputs |= {self._name(path): _digest(undo.view.reach(path)) for path in kept}
        sizes = {self._name(path): _size(undo.view.reach(path)) for path in written}
        checked, heads = None, {}
        if self.check and not timed_out:
            heads = {self._name(path): _head(undo.view.reach(path)) for path in written}
            timeout = self.timeout or _check_seconds(wall_ns)
            checked = run_check(self.check, undo, self.command.cwd, home / "stdout", timeout)
        return _Ended(status, wall_ns, timed_out, results, outputs, checked, sizes, heads)

    def _execute(
        self,
        command: Command,
        undo: Undo,
        settings: Mapping[str, str],
        stdin: BinaryIO,
        stdout: Path,
        stderr: Path,
    ) -> tuple[int, int, bool]:
        """Runs a command on the files of `undo`'s re-run, which undoes its changes too.

        Returns its status, the nanoseconds that it took, and whether it ran out of time.
        """
        with ExitStack() as stack:
            environment = stack.enter_context(launch.preloading(undo.library))
            for name in launch.BLAS_SETTINGS:
                environment.pop(name, None)
                if name in command.environment:
                    environment[name] = command.environment[name]
            started_ns = time.monotonic_ns()
            process = launch.start(
                command,
                {**environment, **settings, "PWD": command.cwd},
                undo.popen,
                stdin=stdin,
                stdout=stack.enter_context(stdout.open("wb")),
                stderr=stack.enter_context(stderr.open("wb")),
            )
            timed_out = undo.wait(process, self.timeout)
            return process.wait(), time.monotonic_ns() - started_ns, timed_out

    def _stdin(self) -> BinaryIO:
        try:
            file = Path(self.command.stdin or os.devnull).open("rb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise GemmtraceError(
                f"the program read its stdin from {self.command.stdin}: {error.strerror}. "
                "Give the command after `--`, with its input redirected from a file"
            ) from error
        file.seek(self.command.stdin_offset)
        return file

    def _observe(
        self,
        home: Path,
        view: View,
        written: list[Path],
        started_ns: int,
        before: Sequence[Start | None],
    ) -> dict[str, Result | GemmtraceError]:
        results: dict[str, Result | GemmtraceError] = {}
        for each, start in zip(self.observations, before, strict=True):
            try:
                results[each.name] = each.collect(
                    Path(self.command.cwd), home / "stdout", written, home, started_ns, view, start
                )
            except GemmtraceError as error:
                results[each.name] = error
        return results

    def _name(self, path: Path) -> str:
        cwd = Path(self.command.cwd).resolve()
        return str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)


def _check_seconds(wall_ns: int) -> float:
    return 60 + 10 * wall_ns / 1e9


def _head(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(_HEAD_BYTES)
    return b""


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file_digest(file, xxhash.xxh3_128).hexdigest()
    except OSError:
        return ""


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        lines = file.read().decode(errors="replace").splitlines()[-_STDERR_LINES:]
    return "".join(f"\n  {line}" for line in lines)
