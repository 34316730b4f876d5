"""Builds stand-ins for the ROCm libraries, and the programs in tests/support/clients.

The host stand-in computes on the CPU and is stricter than a GPU. Device memory faults when the
host touches it, work waits for a synchronisation that covers it, and misuse aborts with a message
that starts with "stand-in:". It reads these variables:

    STANDIN_ARCH            the gcnArchName; with gfx90a, fp16 GEMMs flush subnormal inputs
    STANDIN_MEMORY_LIMIT    the bytes that hipMalloc may have outstanding
    STANDIN_FP16_GEMMS      how many fp16 GEMMs rocBLAS takes, before it refuses the rest
    STANDIN_TRSM_STATUS     what trsm returns, having done its work
    STANDIN_FAULT           KIND:PREFIX, for the kernels whose names start with PREFIX. They `skip`
                            their work, `crash`, `hang`, are `slow`, are `rejected` at their launch
                            or go `astray` to the null stream; or their MFMAs `flush` subnormals,
                            are `coarse` (to bfloat16) or give the `transposed` result. With
                            `refuse:`, no code can be loaded

Its runtime is that of ROCm 6.2. It refuses code for a stated xnack that differs from the device's,
and code objects of version 6, which its hipRTC makes by default. A second copy in a process aborts.

It has two devices, which share one null stream and are reset together. A GEMM or a kernel must run
on the device that owns its stream and its operands or module.

The forwarder does the work on one NVIDIA GPU. It lacks hipBLASLt and gemmt. Its pointer-array
batches are those of GEMM alone, and take no offsets and no separate D.
"""

import multiprocessing
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.support import ROOT, require, tool

SOURCES = Path(__file__).parent
CLIENTS = ROOT / "tests/support/clients"

HIP, HIPRTC, ROCBLAS = "libamdhip64.so.6", "libhiprtc.so.6", "librocblas.so.4"
HIPBLASLT = "libhipblaslt.so.0"
ROCBLAS_FRONT = [
    f"common/rocblas_{name}"
    for name in ("checks", "entries", "ex3", "grouped", "handle", "level3", "templates")
]
HOST_RUNTIME = [
    "common/hip",
    *(f"host/{name}" for name in ("block", "copies", "device", "events", "faults", "graphs")),
    *(f"host/{name}" for name in ("memory", "modules", "schedule", "streams")),
]
ARITHMETIC = [
    "-O3",
    "-march=native",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
]


def build_host(folder):
    """Builds the strict stand-in under `folder`, and returns the folder of its libraries."""
    require(platform.machine() == "x86_64", "an x86-64 processor")
    libdir = Path(folder).absolute() / "lib"
    _library(libdir / HIP, HOST_RUNTIME)
    _library(
        libdir / HIPRTC,
        ["common/hiprtc", "host/compile"],
        _define("CXX_PATH", tool("c++")),
        _define("PRELUDE_PATH", SOURCES / "host" / "prelude.hpp"),
    )
    _library(
        libdir / ROCBLAS,
        [*ROCBLAS_FRONT, "host/gemm", "host/level3", "host/multiply", "host/triangles"],
        *ARITHMETIC,
        libdir / HIP,
    )
    lt = ["host/lt_descriptors", "host/lt_matmul", "host/multiply"]
    _library(libdir / HIPBLASLT, lt, *ARITHMETIC, libdir / HIP)
    return libdir


def build_under(rocblas, host, folder):
    """Builds the stand-in's HIP for a real rocBLAS of ROCm 5, and returns the folder of both."""
    libdir = Path(folder).absolute() / "lib"
    versions = Path(folder, "versions")
    versions.write_text("hip_4.2 {}; hip_4.3 {}; hip_5.1 {};")
    _library(
        libdir / "libamdhip64.so.5",
        [*HOST_RUNTIME, "host/hip5"],
        f"-Wl,--version-script={versions}",
    )
    shutil.copy(host / HIPRTC, libdir)
    (libdir / rocblas.name).symlink_to(rocblas)
    return libdir


def build_wheel(host, folder):
    """Lays the stand-in out under `folder` as PyTorch's wheels bundle ROCm, and returns torch/lib.

    The files have no versions in their names, and need each other by those names.
    """
    libdir = Path(folder) / "torch/lib"
    libdir.mkdir(parents=True)
    for name in (HIP, HIPRTC, ROCBLAS, HIPBLASLT):
        content = (host / name).read_bytes()
        renamed = content if name == HIP else _unversioned(content, HIP)
        (libdir / name).with_suffix("").write_bytes(renamed)
    return libdir


def build_forwarder(folder):
    """Builds the stand-in over CUDA under `folder`, and returns the folder of its libraries."""
    libdir = Path(folder).absolute() / "lib"
    nvrtc = _cuda_library("libnvrtc.so.13")
    builtins = sorted(nvrtc.parent.glob("libnvrtc-builtins.so.13*"))
    require(builtins, "libnvrtc-builtins")
    _library(libdir / HIP, ["common/hip", "forward/driver", "forward/hip"])
    _library(
        libdir / HIPRTC,
        ["common/hiprtc", "forward/compile"],
        _define("NVRTC_PATH", nvrtc),
        _define("NVRTC_BUILTINS_PATH", builtins[0]),
        libdir / HIP,
    )
    _library(
        libdir / ROCBLAS,
        [*ROCBLAS_FRONT, "forward/gemm"],
        _define("CUBLAS_PATH", _cuda_library("libcublas.so.13")),
        libdir / HIP,
    )
    return libdir


