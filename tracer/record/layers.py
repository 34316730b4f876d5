"""Has the interposer record, or apply a plan, in this very process (native/intercept/layers.h).

A *layer* has the settings that a child process would get as variables. It holds for every thread,
as libraries make their calls from threads of their own, and the newest one is in force.
"""

import ctypes
import filecmp
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from tracer import regions
from tracer.errors import GemmtraceError
from tracer.record import launch
from tracer.support.toolkits import mapped_files

MAX_LAYERS = 16
"""With the one that comes from the environment."""

Hook = int
"""The address of an executor's `gt_hook`."""


@dataclass
class _Layer:
    hook: Hook | None
    settings: "ctypes.Array[ctypes.c_char_p]"
    records: bool
    measures: bool
    threads: list[int] = field(default_factory=list)
    """One entry for each block that is open on it."""


_layers: list[_Layer] = []
_lock = threading.RLock()


def open_hook(settings: Mapping[str, str]) -> Hook | None:
    """Loads for good the plan that the settings name, if any. Its files may then be removed."""
    if "GEMMTRACE_EXECUTOR" not in settings:
        return None
    with _lock:
        if hook := _interposer().gemmtrace_open_hook(_array(settings)):
            return int(hook)
    raise GemmtraceError("the executor could not load the plan")


@contextmanager
def applying(hook: Hook, settle: bool) -> Iterator[None]:
    """Offers every call to the hook. With `settle`, the end waits for a GPU's counts."""
    with _added(_Layer(hook, _array({}), records=False, measures=False), settle):
        yield


@contextmanager
def recording(settings: Mapping[str, str], measures: bool) -> Iterator[None]:
    """Records every call, under the plan of the settings or else natively.

    If it `measures`, no layer may be put on top, which would take calls away from it.
    """
    with _added(_Layer(open_hook(settings), _array(settings), True, measures), settle=True):
        yield


def is_applying() -> bool:
    return any(layer.hook and not layer.records for layer in _layers)


@contextmanager
def _added(new: _Layer, settle: bool) -> Iterator[None]:
    me, layer = threading.get_ident(), None
    try:
        with _lock:
            native = _interposer()
            shares = bool(_layers) and not new.records and _layers[-1].hook == new.hook
            if not shares:
                _check_room(new, me)
            layer = _layers[-1] if shares else new
            layer.threads.append(me)
            if not shares:
                _layers.append(new)
                native.gemmtrace_add_layer(ctypes.c_void_p(new.hook), new.settings)
        yield
    finally:
        with _lock:
            if layer and layer.threads:
                layer.threads.remove(me if me in layer.threads else layer.threads[0])
                _remove_closed(settle)


def _check_room(new: _Layer, me: int) -> None:
    for layer in _layers:
        if layer.measures:
            raise GemmtraceError(
                "a callable is being measured, and until that ends neither it nor another thread "
                "can apply a plan or record"
            )
        if (layer.hook or new.records) and set(layer.threads) - {me}:
            doing = "applying a plan" if layer.hook else "recording"
            raise GemmtraceError(
                f"another thread is {doing}, and that holds for the whole process. Threads can "
                "share one plan, and must otherwise take turns"
            )
    if len(_layers) + 1 == MAX_LAYERS:
        raise GemmtraceError(f"plans and recordings can nest at most {MAX_LAYERS - 1} deep")


def _remove_closed(settle: bool) -> None:
    """Generators and coroutines may close their blocks in any order."""
    kept = max((depth for depth, layer in enumerate(_layers, 1) if layer.threads), default=0)
    try:
        _interposer().gemmtrace_remove_layers(kept, settle)
    finally:
        del _layers[kept:]


def _interposer() -> ctypes.CDLL:
    library, is_preloaded = _load()
    if not is_preloaded:
        library.gemmtrace_attach()
    return library


@cache
def _load() -> tuple[ctypes.CDLL, bool]:
    """Also says whether it was preloaded."""
    path = launch.interposer()
    if is_preloaded := hasattr(library := ctypes.CDLL(None), "gemmtrace_interposer"):
        # A job script preloads a copy. Ours beside it would take every call a second time.
        for copy in (each for each in mapped_files() if each.name == path.name):
            if not (copy.exists() and filecmp.cmp(copy, path, shallow=False)):
                raise GemmtraceError(
                    f"this process was started with {copy}, which is of another gemmtrace than "
                    f"{path}. Start it with this one's commands, or without LD_PRELOAD"
                )
    else:
        library = ctypes.CDLL(str(path))
        regions.send_to(ctypes.PyDLL(str(path)))
    library.gemmtrace_open_hook.restype = ctypes.c_void_p
    return library, is_preloaded


def _array(settings: Mapping[str, str]) -> "ctypes.Array[ctypes.c_char_p]":
    entries = [os.fsencode(f"{name}={value}") for name, value in settings.items()]
    return (ctypes.c_char_p * (len(entries) + 1))(*entries)


def _after_fork() -> None:
    """The child has one thread, and keeps the layers that the others had added."""
    global _lock
    _lock = threading.RLock()
    for layer in _layers:
        layer.threads[:] = [threading.get_ident()] * len(layer.threads)


os.register_at_fork(after_in_child=_after_fork)
