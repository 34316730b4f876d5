"""What is particular to the re-runs of a callable, which are calls in this process."""

import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from replay.observe.compare import compare_results
from replay.observe.results import RESULT, Result
from replay.observe.returned import copied, returned_result
from tracer.errors import GemmtraceError
from tracer.record.callee import Callee, Named

HOW = "It runs in this process, where only the random generators are put back"
_BY_CHANCE = 1e-6  # as when a GPU's threads add in another order


class Repeated(Callee):
    """A callable that is measured. Its first call is the native one."""

    native: object = None
    """A copy of what that returned, if a check needs it."""


class Call(NamedTuple):
    problem: str
    """The exception that it raised, if any."""
    wall_ns: int
    results: dict[str, Result | GemmtraceError]
    checked: tuple[int, str] | None


def call(
    callee: Repeated,
    settings: Mapping[str, str],
    observe: Sequence[str],
    check: str | None,
    keep: Path,
) -> Call:
    """An exception in the first call is raised, as no plan is to blame for it."""
    results: dict[str, Result | GemmtraceError] = {}

    def read(value: object) -> object:
        for name in observe:
            try:
                results[name] = returned_result(value, name, keep)
            except GemmtraceError as error:
                results[name] = error
        return value

    value, error, wall_ns = callee.run(settings, measures=True, read=read)
    if error and callee.calls == 1:
        raise error
    if error:
        nothing = GemmtraceError("the callable returned nothing")
        problem = "".join(traceback.format_exception_only(error))
        return Call(problem, wall_ns, dict.fromkeys(observe, nothing), None)
    if not isinstance(check, Named):
        return Call("", wall_ns, results, None)
    if callee.calls == 1:
        callee.native = copied(value)
    return Call("", wall_ns, results, _checked(check, copied(callee.native), copied(value)))


def _checked(check: Named, native: object, value: object) -> tuple[int, str]:
    """As a command's status and last line."""
    try:
        answer = check.function(native, value)
    except AssertionError as error:
        return 1, " ".join(str(error).split())[:200] or "an assertion failed"
    try:
        return (0, "") if answer is None or answer else (1, "it returned False")
    except (ValueError, RuntimeError):
        raise GemmtraceError(
            f"the check `{check}` must return one truth value, and not an array of them"
        ) from None


def check_repeats(
    second: Mapping[str, Result | GemmtraceError],
    first: Mapping[str, Result | GemmtraceError],
    failure: str,
) -> None:
    """Refuses a callable whose second native call fails, or has other results than the first."""
    differences = (_difference(name, second[name], first[name]) for name in first)
    if found := failure or next(filter(None, differences), ""):
        raise GemmtraceError(
            f"two native runs differ: {found}\nThe callable changes its own inputs or weights, or "
            "has a random generator that cannot be put back. Let it work on copies, or reload its "
            f"state first. If a part of the result is a timing, observe the others: `{RESULT}:KEY`"
        )


def _difference(name: str, second: Result | GemmtraceError, first: Result | GemmtraceError) -> str:
    if isinstance(second, GemmtraceError) or isinstance(first, GemmtraceError):
        return str(second)
    found = compare_results(second, first, name)
    if found.problem:
        return f"in the second, {name}: {found.problem}"
    if found.metrics.rel_fro <= _BY_CHANCE:
        return ""
    return f"{found.choices.get(found.where, name)} moves by {found.metrics.rel_fro:.1e}"
