"""Records a program, and holds it to a golden trace or writes that trace."""

import math
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path

from replay.rerun.run import Rerunner
from replay.rerun.unapplied import check_unapplied
from replay.scheduler.locks import lock_files
from replay.scheduler.scratch import scratch_folder
from replay.testing.comparison import differences
from tracer.errors import GemmtraceError
from tracer.record.callee import command_for
from tracer.record.trace_files import check_replaceable
from tracer.selector import parse_selector
from tracer.specs.abi import Capture
from tracer.support import files, terminal
from tracer.support.child import describe_status
from tracer.support.text import counted, printable
from tracer.tools.extract import extract
from tracer.trace.caveats import NO_GEMM
from tracer.trace.reader import Trace

_UPDATE = "run pytest with --update-gemms"


def check_golden(
    command: tuple[str, ...],
    path: Path,
    tolerance: float | None,
    select: str | None,
    update: bool,
    rival: str = "",
) -> str:
    """With `update` it writes a golden trace that is missing or differs, and says what it wrote.

    `rival` is another test that has passed with this golden trace, which an update would fail.
    """
    check_unapplied()
    if not (tolerance is None or (isinstance(tolerance, Real) and 0 <= tolerance < math.inf)):
        raise GemmtraceError(f"a tolerance is a number such as 1e-5, or None, not {tolerance!r}")
    if update:
        _make_room(path)
    elif not path.exists():
        raise GemmtraceError(f"the golden trace {path} does not exist: to write it, {_UPDATE}")
    capture = Capture.META if tolerance is None else Capture.FULL
    sees_opt_in = True
    if not update:  # an older golden trace is held to the calls that its release could see
        with Trace(path) as golden:
            sees_opt_in = golden.run.sees_opt_in
    # Under xdist, another test's re-run would take the golden trace for a file that escaped it.
    with _recorded(command, capture, select, sees_opt_in) as run, lock_files("."):
        if update and not (path.exists() and path.stat().st_size):
            return _write(run, path, "it is new")
        with Trace(path) as golden:
            found = differences(run, golden, tolerance)
        if found and update and rival:
            raise GemmtraceError(
                f"{path} is the golden trace of {rival} too, and here {found[0]}. Give each test "
                "its own"
            )
        if found and update:
            was_whole = ". It was a whole recording, and is now an anonymous extract"
            return _write(run, path, found[0] if golden.is_extract else found[0] + was_whole)
    if found and tolerance is not None and not len(golden.values):
        raise GemmtraceError(f"{path} holds no values: give tolerance=None, or {_UPDATE}")
    if found:
        head = f"`{shlex.join(command)}` no longer makes the GEMMs of {path}:"
        lines = (head, *(f"  {line}." for line in found), f"If that is intended, {_UPDATE}.")
        raise GemmtraceError("\n".join(lines))
    return ""


@contextmanager
def _recorded(
    command: tuple[str, ...], capture: Capture, select: str | None, sees_opt_in: bool
) -> Iterator[Trace]:
    """The selected calls of a new run, as a golden trace would hold them."""
    selector = parse_selector(select)
    words = f"`{shlex.join(command)}`"
    with scratch_folder() as folder:
        rerunner = Rerunner(command_for(command), (), folder, None, sees_opt_in=sees_opt_in)
        path = folder / "selected.h5"
        captured = None if selector.needs_trace else select
        with rerunner.run("run", None, capture, edges=True, select=captured) as rerun:
            trace = rerun.trace
            if status := trace.run.exit_status:
                raise GemmtraceError(f"{words} {describe_status(status)}.{rerun.stderr}")
            if not len(trace):
                raise GemmtraceError(f"in {words}, {NO_GEMM}")
            if not (selected := selector.mask(trace)).any():
                raise GemmtraceError(f"select={select!r} matches no call of {words}")
            extract(trace, selected, path, anonymous=True)
        with Trace(path) as run:
            if run.run.lost_calls or run.run.lost_values:
                raise GemmtraceError(
                    f"{words} could not be recorded whole, as the size limit was reached or the "
                    "disk is full. Choose fewer calls with select=, or give tolerance=None"
                )
            yield run


def _make_room(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GemmtraceError(f"cannot make the folder {path.parent}: {error.strerror}") from error
    check_replaceable(path)


def _write(run: Trace, path: Path, why: str) -> str:
    with files.replacing(path) as partial:
        shutil.copyfile(run.path, partial)
    what = f"{counted(len(run), 'call')}, {terminal.size(path.stat().st_size)}"
    return printable(f"wrote {path.absolute()} ({what}): {why}")
