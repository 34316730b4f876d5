"""All that differs between the GPU vendors: symbols and enum values. The code over it is shared.

HIP's runtime has the signatures of CUDA's driver API, which every CUDA process has loaded, even
one that links the CUDA runtime statically.
"""

from dataclasses import dataclass

from tracer.specs.abi import Backend, DType


@dataclass(frozen=True)
class Lt:
    """A vendor's Lt library. Attributes are given by their ids; -1 is one that it lacks."""

    layout_getter: str
    description_getter: str
    """Both are empty where the getters tell too little, and the setters are watched instead."""
    layout: dict[str, int]
    description: dict[str, int]
    extras: tuple[int, ...]
    """Pointer attributes of a description that, when set, add to the computation."""
    hints: tuple[int, ...]
    """Attributes of a description that cannot change a result that we would rewrite. Where the
    setters are watched, any attribute not named in this row makes a call opaque unless it is 0."""
    has_row_order: bool
    has_device_scalars: bool
    """Whether every release multiplies row-major matrices, and reads two scalars on the device."""
    compute_types: dict[int, DType]
    reduced_compute_types: tuple[int, ...]


@dataclass(frozen=True)
class Emulation:
    """Each way to let a library compute one type from narrower products."""

    variable: str
    """Allows it when it is 1."""
    math_mode_flag: int = 0
    compute_type: int = 0


@dataclass(frozen=True)
class Vendor:
    backend: Backend
    runtime: str
    """The library that holds the runtime's functions, if the BLAS does not link to it."""
    anchor_symbol: str
    """A function of the library by which an installation is known (support/toolkits.py)."""
    calls_itself: str
    """How its BLAS's file name starts, if that uses entry points for steps of its routines."""
    blas: dict[str, str]
    """The symbol of each BLAS function of `gt_blas` (native/core/gpu.h)."""
    blas_libraries: tuple[str, ...]
    """Tried in turn for a program that has loaded only the Lt library."""
    device: dict[str, str]
    """The symbol of each runtime function of `gt_gpu`."""
    ops: tuple[int, int, int]
    """The codes of N, T and C."""
    fills: tuple[int, int]
    """The codes of the upper and the lower triangle."""
    sides: tuple[int, int]
    """The codes of the left and the right side."""
    diagonals: tuple[int, int]
    """The codes of a stored diagonal, and of one that is taken for ones."""
    types: dict[int, DType]
    compute_types: dict[int, DType]
    reduced_compute_types: tuple[int, ...]
    """Compute types that let the library round fp32 inputs to fewer bits."""
    reduced_math_modes: tuple[int, ...]
    """By the mode's two lowest bits. The others are flags."""
    emulation: dict[DType, Emulation]
    computes: dict[DType, int]
    """The compute type that sums in the output's own type."""
    tf32_compute: int
    tf32_math_mode: int
    """The handle's mode that a TF32 product needs as well, or 0."""
    rounds_to_tf32: bool
    """Whether the library rounds fp32 inputs to the nearest TF32 value, as our own split does."""
    default_algorithm: int
    solution_algorithm: int
    """The algorithm with which a call names a kernel by its index, or 0 if there is none."""
    separate_d: bool
    """Whether the `_ex` forms take D apart from C, and a solution index and flags."""
    query_flags: int
    """Flags with which an `_ex` call only asks a question."""
    min_ld: int
    internal_error: int
    done_slowly: int
    """A status with which a call has done its work, though with too little workspace, or 0."""
    lt: Lt


OPTIONAL = frozenset(
    {"allocate_host", "get_math_mode", "set_math_mode", "is_size_query", "exchange_capture_mode"}
    | {"stream_id", "capture_info", "launch_with", "error_name"}
)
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

RUNTIME_TYPES = {
    0: DType.FP32,
    1: DType.FP64,
    2: DType.FP16,
    3: DType.INT8,
    4: DType.COMPLEX64,
    5: DType.COMPLEX128,
    10: DType.INT32,
    14: DType.BF16,
}
"""Also HIP's, and so both Lt libraries'."""

