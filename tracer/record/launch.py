"""Starts a program as its user would have, but with our libraries preloaded."""

import errno
import os
import re
import resource
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import tracer
from tracer.errors import GemmtraceError
from tracer.record import notices
from tracer.support import terminal
from tracer.support.paths import native_library
from tracer.trace.model import Command

BLAS_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENBLAS_CORETYPE",
    "MKL_NUM_THREADS",
    "MKL_CBWR",
    "NVIDIA_TF32_OVERRIDE",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "CUBLAS_EMULATION_STRATEGY",
    "HIPBLASLT_EMULATE_SINGLE_PRECISION",
    "HIPBLASLT_EMULATE_DOUBLE_PRECISION",
    "HIPBLASLT_EMULATION_STRATEGY",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_BLAS_PREFER_HIPBLASLT",
    "DISABLE_ADDMM_CUDA_LT",
    "ROCBLAS_USE_HIPBLASLT",
)
"""The only variables whose values a trace holds."""

ASAN_OPTION = "verify_asan_link_order=0"
"""Without it, AddressSanitizer stops a program in which its runtime is not the first library."""

Runner = Callable[[Command, Mapping[str, str]], int]
"""`run_in_foreground` or `run_as_child`."""

_ENDING_SECONDS = 5
_INTERPOSER = "libgemmtrace.so"
_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_FORWARDED = (*_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class LaunchError(GemmtraceError):
    """The program could not be started. `status` is what a shell exits with then."""

    def __init__(self, program: str, problem: str, status: int) -> None:
        super().__init__(f"cannot run {program}: {problem}")
        self.status = status


def check_program(command: Command) -> None:
    """Refuses a command whose program or folder is not there."""
    program = command.argv[0]
    if not Path(command.cwd).is_dir():
        raise LaunchError(program, f"its folder {command.cwd} does not exist", 127)
    path = Path(command.cwd, program)
    if shutil.which(path if "/" in program else program):
        return
    if not path.exists():
        raise LaunchError(program, "no such file" if "/" in program else "no such program", 127)
    if path.is_dir() or not os.access(path, os.X_OK):
        hint = f". Try `python {program}`" if program.endswith(".py") else ""
        raise LaunchError(program, f"it is not executable{hint}", 126)
    raise LaunchError(program, f"it is not on the PATH. Try ./{program}", 127)


def current_command(argv: Sequence[str]) -> Command:
    """The command `argv` as it would run from this process."""
    stdin, offset, piped = "", 0, False
    with suppress(OSError):
        status = os.fstat(0)
        target = Path("/proc/self/fd/0").readlink()
        if stat.S_ISREG(status.st_mode) and target.is_file():
            stdin, offset = str(target), os.lseek(0, 0, os.SEEK_CUR)
        else:
            piped = not stat.S_ISCHR(status.st_mode)
    command = Command(tuple(argv), str(Path.cwd()), stdin, offset, piped, blas_settings())
    check_program(command)
    return command


def blas_settings() -> dict[str, str]:
    return {name: os.environ[name] for name in BLAS_SETTINGS if name in os.environ}


def interposer() -> Path:
    return native_library(tracer, _INTERPOSER)


def preloaded_interposers() -> list[str]:
    """The copies of the interposer that our own LD_PRELOAD names."""
    return [name for name in _preloaded() if Path(name).name == _INTERPOSER]


def _preloaded() -> list[str]:
    return re.findall(r"[^\s:]+", os.environ.get("LD_PRELOAD", ""))


@contextmanager
def preloading(*others: Path) -> Iterator[dict[str, str]]:
    """Our own environment, with the interposer and then `others` preloaded.

    Afterwards it says what the program's processes noticed, unless that has been said before.
    """
    environment = dict(os.environ)
    # In the C locale Python sets this for itself, and it would change how the program prints.
    with suppress(OSError):
        if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
            environment.pop("LC_CTYPE", None)
    # A job script may have put in another copy, with a plan. Both would take every call.
    if copies := set(preloaded_interposers()) - {str(interposer())}:
        environment["LD_PRELOAD"] = ":".join(name for name in _preloaded() if name not in copies)
        for name in ("GEMMTRACE_EXECUTOR", "GEMMTRACE_PLAN", "GEMMTRACE_SUMMARY"):
            environment.pop(name, None)
    options = (ASAN_OPTION, environment.get("ASAN_OPTIONS"))
    environment["ASAN_OPTIONS"] = ":".join(filter(None, options))
    with tempfile.TemporaryDirectory(prefix="gemmtrace-") as folder:

        def preloadable(library: Path) -> str:
            if not re.search(r"[\s:]", str(library)):  # these separate the names in LD_PRELOAD
                return str(library)
            Path(folder, library.name).symlink_to(library)
            return str(Path(folder, library.name))

        # NVTX takes one tool. If a profiler has claimed it, its ranges give no labels.
        environment.setdefault("NVTX_INJECTION64_PATH", str(interposer()))
        ours = map(preloadable, (interposer(), *others))
        environment["LD_PRELOAD"] = ":".join(filter(None, (*ours, environment.get("LD_PRELOAD"))))
        environment[notices.VARIABLE] = str(Path(folder, notices.FILE_NAME))
        yield environment
        for message in notices.read_notices(Path(folder)):
            _say_once(message)


_say_once = cache(terminal.say)  # for all the re-runs of a command


def start(
    command: Command,
    environment: Mapping[str, str],
    popen: Callable[..., subprocess.Popen[bytes]] = subprocess.Popen,
    /,
    **options: Any,
) -> subprocess.Popen[bytes]:
    """Starts the command. `options` are those of `subprocess.Popen`, for which `popen` stands."""
    try:
        return popen(command.argv, cwd=command.cwd, env=environment, **options)
    except OSError as error:
        script = shutil.which(command.argv[0]) or str(Path(command.cwd, command.argv[0]))
        if error.errno == errno.ENOEXEC and b"\0" not in _first_line(script):  # as a shell does
            return start(
                replace(command, argv=("/bin/sh", script, *command.argv[1:])),
                environment,
                popen,
                **options,
            )
        problem = {
            errno.ENOENT: "its interpreter or loader does not exist",
            errno.ENOEXEC: "it is not a program for this machine",
        }.get(error.errno or 0, error.strerror or str(error))
        raise LaunchError(command.argv[0], problem, 126) from error


def run_in_foreground(command: Command, environment: Mapping[str, str]) -> int:
    """Runs with our descriptors, passing signals on. The status is negative for a signal."""
    process: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _frame: object) -> None:
        if process is None:
            early.append(number)
        elif number not in _KEYBOARD or not _has_the_terminal():  # else it has had it already
            process.send_signal(number)

    # A signal that is ignored, as under nohup, must stay so for the program.
    caught = [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, forward) for number in caught}
    try:
        process = start(command, environment, close_fds=False)
        for number in early:
            process.send_signal(number)
        return process.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def run_as_child(command: Command, environment: Mapping[str, str]) -> int:
    """Runs with our standard streams, for a process that has other work: from any thread, and with
    its signals left alone. An exception, such as KeyboardInterrupt, first ends the program.
    """
    with start(command, environment) as process:
        try:
            return process.wait()
        except BaseException:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_ENDING_SECONDS)
            raise
        finally:
            process.kill()


def describe_command(command: Command) -> str:
    """With its folder if that is not ours: in a copied project, it is still the original's."""
    here = os.path.realpath(command.cwd) == os.path.realpath(".")
    return f"`{shlex.join(command.argv)}`" + ("" if here else f" in {command.cwd}")


def exit_like(status: int) -> NoReturn:
    """Ends this process as the program ended."""
    if status < 0:
        sys.stderr.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the program's
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def _first_line(path: str) -> bytes:
    with suppress(OSError), Path(path).open("rb") as file:
        return file.readline(256)
    return b"\0"


def _has_the_terminal() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
