"""Reads rocBLAS's trace lines, rocblas-bench's commands, and the YAML entries of both."""

import re
from collections.abc import Mapping
from functools import cache

from tracer.logs.gemm import (
    FUNCTION,
    LETTERS,
    SYMBOL,
    TYPE_FIELDS,
    Incomplete,
    Unreadable,
    form_of,
    make_gemm,
    parse_type,
    pointer,
    with_layout,
)
from tracer.logs.model import Layer, Record, Source
from tracer.logs.syntax import BenchCommand, call_count, is_set
from tracer.specs.abi import Operation
from tracer.support.text import shorten

_ATOMICS = ("atomics_allowed", "atomics_not_allowed")
_PREFIXES = {dtype: letter for letter, dtype in LETTERS.items()}
_SCALAR_DEFAULTS = {"alpha": "1", "beta": "0", "batch_count": "1"}
_BENCH_DEFAULTS = (
    _SCALAR_DEFAULTS
    | {"precision": "f32_r", "transa": "n", "transb": "n", "uplo": "u", "side": "l", "diag": "n"}
    | dict.fromkeys(("m", "n", "k", "lda", "ldb", "ldc", "ldd"), "128")
    | {f"stride_{x}": str(128 * 128) for x in "abcd"}
)


def read_trace(text: str) -> Record:
    separator = next(character for character in text if character in ",;\t")
    # A complex scalar is one field, in parentheses.
    parts = re.split(rf"{separator}(?![^(),]*\))", text.rstrip(separator))
    symbol, *values = (part.strip(' "') for part in parts)
    if closed := bool(values) and values[-1] in _ATOMICS:
        values.pop()
    names = _trace_fields(symbol, has_c=len(values) > len(_trace_fields(symbol, has_c=False)) + 1)
    if names[-1] == "flags" and len(values) == len(names) + 2 and not closed:
        names += ("workspace_size", "workspace")  # until ROCm 3
    if len(values) == len(names) + 1 and any(x.startswith(values[-1]) for x in _ATOMICS):
        raise Unreadable(f"it is cut short, at {values[-1]!r}")
    if len(values) != len(names):
        raise Unreadable(f"{symbol} has {len(names)} arguments, and it gives {len(values)}")
    fields = dict(zip(names, values, strict=True))
    given = {x: pointer(x.upper(), fields.pop(x)) for x in "abcd" if x in fields}
    record = Record(Source.ROCBLAS, Layer.TRACE, make_gemm(symbol, fields), closed=closed)
    form = form_of(symbol)
    if form.batched and not form.strided:  # those are the addresses of arrays of pointers
        return record
    return record._replace(
        addresses=tuple(given[form.argument_for(x, "c" in given)] for x in "abcd")
    )


@cache
def _trace_fields(symbol: str, has_c: bool) -> tuple[str, ...]:
    """The function's arguments after the handle. trmm `has_c` since ROCm 6."""
    form = form_of(symbol)

    def operand(x: str) -> str:
        if form.argument_for(x, has_c) != x:
            return ""
        dtype = "" if form.dtype else f"{x}_type"
        return f"{x} {dtype} ld{x} stride_{x}" if form.strided else f"{x} {dtype} ld{x}"

    parts = (
        *form.shape,
        f"alpha {operand('a')} {operand('b')}",
        "" if form.operation.is_triangular else "beta",
        f"{operand('c')} {operand('d')}",
        "batch_count" if form.batched else "",
        "" if form.dtype else "compute_type algo solution_index flags",
    )
    return tuple(" ".join(parts).split())


