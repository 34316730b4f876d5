"""What several test modules need."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from replay.executor.planfile import write_plan
from tests.support import forkserver
from tracer.record import launch
from tracer.specs.abi import Operation
from tracer.trace.reader import Trace

ROOT = Path(__file__).parents[2]
EVERY_OPERATION = f"operation: [{', '.join(each.name.lower() for each in Operation)}]"
_TIMEOUT = 300


def require(present, what):
    """Skips for a missing system package on a user's machine, and fails for it in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def tool(name):
    """The path of a system program that the test needs."""
    path = shutil.which(name)
    require(path, name)
    return path


def need(*modules):
    """Python packages that the `frameworks` extra installs."""
    for name in modules:
        require(importlib.util.find_spec(name), name)


def skip_without_gpu():
    if not Path("/dev/nvidiactl").exists():
        pytest.skip("needs an NVIDIA GPU")


def system_blas(name):
    """A file of Debian's reference BLAS (libblas3, libblas-test)."""
    found = list(Path("/usr/lib").glob(f"*/blas/{name}"))
    require(found, f"{name} (Debian's libblas-test)")
    return found[0]


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Workspace:
    """A folder in which a user runs our commands."""

    def __init__(self, path):
        self.path = path
        self.variables = {}

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def script(self, body, name="prog.py"):
        """A NumPy program with `rng` and `normal(rows, cols)`. Its body starts on line 4."""
        self.write(name, _PRELUDE + textwrap.dedent(body).lstrip("\n"))
        return [sys.executable, name]

    def compile(self, source, *flags, name="prog"):
        self.write(f"{name}.c", source)
        self.run(tool("cc"), "-g", "-o", name, f"{name}.c", *flags)
        return f"./{name}"

    def start(self, *command, **options):
        program, *arguments = map(str, command)
        if program in ("tracer", "replay"):
            program = str(Path(sysconfig.get_path("scripts"), program))
        options = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, "cwd": self.path} | options
        return subprocess.Popen([program, *arguments], env=self._environment, text=True, **options)

    def run(self, *command, status=0, **options):
        """With no options for Popen, one of our commands may run in a fork (forkserver.py)."""
        done = None
        if command[0] in ("tracer", "replay") and not options:
            done = forkserver.run([*map(str, command)], self.path, self._environment, _TIMEOUT)
        returned, stdout, stderr = done or self._run_afresh(command, options)
        assert returned == status, stdout + stderr
        return subprocess.CompletedProcess(command, status, stdout, stderr)

    def _run_afresh(self, command, options):
        with self.start(*command, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=_TIMEOUT)
            finally:
                process.kill()
        return process.returncode, stdout, stderr

    @property
    def _environment(self):
        return {name: os.fspath(value) for name, value in (os.environ | self.variables).items()}

    def refuse(self, *command, status=2):
        """The message of a command that must refuse its input."""
        stderr = self.run(*command, status=status).stderr
        assert "Traceback" not in stderr
        return stderr

    def trace(self, *command, capture="full", **options):
        self.run("tracer", "run", "--capture", capture, "--", *command, **options)
        return Trace(max(self.path.glob("traces/*.h5"), key=lambda path: path.stat().st_mtime_ns))

    def pipeline(self, *passes):
        return self.write("pipeline.yaml", "passes:\n" + "".join(f"- {p}\n" for p in passes)).name

    def replay(self, pipeline, *arguments, **options):
        """The JSON report, with the text under the key "text"."""
        done = self.run(
            "replay", "--pass", pipeline, "--json", "report.json", *arguments, **options
        )
        return json.loads((self.path / "report.json").read_text()) | {"text": done.stdout}

    def apply(self, pipeline, *command, **options):
        return self.run("replay", "apply", "--pass", pipeline, *command, **options)

    def under(self, plan, *command):
        """The output of a program under a `Plan`. It starts sooner than `apply` does."""
        with launch.preloading() as variables:
            variables |= self.variables | write_plan(self.path / "plan", plan, [])
            return subprocess.check_output(command, cwd=self.path, env=variables, text=True)


# Looking for garbage among what it has imported is a fifth of a short program's time.
QUICK_START = "import atexit, gc; gc.set_threshold(10**6); atexit.register(gc.freeze)"
_PRELUDE = f"""\
{QUICK_START}; import os, sys, numpy as np
rng = np.random.default_rng(0)
normal = lambda *shape: rng.standard_normal(shape, np.float32)
"""
