"""The table of GEMM entry points. It generates the wrappers, their docs page and a test matrix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from itertools import product

from tracer.specs.abi import Backend, DType, Operation


class Api(Enum):
    """A calling convention."""

    FORTRAN = "Fortran BLAS"
    CBLAS = "CBLAS"
    ROCBLAS = "rocBLAS"
    CUBLAS = "cuBLAS"
    HIPBLASLT = "hipBLASLt"
    CUBLASLT = "cuBLASLt"

    @property
    def backend(self) -> Backend:
        if self in (Api.FORTRAN, Api.CBLAS):
            return Backend.CPU
        return Backend.ROCM if self in (Api.ROCBLAS, Api.HIPBLASLT) else Backend.CUDA


@dataclass(frozen=True)
class EntryPoint:
    api: Api
    symbol: str
    bits: int
    """The width of dimensions and leading dimensions."""
    dtype: DType | None
    """The type of whatever has no type argument."""
    arguments: str
    """The role of each argument, in order. `_` is one that is only passed on."""
    opaque: bool = False
    """Whether its calls are only counted and named."""
    operation: Operation = Operation.GEMM
    opt_in: bool = False
    """Whether gemmtrace 0.1 did not intercept it. Only a rule whose `operation` names its calls
    rewrites them, and they are hidden from the re-runs of a trace of that release."""
    in_place_beside: str = ""
    """In a library that has this symbol, the function has no arguments for D, which is B."""

    @property
    def roles(self) -> list[str]:
        return self.arguments.split()

    @property
    def indirect(self) -> bool:
        """Whether its matrices are given as arrays of pointers."""
        return "a_array" in self.roles

    def takes(self, operand: str) -> bool:
        """Whether it has an argument for "a", "b", "c" or "d"."""
        return operand in self.roles or f"{operand}_array" in self.roles

    def scalar_type(self, role: str) -> DType | None:
        """The type of "alpha" or "beta". Some are real, so that the result is Hermitian."""
        is_real = (self.operation, role) in _REAL_SCALARS
        return _PARTS[self.dtype] if is_real and self.dtype else self.dtype

    @property
    def is_plain(self) -> bool:
        """Whether it is one ordinary GEMM."""
        return self.arguments.endswith(_GEMM) and not self.opt_in


_REAL_SCALARS = ((Operation.HERK, "alpha"), (Operation.HERK, "beta"), (Operation.HER2K, "beta"))
_PARTS = {DType.COMPLEX64: DType.FP32, DType.COMPLEX128: DType.FP64}


def _arrays(arguments: str) -> str:
    return " ".join(f"{x}_array" if x in ("a", "b", "c", "d") else x for x in arguments.split())


def _batched(arguments: str) -> str:
    return _arrays(f"{arguments} batch")


def _strided(arguments: str) -> str:
    roles = (f"{x} {x[0]}_stride" if x.endswith("_ld") else x for x in arguments.split())
    return " ".join((*roles, "batch"))


def _grouped(arguments: str) -> str:
    """All but `layout` and `groups` are arrays with an entry for each group."""
    return f"{_arrays(arguments)} groups batch"


_OPERANDS = "alpha a a_ld b b_ld beta c c_ld"
_SHAPE = "trans_a trans_b m n k"
_GEMM = f"{_SHAPE} {_OPERANDS}"
_SYRK = "fill trans_a n k alpha a a_ld beta c c_ld"
_SYR2K = f"fill trans_a n k {_OPERANDS}"
_SYMM = f"side a_fill m n {_OPERANDS}"
_TRSM = "side a_fill trans_a unit_diagonal m n alpha a a_ld b b_ld"
_TRMM_TO_D = f"{_TRSM} d d_ld"
_EX = f"{_SHAPE} alpha a a_type a_ld b b_type b_ld beta c c_type c_ld"
_STRIDED_EX = (
    f"{_SHAPE} alpha a a_type a_ld a_stride b b_type b_ld b_stride beta c c_type c_ld c_stride"
)
_SOLVER = (
    f"{_SHAPE} alpha a a_offset a_ld a_stride b b_offset b_ld b_stride"
    " beta c c_offset c_ld c_stride batch"
)
_LT = "handle description alpha a a_layout b b_layout beta c c_layout d d_layout _ _ _ stream"

_LETTERS = {"s": DType.FP32, "d": DType.FP64, "c": DType.COMPLEX64, "z": DType.COMPLEX128}
_GPU_LETTERS = _LETTERS | {"h": DType.FP16}

_BLAS = {
    "gemm": (Operation.GEMM, "sdcz", _GEMM),
    "gemm3m": (Operation.GEMM, "cz", _GEMM),
    "gemmt": (Operation.GEMMT, "sdcz", f"fill trans_a trans_b n k {_OPERANDS}"),
    "syrk": (Operation.SYRK, "sdcz", _SYRK),
    "herk": (Operation.HERK, "cz", _SYRK),
    "syr2k": (Operation.SYR2K, "sdcz", _SYR2K),
    "her2k": (Operation.HER2K, "cz", _SYR2K),
    "symm": (Operation.SYMM, "sdcz", _SYMM),
    "hemm": (Operation.HEMM, "cz", _SYMM),
    "trmm": (Operation.TRMM, "sdcz", _TRSM),
    "trsm": (Operation.TRSM, "sdcz", _TRSM),
}
"""Each routine's operation, the letters of its types, and its arguments in the reference BLAS."""
_RELEASED = {"gemm", "gemm_batch", "gemm_batch_strided", "gemm_batched", "gemm_strided_batched"}
_RELEASED |= {"gemmt", "gemmt_batched", "gemmt_strided_batched", "syrk"}
"""The forms of those that gemmtrace 0.1 intercepted. The others are `opt_in`."""

