"""What one check found."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    OK = "ok"
    NOTE = "note"  # nothing is wrong with the results, but it is not what we expected
    SKIPPED = "skipped"
    FAILED = "failed"


class Finding(NamedTuple):
    """A check returns one, or raises GemmtraceError to fail."""

    summary: str
    status: Status = Status.OK
    details: Sequence[str] = ()


def verdict(summary: str, faults: Sequence[str], details: Sequence[str] = ()) -> Finding:
    """`summary` if there are no faults, and else the first of them, with the rest as details."""
    if faults:
        return Finding(faults[0], Status.FAILED, [*faults[1:], *details])
    return Finding(summary, Status.OK, details)
