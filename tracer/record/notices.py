"""Words for what the program's processes have noticed (native/process/notices.h)."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from tracer.support.text import counted

VARIABLE = "GEMMTRACE_NOTICES"
"""It names the file that the processes append to."""

FILE_NAME = "notices"

_PROGRAMS_NAMED = 4
_HELPERS = ("ldconfig",)
"""Python's own library starts these with an environment of its own, and they make no GEMM."""


def read_notices(folder: Path) -> tuple[str, ...]:
    """One message for each kind of notice in this folder's file."""
    subjects: dict[str, dict[str, None]] = defaultdict(dict)
    with suppress(OSError):
        for notice in (folder / FILE_NAME).read_bytes().split(b"\0")[:-1]:
            kind, _, subject = os.fsdecode(notice).partition(" ")
            if subject not in _HELPERS:
                subjects[kind][subject] = None
    return tuple(say(list(subjects[kind])) for kind, say in _MESSAGES.items() if kind in subjects)


def _unknown_python(versions: list[str]) -> str:
    which = " and ".join(filter(None, versions))
    return (
        f"the frames of the program's Python{f' ({which})' if which else ''} cannot be read, so "
        "its sites have no Python source. That needs a standard 64-bit build of CPython 3.9 to 3.15"
    )


def _unknown_pytorch(parts: list[str]) -> str:
    return (
        f"this release of PyTorch has {' and '.join(parts)} that gemmtrace does not know, so calls "
        "have `?` for the name of their module, and stay native under a plan that goes by module"
    )


def _replaced(programs: list[str]) -> str:
    return (
        f"LD_PRELOAD was replaced for {_listed(programs)}, so any GEMMs there ran natively and "
        'unseen. Add to it instead: LD_PRELOAD="$LD_PRELOAD:LIBRARY"'
    )


def _dropped(programs: list[str]) -> str:
    return (
        f"our variables were not passed on to {_listed(programs)}, so any GEMMs there ran natively "
        "and unseen. To see them, pass on LD_PRELOAD and every GEMMTRACE_* variable"
    )


def _listed(programs: list[str]) -> str:
    """The last few, as a launcher starts its helpers before the program."""
    names = [f"`{name}`" for name in programs[-_PROGRAMS_NAMED:]]
    if len(programs) > _PROGRAMS_NAMED:
        names.append(counted(len(programs) - _PROGRAMS_NAMED, "other program"))
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _applied(_: list[str]) -> str:
    return (
        "the program applies a plan of its own with `gemmtrace.applied`. Calls in those blocks "
        "follow that plan and no other, so their results and times may not be native"
    )


def _measured(_: list[str]) -> str:
    return (
        "the program records or measures a callable with gemmtrace. Its calls there are left out, "
        "and the process has a new number after each"
    )


_MESSAGES = {
    "replaced": _replaced,
    "dropped": _dropped,
    "python": _unknown_python,
    "torch": _unknown_pytorch,
    "applied": _applied,
    "measured": _measured,
}
