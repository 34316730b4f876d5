"""`gemmtrace.applied`."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ContextDecorator
from types import TracebackType
from typing import Any, TypeVar

from gemmtrace._arguments import File, options_of
from gemmtrace._callables import is_lazy
from gemmtrace._pipeline import Pipeline, source_of
from gemmtrace._trace import Trace, path_of
from replay.apply.in_process import Counts, LoadedApplication
from replay.apply.main import ApplyOptions
from replay.commands.apply import command as apply_command
from tracer.errors import GemmtraceError

_Decorated = TypeVar("_Decorated", bound=Callable[..., Any])


class applied(ContextDecorator):
    """Rewrites the GEMMs of this process, on all its threads, in a `with` block or a function.

    Making one loads the plan, and it can then be entered any number of times. Unless `quiet`, each
    block ends by saying what was rewritten. With `strict`, one that the plan does not fit raises
    GemmtraceError.
    """

    def __init__(
        self,
        pipeline: Pipeline | File,
        *,
        trace: Trace | File | None = None,
        kernel: str = "auto",
        arithmetic: str = "ieee",
        strict: bool = False,
        quiet: bool = False,
    ) -> None:
        given = options_of(apply_command, kernel=kernel, arithmetic=arithmetic, strict=strict)
        options = ApplyOptions(source_of(pipeline), path_of(trace), **given)
        self._loaded = LoadedApplication(options, quiet)
        self._open: list[tuple[int, AbstractContextManager[Counts]]] = []
        self._lock = threading.Lock()

    def __call__(self, function: _Decorated) -> _Decorated:
        if is_lazy(function):
            raise GemmtraceError(
                "`applied` cannot decorate a coroutine or a generator, whose body runs only after "
                "the call has returned. Put a `with` block inside it"
            )
        return super().__call__(function)

    def __enter__(self) -> Counts:
        counts = (block := self._loaded.block()).__enter__()
        self._open.append((threading.get_ident(), block))
        return counts

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._lock:  # a generator may end its block on another thread than it began it
            own = [each for each in self._open if each[0] == threading.get_ident()]
            self._open.remove(last := (own or self._open)[-1])
        last[1].__exit__(kind, error, traceback)
