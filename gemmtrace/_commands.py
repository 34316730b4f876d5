"""Where the `tracer` and `replay` commands start.

It imports nothing else of ours until it can end an interrupted command without a traceback.
"""

import importlib
import os
import signal
import sys
from types import FrameType, TracebackType

from gemmtrace import _own


def tracer() -> None:
    _run("tracer.cli")


def replay() -> None:
    _run("replay.cli")


def _run(module: str) -> None:
    interrupted = False

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    def repeat_dropped_interrupt(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finalizer, and h5py runs many."""
        if dropped.exc_type is not KeyboardInterrupt:
            sys.__unraisablehook__(dropped)
            return
        import threading  # slow

        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()

    def print_unless_interrupt(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        """Cython, in which h5py is written, prints such an exception before it drops it."""
        if kind is not KeyboardInterrupt:
            sys.__excepthook__(kind, error, traceback)

    sys.unraisablehook, sys.excepthook = repeat_dropped_interrupt, print_unless_interrupt
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # else it is ignored
        signal.signal(signal.SIGINT, interrupt)
    try:
        importlib.import_module(_own.full_name(module)).main()
    except (KeyboardInterrupt, Exception) as error:
        # A library that is being imported may turn the interrupt into an error of its own.
        if not (interrupted or isinstance(error, KeyboardInterrupt)):
            raise
        print("gemmtrace: interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    finally:
        if signal.getsignal(signal.SIGINT) is interrupt:  # no traceback from Python's own ending
            signal.signal(signal.SIGINT, signal.SIG_DFL)
