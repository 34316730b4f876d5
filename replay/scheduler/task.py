"""Runs one task so that it shares neither a GPU nor the program's files with another."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from replay.devices import bindings, devices
from replay.scheduler.turns import turn
from tracer.abi import Backend
from tracer.errors import GemmtraceError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BUS_ID_BYTES = 32


@dataclass(frozen=True)
class Needs:
    """What a task must have to itself."""

    gpus: tuple[Backend, ...] = ()
    """The back ends that it computes on. It gets every GPU of theirs that its worker sees."""
    folder: str | None = None
    """The working folder of the program that it runs, if it runs one."""


def run_alone(function: Callable[[_Item], _Result], item: _Item, needs: Needs) -> _Result:
    with gpu_turns(needs), files_turn(needs):
        return function(item)


@contextmanager
def gpu_turns(needs: Needs) -> Iterator[None]:
    """Taken in one order, and before the files' turn, so that no two tasks wait for each other."""
    names = {name for backend in needs.gpus if backend != Backend.CPU for name in _gpus(backend)}
    with ExitStack() as stack:
        for name in sorted(names):
            stack.enter_context(turn(f"GPU {name} of {socket.gethostname()}"))
        yield


@contextmanager
def files_turn(needs: Needs, shared: bool = False) -> Iterator[None]:
    """Those who share it may read the program's files, and none of them may change any."""
    with ExitStack() as stack:
        if needs.folder is not None:
            stack.enter_context(turn(f"the files of {os.path.realpath(needs.folder)}", shared))
        yield


def _gpus(backend: Backend) -> list[str]:
    """By bus address, since each worker may number them differently. All as one, if unknown."""
    try:
        vendor, count = bindings(backend), len(devices(backend))
        if backend == Backend.CUDA:
            handles = [vendor("cuDeviceGet", index) for index in range(count)]
            found = [vendor("cuDeviceGetPCIBusId", _BUS_ID_BYTES, each) for each in handles]
            return [each.partition(b"\0")[0].decode() for each in found]
        found = [vendor("hipGetDeviceProperties", index) for index in range(count)]
        return [f"{x.pciDomainID:04x}:{x.pciBusID:02x}:{x.pciDeviceID:02x}" for x in found]
    except GemmtraceError:
        return [backend.name]
