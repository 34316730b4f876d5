"""The GPU vendors' Python bindings, as data: discovery, compilation, memory and events."""

import ctypes
import importlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from replay.gpus.table import Gpu, gpu_of
from tracer.errors import GemmtraceError
from tracer.record.binaries import binary_signs
from tracer.specs.abi import Backend
from tracer.support import toolkits


@dataclass(frozen=True)
class Device:
    backend: Backend
    name: str
    architecture: str
    """As its compiler names it: `gfx942:sramecc+:xnack-`, `sm_90`."""
    multiprocessors: int

    @property
    def gpu(self) -> Gpu:
        """With GEMMTRACE_AS_GPU=sm_80, a newer NVIDIA GPU takes that row, to test its path."""
        posed = os.environ.get("GEMMTRACE_AS_GPU") if self.backend == Backend.CUDA else None
        return gpu_of(posed or self.architecture, self.name)


class Bindings:
    """A vendor's functions, called by our names for them. An error status raises."""

    def __init__(self, vendor: "_Vendor") -> None:
        self._names = vendor.names
        self._modules = [_submodule(vendor.package, name) for name in vendor.modules]
        vendor.select(*self._modules)

    def __call__(self, role: str, *arguments: object) -> Any:
        name = self._names.get(role, role)
        try:
            status, *values = self.attribute(name)(*arguments)
        except RuntimeError as error:  # a library or a symbol is missing
            raise GemmtraceError(f"{name}: {str(error).splitlines()[0]}") from error
        if int(status):
            raise GemmtraceError(f"{name} failed with {status.name}")
        return values[0] if len(values) == 1 else values

    def attribute(self, name: str) -> Any:
        return next(getattr(module, name) for module in self._modules if hasattr(module, name))


@dataclass(frozen=True)
class _Vendor:
    package: str
    modules: tuple[str, str]
    install: str
    driver: str
    """A library that any machine with such a GPU has, if there is one with a fixed name."""
    names: dict[str, str]
    select: Callable[[Any, Any], None]
    """Makes the two modules use the libraries of our own installation, and of no other."""
    discover: Callable[[Bindings], list[Device]]
    open_library: Callable[[Bindings, str], ctypes.CDLL]
    """Also makes the first device current."""
    blas_library: str
    lt_library: str
    blas_names: tuple[str, str, str]
    """Of sgemm, and of the functions that make and destroy a handle."""


def _hip_devices(hip: Bindings) -> list[Device]:
    found = [hip("hipGetDeviceProperties", i) for i in range(hip("hipGetDeviceCount"))]
    return [
        Device(Backend.ROCM, _text(each.name), _text(each.gcnArchName), each.multiProcessorCount)
        for each in found
    ]


