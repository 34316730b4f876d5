"""The function of `replay selftest`."""

from collections.abc import Sequence
from typing import Any

from replay.executor.trial.mode import mode_of
from replay.selftest import checks, privacy, report, system
from tracer.errors import GemmtraceError, unknown
from tracer.specs.abi import Backend
from tracer.support import files
from tracer.support.command_result import Outputs, Show


def selftest(
    backends: Sequence[str],
    names: Sequence[str],
    timeout: int,
    retry: bool,
    show: Show,
    outputs: Outputs = (),
) -> dict[str, Any]:
    """Shows each line of the report as soon as it is known, and returns the report as JSON.

    With no `backends` it tests all that are present, and with no `names` it runs every check.
    """
    tested = [Backend[name.upper()] for name in dict.fromkeys(backends or ("cpu", "rocm", "cuda"))]
    options = checks.SelftestOptions([name.lower() for name in names], timeout, retry)
    valid = [each.name for each in checks.CHECKS if set(each.backends) & set(tested)]
    for name in options.names:
        if name not in valid:
            raise GemmtraceError(unknown("check", name, valid))
    mode_of(Backend.ROCM)  # a bad value is refused here, and not found by check after check
    files.check_outputs(outputs)
    about = {key: privacy.anonymous(value) for key, value in system.about().items()}
    show(report.heading(about))
    results = []
    for backend in tested:
        for index, result in enumerate(checks.run(backend, options, bool(backends))):
            results.append(result)
            if index == 0:
                show(["", backend.name.lower()])
            show(report.lines(result))
    show(["", *report.ending(results)])
    return report.document(about, results)