# `scipy_` is the OpenBLAS in the NumPy and SciPy wheels, `64_` other builds of it, and `_64` MKL.
_OPENBLAS_NAMES = (
    (Api.FORTRAN, "scipy_{}_", 32),
    (Api.FORTRAN, "scipy_{}_64_", 64),
    (Api.CBLAS, "cblas_{}64_", 64),
    (Api.CBLAS, "scipy_cblas_{}", 32),
    (Api.CBLAS, "scipy_cblas_{}64_", 64),
)
_MKL_NAMES = (
    (Api.FORTRAN, "{}_", 32),
    (Api.FORTRAN, "{}_64_", 64),
    (Api.CBLAS, "cblas_{}", 32),
    (Api.CBLAS, "cblas_{}_64", 64),
)
_MKL_BATCHES = ("gemm", "gemm3m", "syrk", "trsm")
_UNTIL_ROCM_6 = "rocblas_gemm_ext2"


def _cpu() -> Iterator[EntryPoint]:
    for routine, (operation, letters, arguments) in _BLAS.items():
        forms = {routine: arguments}
        if routine in _MKL_BATCHES:
            forms[f"{routine}_batch"] = _grouped(arguments)
            forms[f"{routine}_batch_strided"] = _strided(arguments)
        for form, roles in forms.items():
            names = _MKL_NAMES + _OPENBLAS_NAMES if form == routine else _MKL_NAMES
            for (api, name, bits), letter in product(names, letters):
                yield EntryPoint(
                    api,
                    name.format(letter + form),
                    bits,
                    _LETTERS[letter],
                    roles if api is Api.FORTRAN else f"layout {roles}",
                    operation=operation,
                    opt_in=form not in _RELEASED,
                )


def _both_widths(
    api: Api,
    symbol: str,
    dtype: DType | None,
    arguments: str,
    operation: Operation = Operation.GEMM,
    opt_in: bool = False,
) -> Iterator[EntryPoint]:
    roles, opaque = f"handle {arguments}", arguments.startswith("_")
    for suffix, bits in (("", 32), ("_64", 64)):
        yield EntryPoint(api, symbol + suffix, bits, dtype, roles, opaque, operation, opt_in)


def _rocblas_typed() -> Iterator[EntryPoint]:
    forms = {"": lambda roles: roles, "_batched": _batched, "_strided_batched": _strided}
    routines = {name: row for name, row in _BLAS.items() if name != "gemm3m"}
    routines["gemm"] = (Operation.GEMM, "sdczh", _GEMM)
    routines["trmm"] = routines["trmm_outofplace"] = (Operation.TRMM, "sdcz", _TRMM_TO_D)
    for routine, (operation, letters, arguments) in routines.items():
        for letter, (form, extend) in product(letters, forms.items()):
            symbol, opt_in = f"rocblas_{letter}{routine}{form}", routine + form not in _RELEASED
            narrow, wide = _both_widths(
                Api.ROCBLAS, symbol, _GPU_LETTERS[letter], extend(arguments), operation, opt_in
            )
            # ROCm 6 gave trmm the arguments of ROCm 5's trmm_outofplace, and dropped that name.
            yield replace(narrow, in_place_beside=_UNTIL_ROCM_6) if routine == "trmm" else narrow
            if routine != "trmm_outofplace":
                yield wide


def _rocblas_others() -> Iterator[EntryPoint]:
    for form, operands in {
        "": f"{_EX} d d_type d_ld",
        "_batched": _arrays(f"{_EX} d d_type d_ld batch"),
        "_strided_batched": f"{_STRIDED_EX} d d_type d_ld d_stride batch",
    }.items():
        arguments = f"{operands} compute_type algorithm solution flags"
        yield from _both_widths(Api.ROCBLAS, f"rocblas_gemm{form}_ex", None, arguments)
        yield EntryPoint(
            Api.ROCBLAS, f"rocblas_gemm{form}_ex3", 32, None, f"handle {arguments}", True
        )
    yield EntryPoint(Api.ROCBLAS, "rocblas_gemm_ext2", 32, None, "handle" + " _" * 25, True)
    for letter in "sd":
        symbol = f"rocblas_{letter}gemm_grouped_batched"
        yield from _both_widths(Api.ROCBLAS, symbol, _LETTERS[letter], "_ " * 15)
    # Some revisions have one argument fewer, and ignore the last.
    yield from _both_widths(Api.ROCBLAS, "rocblas_gemm_grouped_batched_ex", None, "_ " * 25)


