"""What `tracer doctor` says of this machine, or of a program."""

import importlib.metadata
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tracer import blindspots, launch, terminal
from tracer.abi import Capture
from tracer.entry_points import ENTRY_POINTS
from tracer.errors import GemmtraceError
from tracer.model import Command
from tracer.paths import cache_folder, native_library, state_folder
from tracer.recorder import new_run
from tracer.signature import sign
from tracer.spool import Spool
from tracer.trace import Trace

_LIBRARIES = {
    "libgemmtrace.so": "tracer",
    "libgemmtrace_executor.so": "replay",
    "libgemmtrace_undo.so": "replay",
}
_SAMPLE = "import numpy; numpy.ones((64, 32), 'f4') @ numpy.ones((32, 16), 'f4')"
_SYMBOLS_SHOWN = 8


def check_machine() -> tuple[list[str], list[str]]:
    """A table of findings, and the names of the checks that failed. A missing GPU is no failure."""
    checks: dict[str, Callable[[], str]] = {
        "libraries": _libraries,
        "tracing": _tracing,
        "state folder": _state,
        "cache folder": lambda: str(cache_folder()),
        "AMD GPUs": lambda: f"{_amd_gpus()}; {_package('hip-python')}",
        "NVIDIA GPUs": lambda: f"{_nvidia_gpus()}; {_package('cuda-bindings')}",
    }
    rows, failed = [], []
    for name, check in checks.items():
        try:
            rows.append((name, check()))
        except GemmtraceError as error:
            rows.append((name, f"FAILED: {error}"))
            failed.append(name)
    return terminal.table(("check", "finding"), rows), failed


def check_program(command: Command) -> list[str]:
    """What can be told of a program from its files."""
    signs = blindspots.before_run(command)
    lines = [f"{blindspots.executable(command)} was read, and not run."]
    if seen := [entry.symbol for entry in ENTRY_POINTS if f"imports {entry.symbol}" in signs]:
        more = ", …" * (len(seen) > _SYMBOLS_SHOWN)
        lines.append(f"It calls these, which are wrapped: {', '.join(seen[:_SYMBOLS_SHOWN])}{more}")
    spots = [f"Note: {spot}." for spot in blindspots.applying(signs)]
    return [
        *lines,
        *(spots or ["Its files show no known blind spot."]),
        "What it loads or starts later shows only in a run: use `tracer run --capture meta`.",
    ]


def _libraries() -> str:
    for name, package in _LIBRARIES.items():
        spec = importlib.util.find_spec(package)
        if spec is None:
            raise GemmtraceError(f"the package {package} is not installed")
        native_library(importlib.util.module_from_spec(spec), name)
    return "all built"


def _tracing() -> str:
    with tempfile.TemporaryDirectory() as folder, launch.preloading() as environment:
        command = Command((sys.executable, "-c", _SAMPLE), folder)
        spool, path = Spool(Path(folder)), Path(folder, "sample.h5")
        environment |= spool.environment(Capture.META)
        with launch.start(command, environment, stdin=subprocess.DEVNULL) as process:
            if status := process.wait():
                raise GemmtraceError(f"a NumPy sample {launch.describe_status(status)}")
        spool.assemble(path, new_run(command, Capture.META))
        with Trace(path) as trace:
            if not len(trace):
                raise GemmtraceError("the GEMM of a NumPy sample was not seen")
            return f"the GEMM of a NumPy sample was seen, as {trace.call(0).symbol}"


def _state() -> str:
    sign(Command((), ""))
    return f"{state_folder()}, with a usable signing key"


def _package(name: str) -> str:
    try:
        return f"{name} {importlib.metadata.version(name)}"
    except importlib.metadata.PackageNotFoundError:
        return f"{name}, which rewriting on them needs, is not installed"


def _amd_gpus() -> str:
    if not (driver := Path("/dev/kfd")).exists():
        return "none (no /dev/kfd)"
    names = []
    for node in sorted(Path("/sys/class/kfd/kfd/topology/nodes").glob("*/properties")):
        with suppress(OSError):  # a container may not read those of the GPUs that it lacks
            if match := re.search(r"gfx_target_version (\d+)(\d\d)(\d\d)\b", node.read_text()):
                names.append(f"gfx{match[1]}{int(match[2]):x}{int(match[3]):x}")
    usable = os.access(driver, os.R_OK | os.W_OK)
    return (", ".join(names) or "none") + ("" if usable else " (no permission to use /dev/kfd)")


def _nvidia_gpus() -> str:
    if not Path("/dev/nvidiactl").exists():
        return "none (no /dev/nvidiactl)"
    count = len(list(Path("/dev").glob("nvidia[0-9]*")))
    with suppress(OSError):
        if match := re.search(r"\d+\.\d+[.\d]*", Path("/proc/driver/nvidia/version").read_text()):
            return f"{count}, driver {match[0]}"
    return str(count)
