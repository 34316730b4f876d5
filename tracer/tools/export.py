"""A trace's calls as commands of rocblas-bench and hipblaslt-bench, or as CSV."""

import cmath
import csv
import io
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields

from tracer.errors import GemmtraceError
from tracer.logs.gemm import LETTERS, TYPE_FIELDS, TYPE_NAMES, UNKNOWN_FLAGS, Form
from tracer.selector import parse_selector
from tracer.specs.abi import Backend, DType, Epilogue, Fill, Op, Operation, Side, State
from tracer.specs.vendors import ROCM
from tracer.support import files, terminal
from tracer.support.text import as_cell, counted
from tracer.tools.extract import extract_caveats
from tracer.trace.log_limits import is_ordered, log_caveats
from tracer.trace.reader import Trace
from tracer.trace.schema import Array
from tracer.trace.table import Table

_ARGUMENTS = [
    *("symbol", "row_major", "trans_a", "trans_b", "m", "n", "k", "batch", "alpha", "beta"),
    *("compute_type", "reduced_math", "fill", "epilogue", "bias_used", "bias_type"),
    *("backend", "algorithm", "solution", "flags", "operation", "side", "a_fill", "unit_diagonal"),
    *(f"{x}_{name}" for x in "abcd" for name in ("type", "ld", "stride")),
]
_LT_COMPUTE_TYPES = (DType.FP32, DType.FP64, DType.INT32)
"""Those that every release of hipblaslt-bench takes."""
_SWAPPED = {"m": "n", "trans_a": "trans_b"} | {
    f"a_{name}": f"b_{name}" for name in ("type", "ld", "stride")
}
_SWAPPED |= {second: first for first, second in _SWAPPED.items()}


def export(
    trace: Trace, select: str | None, form: str | None, each: bool, output: Path | None
) -> str:
    """The text, which is also written to any `output`. Says on stderr what it lacks.

    With no `form` it is `csv` for an output that ends in .csv, and else `bench`.
    """
    selected = parse_selector(select).mask(trace)
    files.check_outputs([output], *trace.own_files())
    notes = [] if selected.any() else [f"no call of {trace.path} is selected"]
    if form == "csv" or (form is None and output and output.suffix.lower() == ".csv"):
        text = csv_text(trace, selected)
    else:
        lines, changes = bench_lines(trace, selected, each)
        text, notes = "".join(f"{line}\n" for line in lines), notes + changes
    if output:
        files.write_text(output, text)
    terminal.say("\n".join(notes + log_caveats(trace.run) + extract_caveats(trace.run)))
    return text


def bench_lines(trace: Trace, selected: Array, each: bool) -> tuple[list[str], list[str]]:
    """The command lines, and notes on how they differ from the calls.

    There is one for each call in order if `each`, and else each distinct one, commonest first.
    """
    if each and not is_ordered(trace.run):
        raise GemmtraceError(
            f"--each needs the order of the calls, which a {trace.run.imported_from} lacks"
        )
    chosen = trace.calls[selected]
    ran = np.isin(chosen["state"], (State.DONE, State.CAPTURED))
    calls = chosen[ran & np.all([chosen[name] != DType.UNKNOWN for name in TYPE_FIELDS], axis=0)]
    arguments = repack_fields(calls[_ARGUMENTS])
    if not trace.run.sees_opt_in:  # a trace of gemmtrace 0.1 gives the lines that it gave there
        arguments["operation"][arguments["operation"] == Operation.SYRK] = Operation.GEMMT
    _, firsts, which = np.unique(
        arguments.view(f"V{arguments.itemsize}"), return_index=True, return_inverse=True
    )
    rows = (dict(zip(_ARGUMENTS, row, strict=True)) for row in arguments[firsts].tolist())
    distinct = [_command(row, trace.symbols[row["symbol"]]) for row in rows]
    commands = [distinct[index] for index in which.tolist()]
    if each:
        lines = [_commented(command, remarks) for command, remarks in commands]
    else:
        lines = [
            _commented(command, ("1 call" if count == 1 else f"{count} calls", *remarks))
            for (command, remarks), count in Counter(commands).most_common()
        ]
    is_lt = np.array([text.startswith("hipblaslt") for text, _ in distinct], bool)[which]
    fused = (calls["epilogue"] != Epilogue.NONE) | (calls["bias_used"] != 0)
    vague = ~(np.isfinite(calls["alpha"]) & np.isfinite(calls["beta"]))
    changes = (
        (len(chosen) - len(calls), "left out: invalid, failed, or of unknown form or type"),
        ((fused & ~is_lt).sum(), "written without the bias or activation, which rocBLAS lacks"),
        (
            (is_lt & (calls["epilogue"] == Epilogue.OTHER)).sum(),
            "written without the epilogue or scales, of which a trace has no details",
        ),
        (vague.sum(), "written with 2 for an alpha or beta that is not known or not finite"),
        (
            (calls["flags"] == UNKNOWN_FLAGS).sum(),
            "written without flags that the log did not name",
        ),
    )
    return lines, [f"{counted(count, 'call')} {text}" for count, text in changes if count]


