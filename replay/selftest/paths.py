"""The checks that set the fused kernel, the library path and the native GEMM side by side."""

from contextlib import ExitStack

import numpy as np

from replay.abi import Reason
from replay.cdna import choice as choosing
from replay.cdna.shapes import EVERY_SHAPE
from replay.cdna.trial import Paths
from replay.devices import Device, devices
from replay.executor import Executor, Product
from replay.images import Image, cdna_image, cdna_source, image_for
from replay.selftest import calls
from replay.selftest.finding import Finding, Status, verdict
from replay.selftest.numerics import REFINE, error, guard_faults, multiply, normal
from tracer import terminal
from tracer.abi import Backend
from tracer.errors import GemmtraceError

_SIZES = (128, 256, 512, 1024, 2048, 4096, 8192)
_LONG_NS = 25e6  # after a product that takes this long, the next size is not tried
_REPEATS = 4


def fused(backend: Backend) -> Finding:
    """On AMD's GPUs it is tried on every shape, whatever its trial decided."""
    device = devices(backend)[0]
    if not (image := _fused_image(device)):
        return Finding(f"there is no fused kernel for {device.architecture}", Status.SKIPPED)
    if backend == Backend.ROCM:
        Paths(0).check()
    a, b = normal(150, 140, 600)
    with (
        Executor([REFINE], backend, image=image) as ours,
        Executor([REFINE], backend, fused=False) as library,
    ):
        mine, theirs = (error(multiply(each, REFINE, a, b), a, b) for each in (ours, library))
        faults = guard_faults(ours)
    errors = f"errs by {mine:.1e}, and the library path by {theirs:.1e}"
    if not mine <= max(2 * theirs, 2**-21):
        faults.append(f"it {errors}")
    faults = faults or calls.faults_with(image)
    way_out = ["`--kernel library` leaves it out."] * bool(faults)
    return verdict(f"it is right in every kind of call; it {errors}", faults, way_out)


def choice(backend: Backend, again: bool = False) -> Finding:
    device = devices(backend)[0]
    chosen = choosing.choose(device, cdna_source(), again=again)
    status = Status.FAILED if chosen.failed else Status.OK
    rows = [
        (
            str(point.products),
            *map(str, (*point.sizes, point.k)),
            *map(terminal.duration, (fused_ns, library_ns)),
            "fused" if any(each.holds(point) for each in chosen.shapes) else "library",
        )
        for point, fused_ns, library_ns in sorted(chosen.timings)
    ]
    heads = (">products", ">batch", ">m", ">n", ">k", ">fused", ">library", "taken")
    return Finding(chosen.verdict, status, terminal.table(heads, rows) if rows else ())


def speed(backend: Backend) -> Finding:
    """Square products, from operands that are on the device, each the best of a few."""
    image = None if backend == Backend.CPU else _fused_image(devices(backend)[0])
    if backend == Backend.ROCM and not image_for(devices(backend)[0], fused=True).shapes:
        image = None  # it may be wrong, or crash
    rows = []
    with ExitStack() as stack:
        library = stack.enter_context(Executor([REFINE], backend, fused=False))
        paths = {"refine" if backend == Backend.CPU else "library": library}
        if image:
            paths["fused"] = stack.enter_context(Executor([REFINE], backend, image=image))
        for n in _SIZES:
            a, b = normal(n, n, n)
            operands = a[None], b[None], np.zeros((1, n, n), np.float32)
            native = library.multiply(None, *operands, repeats=_REPEATS)
            products = [
                each.multiply(REFINE, *operands, repeats=_REPEATS) for each in paths.values()
            ]
            ratios = [_ratio(native, each) for each in products]
            rate = f"{2e-3 * n**3 / max(1, native.duration_ns):.3g}"
            rows.append((str(n), terminal.duration(native.duration_ns), rate, *ratios))
            if max(each.duration_ns for each in products) > _LONG_NS:
                break
    heads = (">n", ">native", ">TFLOP/s", *(f">{name}" for name in paths))
    last = " and ".join(
        f"{ratio} by the {name} path" for name, ratio in zip(paths, ratios, strict=True)
    )
    summary = f"at n = {n}, refine's speed against native is {last}"
    if backend == Backend.CPU:
        summary = f"at n = {n}, refine runs at {ratios[0]} the native speed: a CPU only emulates it"
    return Finding(summary, details=terminal.table(heads, rows))


def _ratio(native: Product, refined: Product) -> str:
    """A time is worth nothing unless the work was done."""
    if refined.reason != Reason.REWRITTEN:
        raise GemmtraceError(f"refine ran natively: {refined.reason.text}")
    if not np.linalg.norm(refined.output - native.output) <= 1e-5 * np.linalg.norm(native.output):
        raise GemmtraceError(f"at n = {native.output.shape[1]}, refine and native results differ")
    return f"{native.duration_ns / max(1, refined.duration_ns):.2f}×"


def _fused_image(device: Device) -> Image | None:
    if device.backend == Backend.ROCM:
        return cdna_image(device, EVERY_SHAPE) if choosing.has_kernel(device) else None
    image = image_for(device, fused=True)
    return image if image.fused else None