def environment(libdir):
    """The variables to add to a process's own, so that it finds this stand-in before any ROCm."""
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, [libdir, *_search_path("LD_LIBRARY_PATH")])),
        "GEMMTRACE_ROCM": str(libdir),
        "ROCM_PATH": str(Path(libdir).parent),  # for a test that uses hip-python by itself
        # Its trial takes seconds on an emulated MFMA. test_trial.py turns it on.
        "GEMMTRACE_AMD_FUSED": "never",
    }


@contextmanager
def process(libdir):
    """Yields `call(function, *arguments, **variables)`, which runs in one process on a stand-in."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:

        def call(function, *arguments, **variables):
            return pool.submit(_call, function, arguments, environment(libdir) | variables).result()

        yield call


def _call(function, arguments, variables):
    with mock.patch.dict(os.environ, variables):
        return function(*arguments)


def build_client(name, folder, libdir):
    """Builds tests/support/clients/NAME.c against a stand-in, and returns the program."""
    libraries, flags = [libdir / ROCBLAS, libdir / HIP], []
    if (libdir / HIPBLASLT).exists():
        libraries.append(libdir / HIPBLASLT)
        flags.append("-DCLIENT_HOST")
    return _client(CLIENTS / f"{name}.c", Path(folder) / name, libraries, *flags)


def build_client_library(name, folder, libdir):
    """Builds clients/NAME.c as a library, with `main` as NAME."""
    libraries = [libdir / each for each in (ROCBLAS, HIP, HIPBLASLT)]
    flags = ["-DCLIENT_HOST", "-shared", "-fPIC", f"-Dmain={name}"]
    return _client(CLIENTS / f"{name}.c", Path(folder) / f"lib{name}.so", libraries, *flags)


def build_wheel_client(name, library):
    """Builds clients/NAME.c as a library of the wheel that it is put in, with `main` as NAME."""
    needed = [library.with_name(each).with_suffix("") for each in (ROCBLAS, HIP)]
    flags = ["-shared", "-fPIC", f"-Dmain={name}", "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]
    _compile(library, *flags, CLIENTS / f"{name}.c", *needed)
    library.write_bytes(_unversioned(library.read_bytes(), HIP, ROCBLAS))


def _unversioned(content, *names):
    """An ELF file's bytes, with the versions taken off these names, as patchelf would."""
    for name in names:
        content = content.replace(name.encode(), name[:-2].encode() + bytes(2))
    return content


def build_cuda_client(name, folder):
    """Builds clients/NAME.c against cuBLAS and the CUDA runtime, and returns the program."""
    return build_cuda_program(CLIENTS / f"{name}.c", Path(folder) / f"{name}-cuda")


def build_cuda_program(source, program):
    libraries = [_cuda_library(f"lib{name}.so.13") for name in ("cublas", "cublasLt", "cudart")]
    headers = [root / "include" for root in _cuda_roots()] + _search_path("CPATH")
    require(any((each / "cublas_v2.h").exists() for each in headers), "the cuBLAS headers")
    flags = [f"-isystem{each}" for each in headers]
    return _client(source, program, libraries, "-DCLIENT_CUDA", *flags)


def _compile(output, *arguments):
    output.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-std=gnu11", "-g", "-O1", "-Wall", "-Wextra", "-Werror", "-pthread"]
    subprocess.run([tool("cc"), *flags, "-o", output, *arguments, "-lm", "-ldl"], check=True)


def _library(path, sources, *arguments):
    # Binding inner calls directly keeps them out of an interposer's sight, which rocBLAS does not.
    binding = [] if path.name == ROCBLAS else ["-Wl,-Bsymbolic-functions"]
    _compile(
        path,
        *("-D_GNU_SOURCE", "-shared", "-fPIC", "-fvisibility=hidden"),
        f"-Wl,-soname,{path.name},-rpath,$ORIGIN,--no-undefined",
        *binding,
        *(SOURCES / f"{name}.c" for name in sources),
        *arguments,
    )
    unversioned = path.with_suffix("")
    unversioned.unlink(missing_ok=True)
    unversioned.symlink_to(path.name)


def _client(source, program, libraries, *flags):
    rpaths = [f"-Wl,-rpath,{library.parent}" for library in libraries]
    _compile(program, *flags, source, *libraries, *rpaths)
    return program


def _define(name, path):
    return f'-D{name}="{path}"'


def _search_path(variable):
    return [Path(each) for each in os.environ.get(variable, "").split(os.pathsep) if each]


def _cuda_roots():
    """The CUDA toolkits, and then the folders of NVIDIA's wheels."""
    nvcc = shutil.which("nvcc")
    roots = [Path(nvcc).resolve().parent.parent] if nvcc else []
    roots += [*_search_path("CUDA_HOME"), Path("/usr/local/cuda")]
    roots += [Path(each) / "nvidia" / "cu13" for each in sys.path]
    return [root for root in dict.fromkeys(roots) if root.is_dir()]


def _cuda_library(name):
    folders = _search_path("LIBRARY_PATH") + _search_path("LD_LIBRARY_PATH")
    folders += [root / lib for root in _cuda_roots() for lib in ("lib64", "lib")]
    found = [each.absolute() / name for each in folders if (each / name).exists()]
    require(found, name)
    return found[0]
