"""Holds a trial within its limits, and starts a new worker after each path that fails."""

import json
import signal
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from replay.executor.abi import Way
from replay.executor.image import Image
from replay.executor.trial import times
from replay.executor.trial.times import Case, Shape, Times
from replay.executor.trial.ways import Ways
from replay.gpus.devices import devices
from tracer.errors import GemmtraceError
from tracer.support import child, terminal

_ENDING_SECONDS = 6  # of the limit: for a last product that takes longer than expected, and exits


@dataclass(frozen=True)
class Limits:
    seconds: float = 58
    """For all of it."""
    step_seconds: float = 15
    """After which one product counts as hung. The first may have to load the vendor's kernels."""
    bytes: int = 8 * 2**30
    """Of the GPU's memory. It never takes more than half of what is free."""


LIMITS = Limits()


@dataclass(frozen=True)
class Orders:
    """What a worker is to do."""

    image: Image
    device_index: int
    passed: list[str]
    """The paths that need no more checks."""
    to_time: list[Case]
    """By type and then by shape."""
    limits: Limits
    deadline: float
    """For starting a product, by `time.monotonic`."""


@dataclass
class Findings:
    passed: list[str] = field(default_factory=list)
    """The titles of the paths that were right."""
    failed: dict[str, str] = field(default_factory=dict)
    """For each of the others, what went wrong."""
    times: Times = field(default_factory=dict)
    seconds: float = 0


def hold(image: Image, timed: bool) -> Findings:
    """Raises if the machine lets no trial be held, which says nothing of the paths."""
    started, found = time.monotonic(), Findings()
    index = devices(image.device.backend).index(image.device)
    end = started + LIMITS.seconds
    ways, cause = Ways(image), ""
    while (left := end - time.monotonic()) > 0:
        to_time = _left_to_time(ways, found.times) if timed else []
        orders = Orders(image, index, found.passed, to_time, LIMITS, end - _ENDING_SECONDS)
        path, cause = _work(orders, left, found)
        # On a slow machine the time may run out in any check, which is no fault of its path.
        if not path or (time.monotonic() > end and _unchecked(ways, found)):
            if cause and not found.failed and _unchecked(ways, found):
                raise GemmtraceError(cause)
            break
        terminal.say(f"The {path} path failed, and will not be used: {cause}.")
        found.failed[path] = cause
        found.passed = [each for each in found.passed if each != path]
        found.times = {case: x for case, x in found.times.items() if ways.path(case) != path}
        ways = Ways(image := replace(image, failed_paths=tuple(found.failed)))
    found.failed |= dict.fromkeys(
        _unchecked(ways, found), f"it was not checked after this: {cause}"
    )
    if timed:
        ways = Ways(replace(image, failed_paths=tuple(found.failed)))
        for case in _cases(ways, times.SHAPES):
            found.times.setdefault(case, None)
    found.seconds = time.monotonic() - started
    return found


def _unchecked(ways: Ways, found: Findings) -> list[str]:
    return [path for _, case in ways.to_check() if (path := ways.path(case)) not in found.passed]


def _cases(ways: Ways, shapes: list[Shape]) -> list[Case]:
    return [x for dtype in times.RECIPES for shape in shapes for x in ways.to_time(dtype, shape)]


def _left_to_time(ways: Ways, done: Times) -> list[Case]:
    """If time runs out, squares should have been timed, and then the most classes."""
    shapes = sorted(times.SHAPES, key=lambda shape: (not shape.is_square, shape.work))
    cases = _cases(ways, [*shapes, *times.LARGE_SHAPES])
    wanted = {(case.dtype, case.shape) for case in cases if case.recipe and case not in done}
    return [
        case
        for case in cases
        if (case.dtype, case.shape) in wanted and (case not in done or case.way == Way.NATIVE)
    ]


def _work(orders: Orders, seconds: float, found: Findings) -> tuple[str, str]:
    """Adds what one worker finds. Returns the path that ended it, if any did, and how it ended."""
    path = cause = ""
    with tempfile.TemporaryDirectory(prefix="gemmtrace-") as folder:
        (journal := Path(folder, "journal")).touch()
        try:
            child.call(f"{__package__}.worker:run", orders, journal, seconds=round(seconds, 1))
        except GemmtraceError as error:
            cause = str(error).splitlines()[0]
        events = map(json.loads, journal.read_text().split("\n")[:-1])
    for kind, subject, *rest in events:
        if kind == "step":
            path = subject
        elif kind == "passed":
            found.passed.append(subject)
        else:
            found.times[orders.to_time[subject]] = rest[0]
    if child.describe_status(-signal.SIGALRM) in cause:
        return path, f"one product did not end within {orders.limits.step_seconds:g} s"
    return path, cause
