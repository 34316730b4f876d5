"""Runs a program under the interposer, and makes its trace."""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path

from tracer import blindspots, files, launch
from tracer.abi import Capture
from tracer.edges import infer_edges
from tracer.errors import GemmtraceError
from tracer.model import Command, Run
from tracer.signature import sign
from tracer.spool import Spool
from tracer.trace import TRACE_FOLDER, Trace
from tracer.writer import write_edges


class Recording:
    """One run of a program: `run` it, then `save` it, so that a failure to save is told apart."""

    def __init__(self, command: Command, capture: Capture, spool: Spool, path: Path) -> None:
        self.path = path
        self._spool = spool
        self._capture = capture
        self._run = new_run(command, capture)

    def run(self, limit: int | None = None) -> int:
        """Runs the program in the foreground, and returns its status."""
        with launch.preloading() as environment:
            environment |= self._spool.environment(self._capture, limit)
            started = time.monotonic_ns()
            status = launch.run_in_foreground(self._run.command, environment)
        self._run = replace(self._run, wall_ns=time.monotonic_ns() - started, exit_status=status)
        return status

    def save(self) -> str:
        """Writes the trace. Returns why its command is not signed, if it is not."""
        try:
            signature, problem = sign(self._run.command), ""
        except GemmtraceError as error:
            signature, problem = "", str(error)
        unseen = blindspots.after_run(self._run.command, self._spool.folder)
        with files.replacing(self.path) as partial:
            run = replace(self._run, signature=signature, blind_spots=unseen)
            self._spool.assemble(partial, run)
            add_edges(partial)
        return problem


@contextmanager
def recording(command: Command, capture: Capture, path: Path | None) -> Iterator[Recording]:
    """Prepares to record into `path`, or into a new file in ./traces."""
    program = next((word for word in command.argv if word.endswith(".py")), command.argv[0])
    path = path or new_trace_path(program)
    files.check_writable(path)
    # Beside the trace, as the temporary folder is often small.
    beside = path.resolve().parent if path.is_file() or not path.exists() else None
    with tempfile.TemporaryDirectory(
        ".spool", f".{path.name}.", beside, ignore_cleanup_errors=True
    ) as folder:
        yield Recording(command, capture, Spool(Path(folder)), path)


def new_run(command: Command, capture: Capture) -> Run:
    """The record of a run that starts now."""
    started = datetime.now().astimezone().isoformat(timespec="seconds")
    return Run(command, "", capture.name.lower(), started, wall_ns=0, exit_status=0)


def add_edges(path: Path) -> None:
    with Trace(path) as trace:
        edges = infer_edges(trace)
    write_edges(path, edges)


def new_trace_path(program: str) -> Path:
    """A free name in ./traces, after a program or a log."""
    try:
        TRACE_FOLDER.mkdir(exist_ok=True)
    except OSError as error:
        raise GemmtraceError(
            f"cannot make ./traces: {error.strerror}. Name a file with -o"
        ) from error
    name = re.sub(r"[^\w-]", "_", Path(program).stem)[:64]
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    names = (TRACE_FOLDER / (f"{stem}-{n}.h5" if n > 1 else f"{stem}.h5") for n in count(1))
    # A name is also taken while another run has a spool for it.
    return next(p for p in names if not p.exists() and not any(p.parent.glob(f".{p.name}.*")))
