"""Where an offline product's arrays lie, which BLAS multiplies them, and how that is timed."""

import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from replay.executor.emulation import cpu_name
from replay.gpus.devices import bindings, blas_library, devices, open_blas
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, DType
from tracer.specs.entry_points import ENTRY_POINTS, Api
from tracer.trace.schema import Array

T = TypeVar("T")


class _Library(ctypes.Structure):
    """`gt_library` in native/executor/offline.c."""

    _fields_ = (
        ("backend", ctypes.c_int),
        ("fortran", ctypes.c_int),
        ("symbol", ctypes.c_char_p),
        ("sgemm", ctypes.c_void_p),
        ("handle", ctypes.c_void_p),
        ("typed", ctypes.c_void_p),
        ("tf32", ctypes.c_int),
    )


class HostMemory:
    """NumPy's own BLAS, on the arrays where they lie."""

    def __init__(self, arithmetic: str) -> None:
        self.description = cpu_name(arithmetic)
        numpy = blas_library(Backend.CPU)
        symbols: dict[DType | None, str] = {}
        for entry in ENTRY_POINTS:
            if entry.api is Api.CBLAS and entry.is_plain and hasattr(numpy, entry.symbol):
                symbols.setdefault(entry.dtype, entry.symbol)
        if DType.FP32 not in symbols:
            raise GemmtraceError(
                "offline replay on the CPU needs a NumPy that is built with a BLAS"
            )
        self.gemms = {
            key: ctypes.cast(numpy[name], ctypes.c_void_p) for key, name in symbols.items()
        }
        self.library = _Library(
            Backend.CPU, False, symbols[DType.FP32].encode(), self.gemms[DType.FP32]
        )

    @contextmanager
    def placed(self, array: Array) -> Iterator[int]:
        yield array.ctypes.data

    def upload(self, address: int, array: Array) -> None:
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, array: Array, address: int) -> None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def timed(self, work: Callable[[], T]) -> tuple[T, int]:
        started = time.perf_counter_ns()
        return work(), time.perf_counter_ns() - started

    def close(self) -> None:
        pass


class DeviceMemory:
    """A vendor's BLAS on its first device, on copies of the arrays."""

    def __init__(self, backend: Backend) -> None:
        self.description = devices(backend)[0].name
        self.gemms: dict[DType | None, ctypes.c_void_p] = {}  # one function takes every type
        self._vendor = bindings(backend)
        sgemm, create, self._destroy = open_blas(backend)
        self._handle = ctypes.c_void_p()
        if status := create(ctypes.byref(self._handle)):
            raise GemmtraceError(f"{create.__name__} failed with status {status}")
        self.library = _Library(
            backend, False, b"", ctypes.cast(sgemm, ctypes.c_void_p), self._handle
        )
        self._events = [self._vendor("event_create", 0) for _ in range(2)]

    @contextmanager
    def allocated(self, size: int) -> Iterator[int]:
        address = int(self._vendor("allocate", max(1, size)))
        try:
            yield address
        finally:
            self._vendor("release", address)

    @contextmanager
    def placed(self, array: Array) -> Iterator[int]:
        with self.allocated(array.nbytes) as address:
            self.upload(address, array)
            yield address

    def upload(self, address: int, array: Array) -> None:
        self._vendor("upload", address, array.ctypes.data, array.nbytes)

    @contextmanager
    def filled(self, size: int, pattern: Array) -> Iterator[int]:
        """So many bytes of the pattern, over and over. The device makes the copies."""
        with self.allocated(size) as address:
            done = min(size, pattern.nbytes)
            self._vendor("upload", address, pattern.ctypes.data, done)
            while done < size:
                self._vendor("copy_async", address + done, address, min(done, size - done), 0)
                done *= 2
            yield address

    def download(self, array: Array, address: int) -> None:
        self._vendor("download", array.ctypes.data, address, array.nbytes)

    def timed(self, work: Callable[[], T]) -> tuple[T, int]:
        start, stop = self._events
        self._vendor("event_record", start, 0)
        result = work()
        self._vendor("event_record", stop, 0)
        self._vendor("event_wait", stop)
        return result, round(1e6 * self._vendor("event_elapsed", start, stop))

    def close(self) -> None:
        self._destroy(self._handle)
