"""What the pytest plugin needs of our other packages, whose names may be taken (_own.py)."""

from typing import Any

from gemmtrace._arguments import File, options_of
from gemmtrace._callables import take_callables
from gemmtrace._pipeline import Pipeline, source_of
from replay.commands.default import command
from replay.measure.main import ReplayOptions
from replay.testing.budget import check_calls, check_result
from replay.testing.cases import cases
from replay.testing.golden import check_golden
from tracer.support.text import printable

__all__ = ["cases", "check_calls", "check_golden", "check_result", "options", "printable"]


def options(pipeline: Pipeline | File, program: tuple[str, ...], **given: Any) -> ReplayOptions:
    callables = take_callables(given, program)
    read = options_of(command, **given) | callables
    return ReplayOptions(pipeline=source_of(pipeline), program=program, **read)
