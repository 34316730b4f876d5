"""Finds a ROCm or CUDA installation: this process's own, or the one that a program loaded.

An installation is known by one library, its *anchor*: HIP's runtime, or cuBLASLt. A machine often
has several, as PyTorch's wheels bring their own, and two HIP runtimes cannot share a process.
"""

import ctypes
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from tracer.errors import GemmtraceError
from tracer.specs.abi import Backend

SETTINGS = {Backend.ROCM: "GEMMTRACE_ROCM", Backend.CUDA: "GEMMTRACE_CUDA"}
"""The variables that name our own: by its anchor, or by the folder of that."""
OLDEST = {Backend.ROCM: (6, 0), Backend.CUDA: (12, 0)}
"""Of HIP's runtime and CUDA's driver, for rewriting."""

_ANCHORS = {Backend.ROCM: "libamdhip64", Backend.CUDA: "libcublasLt"}
_ROCM_WHEELS = ("_rocm_sdk_core/lib", "torch/lib")
_SIBLING_WHEELS = ("_rocm_sdk_*/lib", "cuda_nvrtc/lib")
_HIP_NAMES = [f"libamdhip64.so{suffix}" for suffix in ("", ".7", ".6", ".5")]

_followed: ContextVar[tuple[Path, ...]] = ContextVar("followed", default=())


def anchors_among(libraries: Iterable[str | Path]) -> list[Path]:
    names = tuple(f"{name}.so" for name in _ANCHORS.values())
    found = (x for x in map(str, libraries) if x.rpartition("/")[2].startswith(names))
    return sorted({Path(x).resolve() for x in found})


@contextmanager
def following(anchors: Iterable[Path]) -> Iterator[None]:
    """While it lasts, this thread compiles and times with a program's installations."""
    before = _followed.get()
    _followed.set(tuple(anchors))
    try:
        yield
    finally:
        _followed.set(before)


def followed(backend: Backend) -> Path | None:
    return _first(backend, _followed.get())


def chosen(backend: Backend) -> Path | None:
    """The anchor that the user's setting names, if there is one."""
    if not (setting := os.environ.get(SETTINGS[backend])):
        return None
    path = Path(setting)
    found = _first(backend, [path] if path.is_file() else _versions(_ANCHORS[backend], path))
    if not found:
        raise GemmtraceError(
            f"{SETTINGS[backend]} is {setting}, which is not {_ANCHORS[backend]}.so or its folder"
        )
    return found


def own_hip() -> Path:
    """The HIP runtime for this process: above all, one that it has already loaded."""
    if found := _loaded_hip() or chosen(Backend.ROCM):
        return found
    wheels = (Path(folder, wheel) for folder in sys.path for wheel in _ROCM_WHEELS)
    roots = filter(None, (os.environ.get("ROCM_PATH"), os.environ.get("ROCM_HOME"), "/opt/rocm"))
    for folder in (*wheels, *(Path(root, "lib") for root in roots)):
        if found := _first(Backend.ROCM, _versions(_ANCHORS[Backend.ROCM], folder)):
            return found
    for name in _HIP_NAMES:
        with suppress(OSError):
            ctypes.CDLL(name)
            if found := _loaded_hip():
                return found
    raise GemmtraceError(
        "libamdhip64.so is not in this Python's packages, in ROCM_PATH or on the library path. "
        f"Set {SETTINGS[Backend.ROCM]} to its folder"
    )


def beside(anchor: Path, name: str) -> Path | None:
    """The library `name` of the anchor's installation, which may be spread over several wheels."""
    wheels = (anchor.parent.parent.parent.glob(pattern) for pattern in _SIBLING_WHEELS)
    folders = (anchor.parent, *(folder for some in wheels for folder in sorted(some)))
    # One folder may hold several CUDAs, whose libraries all bear the release's number.
    major = re.match(r"libcublasLt\.so(\.\d+)", anchor.name)
    found = (x for folder in folders for x in _versions(name, folder, major[1] if major else ""))
    return next(found, None)


def version(backend: Backend, number: int) -> tuple[int, ...]:
    """What `hipRuntimeGetVersion` or `cuDriverGetVersion` means by this number."""
    if backend == Backend.ROCM:
        return number // 10**7, number // 10**5 % 100, number % 10**5
    return number // 1000, number // 10 % 100


def describe_version(backend: Backend, parts: tuple[int, ...]) -> str:
    return ("HIP " if backend == Backend.ROCM else "a driver for CUDA ") + ".".join(map(str, parts))


def check_version(backend: Backend, number: int) -> None:
    """Refuses a runtime on which nothing can be rewritten."""
    if (found := version(backend, number)) < OLDEST[backend]:
        raise GemmtraceError(
            f"rewriting needs {describe_version(backend, OLDEST[backend])} or later, and this is "
            f"{describe_version(backend, found)}"
        )


def _first(backend: Backend, paths: Iterable[Path]) -> Path | None:
    prefix = _ANCHORS.get(backend)
    return next((x.resolve() for x in paths if prefix and x.name.startswith(prefix)), None)


def _versions(name: str, folder: Path, major: str = "") -> list[Path]:
    """The name with the fewest numbers comes first, as it is a link to the current version."""
    with suppress(OSError):
        found = (path for path in folder.glob(f"{name}.so{major}*") if path.is_file())
        return sorted(sorted(found, reverse=True), key=lambda path: path.name.count("."))
    return []


def _loaded_hip() -> Path | None:
    return _first(Backend.ROCM, mapped_files())


def mapped_files() -> list[Path]:
    """This process's libraries, among others."""
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    return [*map(Path, dict.fromkeys(re.findall(r"(?m) (/.*?)(?: \(deleted\))?$", maps)))]
