"""All that differs between the GPU vendors: symbols and enum values. The code over it is shared.

HIP's runtime has the signatures of CUDA's driver API, which every CUDA process has loaded, even
one that links the CUDA runtime statically.
"""

from dataclasses import dataclass

from tracer.abi import Backend, DType


@dataclass(frozen=True)
class Vendor:
    backend: Backend
    runtime: str
    """The library that holds the runtime's functions, if the BLAS does not link to it."""
    blas: dict[str, str]
    """The symbol of each BLAS function of `gt_gpu` (native/core/gpu.h)."""
    device: dict[str, str]
    """The symbol of each runtime function of `gt_gpu`."""
    ops: tuple[int, int, int]
    """The codes of N, T and C."""
    types: dict[int, DType]
    compute_types: dict[int, DType]
    reduced_compute_types: tuple[int, ...]
    """Compute types that let the library round fp32 inputs to fewer bits."""
    reduced_math_modes: tuple[int, ...]
    fp32_compute: int
    default_algorithm: int
    separate_d: bool
    """Whether the `_ex` forms take D apart from C, and a solution index and flags."""
    query_flags: int
    """Flags with which an `_ex` call only asks a question."""
    min_ld: int
    internal_error: int


OPTIONAL = frozenset({"get_math_mode", "is_size_query", "exchange_capture_mode"})
"""Functions that older releases lack."""

_ROCBLAS_TYPES = {
    150: DType.FP16,
    151: DType.FP32,
    152: DType.FP64,
    154: DType.COMPLEX64,
    155: DType.COMPLEX128,
    160: DType.INT8,
    162: DType.INT32,
    168: DType.BF16,
}

ROCM = Vendor(
    backend=Backend.ROCM,
    runtime="",
    blas={
        "get_stream": "rocblas_get_stream",
        "get_pointer_mode": "rocblas_get_pointer_mode",
        "set_pointer_mode": "rocblas_set_pointer_mode",
        "get_math_mode": "rocblas_get_math_mode",
        "is_size_query": "rocblas_is_device_memory_size_query",
        "gemm_ex": "rocblas_gemm_strided_batched_ex",
    },
    device={
        "get_device": "hipGetDevice",
        "peek_error": "hipPeekAtLastError",
        "clear_error": "hipGetLastError",
        "allocate": "hipMalloc",
        "release": "hipFree",
        "copy_to_host": "hipMemcpyDtoHAsync",
        "fill": "hipMemsetD32Async",
        "synchronize": "hipStreamSynchronize",
        "is_capturing": "hipStreamIsCapturing",
        "exchange_capture_mode": "hipThreadExchangeStreamCaptureMode",
        "event_create": "hipEventCreateWithFlags",
        "event_record": "hipEventRecord",
        "event_query": "hipEventQuery",
        "event_elapsed": "hipEventElapsedTime",
        "module_load": "hipModuleLoadData",
        "module_function": "hipModuleGetFunction",
        "launch": "hipModuleLaunchKernel",
    },
    ops=(111, 112, 113),
    types=_ROCBLAS_TYPES,
    compute_types=_ROCBLAS_TYPES,
    reduced_compute_types=(),
    reduced_math_modes=(1,),
    fp32_compute=151,
    default_algorithm=0,
    separate_d=True,
    query_flags=8,
    min_ld=0,
    internal_error=6,
)

_CUDA_TYPES = {
    0: DType.FP32,
    1: DType.FP64,
    2: DType.FP16,
    3: DType.INT8,
    4: DType.COMPLEX64,
    5: DType.COMPLEX128,
    10: DType.INT32,
    14: DType.BF16,
}

CUDA = Vendor(
    backend=Backend.CUDA,
    runtime="libcuda.so.1",
    blas={
        "get_stream": "cublasGetStream_v2",
        "get_pointer_mode": "cublasGetPointerMode_v2",
        "set_pointer_mode": "cublasSetPointerMode_v2",
        "get_math_mode": "cublasGetMathMode",
        "gemm_ex": "cublasGemmStridedBatchedEx",
    },
    device={
        "get_device": "cuCtxGetDevice",
        "context_id": "cuCtxGetId",
        "allocate": "cuMemAlloc_v2",
        "release": "cuMemFree_v2",
        "copy_to_host": "cuMemcpyDtoHAsync_v2",
        "fill": "cuMemsetD32Async",
        "synchronize": "cuStreamSynchronize",
        "is_capturing": "cuStreamIsCapturing",
        "exchange_capture_mode": "cuThreadExchangeStreamCaptureMode",
        "event_create": "cuEventCreate",
        "event_record": "cuEventRecord",
        "event_query": "cuEventQuery",
        "event_elapsed": "cuEventElapsedTime",
        "module_load": "cuModuleLoadData",
        "module_function": "cuModuleGetFunction",
        "function_attribute": "cuFuncSetAttribute",
        "launch": "cuLaunchKernel",
    },
    ops=(0, 1, 2),
    types=_CUDA_TYPES,
    # Before CUDA 11 the compute type was a data type, and cuBLAS still takes those.
    compute_types=_CUDA_TYPES
    | dict.fromkeys((64, 65), DType.FP16)
    | dict.fromkeys((68, 69, 74, 75, 77, 78), DType.FP32)
    | dict.fromkeys((70, 71, 79), DType.FP64)
    | dict.fromkeys((72, 73), DType.INT32),
    reduced_compute_types=(74, 75, 77),
    reduced_math_modes=(1, 3),
    fp32_compute=68,
    default_algorithm=-1,
    separate_d=False,
    query_flags=0,
    min_ld=1,
    internal_error=14,
)

VENDORS = {vendor.backend: vendor for vendor in (ROCM, CUDA)}
