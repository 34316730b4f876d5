"""A logged call's arguments, checked, whichever layer spelled them. Text is in lower case."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from tracer.specs.abi import Backend, DType, Fill, Op, Operation, Side, State
from tracer.specs.entry_points import ENTRY_POINTS
from tracer.specs.vendors import ROCM
from tracer.support.text import shorten
from tracer.trace.schema import ITEM_SIZES

MAX_BYTES = 1 << 57
"""No address or operand is larger: it is the widest address space."""

TYPE_NAMES = {
    DType.FP16: "f16_r",
    DType.BF16: "bf16_r",
    DType.FP32: "f32_r",
    DType.FP64: "f64_r",
    DType.COMPLEX64: "f32_c",
    DType.COMPLEX128: "f64_c",
    DType.INT8: "i8_r",
    DType.INT32: "i32_r",
}
LETTERS = {
    "h": DType.FP16,
    "s": DType.FP32,
    "d": DType.FP64,
    "c": DType.COMPLEX64,
    "z": DType.COMPLEX128,
}
FUNCTION = (
    r"(?:gemmt?(?:_(?:strided_|grouped_)?batched)?(?:_ex3?|_ext2)?"
    r"|(?:(?:sy|he)(?:mm|r2?k)|trsm|trmm(?:_outofplace)?)(?:_(?:strided_)?batched)?)"
)
SYMBOL = rf"rocblas_[hsdcz]?{FUNCTION}(?:_64)?"
LT_SYMBOL = "hipblasLtMatmul"
TYPE_FIELDS = ("a_type", "b_type", "c_type", "d_type", "compute_type")
UNKNOWN_FLAGS = -1
"""Trace and profile logs name a single flag, and call several `invalid`."""

_TYPES = (
    {name: dtype for dtype, name in TYPE_NAMES.items()}
    | {str(code): dtype for code, dtype in ROCM.types.items()}
    | LETTERS
    | {"i_r32": DType.INT32}  # as ROCm 5.7 to 6.3 spell it
)
_OTHER_TYPE = re.compile(r"(?:b?f|[iu])\d+(?:_fnuz)?_[rc]|(?:b?f\d+_)*f32|invalid|\d{3}")
_FLAGS = {
    "none": 0,
    "pack_int": 1,
    "use_cu_efficiency": 2,
    "fp16_alt_impl": 4,
    "check_solution_index": 8,
    "fp16_alt_impl_round": 16,
    "fp16_alt_impl_rnz": 16,
    "stochastic_rounding": 32,
    "invalid": UNKNOWN_FLAGS,
}
_OPS = {"N": Op.N, "T": Op.T, "C": Op.C, "111": Op.N, "112": Op.T, "113": Op.C}
_FILLS = {"U": Fill.UPPER, "L": Fill.LOWER, "121": Fill.UPPER, "122": Fill.LOWER}
_SIDES = {"L": Side.LEFT, "R": Side.RIGHT, "141": Side.LEFT, "142": Side.RIGHT}
_DIAGONALS = {"N": 0, "U": 1, "131": 0, "132": 1}
_SHAPES = {
    Operation.GEMM: "transa transb m n k",
    Operation.GEMMT: "uplo transa transb n k",
    **{x: "uplo transa n k" for x in Operation if x.is_rank_update},
    **dict.fromkeys((Operation.SYMM, Operation.HEMM), "side uplo m n"),
    **dict.fromkeys((Operation.TRMM, Operation.TRSM), "side uplo transa diag m n"),
}
_ENTRIES = {entry.symbol: entry for entry in ENTRY_POINTS}
_REAL = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
_SCALAR = re.compile(rf"({_REAL})|\( *({_REAL}) *[,:] *({_REAL}) *\)", re.ASCII)


class Unreadable(Exception):
    """A line is about a GEMM but cannot be read. The message says why."""


class Incomplete(Unreadable):
    """A record lacks an argument."""


@dataclass(frozen=True)
class Form:
    """What a function's name says of its arguments."""

    dtype: DType | None
    """None for the `_ex` forms, whose types are arguments."""
    batched: bool
    strided: bool
    operation: Operation = Operation.GEMM
    opt_in: bool = False

    @property
    def shape(self) -> list[str]:
        """Its arguments before alpha."""
        return _SHAPES[self.operation].split()

    def argument_for(self, operand: str, has_c: bool) -> str:
        """The matrix that stands for one of "abcd". `has_c` tells ROCm 6's trmm from ROCm 5's."""
        if operand == "b" and self.operation in (Operation.SYRK, Operation.HERK):
            return "a"
        if operand in "cd" and self.operation.is_triangular:
            return "c" if has_c and self.operation == Operation.TRMM else "b"
        return "c" if operand == "d" and self.dtype else operand


_LT_FORM = Form(None, batched=True, strided=True)


