"""The GPU's work in a trial. It runs in a child process, and ends at the first fault of a path."""

import json
import math
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from passes.names import recipe_name
from passes.plan import DOUBLE
from replay.executor.abi import Reason, Way
from replay.executor.executor import Executor, Product, Resident
from replay.executor.image import Image
from replay.executor.memory import DeviceMemory
from replay.executor.timing import warm_seconds
from replay.executor.trial.checks import ORDERS, Check, checks, tolerance
from replay.executor.trial.hold import Orders
from replay.executor.trial.times import REFINE, Case, Shape
from replay.executor.trial.ways import Ways, image_by
from replay.gpus.devices import bindings, devices
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, DType
from tracer.trace.schema import Array, element_type

# The executor finds these by itself at each call, and they say nothing against a path.
_LACKS = (Reason.NO_FORMAT, Reason.NO_DGEMM, Reason.NO_BLAS)
# Settings for debugging a program, which must not shape a verdict that outlasts them.
_DISTORTING = ("NVIDIA_TF32_OVERRIDE", "CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING")
_TIME_SHARES = {DType.FP32: 4, DType.COMPLEX64: 1, DType.FP64: 2, DType.COMPLEX128: 2}
_LONGEST_CALL = 0.6  # seconds
_LONG_CALL_NS = 10e6  # one reading of such a call will do
_CALLS_OF_A_CASE = 3  # at least
_COMPARED = 2**20  # entries of a timed product
_RANDOM = 1_000_003  # entries that are drawn, and then repeated. A prime, so no rows are alike.
# The memory is in parts: 1 for fp32 factors, 2 for fp64 ones, 1 for outputs, and two scratches.
_PARTS, _SCRATCH_PARTS = 16, 6
_FOR_CHECKS = 2**27  # bytes of scratch


def run(orders: Orders, journal: Path) -> None:
    """Writes a line to the journal before and after each step, for `hold` to read."""
    for name in _DISTORTING:
        os.environ.pop(name, None)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    worker = _Worker(orders, journal)
    worker.check_all()
    if orders.to_time:
        worker.time_all()


def check_fused(image: Image) -> None:
    """Raises unless the image's fused paths pass their checks, in this process."""
    fused = [(check, case) for check, case in Ways(image).to_check() if case.way == Way.FUSED]
    with Executor((x.recipe for x, _ in fused), image.device.backend, image=image) as executor:
        for check, case in fused:
            _check(executor, check, case)


class _MachineFault(GemmtraceError):
    """A check could not be made, for a reason that says nothing of its path."""


