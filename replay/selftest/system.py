"""The checks of what is installed."""

import ctypes
import importlib.metadata
import os
import platform
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from replay.executor.compile import image_for
from replay.executor.trial.mode import AMD_SETTING, SETTING
from replay.gpus import devices as vendors
from replay.selftest.finding import Finding, Status
from tracer.errors import GemmtraceError
from tracer.record.launch import BLAS_SETTINGS
from tracer.specs.abi import Backend
from tracer.support import terminal, toolkits
from tracer.support.text import counted

DRIVERS = {Backend.ROCM: Path("/dev/kfd"), Backend.CUDA: Path("/dev/nvidiactl")}
_PACKAGES = {Backend.CPU: "numpy", Backend.ROCM: "hip-python", Backend.CUDA: "cuda-bindings"}
_LIBRARIES = ("blas", "mkl_rt", "amdhip", "hiprtc", "libcuda.", "nvrtc")
_SETTINGS = (*BLAS_SETTINGS, SETTING, AMD_SETTING, "HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK")


def about() -> dict[str, str]:
    """This installation, in terms that many machines share."""
    system = "Linux"
    with suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return {
        "gemmtrace": _version("gemmtrace"),
        "python": platform.python_version(),
        "system": f"{system}, {platform.machine()}, {' '.join(platform.libc_ver())}",
        "settings": " ".join(f"{x}={os.environ[x]}" for x in _SETTINGS if x in os.environ),
    }


def devices(backend: Backend) -> Finding:
    if backend == Backend.CPU:
        return Finding(_processor())
    try:
        kinds = Counter(vendors.devices(backend))
    except GemmtraceError as error:
        return Finding(str(error), Status.FAILED, list(_clues(backend)))
    summary = "; ".join(
        f"{count} × {each.name}, {each.architecture}, "
        f"{counted(each.multiprocessors, 'multiprocessor')}"
        for each, count in kinds.items()
    )
    return Finding(f"{summary}. The first is tested" if kinds.total() > 1 else summary)


def libraries(backend: Backend) -> Finding:
    versions = [f"{_PACKAGES[backend]} {_version(_PACKAGES[backend])}"]
    if backend != Backend.CPU:
        vendors.bindings(backend)("Version")
        with suppress(GemmtraceError):
            vendors.lt_library(backend)
    library = vendors.blas_library(backend)
    if backend == Backend.ROCM:
        versions.append(_runtime(backend))
        text = ctypes.create_string_buffer(256)
        with suppress(AttributeError):
            library.rocblas_get_version_string(text, ctypes.c_size_t(len(text)))
        versions.append(f"rocBLAS {text.value.decode(errors='replace') or 'of unknown version'}")
    elif backend == Backend.CUDA:
        versions.append(_runtime(backend))
        parts = [ctypes.c_int() for _ in range(3)]
        for index, part in enumerate(parts):
            library.cublasGetProperty(index, ctypes.byref(part))
        versions.append(f"cuBLAS {'.'.join(str(part.value) for part in parts)}")
    return Finding(", ".join(versions), details=[", ".join(sorted(set(_loaded(backend))))])


def kernels(backend: Backend) -> Finding:
    image = image_for(vendors.devices(backend)[0], kernel="library")
    size = terminal.size(len(image.code))
    return Finding(f"they compile for {image.device.architecture}, to {size}")


def _runtime(backend: Backend) -> str:
    parts = toolkits.version(backend, vendors.runtime_version(backend))
    return toolkits.describe_version(backend, parts)


def _clues(backend: Backend) -> Iterator[str]:
    """Why there may be no device."""
    driver = DRIVERS[backend]
    if not driver.exists():
        yield f"The driver's device file, {driver.name}, is missing. A container must be given it."
    elif not os.access(driver, os.R_OK | os.W_OK):
        yield f"This user may not open the driver's device file, {driver.name}: join its group."
    with suppress(GemmtraceError):
        yield f"Found {_runtime(backend)}."


def _loaded(backend: Backend) -> Iterator[str]:
    """The files' own names, which hold their versions."""
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        name = line.rpartition("/")[2]
        is_wanted = name.startswith("lib") and any(part in name for part in _LIBRARIES)
        if is_wanted and (backend == Backend.CPU or "openblas" not in name):
            yield name


def _processor() -> str:
    for line in Path("/proc/cpuinfo").read_text(errors="replace").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "of unknown version"
