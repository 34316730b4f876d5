"""The native executor, called on NumPy arrays: the same code that runs inside a program."""

import ctypes
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from passes.plan import Plan, Rule
from passes.recipe import Recipe
from replay.abi import Reason
from replay.devices import bindings, devices, open_blas
from replay.images import image_for
from replay.planfile import executor_library, write_plan
from tracer import schema
from tracer.abi import Backend, DType, Op
from tracer.entry_points import ENTRY_POINTS, Api
from tracer.errors import GemmtraceError
from tracer.schema import Array
from tracer.selector import EVERY_CALL


@dataclass(frozen=True)
class Product:
    output: Array
    reason: Reason
    """REWRITTEN, or why the native GEMM made the output."""
    guarded: int
    """How many of its entries the guard sent to the safe path."""
    duration_ns: int


class _Library(ctypes.Structure):
    """`gt_library` in native/offline.c."""

    _fields_ = (
        ("backend", ctypes.c_int),
        ("fortran", ctypes.c_int),
        ("symbol", ctypes.c_char_p),
        ("sgemm", ctypes.c_void_p),
        ("handle", ctypes.c_void_p),
    )


class _Host:
    """NumPy's own BLAS, on the arrays where they lie."""

    def __init__(self) -> None:
        numpy = ctypes.CDLL(np._core._multiarray_umath.__file__)  # type: ignore[attr-defined]
        for entry in ENTRY_POINTS:
            is_sgemm = entry.api is Api.CBLAS and entry.is_plain and entry.dtype == DType.FP32
            if is_sgemm and hasattr(numpy, entry.symbol):
                sgemm = ctypes.cast(numpy[entry.symbol], ctypes.c_void_p)
                self.library = _Library(Backend.CPU, False, entry.symbol.encode(), sgemm)
                self.description = "the CPU"
                return
        raise GemmtraceError("offline replay on the CPU needs a NumPy that is built with a BLAS")

    @contextmanager
    def placed(self, array: Array, read_back: bool) -> Iterator[int]:
        yield array.ctypes.data

    def timed(self, work: Callable[[], Reason]) -> tuple[Reason, int]:
        started = time.perf_counter_ns()
        return work(), time.perf_counter_ns() - started

    def close(self) -> None:
        pass


class _Gpu:
    """A vendor's BLAS on its first device, on copies of the arrays."""

    def __init__(self, backend: Backend) -> None:
        self.description = devices(backend)[0].name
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
    def placed(self, array: Array, read_back: bool) -> Iterator[int]:
        address = int(self._vendor("allocate", max(1, array.nbytes)))
        try:
            self._vendor("upload", address, array.ctypes.data, array.nbytes)
            yield address
            if read_back:
                self._vendor("download", array.ctypes.data, address, array.nbytes)
        finally:
            self._vendor("release", address)

    def timed(self, work: Callable[[], Reason]) -> tuple[Reason, int]:
        start, stop = self._events
        self._vendor("event_record", start, 0)
        reason = work()
        self._vendor("event_record", stop, 0)
        self._vendor("event_wait", stop)
        return reason, round(1e6 * self._vendor("event_elapsed", start, stop))

    def close(self) -> None:
        self._destroy(self._handle)


class Executor:
    """Multiplies fp32 arrays natively or by any of `recipes`, on one back end."""

    def __init__(
        self, recipes: Iterable[Recipe], backend: Backend = Backend.CPU, fused: bool = True
    ) -> None:
        self._rules = {recipe: index for index, recipe in enumerate(dict.fromkeys(recipes))}
        self._on_gpu = backend != Backend.CPU
        images = [image_for(devices(backend)[0], fused)] if self._on_gpu else []
        self._place = _Gpu(backend) if self._on_gpu else _Host()
        self.description = self._place.description
        self._native = ctypes.CDLL(str(executor_library()))
        self._native.gemmtrace_open.restype = ctypes.c_void_p
        self._native.gemmtrace_guarded.restype = ctypes.c_int64
        with tempfile.TemporaryDirectory(prefix="gemmtrace-") as folder:
            path = Path(folder, "plan")
            write_plan(path, Plan(tuple(Rule(EVERY_CALL, each) for each in self._rules)), images)
            self._plan = ctypes.c_void_p(self._native.gemmtrace_open(bytes(path)))
        if not self._plan:
            raise GemmtraceError("the executor could not load the plan")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._place.close()

    def multiply(
        self,
        recipe: Recipe | None,
        a: Array,
        b: Array,
        c: Array,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> Product:
        """alpha·a·b + beta·c, laid out as `c` is. It is native where the recipe cannot be had.

        Arrays are (members, rows, cols), and `a` or `b` may have one member for the whole batch.
        """
        record = np.zeros((), schema.CALL)
        record["batch"], record["m"], record["n"] = c.shape
        record["k"], record["alpha"], record["beta"] = a.shape[2], alpha, beta
        record["row_major"] = row_major = _by_rows(c)
        output = np.array(c if row_major else c.mT, np.float32, order="C")
        with ExitStack() as stack:
            for name, array in (("a", a), ("b", b), ("d", output)):
                stored = np.ascontiguousarray(array if _by_rows(array) else array.mT, np.float32)
                record[f"{name}_address"] = stack.enter_context(
                    self._place.placed(stored, name == "d")
                )
                record[f"{name}_ld"] = max(1, stored.shape[2])
                record[f"{name}_stride"] = stored[0].size if len(stored) > 1 else 0
                if name != "d":
                    record[f"trans_{name}"] = Op.N if _by_rows(array) == row_major else Op.T
            reason, guarded, duration_ns = self._run(recipe, record)
            if reason not in (Reason.REWRITTEN, Reason.KEPT):
                native, guarded, duration_ns = self._run(None, record)
                if native != Reason.KEPT or reason == Reason.SPOILED:
                    raise GemmtraceError(f"cannot multiply on {self.description}: {reason.text}")
        return Product(output if row_major else output.mT, reason, guarded, duration_ns)

    def _run(self, recipe: Recipe | None, record: Array) -> tuple[Reason, int, int]:
        library, guarded = ctypes.byref(self._place.library), ctypes.c_int64()
        rule = self._rules[recipe] if recipe else -1
        arguments: tuple[Any, ...] = (
            self._plan,
            rule,
            library,
            record.ctypes,
            ctypes.byref(guarded),
        )
        reason, duration_ns = self._place.timed(
            lambda: Reason(self._native.gemmtrace_multiply(*arguments))
        )
        if self._on_gpu and reason == Reason.REWRITTEN:
            guarded.value = self._native.gemmtrace_guarded(self._plan, library)
        return reason, guarded.value, duration_ns


def _by_rows(array: Array) -> bool:
    return bool(array.flags.c_contiguous or not array.mT.flags.c_contiguous)
