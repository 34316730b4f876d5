"""The list of checks, and how they are run: each in a process of its own."""

import importlib
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from replay.executor.trial.hold import LIMITS
from replay.selftest.finding import Finding, Status
from replay.selftest.privacy import anonymous
from replay.selftest.system import DRIVERS
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend
from tracer.support import child
from tracer.support.terminal import say

_GPUS = tuple(DRIVERS)
_MAX_DETAIL_LINES = 100


@dataclass(frozen=True)
class Check:
    name: str
    module: str
    """The module here with a function of the check's name, from a back end to a finding."""
    backends: Collection[Backend] = (Backend.CPU, *_GPUS)
    essential: bool = False
    """Whether the later checks are pointless if it fails."""


CHECKS = (
    Check("devices", "system", essential=True),
    Check("libraries", "system", essential=True),
    Check("kernels", "system", _GPUS),
    Check("interception", "calls"),
    Check("capture", "calls"),
    Check("entry-points", "calls"),
    Check("lt", "calls", _GPUS),
    Check("streams", "calls", _GPUS),
    Check("device-scalars", "calls", _GPUS),
    Check("recipes", "numerics"),
    Check("guard", "numerics"),
    Check("subnormals", "numerics"),
    Check("arithmetic", "numerics", _GPUS),
    Check("fused", "paths", _GPUS),
    Check("choice", "paths", _GPUS),
    Check("speed", "paths"),
)


@dataclass(frozen=True)
class CheckResult:
    backend: Backend
    check: str
    finding: Finding
    seconds: float


@dataclass(frozen=True)
class SelftestOptions:
    names: Collection[str]
    """The checks to run; all of them if it is empty."""
    seconds: float
    retry: bool = False
    """Whether the GPU is to have a new trial."""


def run(backend: Backend, options: SelftestOptions, required: bool) -> Iterator[CheckResult]:
    """Unless it is `required`, a GPU of which the machine shows no sign is only skipped."""
    chosen = [
        check
        for check in CHECKS
        if backend in check.backends and (not options.names or check.name in options.names)
    ]
    if chosen and not required and backend in DRIVERS and not DRIVERS[backend].exists():
        first = _run(CHECKS[0], backend, options)
        if first.finding.status == Status.FAILED:
            yield CheckResult(backend, first.check, Finding("none", Status.SKIPPED), first.seconds)
            return
    for check in chosen:
        result = _run(check, backend, options)
        yield result
        if check.essential and result.finding.status == Status.FAILED:
            return


def perform(name: str, backend: Backend, retry: bool = False) -> Finding:
    """Runs a check in this process."""
    check = next(each for each in CHECKS if each.name == name)
    module = importlib.import_module(f"{__package__}.{check.module}")
    extra = (retry,) if name == "choice" else ()
    finding: Finding = getattr(module, name.replace("-", "_"))(backend, *extra)
    return finding


def _run(check: Check, backend: Backend, options: SelftestOptions) -> CheckResult:
    seconds, started = options.seconds, time.monotonic()
    if backend != Backend.CPU and check.name in ("choice", "speed"):
        seconds += 2 * LIMITS.seconds  # it may wait for another process's trial, and then hold one
    try:
        summary, status, details = child.call(
            f"{__name__}:perform", check.name, backend, options.retry, seconds=seconds, relay=say
        )
    except GemmtraceError as error:
        status, (summary, *details) = Status.FAILED, str(error).splitlines()
    if (more := len(details) - _MAX_DETAIL_LINES) > 0:
        details = [*details[:_MAX_DETAIL_LINES], f"and {more} more lines"]
    finding = Finding(anonymous(summary), status, [*map(anonymous, details)])
    return CheckResult(backend, check.name, finding, time.monotonic() - started)
