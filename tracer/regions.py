"""`tracer.region`. It runs inside the traced program, so it uses the standard library alone."""

import threading
from contextlib import ContextDecorator
from functools import cache
from typing import Any


class _Unsent(threading.local):
    def __init__(self) -> None:
        self.names: list[bytes] = []
        """Of the regions that this thread opened while there was no interposer."""


_unsent = _Unsent()
_loaded_later: Any = None


class region(ContextDecorator):
    """Adds `name` to the label of this thread's GEMMs, as a context manager or a decorator.

    It does nothing in a program that is neither traced nor replayed.
    """

    def __init__(self, name: str) -> None:
        self._name = str(name).encode(errors="replace")

    def __enter__(self) -> None:
        if interposer := _loaded_later or _preloaded():
            _send_unsent(interposer)
            interposer.gemmtrace_push(self._name)
        else:
            _unsent.names.append(self._name)

    def __exit__(self, *_: object) -> None:
        if _unsent.names:
            _unsent.names.pop()
        elif interposer := _loaded_later or _preloaded():
            interposer.gemmtrace_pop()


def send_to(interposer: Any) -> None:
    """Sends regions to an interposer that has just been loaded, and this thread's open ones too."""
    global _loaded_later
    _loaded_later = interposer
    _send_unsent(interposer)


def _send_unsent(interposer: Any) -> None:
    while _unsent.names:
        interposer.gemmtrace_push(_unsent.names.pop(0))


@cache
def _preloaded() -> Any:
    import ctypes

    process = ctypes.PyDLL(None)  # which keeps the GIL, so threads switch as they would untraced
    return process if hasattr(process, "gemmtrace_push") else None
