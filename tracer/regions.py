"""`tracer.region`. It runs inside the traced program, so it uses the standard library alone."""

from collections.abc import Callable
from contextlib import ContextDecorator
from functools import cache


class region(ContextDecorator):
    """Adds `name` to the label of this thread's GEMMs, as a context manager or a decorator.

    It does nothing in a program that is neither traced nor replayed.
    """

    def __init__(self, name: str) -> None:
        self._name = str(name).encode(errors="replace")

    def __enter__(self) -> None:
        if interposer := _interposer():
            interposer[0](self._name)

    def __exit__(self, *_: object) -> None:
        if interposer := _interposer():
            interposer[1]()


@cache
def _interposer() -> tuple[Callable[[bytes], object], Callable[[], object]] | None:
    """Its push and pop, if it is loaded."""
    import ctypes

    process = ctypes.PyDLL(None)  # which keeps the GIL, so threads switch as they would untraced
    try:
        return process.gemmtrace_push, process.gemmtrace_pop
    except AttributeError:
        return None
