"""Keeps the findings of trials in the cache folder, which the ranks of a job share."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from passes.names import parse_recipe, recipe_name
from replay.executor.abi import Way
from replay.executor.trial.hold import LIMITS, Findings
from replay.executor.trial.times import Case, Shape, Times
from tracer.errors import GemmtraceError
from tracer.specs.abi import DType
from tracer.support import files, terminal

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 1  # of waiting, before we say so
_ABANDONED_SECONDS = LIMITS.seconds + 30
_MOST_TIMES = 20_000


def kept(path: Path, hold: Callable[[], Findings], again: bool) -> Findings:
    """What `path` holds. If it holds nothing, one process calls `hold`, and the others wait."""
    if not again and (found := _read(path)):
        return found
    failures = path.with_suffix(".failed")
    earlier = _text_of(failures)
    with _claimed(path):
        if again or not _read(path):
            if (failure := _text_of(failures)) != earlier:  # or each rank in turn spends a minute
                raise GemmtraceError(failure.partition(" ")[2])
            try:
                found = hold()
            except GemmtraceError as error:
                files.write_text(failures, f"{time.time_ns()} {error}")
                raise
            if again or not _read(path):  # the first findings stand, even if we lost the claim
                _write(path, found)
        if not (found := _read(path)):
            raise GemmtraceError("the cache does not return what was written")
        return found


def add_times(path: Path, times: Times) -> None:
    with _claimed(path):
        if not (found := _read(path)):
            raise GemmtraceError(f"the trial's findings are no longer in {path}")
        found.times |= times
        if len(found.times) > _MOST_TIMES:
            raise GemmtraceError(
                f"a trial keeps at most {_MOST_TIMES:,} times, and `replay selftest --retry` "
                "starts anew"
            )
        _write(path, found)


@contextmanager
def _claimed(path: Path) -> Iterator[None]:
    """The lock is a link that names its holder: on a cluster, `flock` may span only one host."""
    claim, waiting_since, has_spoken = path.with_suffix(".held"), time.monotonic(), False
    while True:
        with suppress(FileExistsError):
            claim.symlink_to(f"{_process_table()} {os.getpid()}")
            break
        waited = time.monotonic() - waiting_since
        if waited > _QUIET_SECONDS and not has_spoken:
            terminal.say("Waiting for the trial of this GPU, which another process is holding.")
            has_spoken = True
        with suppress(FileNotFoundError):
            # Our own clock counts too, since the file server's may differ.
            age = max(waited, time.time() - claim.lstat().st_mtime)
            if age > _ABANDONED_SECONDS or _has_died(claim.readlink().name):
                waiting_since = time.monotonic()
                claim.unlink()
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        claim.unlink(missing_ok=True)


def _process_table() -> str:
    """The same for processes that know each other by the same ids."""
    return f"{os.uname().nodename} {Path('/proc/self/ns/pid').readlink()}"


def _has_died(holder: str) -> bool:
    table, _, pid = holder.rpartition(" ")
    return table == _process_table() and not Path("/proc", pid).exists()


def _text_of(path: Path) -> str:
    return path.read_text() if path.exists() else ""


def _write(path: Path, found: Findings) -> None:
    rows = [
        [x.dtype.name, x.shape, x.way.name, recipe_name(x.recipe), x.reads_c, seconds]
        for x, seconds in found.times.items()
    ]
    files.write_json(path, vars(found) | {"times": rows})


def _read(path: Path) -> Findings | None:
    recipe = cache(parse_recipe)
    try:
        stored = json.loads(path.read_bytes())
        times: Times = {
            Case(DType[dtype], Shape(*map(int, shape)), Way[way], recipe(name), bool(reads_c)): (
                float(seconds) if seconds else None
            )
            for dtype, shape, way, name, reads_c, seconds in stored["times"]
        }
        return Findings([*stored["passed"]], {**stored["failed"]}, times, float(stored["seconds"]))
    except (OSError, ValueError, TypeError, KeyError, GemmtraceError):
        return None