class _Worker:
    def __init__(self, orders: Orders, journal: Path) -> None:
        self._orders, self._journal, image = orders, journal, orders.image
        self._backend = backend = image.device.backend
        _make_current(backend, orders.device_index)
        self._memory = DeviceMemory(backend)
        self._ways = Ways(image)
        self._part = 0
        if orders.to_time:
            free = bindings(backend)("free_memory")[0]
            self._part = min(free // 2, orders.limits.bytes) // _PARTS
            os.environ["GEMMTRACE_MAX_SCRATCH"] = str(max(_SCRATCH_PARTS * self._part, _FOR_CHECKS))
        recipes = [check.recipe for check in checks(image.gpu)]
        self._fused, self._library = (
            Executor(recipes, backend, image=image_by(way, image))
            for way in (Way.FUSED, Way.LIBRARY)
        )
        self._times: dict[Case, float] = {}

    def check_all(self) -> None:
        # The vendor's own GEMM goes first, so that no path is blamed for its start-up or faults.
        first = Check("a batch", DType.FP32, REFINE, Shape(70, 33, 20, 3))
        self._check(first, Case(first.dtype, first.shape, Way.NATIVE))
        by_path: dict[str, list[tuple[Check, Case]]] = {}
        for check, case in self._ways.to_check():
            by_path.setdefault(self._ways.path(case), []).append((check, case))
        for path, its_checks in by_path.items():
            if path not in self._orders.passed:
                for check, case in its_checks:
                    self._check(check, case)
                self._write("passed", path)

    def time_all(self) -> None:
        """Each type gets a share of the time, and passes on what it does not use."""
        shares = dict(_TIME_SHARES)
        with self._operands() as addresses:
            for dtype, cases in groupby(self._orders.to_time, lambda case: case.dtype):
                share, now = shares[dtype] / sum(shares.values()), time.monotonic()
                deadline = now + share * (self._orders.deadline - now)
                del shares[dtype]
                for _, of_a_shape in groupby(cases, lambda case: case.shape):
                    self._time_shape(list(of_a_shape), addresses, deadline)

    def _check(self, check: Check, case: Case) -> None:
        with self._step(case):
            try:
                _check(self._executor(case), check, case)
            except _MachineFault:
                self._write("step", "")
                raise

    def _time_shape(self, cases: list[Case], addresses: dict[int, int], deadline: float) -> None:
        """Results are compared here too, as a race may show only when the GPU is full."""
        dtype, (m, n, k, batch) = cases[0].dtype, cases[0].shape
        size = element_type(dtype).itemsize
        a_bytes, parts = math.ceil(batch * m * k * size / 256) * 256, 1 + (dtype in DOUBLE)
        if a_bytes + batch * k * n * size > parts * self._part or batch * m * n * size > self._part:
            return
        record = cases[0].record()
        places = addresses[parts], addresses[parts] + a_bytes, addresses[0]
        for name, address, rows, cols in zip("abd", places, (m, k, m), (k, n, n), strict=True):
            record[f"{name}_address"], record[f"{name}_ld"] = address, cols
            record[f"{name}_stride"] = rows * cols if batch > 1 else 0
        compared = np.empty((1, 1, min(batch * m * n, _COMPARED)), element_type(dtype))
        native = None
        for number, case in enumerate(cases):
            if case.way != Way.NATIVE and native is None:
                return
            expected = self._expected(case)
            if (
                expected > _LONGEST_CALL
                or time.monotonic() + _CALLS_OF_A_CASE * expected > deadline
            ):
                continue
            record["alpha"] = alpha = 1 + number  # so that the last product's output is not right
            executor = self._executor(case)
            problem = Resident(executor, record, compared)
            switch = executor.vendor_tf32() if case.way == Way.VENDOR_TF32 else nullcontext()
            with self._step(case), switch:
                if not (product := _first_product(problem, case)):
                    continue
                if case.way == Way.NATIVE:
                    native = product.output
                elif case.recipe and native is not None:
                    # An entry of |A|·|B| is under 2k.
                    allowed = alpha * 2 * k * tolerance(dtype, case.recipe, sliced_exactly=False)
                    what = f"{_title(case)} at {m}×{n}×{k} differ from the vendor's"
                    _compare(product.output, alpha * native, allowed, what)
                quick = product.duration_ns > _LONG_CALL_NS
                (seconds,) = warm_seconds(partial(problem.time, case.recipe), quick=quick)
            self._times[case] = seconds
            self._write("timed", self._orders.to_time.index(case), seconds)

    def _expected(self, case: Case) -> float:
        """Its seconds, by the product of most like work that has gone the same way."""
        alike = [x for x in self._times if x._replace(shape=case.shape) == case]
        if not alike:
            return 0
        near = min(alike, key=lambda x: abs(math.log(x.shape.work / case.shape.work)))
        return self._times[near] * case.shape.work / near.shape.work

    @contextmanager
    def _operands(self) -> Iterator[dict[int, int]]:
        """Addresses: by 0 that of outputs, by 1 of random fp32 numbers, and by 2 of fp64 ones."""
        values = np.random.default_rng(0).standard_normal(_RANDOM)
        with ExitStack() as stack:
            addresses = {0: stack.enter_context(self._memory.allocated(self._part))}
            for parts, block in ((1, values.astype(np.float32)), (2, values)):
                addresses[parts] = stack.enter_context(
                    self._memory.filled(parts * self._part, block)
                )
            yield addresses

    def _executor(self, case: Case) -> Executor:
        return self._fused if case.way == Way.FUSED else self._library

    @contextmanager
    def _step(self, case: Case) -> Iterator[None]:
        """If the process ends meanwhile, the case's path is to blame. The alarm ends a hang."""
        path = self._ways.path(case)
        self._write("step", path)
        signal.setitimer(signal.ITIMER_REAL, self._orders.limits.step_seconds if path else 0)
        yield
        signal.setitimer(signal.ITIMER_REAL, 0)
        self._write("step", "")

    def _write(self, *event: object) -> None:
        with self._journal.open("a") as journal:
            journal.write(json.dumps(event) + "\n")


def _make_current(backend: Backend, index: int) -> None:
    if backend == Backend.ROCM:
        devices(backend)
        bindings(backend)("hipSetDevice", index)
    elif index:  # we always open CUDA's first device
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[index] if visible else str(index)


def _check(executor: Executor, check: Check, case: Case) -> None:
    arguments = check.arguments()
    product = executor.multiply(case.recipe, *arguments, form=check.form)
    what = f"{_title(case)} with {check.name}"
    has_no_kernels = product.reason == Reason.NO_KERNELS and case.way != Way.FUSED
    if has_no_kernels or product.reason in (Reason.NO_MEMORY, Reason.NO_DEVICE):
        raise _MachineFault(product.reason.text)
    if _has_run(product, what):
        exact, size = check.expected(*arguments)
        allowed = size * tolerance(case.dtype, case.recipe, sliced_exactly=True)
        _compare(product.output, exact, allowed, f"{what} differ from fp64's")
        # A guard that took every result would hide a wrong product.
        is_benign = case.recipe in ORDERS and check.name != "small entries"
        if is_benign and product.guarded > exact.size // 100:
            raise GemmtraceError(f"its guard held back {product.guarded:,} results for {what}")


def _first_product(problem: Resident, case: Case) -> Product | None:
    """None if it cannot be had at this size or in this library, which is no fault of a path."""
    try:
        product = problem.product(case.recipe)
    except GemmtraceError:
        if case.recipe:
            raise
        return None
    too_large = product.reason in (Reason.NO_MEMORY, Reason.TOO_LARGE)
    return product if not too_large and _has_run(product, _title(case)) else None


def _has_run(product: Product, what: str) -> bool:
    if product.reason not in (Reason.REWRITTEN, Reason.KEPT, *_LACKS):
        raise GemmtraceError(f"it could not run {what}: {product.reason.text}")
    return product.reason not in _LACKS


def _title(case: Case) -> str:
    return f"{recipe_name(case.recipe)} in {case.dtype.name.lower()}"


def _compare(found: Array, expected: Array, allowed: Array | float, what: str) -> None:
    with np.errstate(invalid="ignore", over="ignore"):
        wrong = np.count_nonzero(~(np.abs(found - expected) <= allowed))
    if wrong:
        raise GemmtraceError(f"{wrong:,} of its {found.size:,} results for {what}")
