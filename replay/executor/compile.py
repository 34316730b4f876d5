"""Compiles the kernels for this machine's GPUs, with hipRTC or NVRTC, and caches them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import xxhash

from replay.executor.image import Image
from replay.executor.trial import verdict
from replay.executor.trial.mode import Mode, mode_of, needs_trial
from replay.gpus.devices import Bindings, Device, bindings, devices, runtime_version, toolkit
from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend
from tracer.support import child, files, terminal, toolkits
from tracer.support.paths import cache_folder

KERNELS = Path(__file__).parents[1] / "kernels"
_CHILD_SECONDS = 900  # to compile, and for the GPU's trial. native/gpu/supply.c waits longer


def kernel_source(fused_path: str) -> str:
    """Includes the kernels that every GPU has, and those of this path if one is named."""
    found = (sorted((KERNELS / name).glob("*.cu")) for name in ("common", fused_path) if name)
    return "".join(f'#include "{x.relative_to(KERNELS)}"\n' for folder in found for x in folder)


def sources_digest() -> str:
    """Changes whenever any kernel or header does."""
    return xxhash.xxh3_128_hexdigest(b"".join(map(Path.read_bytes, sorted(KERNELS.glob("*/*")))))


def images_for(backends: Iterable[Backend], kernel: str) -> tuple[list[Image], dict[Backend, str]]:
    """An image for each kind of GPU here, and for each vendor that has none, the reason.

    They are compiled with the installation that `toolkits` follows, or else with our own.
    """
    images, problems = [], {}
    for backend in backends:
        try:
            images += _images(backend, kernel)
        except GemmtraceError as error:
            problems[backend] = str(error)
    return images, problems


def other_toolkit(backend: Backend) -> dict[str, str]:
    """The setting that gives a child the followed installation, unless that is as our own."""
    if not (anchor := toolkits.followed(backend)):
        return {}
    with suppress(GemmtraceError):
        if toolkit(backend) in str(anchor):
            return {}
    return {toolkits.SETTINGS[backend]: str(anchor)}


def _images(backend: Backend, kernel: str) -> list[Image]:
    for name, anchor in other_toolkit(backend).items():
        try:
            return _images_in_child(backend, kernel, name, anchor)
        except GemmtraceError as error:
            # CUDA has one driver for all, which takes any NVRTC's code that it is new enough for.
            if backend == Backend.CUDA:
                with suppress(GemmtraceError):
                    return _images_here(backend, kernel, {})
            raise GemmtraceError(f"cannot compile for the program's {anchor}: {error}") from error
    return _images_here(backend, kernel, {})


@cache
def _images_in_child(backend: Backend, kernel: str, name: str, anchor: str) -> list[Image]:
    """A process can hold only one runtime and one compiler of a vendor."""
    function, arguments = f"{__name__}:_images_here", (backend, kernel, {name: anchor})
    return list(child.call(function, *arguments, seconds=_CHILD_SECONDS, relay=terminal.say))


def _images_here(backend: Backend, kernel: str, settings: dict[str, str]) -> list[Image]:
    os.environ.update(settings)  # for the process of the GPU's trial, too
    kinds = {device.architecture: device for device in devices(backend)}
    return [image_for(device, kernel) for device in kinds.values()]


def image_notes(images: Iterable[Image]) -> list[str]:
    return [line for image in images for line in image.note.splitlines()]


def image_for(device: Device, kernel: str) -> Image:
    """With `kernel` "auto" it has the GPU's fused path, and what its trial found if it needs one.

    The first use of a kind of GPU holds that trial.
    """
    # AMD's other fp16 products go through bf16, which would undo the refinement.
    is_inexact = os.environ.get("ROCBLAS_INTERNAL_FP16_ALT_IMPL", "0") != "0"
    if device.backend == Backend.ROCM and is_inexact:
        raise GemmtraceError("ROCBLAS_INTERNAL_FP16_ALT_IMPL makes fp16 inexact: unset it")
    if not needs_trial(device.gpu):
        is_fused = kernel == "auto" and device.gpu.vendor == device.backend
        return compiled_image(device, device.gpu.fused_path if is_fused else "")
    mode, cause = mode_of(device.backend, kernel)
    if mode == Mode.OFF:
        return verdict.untried(compiled_image(device, ""), cause)
    image = image_to_try(device)
    try:
        found = verdict.findings_of(image, sources_digest(), mode)
    except GemmtraceError as error:
        return verdict.untried(image, str(error))
    return verdict.tried(image, found, cause)


def image_to_try(device: Device) -> Image:
    """With every path that the GPU has, or else with a note on why its fused one is missing."""
    try:
        return compiled_image(device, device.gpu.fused_path)
    except GemmtraceError as error:
        why = str(error).splitlines()[0]
        note = f"on {device.name} the fused kernel is not used: it cannot be compiled ({why})"
        return replace(compiled_image(device, ""), note=note)


def compiled_image(device: Device, fused_path: str) -> Image:
    """With this fused path, be it right on the device or not."""
    # Without features such as xnack, the code runs whichever way a job's script sets them.
    target = device.architecture.partition(":")[0] + (device.gpu.fused_suffix if fused_path else "")
    if device.backend == Backend.CUDA:
        _check_nvrtc(device)
        options = [f"--gpu-architecture={target}", "-std=c++17", "--split-compile=8"]  # threads
    else:
        options = [f"--offload-arch={target}", "-std=c++17", "-O3", f"-DDIES={_dies(device)}"]
        options.append("-mcode-object-version=5")  # the newest that ROCm 6.0 loads
    code = _cached(device.backend, kernel_source(fused_path), options)
    return Image(device, device.gpu, code, fused_path, toolkit=toolkit(device.backend))


def _check_nvrtc(device: Device) -> None:
    major = bindings(Backend.CUDA)("Version")[0]
    driver = toolkits.version(Backend.CUDA, runtime_version(Backend.CUDA))
    if major > driver[0]:
        obstacle = toolkits.describe_version(Backend.CUDA, driver)
    elif major >= 13 and int(device.architecture.removeprefix("sm_")) < 75:
        obstacle = f"{device.name} ({device.architecture})"
    else:
        return
    raise GemmtraceError(
        f'NVRTC {major} cannot compile for {obstacle}: pip install ".[cuda12]" in the checkout of '
        'gemmtrace, in place of ".[cuda]"'
    )


def _dies(device: Device) -> int:
    """How many L2 caches it has. For a partition that we do not know, a guess costs only time."""
    count, rest = divmod(device.multiprocessors, device.gpu.die_size or device.multiprocessors)
    return 8 if rest else count


def _cached(backend: Backend, source: str, options: list[str]) -> bytes:
    """A cache file is its code's checksum and then the code. Without a cache we only lose time."""
    vendor = bindings(backend)
    versions = vendor("Version"), runtime_version(backend)  # hipRTC's own is 9.0 in every release
    key = xxhash.xxh3_128_hexdigest(repr((source, sources_digest(), options, versions)).encode())
    with suppress(OSError, GemmtraceError):
        stored = (cache_folder() / key).read_bytes()
        if stored[:16] == xxhash.xxh3_128_digest(stored[16:]):
            return stored[16:]
    code = _compile(vendor, source, [*options, f"-I{KERNELS}"])
    with suppress(GemmtraceError), files.replacing(cache_folder() / key) as partial:
        partial.write_bytes(xxhash.xxh3_128_digest(code) + code)
    return code


def _compile(vendor: Bindings, source: str, options: list[str]) -> bytes:
    program = vendor("CreateProgram", source.encode(), b"gemmtrace.cu", 0, [], [])
    try:
        vendor("CompileProgram", program, len(options), [option.encode() for option in options])
    except GemmtraceError as error:
        log = bytearray(vendor("GetProgramLogSize", program))
        vendor("GetProgramLog", program, log)
        raise GemmtraceError(f"{error}: {log.rstrip(bytes(1)).decode(errors='replace')}") from error
    code = bytearray(vendor("GetCodeSize", program))
    vendor("GetCode", program, code)
    return bytes(code)