def csv_text(trace: Trace, selected: Array) -> str:
    """A row for each call, as its caller gave it. What is not known is empty."""
    calls: Table = trace.calls[selected]

    def named(column: str, names: list[str]) -> list[str]:
        return calls.named(column, [*map(as_cell, names)])

    def enum(column: str, members: Any) -> list[str]:
        return named(column, [member.name.lower() for member in members])

    def numbers(*names: str) -> dict[str, list[Any]]:
        return {name: calls[name].tolist() for name in names}

    def scalars(name: str) -> list[str]:
        pairs = zip(calls[name].tolist(), calls["compute_type"].tolist(), strict=True)
        return [_scalar_text(value, dtype) for value, dtype in pairs]

    columns = {
        **numbers("id", "process"),
        "site": named("site", [site.id for site in trace.sites]),
        "source": named("site", [site.source for site in trace.sites]),
        "label": named("label", trace.labels),
        **numbers("occurrence"),
        "symbol": named("symbol", trace.symbols),
        "backend": enum("backend", Backend),
        "state": enum("state", State),
        **numbers("row_major"),
        **{name: named(name, [op.name for op in Op]) for name in ("trans_a", "trans_b")},
        **numbers("m", "n", "k", "batch"),
        **{name: scalars(name) for name in ("alpha", "beta")},
        **{name: enum(name, DType) for name in TYPE_FIELDS},
        **numbers(*(f"{x}_{name}" for name in ("ld", "stride") for x in "abcd")),
        **{
            name: [hex(address) if address else "" for address in calls[name].tolist()]
            for name in (f"{x}_address" for x in "abcd")
        },
        "fill": enum("fill", Fill),
        "epilogue": enum("epilogue", Epilogue),
        "duration_ns": [time if time >= 0 else "" for time in calls["duration_ns"].tolist()],
        **numbers("algorithm", "solution"),
        "flags": ["" if x == UNKNOWN_FLAGS else x % 2**32 for x in calls["flags"].tolist()],
        "module": named("module", trace.modules),
        "operation": enum("operation", Operation),
        "side": enum("side", Side),
        "a_fill": enum("a_fill", Fill),
        **numbers("unit_diagonal"),
    }
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(columns)
    writer.writerows(zip(*columns.values(), strict=True))
    text = out.getvalue()
    return text if text.isascii() else f"\ufeff{text}"  # or Excel takes it for a legacy encoding


def _real_text(value: float, compute_type: int) -> str:
    """The shortest text that gives the value back in the call's arithmetic."""
    single = compute_type not in (DType.FP64, DType.COMPLEX128) and abs(value) < 1e38
    narrow = single and float(np.float32(value)) == value
    return (str(np.float32(value)) if narrow else repr(value)).removesuffix(".0")


def _scalar_text(value: complex, compute_type: int) -> str:
    if cmath.isnan(value):
        return ""
    real = _real_text(value.real, compute_type)
    if not value.imag:
        return real
    return f"({real}{'+' if value.imag > 0 else ''}{_real_text(value.imag, compute_type)}j)"


def _commented(command: str, remarks: tuple[str, ...]) -> str:
    return f"{command}  # {', '.join(remarks)}" if remarks else command


def _command(call: dict[str, Any], symbol: str) -> tuple[str, tuple[str, ...]]:
    """The command for a call, and remarks on the arguments that it had to make up."""
    if call["row_major"]:  # then its memory holds the transposes, and Dᵀ = op(B)ᵀ·op(A)ᵀ
        swapped = {"m": "n", "n": "m"} if call["side"] else _SWAPPED
        call = {swapped.get(name, name): value for name, value in call.items()}
        call |= {x: (Fill.FULL, Fill.LOWER, Fill.UPPER)[call[x]] for x in ("fill", "a_fill")}
        call["side"] = (Side.NONE, Side.RIGHT, Side.LEFT)[call["side"]]
    unknown = [x for x in ("alpha", "beta") if not cmath.isfinite(call[x])]
    call |= dict.fromkeys(unknown, complex(2))
    if call["flags"] == UNKNOWN_FLAGS:
        unknown, call["flags"] = [*unknown, "flags"], 0
    if call["backend"] != Backend.ROCM:  # cuBLAS numbers its algorithms differently
        call["algorithm"] = 0
    is_lt = symbol.endswith("LtMatmul") and call["compute_type"] in _LT_COMPUTE_TYPES
    words = _hipblaslt_words(call) if is_lt else _rocblas_words(call, symbol)
    return " ".join(filter(None, words)), tuple(f"{x} unknown" for x in unknown)