@dataclass(frozen=True, eq=False)
class Gemm:
    """One set of arguments, without the pointers."""

    symbol: str
    columns: dict[str, Any]
    """Its part of a row of the table of calls."""

    @property
    def problem(self) -> tuple[Any, ...]:
        """What every layer and release says alike of a call."""
        names = ("trans_a", "trans_b", "m", "n", "k", "batch", "a_type", "d_type", "fill")
        # A site's id is made from these, so that of a GEMM must not take in more.
        more = ("operation", "side", "a_fill", "unit_diagonal")
        is_gemm = self.columns["operation"] in (Operation.GEMM, Operation.GEMMT)
        values = [int(self.columns[name]) for name in (names if is_gemm else names + more)]
        if self.symbol == LT_SYMBOL:  # its bench lines have T for C
            values[:2] = (min(op, int(Op.T)) for op in values[:2])
        return tuple(values)

    @property
    def is_query(self) -> bool:
        """Whether it only asks if a kernel exists. `tracer run` records no such call."""
        return bool(self.columns["flags"] > 0 and self.columns["flags"] & ROCM.query_flags)


@cache
def form_of(symbol: str) -> Form:
    if not symbol.startswith("rocblas_"):
        return _LT_FORM
    entry = _ENTRIES.get(symbol.removesuffix("_64"))
    if not entry or "_" in entry.roles:
        raise Unreadable(f"{symbol} is not a form that can be imported")
    return Form(
        entry.dtype, "batched" in symbol, "strided" in symbol, entry.operation, entry.opt_in
    )


def make_gemm(symbol: str, fields: Mapping[str, str], opaque: bool = False, **columns: int) -> Gemm:
    """The call whose arguments, under the names of rocBLAS's profile log, are `fields`.

    `columns` are what those cannot say. Equal arguments mostly give the same object.
    """
    return _make_gemm(symbol, tuple(fields.items()), opaque, **columns)


@lru_cache(maxsize=1 << 16)
def _make_gemm(
    symbol: str, items: tuple[tuple[str, str], ...], opaque: bool, **columns: int
) -> Gemm:
    form, fields = form_of(symbol), dict(items)

    def text(name: str, fallback: str = "") -> str:
        if (found := fields.get(name, fields.get(fallback))) is None:
            raise Incomplete(f"it has no {name}")
        return found

    def number(name: str, fallback: str = "") -> int:
        return integer(name, text(name, fallback))

    def dtype(name: str) -> DType:
        return form.dtype or parse_type(name, text(name, "precision"))

    row: dict[str, Any] = {
        "backend": Backend.ROCM,
        **_shape_columns(form, fields),
        "batch": number("batch_count") if form.batched else 1,
        "compute_type": dtype("compute_type"),
        "reduced_math": fields.get("math_mode") == "1",
    }
    for column, name in (("algorithm", "algo"), ("solution", "solution_index"), ("flags", "flags")):
        given = "0" if form.dtype else fields.get(name, "0")
        row[column] = _FLAGS[given] if name == "flags" and given in _FLAGS else _int32(name, given)
    row["beta"] = 0j
    for name in ("alpha",) if form.operation.is_triangular else ("alpha", "beta"):
        value, imaginary = _scalar(name, text(name)), fields.get(f"{name}i")
        row[name] = complex(value.real, _scalar(name, imaginary).real) if imaginary else value
    for x in "abcd":
        own = form.argument_for(x, "ldc" in fields)
        row[f"{x}_type"] = dtype(f"{own}_type")
        row[f"{x}_ld"] = number(f"ld{own}", "ldc" if x == "d" else "")
        stride = (f"stride_{own}", "stride_c" if x == "d" else "")
        row[f"{x}_stride"] = number(*stride) if form.strided else 0
    return Gemm(symbol, row | columns | _uses(row, opaque or "_ex3" in symbol))


def _shape_columns(form: Form, fields: Mapping[str, str]) -> dict[str, Any]:
    """The columns that follow from the arguments before alpha, as `tracer run` would set them."""
    if missing := [name for name in form.shape if name not in fields]:
        raise Incomplete(f"it has no {missing[0]}")

    def choice(name: str, choices: Mapping[str, int]) -> int:
        return _choice(name, fields[name], choices) if name in form.shape else 0

    trans_a, trans_b = choice("transa", _OPS), choice("transb", _OPS)
    if form.operation.is_rank_update and trans_a == Op.N:
        trans_b = Op.C if form.operation.is_hermitian else Op.T
    side, triangle = choice("side", _SIDES), choice("uplo", _FILLS)
    sizes = {x: integer(x, fields[x]) for x in "mnk" if x in form.shape}
    sizes.setdefault("m", sizes["n"])
    sizes.setdefault("k", sizes["n" if side == Side.RIGHT else "m"])
    return sizes | {
        "operation": form.operation,
        "opt_in": form.opt_in,
        "trans_a": trans_a,
        "trans_b": trans_b,
        "side": side,
        "fill": Fill.FULL if side else triangle,
        "a_fill": triangle if side else Fill.FULL,
        "unit_diagonal": choice("diag", _DIAGONALS),
        "symmetric": form.operation.is_rank_update,
    }