def read_bench(text: str) -> Record | None:
    """A line that has every argument is a logged call. Any other means what the program runs."""
    command = BenchCommand(text)
    function = dict(command.options).get("function", "")
    # A line that names its source is rocBLAS's account of a call that it made for another.
    if not is_gemm(function) or "source=" in command.comment:
        return None
    fields = command.fields()
    if function.endswith("_ex") and "composite_compute_type" in text:
        function += "3"  # gemm_batched_ex3 is logged without it
    if fields.get("ldc") == "" and "ldd" in fields:  # gemm_batched_ex, from ROCm 4.5 to 5.7
        fields["ldc"] = fields["ldd"]
    closed = bool(command.comment) or command.options[-1][0] in ("flags", *_ATOMICS)
    try:
        gemm, has_defaults = make_gemm(_symbol(function, fields), fields), False
    except Incomplete:
        symbol = _symbol(function, _BENCH_DEFAULTS | fields)
        command.check_not_cut(_logged_options(symbol), may_end_at_k=function == "gemm")
        typed = _BENCH_DEFAULTS | fields
        if form_of(symbol).operation == Operation.TRMM and "ldc" not in fields:
            del typed["ldc"]  # it works in place
        gemm, has_defaults = make_gemm(symbol, _settled(symbol, typed)), True
    return Record(
        Source.ROCBLAS,
        Layer.BENCH,
        gemm,
        calls=command.calls,
        closed=closed,
        has_defaults=has_defaults,
    )


def read_entry(fields: Mapping[str, str]) -> Record | None:
    """An entry of a profile log, which has a `call_count`, or of rocblas-bench's input."""
    if not is_gemm(name := fields.get("rocblas_function") or fields.get("function", "")):
        return None
    if "rocblas_function" not in fields:
        name = _symbol(name, fields)
    elif not re.fullmatch(SYMBOL, name):
        raise _no_function(name)
    if "call_count" not in fields:
        gemm = make_gemm(name, _settled(name, {**_SCALAR_DEFAULTS, **fields}))
        return Record(Source.ROCBLAS, Layer.LIST, gemm, calls=1)
    # 2 stands for every scalar but 0, 1 and -1, and early releases log none.
    vague = {x: "nan" for x in ("alpha", "beta") if re.fullmatch(r"2(\.0*)?", fields.get(x, "2"))}
    gemm = make_gemm(name, {**fields, **vague})
    return Record(Source.ROCBLAS, Layer.PROFILE, gemm, calls=call_count(fields["call_count"]))


def is_gemm(function: str) -> bool:
    """Whether it is a routine that traces hold. Every gemm counts, to be read or refused."""
    if re.fullmatch(f"{SYMBOL}|{FUNCTION}", function):
        return True
    return "gemm" in function and not re.search("get_solutions|bad_arg|kernel_name", function)


def _symbol(function: str, fields: Mapping[str, str]) -> str:
    """The entry point for one of rocblas-bench's functions."""
    if not re.fullmatch(FUNCTION, function):
        raise _no_function(function)
    prefix = ""
    if "_ex" not in function:
        if not (names := {fields[x] for x in TYPE_FIELDS if x in fields}):
            if "precision" not in fields:
                raise Incomplete("it has no precision")
            names = {fields["precision"]}
        dtype, *others = {parse_type("precision", name) for name in names}
        if others or not (prefix := _PREFIXES.get(dtype, "")):
            raise Unreadable(f"{function} has no precision {' with '.join(sorted(names))}")
    suffix = "_64" if fields.get("api") in ("1", "c_64", "fortran_64") else ""
    return f"rocblas_{prefix}{function}{suffix}"


def _logged_options(symbol: str) -> list[str]:
    """The options that rocBLAS logs, up to the last that has no harmless default."""
    omitted = ("a", "b", "c", "d", "algo", "solution_index", "flags")
    arguments = [name for name in _trace_fields(symbol, has_c=False) if name not in omitted]
    return ["function", *(["precision"] if form_of(symbol).dtype else []), *arguments]


def _settled(symbol: str, fields: dict[str, str]) -> dict[str, str]:
    form = form_of(symbol)
    outputs = "".join(form.argument_for(x, "ldc" in fields) for x in "cd")
    return with_layout(fields, "" if is_set(fields, "any_stride") else outputs, form)


def _no_function(name: str) -> Unreadable:
    return Unreadable(f"{shorten(name)!r} is not a function that can be imported")