# Before CUDA 11 the compute type was a data type, and cuBLAS still takes those.
_CUDA_COMPUTE_TYPES = (
    RUNTIME_TYPES
    | dict.fromkeys((64, 65), DType.FP16)
    | dict.fromkeys((68, 69, 74, 75, 77, 78), DType.FP32)
    | dict.fromkeys((70, 71, 79), DType.FP64)
    | dict.fromkeys((72, 73), DType.INT32)
)
_CUDA_REDUCED_TYPES = (74, 75, 77)

ROCM = Vendor(
    backend=Backend.ROCM,
    runtime="",
    anchor_symbol="hipModuleLoadData",
    calls_itself="librocblas",
    blas={
        "create_handle": "rocblas_create_handle",
        "get_stream": "rocblas_get_stream",
        "set_stream": "rocblas_set_stream",
        "get_pointer_mode": "rocblas_get_pointer_mode",
        "set_pointer_mode": "rocblas_set_pointer_mode",
        "get_math_mode": "rocblas_get_math_mode",
        "set_math_mode": "rocblas_set_math_mode",
        "is_size_query": "rocblas_is_device_memory_size_query",
        "gemm_ex": "rocblas_gemm_strided_batched_ex",
    },
    device={
        "get_device": "hipGetDevice",
        "peek_error": "hipPeekAtLastError",
        "clear_error": "hipGetLastError",
        "error_name": "hipDrvGetErrorName",
        "allocate": "hipMalloc",
        "allocate_host": "hipHostMalloc",
        "release": "hipFree",
        "copy_to_host": "hipMemcpyDtoHAsync",
        "copy_to_device": "hipMemcpyHtoDAsync",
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
    blas_libraries=("librocblas.so", "librocblas.so.5", "librocblas.so.4"),
    ops=(111, 112, 113),
    fills=(121, 122),
    sides=(141, 142),
    diagonals=(131, 132),
    types=_ROCBLAS_TYPES,
    compute_types=_ROCBLAS_TYPES,
    reduced_compute_types=(),
    reduced_math_modes=(1,),
    emulation={
        DType.FP32: Emulation("HIPBLASLT_EMULATE_SINGLE_PRECISION"),
        DType.FP64: Emulation("HIPBLASLT_EMULATE_DOUBLE_PRECISION"),
    },
    computes={dtype: code for code, dtype in _ROCBLAS_TYPES.items()},
    tf32_compute=151,
    tf32_math_mode=1,
    rounds_to_tf32=False,
    default_algorithm=0,
    solution_algorithm=1,
    separate_d=True,
    query_flags=8,
    min_ld=0,
    internal_error=6,
    done_slowly=7,
    lt=Lt(
        layout_getter="",
        description_getter="",
        layout={
            "batch": 0,
            "stride": 1,
            "type": 2,
            "order": 3,
            "rows": 4,
            "cols": 5,
            "ld": 6,
            "batch_mode": 7,
        },
        description={
            "trans_a": 0,
            "trans_b": 1,
            "epilogue": 2,
            "bias": 3,
            "bias_type": 4,
            "pointer_mode": 13,
            "bias_stride": 23,
            "fill": -1,
            # These two are arguments of the constructor. The ids are only our own slots.
            "compute_type": 126,
            "scale_type": 127,
        },
        extras=(5, 6, 7, 8, 14),
        # 9 to 22 describe an auxiliary output, 31 and 32 a scale, and 33 and 104 the scheduling.
        hints=(9, 10, 11, 12, 22, 31, 32, 33, 104),
        # Up to ROCm 6.3 at least, a matmul ignores the order, and takes any pointer mode but the
        # host's for one alpha a row on the device, with beta on the host.
        has_row_order=False,
        has_device_scalars=False,
        compute_types=dict.fromkeys((0, 1), DType.FP16)
        | dict.fromkeys((2, 3, 4, 5, 6), DType.FP32)
        | dict.fromkeys((7, 8), DType.FP64)
        | dict.fromkeys((9, 10), DType.INT32),
        reduced_compute_types=(4, 5, 6),
    ),
)

CUDA = Vendor(
    backend=Backend.CUDA,
    runtime="libcuda.so.1",
    anchor_symbol="cublasLtCreate",
    calls_itself="",
    blas={
        "create_handle": "cublasCreate_v2",
        "get_stream": "cublasGetStream_v2",
        "set_stream": "cublasSetStream_v2",
        "get_pointer_mode": "cublasGetPointerMode_v2",
        "set_pointer_mode": "cublasSetPointerMode_v2",
        "get_math_mode": "cublasGetMathMode",
        "gemm_ex": "cublasGemmStridedBatchedEx",
    },
    device={
        "get_device": "cuCtxGetDevice",
        "context_id": "cuCtxGetId",
        "stream_id": "cuStreamGetId",
        "error_name": "cuGetErrorName",
        "allocate": "cuMemAlloc_v2",
        "allocate_host": "cuMemHostAlloc",
        "release": "cuMemFree_v2",
        "copy_to_host": "cuMemcpyDtoHAsync_v2",
        "copy_to_device": "cuMemcpyHtoDAsync_v2",
        "fill": "cuMemsetD32Async",
        "synchronize": "cuStreamSynchronize",
        "is_capturing": "cuStreamIsCapturing",
        "capture_info": "cuStreamGetCaptureInfo_v2",
        "exchange_capture_mode": "cuThreadExchangeStreamCaptureMode",
        "event_create": "cuEventCreate",
        "event_record": "cuEventRecord",
        "event_query": "cuEventQuery",
        "event_elapsed": "cuEventElapsedTime",
        "module_load": "cuModuleLoadData",
        "module_function": "cuModuleGetFunction",
        "function_attribute": "cuFuncSetAttribute",
        "launch": "cuLaunchKernel",
        "launch_with": "cuLaunchKernelEx",
    },
    blas_libraries=("libcublas.so.13", "libcublas.so.12"),
    ops=(0, 1, 2),
    fills=(1, 0),
    sides=(0, 1),
    diagonals=(0, 1),
    types=RUNTIME_TYPES,
    compute_types=_CUDA_COMPUTE_TYPES,
    reduced_compute_types=_CUDA_REDUCED_TYPES,
    reduced_math_modes=(1, 3),
    emulation={
        DType.FP32: Emulation("CUBLAS_EMULATE_SINGLE_PRECISION", math_mode_flag=4, compute_type=78),
        DType.FP64: Emulation("CUBLAS_EMULATE_DOUBLE_PRECISION", math_mode_flag=8, compute_type=79),
    },
    computes={
        DType.FP32: 68,
        DType.COMPLEX64: 68,
        DType.FP64: 70,
        DType.COMPLEX128: 70,
        DType.INT32: 72,
    },
    tf32_compute=77,
    tf32_math_mode=0,
    rounds_to_tf32=True,
    default_algorithm=-1,
    solution_algorithm=0,
    separate_d=False,
    query_flags=0,
    min_ld=1,
    internal_error=14,
    done_slowly=0,
    lt=Lt(
        layout_getter="cublasLtMatrixLayoutGetAttribute",
        description_getter="cublasLtMatmulDescGetAttribute",
        layout={
            "type": 0,
            "order": 1,
            "rows": 2,
            "cols": 3,
            "ld": 4,
            "batch": 5,
            "stride": 6,
            "batch_mode": 8,
        },
        description={
            "compute_type": 0,
            "scale_type": 1,
            "pointer_mode": 2,
            "trans_a": 3,
            "trans_b": 4,
            "fill": 6,
            "epilogue": 7,
            "bias": 8,
            "bias_stride": 10,
            "bias_type": 26,
        },
        extras=(17, 18, 19, 20, 21, 36),
        hints=(),
        has_row_order=True,
        has_device_scalars=True,
        compute_types=_CUDA_COMPUTE_TYPES,
        reduced_compute_types=_CUDA_REDUCED_TYPES,
    ),
)

VENDORS = {vendor.backend: vendor for vendor in (ROCM, CUDA)}
