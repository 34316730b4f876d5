"""Runs tasks so that none shares a GPU with another."""

import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from replay.gpus.devices import bindings, devices
from replay.scheduler.locks import lock
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BUS_ID_BYTES = 32


@dataclass(frozen=True)
class Needs:
    """What a task must have to itself."""

    gpus: tuple[Backend, ...] = ()
    """The back ends that it computes on. It gets every GPU of theirs that its worker sees."""
    folder: str | None = None
    """The working folder of the program that it runs, if it runs one. Each re-run locks it."""


@dataclass(frozen=True)
class Scheduler:
    """Runs tasks in this process, one after another. A `Cluster` runs them side by side."""

    folder: Path
    """For files that tasks read. Every worker sees it, and it goes with the scheduler."""

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return 1

    def map(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item], needs: Needs
    ) -> Iterator[tuple[int, _Result]]:
        """Each item's index and its result, in the order in which they finish.

        The function, the items and the results must pickle. A task may be run again if its worker
        dies. What it says is said here, and what it raises is raised here.
        """
        for index, item in enumerate(items):
            yield index, run_alone(partial(function, item), needs)


def run_alone(task: Callable[[], _Result], needs: Needs) -> _Result:
    """Runs it here, under its locks. They are always taken in one order, which avoids deadlock."""
    with ExitStack() as stack:
        for name in _gpu_lock_names(needs):
            stack.enter_context(lock(name, across_hosts=False))
        return task()


def _gpu_lock_names(needs: Needs) -> list[str]:
    names = {name for backend in needs.gpus if backend != Backend.CPU for name in _gpus(backend)}
    return [f"GPU {name} of {socket.gethostname()}" for name in sorted(names)]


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
