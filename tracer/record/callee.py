"""A Python callable that stands where a command would, and is run in this process."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from tracer.record import launch, layers
from tracer.record.generators import Generators
from tracer.trace.model import CALLABLE_PREFIX, Command


class Named(str):
    """A function, as the one word that names it in messages and traces. A copy is only the word.

    So it passes through all that handles commands, and no file can name a function to run.
    """

    function: Callable[..., Any]

    def __new__(cls, function: Callable[..., Any], suffix: str = "") -> Self:
        inner = function.func if isinstance(function, partial) else function
        name = str(getattr(inner, "__name__", type(inner).__name__))
        named = super().__new__(cls, CALLABLE_PREFIX + re.sub(r"\W", "", name) + suffix)
        named.function = function
        return named

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


class Called(NamedTuple):
    value: object
    error: Exception | None
    wall_ns: int


class Callee(Named):
    """A function of no arguments that is a program."""

    calls = 0

    def run(
        self,
        settings: Mapping[str, str],
        measures: bool,
        read: Callable[[object], object] = lambda value: value,
    ) -> Called:
        """Records one call, which starts with the same random numbers as every other.

        `read` is given what it returns while the recording lasts, and may wait for a GPU.
        """
        self.calls += 1
        with self._generators.rewound(), layers.recording(settings, measures):
            started_ns = time.monotonic_ns()
            try:
                value = _gemmtrace_outermost(self.function)
            except Exception as error:
                return Called(None, error, time.monotonic_ns() - started_ns)
            return Called(read(value), None, time.monotonic_ns() - started_ns)

    @cached_property
    def _generators(self) -> Generators:
        return Generators()


def _gemmtrace_outermost(function: Callable[[], object]) -> object:
    """Sites end inside the frame of this name (native/stacks/python.c)."""
    return function()


def callee_of(argv: Sequence[str]) -> Callee | None:
    return argv[0] if argv and isinstance(argv[0], Callee) else None


def command_for(argv: Sequence[str]) -> Command:
    """A program or a callable, as it would run from this process."""
    if not callee_of(argv):
        return launch.current_command(argv)
    return Command(tuple(argv), str(Path.cwd()), environment=launch.blas_settings())
