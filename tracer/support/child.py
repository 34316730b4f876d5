"""Calls a function in a child process, so that its crash or hang is only an error message.

The call and its answer are pickled, in a folder that only this user can open. Nothing else is ever
unpickled. The child starts no thread and imports no library before it loads the call.
"""

import os
import pickle
import pkgutil
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tracer.errors import GemmtraceError

_LAST_LINE_LIMIT = 400
_DYING_SECONDS = 5
_RELAY_SECONDS = 0.2
_MESSAGE = b"gemmtrace: "  # how `terminal.say` starts a line
_FOR_THE_PROGRAM = ("GEMMTRACE_", "ROCBLAS_LAYER")  # a plan, a cap on scratch, a log to overwrite
_FOR_THE_MACHINE = (
    "GEMMTRACE_TRIAL",
    "GEMMTRACE_AMD_FUSED",
    "GEMMTRACE_AS_GPU",
    "GEMMTRACE_ROCM",
    "GEMMTRACE_CUDA",
    "GEMMTRACE_NO_F16C",
)
_FOR_A_TRACER = "GEMMTRACE_NOTICES"  # or one that traces us would warn that it had lost the child
_SET_ASIDE = re.compile(r"gemmtrace\._own\.\w+")  # a package whose name the user's module has


def call(
    function: str,
    *arguments: object,
    seconds: float | None,
    environment: Mapping[str, str] | None = None,
    show_output: bool = False,
    relay: Callable[[str], None] | None = None,
) -> Any:
    """What the function `module:name` returns.

    Raises GemmtraceError, with the cause, if it raises, dies or takes longer than `seconds`. The
    child and its own children never outlive this call, even if the caller is killed.

    By default the child has our environment without the settings that are meant for the user's
    program, and a TMPDIR that is removed afterwards. What it prints is dropped, or with
    `show_output` goes to our stderr when it has ended. `relay` is given its messages as they come.
    """
    with tempfile.TemporaryDirectory(prefix="gemmtrace-") as folder:
        exchange, log = Path(folder, "call"), Path(folder, "log")
        exchange.write_bytes(pickle.dumps((function, arguments)))
        with log.open("wb") as output, _process_group() as group:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _start(), exchange, *filter(None, sys.path)],
                env=_own_environment(folder) if environment is None else environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=group,
            )
            try:
                status = _relaying(process, seconds, log, relay) if relay else process.wait(seconds)
            except subprocess.TimeoutExpired:
                raise GemmtraceError(f"it did not end within {seconds:g} s") from None
            finally:
                process.kill()
                with suppress(subprocess.TimeoutExpired):  # a hung driver may never let it go
                    process.wait(_DYING_SECONDS)
        if show_output:
            sys.stderr.write(log.read_text(errors="replace"))
        if status or not (answer := exchange.with_suffix(".answer")).exists():
            raise GemmtraceError(f"it {describe_end(status, log)}")
        result, error = pickle.loads(answer.read_bytes())
    if error is not None:
        raise GemmtraceError(error)
    return result


def _relaying(
    process: subprocess.Popen[bytes], seconds: float | None, log: Path, relay: Callable[[str], None]
) -> int:
    """As `process.wait`."""
    started, unfinished = time.monotonic(), b""
    with log.open("rb") as output:
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_RELAY_SECONDS)
            *lines, unfinished = (unfinished + output.read()).split(b"\n")
            for line in lines:
                if line.startswith(_MESSAGE):
                    relay(line.removeprefix(_MESSAGE).decode(errors="replace"))
            if process.returncode is not None or (seconds and time.monotonic() - started > seconds):
                return process.wait(0)


def _start() -> str:
    """The child's code. It knows our packages by the same names as we do."""
    names = ", ".join([*filter(_SET_ASIDE.fullmatch, list(sys.modules)), f"{__name__} as m"])
    return f"import sys; sys.path[:] = sys.argv[2:]; import {names}; m._serve(sys.argv[1])"


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def describe_end(status: int, log: Path) -> str:
    """How a process ended, and the last line that it wrote."""
    line = last_line(log)
    return describe_status(status) + (f": {line}" if line else "")


def last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2][:_LAST_LINE_LIMIT]


@contextmanager
def _process_group() -> Iterator[int]:
    """A new process group, which is killed when the block ends or this process dies."""
    # Its leader reads a pipe that we never write to, and that even our death closes.
    script = "read never; kill -s KILL 0"
    with subprocess.Popen(script, shell=True, stdin=subprocess.PIPE, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            with suppress(ProcessLookupError):
                os.killpg(leader.pid, signal.SIGKILL)


def _own_environment(temporary: str) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in (*_FOR_THE_MACHINE, _FOR_A_TRACER) or not name.startswith(_FOR_THE_PROGRAM)
    } | {"TMPDIR": temporary}


def _serve(exchange: str) -> None:
    """The child's side of `call`."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    result, error = None, None
    try:
        function, arguments = pickle.loads(Path(exchange).read_bytes())
        result = pkgutil.resolve_name(function)(*arguments)
    except GemmtraceError as raised:
        error = str(raised)
    except Exception as raised:
        frame = traceback.extract_tb(raised.__traceback__)[-1]
        error = f"{type(raised).__name__} at {Path(frame.filename).name}:{frame.lineno}: {raised}"
    Path(exchange).with_suffix(".answer").write_bytes(pickle.dumps((result, error)))