def with_layout(
    fields: Mapping[str, str], widened: str = "", form: Form = _LT_FORM
) -> dict[str, str]:
    """The fields with every leading dimension and stride, as the bench programs settle them.

    One that is missing is that of packed matrices. So is a leading dimension that is too small,
    and a stride that is, of the operands in `widened`.
    """
    settled = dict(fields)
    for x, (rows, columns) in _stored(_shape_columns(form, fields)).items():
        if form.argument_for(x, "ldc" in fields) != x:
            continue
        ld = max(integer(f"ld{x}", fields.get(f"ld{x}", "1")), rows)
        stride = integer(f"stride_{x}", fields.get(f"stride_{x}", str(ld * columns)))
        settled[f"ld{x}"] = str(ld)
        settled[f"stride_{x}"] = str(max(stride, ld * columns) if x in widened else stride)
    return settled


def integer(name: str, text: str) -> int:
    if not re.fullmatch("-?[0-9]{1,18}", text):
        raise _bad(name, text, "a whole number of at most 18 digits")
    return int(text)


def pointer(name: str, text: str) -> int:
    if text in ("0", "(nil)"):
        return 0
    if not re.fullmatch("0x[0-9a-f]{1,16}", text) or int(text, 16) >= MAX_BYTES:
        raise _bad(name, text, "a pointer")
    return int(text, 16)


def parse_type(name: str, text: str) -> DType:
    if text not in _TYPES and not _OTHER_TYPE.fullmatch(text):
        raise _bad(name, text, "a type")
    return _TYPES.get(text, DType.UNKNOWN)


def _int32(name: str, text: str) -> int:
    """An unsigned argument wraps around, as it does in a recording."""
    if not -(2**31) <= (value := integer(name, text)) < 2**32:
        raise _bad(name, text, "a 32-bit number")
    return (value + 2**31) % 2**32 - 2**31


def _stored(row: Mapping[str, Any]) -> dict[str, tuple[int, int]]:
    """The rows and columns of each operand in memory."""
    m, n, k = (row[x] for x in "mnk")
    a, b = ((k, k), (m, n)) if row["side"] else ((m, k), (k, n))
    return {
        "a": a if row["trans_a"] == Op.N else a[::-1],
        "b": b if row["trans_b"] == Op.N else b[::-1],
        "c": (m, n),
        "d": (m, n),
    }


def _uses(row: dict[str, Any], opaque: bool) -> dict[str, Any]:
    """The call's state, and which operands it touches. rocBLAS logs a call before checking it."""
    m, n, k, batch = (row[name] for name in ("m", "n", "k", "batch"))
    stored = _stored(row)
    operation, is_complex = row["operation"], row["a_type"] in (DType.COMPLEX64, DType.COMPLEX128)
    refused = Op.T if operation.is_hermitian else Op.C
    if operation.is_rank_update and is_complex and row["trans_a"] == refused:
        return {"state": State.INVALID}
    if min(m, n, k, batch) < 0 or any(row[f"{x}_ld"] < rows for x, (rows, _) in stored.items()):
        return {"state": State.INVALID}
    for x, (_, columns) in stored.items():
        span = row[f"{x}_ld"] * columns + abs(row[f"{x}_stride"]) * max(batch - 1, 0)
        if span * max(ITEM_SIZES[row[f"{x}_type"]], 1) >= MAX_BYTES:
            raise Unreadable(f"its {x.upper()} is larger than any memory")
    if opaque:
        return {"state": State.OPAQUE}
    writes = bool(m and n and batch)
    multiplies = writes and k > 0 and row["alpha"] != 0
    return {
        "state": State.DONE,
        "a_used": multiplies,
        "b_used": multiplies,
        "c_used": writes and row["beta"] != 0,
        "d_used": writes,
    }


def _choice(name: str, text: str, choices: Mapping[str, int]) -> int:
    if text.upper() not in choices:
        raise _bad(name, text, f"one of {', '.join(choices)}")
    return choices[text.upper()]


def _scalar(name: str, text: str) -> complex:
    if text.startswith("0x"):  # early releases log a scalar on the device by its address
        pointer(name, text)
        return complex(math.nan)
    if not (match := _SCALAR.fullmatch(text)):
        raise _bad(name, text, "a number")
    return complex(float(match[1] or match[2]), float(match[3] or 0))


def _bad(name: str, text: str, wanted: str) -> Unreadable:
    return Unreadable(f"its {name} is {shorten(text)!r}, which is not {wanted}")
