"""The native executor, called on NumPy arrays: the same code that runs inside a program."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from passes.plan import DOUBLE, SINGLE
from passes.recipe import Recipe
from replay.executor.abi import Reason
from replay.executor.compile import image_for, image_notes
from replay.executor.emulation import IEEE, check_backend, emulated_images
from replay.executor.form import GEMM, Form
from replay.executor.image import Image
from replay.executor.library import LoadedPlan
from replay.executor.memory import DeviceMemory, HostMemory
from replay.gpus.devices import devices
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, DType, Operation
from tracer.trace import schema
from tracer.trace.schema import Array, element_type

_DTYPES = {element_type(dtype): dtype for dtype in SINGLE + DOUBLE}


@dataclass(frozen=True)
class Product:
    output: Array
    reason: Reason
    """REWRITTEN, or why the native GEMM made the output."""
    guarded: int
    """How many of its entries the guard sent to the safe path."""
    duration_ns: int


class Executor:
    """Multiplies arrays natively or by any of `recipes`, on one back end.

    `arithmetic` names a GPU for the CPU to emulate. `image` replaces a GPU's usual kernels.
    """

    def __init__(
        self,
        recipes: Iterable[Recipe],
        backend: Backend = Backend.CPU,
        kernel: str = "auto",
        arithmetic: str = IEEE,
        *,
        image: Image | None = None,
    ) -> None:
        check_backend(arithmetic, backend)
        self._on_gpu = backend != Backend.CPU
        images = emulated_images(arithmetic, kernel)
        if self._on_gpu:
            images = [image or image_for(devices(backend)[0], kernel)]
        self._memory = DeviceMemory(backend) if self._on_gpu else HostMemory(arithmetic)
        self.description = self._memory.description
        self.notes = image_notes(images)
        self.plan = LoadedPlan(recipes, images)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._memory.close()

    def multiply(
        self,
        recipe: Recipe | None,
        a: Array,
        b: Array,
        c: Array,
        alpha: complex = 1.0,
        beta: complex = 0.0,
        repeats: int = 1,
        form: Form = GEMM,
    ) -> Product:
        """alpha·a·b + beta·c or another `form`, of arrays as `resident` takes them.

        It is native where the recipe cannot be had. The duration is the shortest of `repeats`.
        """
        with self.resident(a, b, c, alpha, beta, form) as problem:
            return problem.product(recipe, repeats)

    @contextmanager
    def resident(
        self,
        a: Array,
        b: Array,
        c: Array,
        alpha: complex = 1.0,
        beta: complex = 0.0,
        form: Form = GEMM,
        pattern: Array | None = None,
    ) -> Iterator["Resident"]:
        """One call, whose operands stay on the back end for as many products as are wanted.

        Arrays are (members, rows, cols), and `a` or `b` may have one member for the whole batch.
        The call has the layout of `c`, and its type: fp32, complex64, fp64 or complex128.

        On a GPU, a `pattern` stands for the entries of all three, which are then not read. That
        is far quicker, where only the time matters.
        """
        record = np.zeros((), schema.CALL)
        record["d_type"], record["alpha"], record["beta"] = _DTYPES[c.dtype], alpha, beta
        arrays = form.lay_out(record, a, b, c)
        initial = arrays["d"]
        if not self._on_gpu:  # the CPU writes the array itself
            arrays["d"] = initial.copy()
        with ExitStack() as stack:
            for name, stored in arrays.items():
                if pattern is not None and isinstance(self._memory, DeviceMemory):
                    place = self._memory.filled(stored.nbytes, pattern)
                else:
                    place = self._memory.placed(stored)
                record[f"{name}_address"] = stack.enter_context(place)
                record[f"{name}_ld"] = max(1, stored.shape[2])
                record[f"{name}_stride"] = stored[0].size if len(stored) > 1 else 0
            yield Resident(self, record, initial)

    @contextmanager
    def vendor_tf32(self) -> Iterator[None]:
        """While it lasts, a GPU's native product is the vendor's own TF32 on the fp32 operands."""
        self._memory.library.tf32 = True
        try:
            yield
        finally:
            self._memory.library.tf32 = False

    def _run(self, recipe: Recipe | None, record: Array, calls: int) -> tuple[Reason, int, int]:
        """Runs the call back to back. Returns the reason, the guard's count and the nanoseconds."""
        blas = self._memory.library
        blas.typed = self._memory.gemms.get(DType(int(record["d_type"])))
        work = partial(self.plan.multiply, recipe, blas, record, calls)
        (reason, guarded), duration_ns = self._memory.timed(work)
        if self._on_gpu and reason == Reason.REWRITTEN:
            guarded = self.plan.guarded_on_gpu(blas)
        return reason, guarded, duration_ns


class Resident:
    """A call whose operands are on an executor's back end."""

    def __init__(self, executor: Executor, record: Array, initial: Array) -> None:
        self._executor, self._record, self._initial = executor, record, initial
        self._written = False

    def product(self, recipe: Recipe | None, repeats: int = 1) -> Product:
        """The result, from C as it was given. The duration is the shortest of `repeats`."""
        reason, guarded, duration_ns = self._multiply(recipe, repeats)
        output = np.empty_like(self._initial)
        self._executor._memory.download(output, int(self._record["d_address"]))
        return Product(
            output if self._record["row_major"] else output.mT, reason, guarded, duration_ns
        )

    def takes(self, recipe: Recipe) -> bool:
        """Whether the recipe rewrites the call. It is run once, and its result is not fetched."""
        return self._multiply(recipe, 1)[0] == Reason.REWRITTEN

    def time(self, recipe: Recipe | None, calls: int) -> int:
        """The nanoseconds that so many calls take back to back, each on the last one's output.

        trmm and trsm would soon leave the range of numbers that way, so each starts afresh.
        """
        if Operation(int(self._record["operation"])).is_triangular:
            return sum(self._run_afresh(recipe)[2] for _ in range(calls))
        self._written = True
        return self._executor._run(recipe, self._record, calls)[2]

    def _multiply(self, recipe: Recipe | None, repeats: int) -> tuple[Reason, int, int]:
        runs = [self._run_afresh(recipe) for _ in range(repeats)]
        reason, guarded, duration_ns = min(runs, key=lambda run: run[2])
        if reason not in (Reason.REWRITTEN, Reason.KEPT):
            native, guarded, duration_ns = self._run_afresh(None)
            if native != Reason.KEPT or reason == Reason.SPOILED:
                where = self._executor.description
                raise GemmtraceError(f"cannot multiply on {where}: {reason.text}")
        return reason, guarded, duration_ns

    def _run_afresh(self, recipe: Recipe | None) -> tuple[Reason, int, int]:
        if self._written and (self._record["beta"] or self._record["operation"] != Operation.GEMM):
            self._executor._memory.upload(int(self._record["d_address"]), self._initial)
        self._written = True
        return self._executor._run(recipe, self._record, 1)
