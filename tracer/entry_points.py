"""The table of GEMM entry points. It generates the wrappers, docs/coverage.md and a test matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from tracer.abi import Backend, DType


class Api(Enum):
    """A calling convention."""

    FORTRAN = "Fortran BLAS"
    CBLAS = "CBLAS"
    ROCBLAS = "rocBLAS"
    CUBLAS = "cuBLAS"

    @property
    def backend(self) -> Backend:
        return {Api.ROCBLAS: Backend.ROCM, Api.CUBLAS: Backend.CUDA}.get(self, Backend.CPU)


@dataclass(frozen=True)
class EntryPoint:
    api: Api
    symbol: str
    bits: int
    """The width of dimensions and leading dimensions."""
    dtype: DType | None
    """The type of whatever has no type argument."""
    arguments: str
    """The role of each argument, in order."""

    @property
    def roles(self) -> list[str]:
        return self.arguments.split()


_GEMM = "trans_a trans_b m n k alpha a a_ld b b_ld beta c c_ld"
_STRIDED = "trans_a trans_b m n k alpha a a_ld a_stride b b_ld b_stride beta c c_ld c_stride batch"
_EX = "trans_a trans_b m n k alpha a a_type a_ld b b_type b_ld beta c c_type c_ld"
_STRIDED_EX = (
    "trans_a trans_b m n k alpha a a_type a_ld a_stride b b_type b_ld b_stride"
    " beta c c_type c_ld c_stride"
)
_ROCBLAS_TAIL = "compute_type algorithm solution flags"

_LETTERS = {"s": DType.FP32, "d": DType.FP64, "c": DType.COMPLEX64, "z": DType.COMPLEX128}
_GPU_LETTERS = _LETTERS | {"h": DType.FP16}

# "?" is the type letter. `scipy_` is the OpenBLAS in the NumPy and SciPy wheels.
_CPU = (
    (Api.FORTRAN, "?gemm_", 32),
    (Api.FORTRAN, "?gemm_64_", 64),
    (Api.FORTRAN, "scipy_?gemm_", 32),
    (Api.FORTRAN, "scipy_?gemm_64_", 64),
    (Api.CBLAS, "cblas_?gemm", 32),
    (Api.CBLAS, "cblas_?gemm64_", 64),
    (Api.CBLAS, "cblas_?gemm_64", 64),
    (Api.CBLAS, "scipy_cblas_?gemm", 32),
    (Api.CBLAS, "scipy_cblas_?gemm64_", 64),
)


def _cpu() -> Iterator[EntryPoint]:
    for api, pattern, bits in _CPU:
        arguments = _GEMM if api is Api.FORTRAN else f"layout {_GEMM}"
        for letter, dtype in _LETTERS.items():
            yield EntryPoint(api, pattern.replace("?", letter), bits, dtype, arguments)


def _gpu_families() -> Iterator[tuple[Api, str, DType | None, str]]:
    for letter, dtype in _GPU_LETTERS.items():
        yield Api.ROCBLAS, f"rocblas_{letter}gemm", dtype, _GEMM
        yield Api.ROCBLAS, f"rocblas_{letter}gemm_strided_batched", dtype, _STRIDED
        version = "" if letter == "h" else "_v2"
        yield Api.CUBLAS, f"cublas{letter.upper()}gemm{version}", dtype, _GEMM
        yield Api.CUBLAS, f"cublas{letter.upper()}gemmStridedBatched", dtype, _STRIDED
    yield Api.ROCBLAS, "rocblas_gemm_ex", None, f"{_EX} d d_type d_ld {_ROCBLAS_TAIL}"
    strided_d = f"d d_type d_ld d_stride batch {_ROCBLAS_TAIL}"
    yield Api.ROCBLAS, "rocblas_gemm_strided_batched_ex", None, f"{_STRIDED_EX} {strided_d}"
    yield Api.CUBLAS, "cublasSgemmEx", DType.FP32, _EX
    yield Api.CUBLAS, "cublasCgemmEx", DType.COMPLEX64, _EX
    yield Api.CUBLAS, "cublasGemmEx", None, f"{_EX} compute_type algorithm"
    strided = f"{_STRIDED_EX} batch compute_type algorithm"
    yield Api.CUBLAS, "cublasGemmStridedBatchedEx", None, strided


def _gpu() -> Iterator[EntryPoint]:
    for api, symbol, dtype, arguments in _gpu_families():
        yield EntryPoint(api, symbol, 32, dtype, f"handle {arguments}")
        yield EntryPoint(api, f"{symbol}_64", 64, dtype, f"handle {arguments}")


ENTRY_POINTS = (*_cpu(), *_gpu())

UNSEEN = {
    "A statically linked BLAS": "its calls never pass the dynamic linker",
    "`dlsym` on the library's own handle (ctypes, hip-python, JAX)": "it bypasses `LD_PRELOAD`",
    "hipBLASLt and cuBLASLt": (
        "not wrapped. PyTorch uses them for `Linear` with a bias (`DISABLE_ADDMM_CUDA_LT=1` turns "
        "that off), and on newer AMD GPUs for all GEMMs (`TORCH_BLAS_PREFER_HIPBLASLT=0`)"
    ),
    "Batches given as arrays of pointers, grouped GEMMs, MKL's batch calls": "not wrapped",
    "syrk, where NumPy sends `A @ A.T`; gemmt; rocSOLVER's internal GEMMs": "not wrapped",
    "oneDNN, XLA, Triton, fused attention, LAPACK inside a wheel": "they call no BLAS symbol",
}
"""Routes by which a GEMM can run without being seen, and why."""