def _cuda_devices(cuda: Bindings) -> list[Device]:
    def describe(device: Any) -> Device:
        major, minor, multiprocessors = (
            cuda("cuDeviceGetAttribute", getattr(attributes, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
            for name in (
                "COMPUTE_CAPABILITY_MAJOR",
                "COMPUTE_CAPABILITY_MINOR",
                "MULTIPROCESSOR_COUNT",
            )
        )
        name = _text(cuda("cuDeviceGetName", 256, device))
        return Device(Backend.CUDA, name, f"sm_{major}{minor}", multiprocessors)

    attributes = cuda.attribute("CUdevice_attribute")
    cuda("cuInit", 0)
    return [describe(cuda("cuDeviceGet", i)) for i in range(cuda("cuDeviceGetCount"))]


def _select_rocm(hip: Any, hiprtc: Any) -> None:
    """hip-python has no setting for this. It asks one function for each path, on its first call."""
    runtime = toolkits.own_hip()
    ctypes.CDLL(str(runtime))  # first, as hipRTC finds its compiler among what this has loaded
    compiler = toolkits.beside(runtime, "libhiprtc") or runtime.with_name("libhiprtc.so")
    paths = importlib.import_module("rocm.bindings.util.paths")
    usual, ours = paths.get_library_path, {"amdhip64": bytes(runtime), "hiprtc": bytes(compiler)}
    vars(paths)["get_library_path"] = ours.get
    try:
        hip.has_symbol("hipInit")
        hiprtc.has_symbol("hiprtcVersion")
    finally:
        vars(paths)["get_library_path"] = usual


def _select_cuda(_driver: Any, _nvrtc: Any) -> None:
    """NVIDIA's bindings take a library that is already loaded before any other."""
    if anchor := toolkits.chosen(Backend.CUDA):
        # NVRTC opens the first by name, and a wheel's folder is on no search path.
        for name in ("libnvrtc-builtins", "libnvrtc"):
            if path := toolkits.beside(anchor, name):
                ctypes.CDLL(str(path))


def _open_rocm(_hip: Bindings, name: str) -> ctypes.CDLL:
    runtime = toolkits.own_hip()
    # Spack gives each library a folder of its own, which its modules put on this path.
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    elsewhere = (Path(folder, f"lib{name}.so") for folder in folders)
    usable = (path for path in elsewhere if path.is_file() and _needs_no_other_hip(path))
    if not (path := toolkits.beside(runtime, f"lib{name}") or next(usable, None)):
        raise GemmtraceError(f"there is no lib{name}.so for {runtime}")
    return ctypes.CDLL(str(path))


def _needs_no_other_hip(library: Path) -> bool:
    signs = binary_signs(library, re.compile(b"(?!)"), is_program=False)
    try:
        for name in re.findall(r"library (libamdhip64\S*)", " ".join(signs)):
            ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _open_cuda(cuda: Bindings, name: str) -> ctypes.CDLL:
    cuda("cuCtxSetCurrent", cuda("cuDevicePrimaryCtxRetain", cuda("cuDeviceGet", 0)))
    anchor = toolkits.chosen(Backend.CUDA)
    if anchor and (path := toolkits.beside(anchor, f"lib{name}")):
        ctypes.CDLL(str(anchor))  # which cuBLAS needs
        return ctypes.CDLL(str(path))
    return ctypes.CDLL(
        importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(name).abs_path
    )


def _compiler_names(prefix: str, code: str) -> dict[str, str]:
    same = ("Version", "CreateProgram", "CompileProgram", "GetProgramLogSize", "GetProgramLog")
    return {name: prefix + name for name in same} | {
        "GetCodeSize": f"{prefix}Get{code}Size",
        "GetCode": f"{prefix}Get{code}",
    }


_VENDORS = {
    Backend.ROCM: _Vendor(
        package="hip",
        modules=("hip", "hiprtc"),
        install="pip install hip-python",
        driver="",
        names=_compiler_names("hiprtc", "Code")
        | {
            "runtime_version": "hipRuntimeGetVersion",
            "allocate": "hipMalloc",
            "release": "hipFree",
            "free_memory": "hipMemGetInfo",
            "upload": "hipMemcpyHtoD",
            "download": "hipMemcpyDtoH",
            "copy_async": "hipMemcpyDtoDAsync",
            "stream_create": "hipStreamCreateWithFlags",
            "stream_wait": "hipStreamSynchronize",
            "event_create": "hipEventCreateWithFlags",
            "event_record": "hipEventRecord",
            "event_wait": "hipEventSynchronize",
            "event_elapsed": "hipEventElapsedTime",
        },
        select=_select_rocm,
        discover=_hip_devices,
        open_library=_open_rocm,
        blas_library="rocblas",
        lt_library="hipblaslt",
        blas_names=("rocblas_sgemm", "rocblas_create_handle", "rocblas_destroy_handle"),
    ),
    Backend.CUDA: _Vendor(
        package="cuda.bindings",
        modules=("driver", "nvrtc"),
        install='pip install ".[cuda]" in the checkout of gemmtrace, or ".[cuda12]" for CUDA 12',
        driver="libcuda.so.1",
        names=_compiler_names("nvrtc", "CUBIN")
        | {
            "runtime_version": "cuDriverGetVersion",
            "allocate": "cuMemAlloc",
            "release": "cuMemFree",
            "free_memory": "cuMemGetInfo",
            "upload": "cuMemcpyHtoD",
            "download": "cuMemcpyDtoH",
            "copy_async": "cuMemcpyDtoDAsync",
            "stream_create": "cuStreamCreate",
            "stream_wait": "cuStreamSynchronize",
            "event_create": "cuEventCreate",
            "event_record": "cuEventRecord",
            "event_wait": "cuEventSynchronize",
            "event_elapsed": "cuEventElapsedTime",
        },
        select=_select_cuda,
        discover=_cuda_devices,
        open_library=_open_cuda,
        blas_library="cublas",
        lt_library="cublasLt",
        blas_names=("cublasSgemm_v2", "cublasCreate_v2", "cublasDestroy_v2"),
    ),
}


@cache
def bindings(backend: Backend) -> Bindings:
    vendor = _VENDORS[backend]
    try:
        return Bindings(vendor)
    except OSError as error:
        raise GemmtraceError(str(error)) from error
    except ImportError as error:
        raise GemmtraceError(f"{vendor.package} is not installed: {vendor.install}") from error


@cache
def devices(backend: Backend) -> list[Device]:
    """This machine's GPUs of one vendor. Raises, with the reason, if none can be used."""
    vendor = _VENDORS[backend]
    try:
        if vendor.driver:
            ctypes.CDLL(vendor.driver)
        toolkits.check_version(backend, runtime_version(backend))
        found = vendor.discover(bindings(backend))
    except (OSError, GemmtraceError) as error:
        raise GemmtraceError(f"no {backend.name} device can be used: {error}") from error
    if not found:
        raise GemmtraceError(f"there is no {backend.name} device")
    return found


def runtime_version(backend: Backend) -> int:
    """Of HIP's runtime or CUDA's driver, as it encodes it."""
    return int(bindings(backend)("runtime_version"))


def toolkit(backend: Backend) -> str:
    """Part of the path of the anchor of any program for which this process should compile.

    That is the very same HIP runtime, or any cuBLASLt of our NVRTC's major release.
    """
    if backend == Backend.ROCM:
        return str(toolkits.own_hip())
    return f"libcublasLt.so.{bindings(backend)('Version')[0]}"


def open_blas(backend: Backend) -> tuple[Any, Any, Any]:
    """The vendor's sgemm, and its functions that make and destroy a handle, as ctypes has them."""
    library = blas_library(backend)
    sgemm, create, destroy = (library[name] for name in _VENDORS[backend].blas_names)
    return sgemm, create, destroy


def blas_library(backend: Backend) -> ctypes.CDLL:
    """On the CPU, what NumPy is linked to."""
    if backend == Backend.CPU:
        return ctypes.CDLL(importlib.import_module("numpy._core._multiarray_umath").__file__)
    return _open(backend, "BLAS", _VENDORS[backend].blas_library)


def lt_library(backend: Backend) -> ctypes.CDLL:
    return _open(backend, "Lt library", _VENDORS[backend].lt_library)


def _open(backend: Backend, title: str, name: str) -> ctypes.CDLL:
    devices(backend)
    try:
        return _VENDORS[backend].open_library(bindings(backend), name)
    except (OSError, RuntimeError) as error:
        raise GemmtraceError(f"cannot load the {title} for {backend.name}: {error}") from error


def _submodule(package: str, name: str) -> Any:
    return getattr(__import__(package, fromlist=[name]), name)


def _text(value: bytes | str) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text.partition("\0")[0]