_MANGLED_TYPES = {
    "f": DType.FP32,
    "d": DType.FP64,
    "DF16_": DType.FP16,
    "19rocblas_complex_numIfE": DType.COMPLEX64,
    "19rocblas_complex_numIdE": DType.COMPLEX128,
}
_MANGLED_START = "15rocblas_status_P15_rocblas_handle18rocblas_operation_"


def _rocsolver() -> Iterator[EntryPoint]:
    """The C++ templates of rocBLAS that rocSOLVER calls, by their Itanium ABI names."""
    for code, batched, bits in product(_MANGLED_TYPES, (False, True), (32, 64)):
        stem = "rocblas_internal_gemm_batched" if batched else "rocblas_internal_gemm"
        name = f"{stem}_template_64" if bits == 64 else f"{stem}_template"
        i = "i" if bits == 32 else "l"
        # Back-references to earlier types. A class template's two names shift them.
        op, t, pointer, array = (f"S{n + 2 * ('complex' in code):X}_" for n in (3, 4, 6, 8))
        a, b, c = (f"PK{pointer}", array, f"PKP{t}") if batched else (pointer, pointer, f"P{t}")
        symbol = (
            f"_Z{len(name)}{name}I{code}E{_MANGLED_START}"
            f"{op}{i * 3}PKT_{a}l{i}l{b}l{i}l{pointer}{c}l{i}l{i}"
        )
        arguments = _arrays(_SOLVER) if batched else _SOLVER
        yield EntryPoint(Api.ROCBLAS, symbol, bits, _MANGLED_TYPES[code], f"handle {arguments}")


def _older_rocsolver() -> Iterator[EntryPoint]:
    """The same in ROCm 5.5, where one template takes a flag for batches, and three types."""
    for (code, dtype), batched in product(_MANGLED_TYPES.items(), (False, True)):
        is_class = "complex" in code
        again = "S1_" if is_class else code
        parameters = f"Lb1E{code}PK{again}KP{again}" if batched else f"Lb0E{code}{again}{again}"
        op, scalar, matrix = (f"S{n + 2 * is_class + 4 * batched:X}_" for n in (3, 6, 9))
        symbol = (
            f"_Z30rocblas_internal_gemm_templateI{parameters}E{_MANGLED_START}"
            f"{op}iiiPKT0_PKT1_lil{matrix}lil{scalar}PT2_lili"
        )
        arguments = _arrays(_SOLVER) if batched else _SOLVER
        yield EntryPoint(Api.ROCBLAS, symbol, 32, dtype, f"handle {arguments}")


def _cublas() -> Iterator[EntryPoint]:
    typed = [(f"cublas{letter.upper()}gemm", dtype) for letter, dtype in _GPU_LETTERS.items()]
    families: list[tuple[str, DType | None, str]] = []
    for stem, dtype in (*typed, ("cublasCgemm3m", DType.COMPLEX64)):
        families += [
            (stem + ("" if stem in ("cublasHgemm", "cublasCgemm3m") else "_v2"), dtype, _GEMM),
            (f"{stem}Batched", dtype, _batched(_GEMM)),
            (f"{stem}StridedBatched", dtype, _strided(_GEMM)),
        ]
    families += [
        ("cublasZgemm3m", DType.COMPLEX128, _GEMM),
        ("cublasSgemmEx", DType.FP32, _EX),
        ("cublasCgemmEx", DType.COMPLEX64, _EX),
        ("cublasCgemm3mEx", DType.COMPLEX64, _EX),
        ("cublasGemmEx", None, f"{_EX} compute_type algorithm"),
        ("cublasGemmBatchedEx", None, _arrays(f"{_EX} batch compute_type algorithm")),
        ("cublasGemmStridedBatchedEx", None, f"{_STRIDED_EX} batch compute_type algorithm"),
        ("cublasSgemmGroupedBatched", DType.FP32, "_ " * 15),
        ("cublasDgemmGroupedBatched", DType.FP64, "_ " * 15),
        ("cublasGemmGroupedBatchedEx", None, "_ " * 19),
    ]
    for family in families:
        yield from _both_widths(Api.CUBLAS, *family)
    routines = {f"{name}_v2": row for name, row in _BLAS.items() if "gemm" not in name}
    routines["trmm_v2"] = (Operation.TRMM, "sdcz", _TRMM_TO_D)
    routines["trsmBatched"] = (Operation.TRSM, "sdcz", _batched(_TRSM))
    for routine, (operation, letters, arguments) in routines.items():
        for letter in letters:
            symbol, opt_in = f"cublas{letter.upper()}{routine}", routine != "syrk_v2"
            yield from _both_widths(
                Api.CUBLAS, symbol, _LETTERS[letter], arguments, operation, opt_in
            )


ENTRY_POINTS = (
    *_cpu(),
    *_rocblas_typed(),
    *_rocblas_others(),
    *_rocsolver(),
    *_older_rocsolver(),
    *_cublas(),
    EntryPoint(Api.HIPBLASLT, "hipblasLtMatmul", 64, None, _LT),
    EntryPoint(Api.CUBLASLT, "cublasLtMatmul", 64, None, _LT),
)
