"""The checks that set the fused kernel, the library path and the native GEMM side by side."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np

from passes.refine import Refine
from replay.executor.abi import Reason, Way
from replay.executor.compile import (
    compiled_image,
    image_for,
    image_notes,
    image_to_try,
    sources_digest,
)
from replay.executor.executor import Executor
from replay.executor.image import Image
from replay.executor.library import LoadedPlan
from replay.executor.timing import warm_seconds
from replay.executor.trial import verdict as trial
from replay.executor.trial.mode import Mode, mode_of, needs_trial
from replay.executor.trial.times import RESIDUES, Shape, Times
from replay.executor.trial.worker import check_fused
from replay.gpus.devices import Device, devices
from replay.selftest import calls
from replay.selftest.finding import Finding, Status, verdict
from replay.selftest.numerics import REFINE, error, guard_faults, multiply, normal
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend, DType
from tracer.support import terminal

_SIZES = (128, 256, 512, 1024, 2048, 4096, 8192)
_LONG_NS = 25e6  # after a product that takes this long, the next size is not tried
_COLUMNS = {
    (DType.FP32, REFINE): "refine",
    (DType.FP32, Refine(0, 0, 0).recipe): "(0,0,0)",
    (DType.COMPLEX64, REFINE): "c64 refine",
    (DType.FP64, REFINE): "fp64 refine",
    (DType.FP64, RESIDUES): "residues",
    (DType.COMPLEX128, REFINE): "c128 refine",
    (DType.COMPLEX128, RESIDUES): "c128 residues",
}


def fused(backend: Backend) -> Finding:
    """It is tried on every shape, whatever the GPU's trial decided."""
    device = devices(backend)[0]
    if not (image := _fused_image(device)):
        return Finding(f"there is no fused kernel for {device.architecture}", Status.SKIPPED)
    check_fused(image)
    a, b = normal(150, 140, 600)
    with (
        Executor([REFINE], backend, image=image) as ours,
        Executor([REFINE], backend, kernel="library") as library,
    ):
        mine, theirs = (error(multiply(each, REFINE, a, b), a, b) for each in (ours, library))
        faults = guard_faults(ours)
    errors = f"errs by {mine:.1e}, and the library path by {theirs:.1e}"
    if not mine <= max(2 * theirs, 2**-21):
        faults.append(f"it {errors}")
    faults = faults or calls.faults_with(image)
    way_out = ["`--kernel library` leaves it out."] if faults else []
    return verdict(f"it is right in every kind of call; it {errors}", faults, way_out)


def choice(backend: Backend, again: bool = False) -> Finding:
    """What the GPU's trial found."""
    device = devices(backend)[0]
    if not needs_trial(device.gpu):
        return Finding("a GPU of this kind has been measured, and needs no trial", Status.SKIPPED)
    mode, cause = mode_of(backend)
    if mode == Mode.OFF:
        summary, *details = image_notes([image_for(device, "auto")])
        return Finding(summary, details=details)
    image = image_to_try(device)
    found = trial.findings_of(image, sources_digest(), mode, again)
    status = Status.FAILED if found.failed or image.note else Status.OK
    image = trial.tried(image, found, cause)
    summary, *details = image_notes([image])
    details.append(
        f"In {found.seconds:.0f} s it found these paths right: {', '.join(found.passed)}"
    )
    return Finding(summary, status, [*details, *_gains(image, found.times)])


def _gains(image: Image, times: Times) -> list[str]:
    """A table of the measured speed-ups, with a row for each shape."""
    recipes = (case.recipe for case in times if case.recipe)
    plan = LoadedPlan(recipes, [image])
    cells: dict[Shape, dict[str, str]] = {case.shape: {} for case in times}
    for case, seconds in times.items():
        native = times.get(case._replace(way=Way.NATIVE, recipe=None))
        if case.recipe and seconds and native:
            way = plan.path(case.recipe, case.record())[1]
            pays = plan.profit(case.recipe, case.record()) == Reason.REWRITTEN
            if way == case.way and (head := _COLUMNS.get((case.dtype, case.recipe))):
                marks = ("f" if way == Way.FUSED else " ") + ("*" if pays else " ")
                cells[case.shape][head] = f"{native / seconds:.2f}{marks}"
    if not any(cells.values()):
        return []
    heads = [f">{head}" for head in ("m", "n", "k", "batch", *_COLUMNS.values())]
    rows = [
        (*map(str, shape), *(found.get(head, "-  ") for head in _COLUMNS.values()))
        for shape, found in sorted(cells.items())
    ]
    key = "Measured speed-ups; f is the fused kernel, * what `profitable` rewrites, - not timed:"
    return [key, *terminal.table(heads, rows)]


def speed(backend: Backend) -> Finding:
    """Square products, of operands that are on the device already."""
    image = None if backend == Backend.CPU else _fused_image(devices(backend)[0])
    if image and not image_for(image.device, kernel="auto").fused_path:
        image = None  # it may be wrong, or crash
    rows = []
    with ExitStack() as stack:
        name = "CPU path" if backend == Backend.CPU else "library"
        paths = {name: stack.enter_context(Executor([REFINE], backend, kernel="library"))}
        if image:
            paths["fused"] = stack.enter_context(Executor([REFINE], backend, image=image))
        for n in _SIZES:
            native_ns, *refined_ns = _times(n, list(paths.values()))
            ratios = [f"{native_ns / each:.2f}×" for each in refined_ns]
            rate = f"{2e-3 * n**3 / native_ns:.3g}"
            rows.append((str(n), terminal.duration(round(native_ns)), rate, *ratios))
            if max(refined_ns) > _LONG_NS:
                break
    heads = (">n", ">native", ">TFLOP/s", *(f">{name}" for name in paths))
    last = " and ".join(f"{ratio} ({name})" for name, ratio in zip(paths, ratios, strict=True))
    summary = f"at n = {n}, refine runs at {last} the speed of the native sgemm"
    details = terminal.table(heads, rows)
    if backend != Backend.CPU:
        details.append("Under n = 1024 the time is mostly launch time, which differs in a program.")
    return Finding(summary, details=details)


def _times(n: int, executors: Sequence[Executor]) -> list[float]:
    """The nanoseconds of the native product, and then of each executor's refined one."""
    a, b = normal(n, n, n)
    c = np.zeros((1, n, n), np.float32)
    with ExitStack() as stack:
        problems = [stack.enter_context(each.resident(a[None], b[None], c)) for each in executors]
        refined = [each.product(REFINE) for each in problems]
        native = problems[0].product(None).output
        for product in refined:
            if product.reason != Reason.REWRITTEN:
                raise GemmtraceError(f"at n = {n}, refine ran natively: {product.reason.text}")
            if not np.linalg.norm(product.output - native) <= 1e-5 * np.linalg.norm(native):
                raise GemmtraceError(f"at n = {n}, the refined and the native results differ")
        timers = [partial(each.time, REFINE) for each in problems]
        return [1e9 * each for each in warm_seconds(partial(problems[0].time, None), *timers)]


def _fused_image(device: Device) -> Image | None:
    gpu = device.gpu
    if not gpu.fused_path or gpu.vendor != device.backend:
        return None
    return compiled_image(device, gpu.fused_path)