def _scalar_options(call: dict[str, Any], x: str) -> str:
    value, dtype = call[x], call["compute_type"]
    imaginary = f" --{x}i {_real_text(value.imag, dtype)}" if value.imag else ""
    return f"--{x} {_real_text(value.real, dtype)}{imaginary}"


def _hipblaslt_words(call: dict[str, Any]) -> tuple[str, ...]:
    is_xf32 = call["reduced_math"] and call["a_type"] == DType.FP32
    has_index = call["algorithm"] == ROCM.solution_algorithm
    activation = Epilogue(call["epilogue"])
    return (
        "hipblaslt-bench",
        *(f"-{x} {call[x]}" for x in "mnk"),
        *(f"--ld{x} {call[f'{x}_ld']}" for x in "abcd"),
        *(f"--stride_{x} {call[f'{x}_stride']}" for x in "abcd"),
        *(_scalar_options(call, x) for x in ("alpha", "beta")),
        f"--transA {Op(call['trans_a']).name} --transB {Op(call['trans_b']).name}",
        f"--batch_count {call['batch']}",
        f"--bias_vector --bias_type {TYPE_NAMES[call['bias_type']]}" if call["bias_used"] else "",
        *(f"--{x}_type {TYPE_NAMES[call[f'{x}_type']]}" for x in "abcd"),
        f"--compute_type {'xf32_r' if is_xf32 else TYPE_NAMES[call['compute_type']]}",
        f"--algo_method index --solution_index {call['solution']}" if has_index else "",
        "--any_stride" if call["batch"] > 1 else "",  # or it widens a stride of 0
        f"--activation_type {'none' if activation == Epilogue.OTHER else activation.name.lower()}",
    )


def _rocblas_words(call: dict[str, Any], symbol: str) -> tuple[str, ...]:
    name, operation = symbol.lower(), Operation(call["operation"])
    typed = {call[x] for x in TYPE_FIELDS} in [{dtype} for dtype in LETTERS.values()]
    typed &= (call["c_ld"], call["c_stride"]) == (call["d_ld"], call["d_stride"])
    ex = operation == Operation.GEMM and (not typed or "_ex" in name or "Ex" in symbol)
    batched = "batch" in name or call["batch"] != 1
    strided = batched and ("strided" in name or "batch" not in name)
    kernel = (call["algorithm"], call["solution"], call["flags"] % 2**32)
    form = Form(None if ex else call["a_type"], batched, strided, operation)
    if operation.is_rank_update and not operation.is_hermitian:  # ROCm 5 refuses C for real types
        call["trans_a"] = min(call["trans_a"], Op.T)
    shape = {
        "side": f"--side {Side(call['side']).name[0]}",
        "uplo": f"--uplo {Fill(call['fill'] or call['a_fill']).name[0]}",
        "transa": f"--transposeA {Op(call['trans_a']).name}",
        "transb": f"--transposeB {Op(call['trans_b']).name}",
        "diag": "--diag U" if call["unit_diagonal"] else "--diag N",
        **{x: f"-{x} {call[x]}" for x in "mnk"},
    }

    def operand(x: str) -> str:
        if form.argument_for(x, has_c=True) != x:
            return ""
        dtype = f"--{x}_type {TYPE_NAMES[call[f'{x}_type']]} " if ex else ""
        stride = f" --stride_{x} {call[f'{x}_stride']}" if strided else ""
        return f"{dtype}--ld{x} {call[f'{x}_ld']}{stride}"

    largest = max(call[x] for x in ("m", "n", "k", "batch", "a_ld", "b_ld", "c_ld", "d_ld"))
    is_64_bit = largest >= 2**31 or (name.startswith("rocblas") and name.endswith("_64"))
    suffixes = {
        "_outofplace": "_outofplace" in name,
        "_strided": strided,
        "_batched": batched,
        "_ex": ex,
    }
    return (
        "./rocblas-bench --api 1" if is_64_bit else "./rocblas-bench",
        f"-f {operation.name.lower()}"
        + "".join(suffix for suffix, applies in suffixes.items() if applies),
        "" if ex else f"-r {TYPE_NAMES[call['a_type']]}",
        *(shape[argument] for argument in form.shape),
        *(_scalar_options(call, "alpha"), operand("a"), operand("b")),
        "" if operation.is_triangular else _scalar_options(call, "beta"),
        *(operand("c"), operand("d")),
        f"--batch_count {call['batch']}" if batched else "",
        f"--compute_type {TYPE_NAMES[call['compute_type']]}" if ex else "",
        "--algo {} --solution_index {} --flags {}".format(*kernel) if ex and any(kernel) else "",
        "--math_mode 1" if call["reduced_math"] else "",
    )
