"""Finds the GEMM records in a line of text, and hands each to the reader of its form."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from tracer.logs import hipblaslt, rocblas, tunableop
from tracer.logs.gemm import FUNCTION, SYMBOL, Unreadable
from tracer.logs.model import Layer, Record
from tracer.logs.syntax import as_typed, call_count, entry_fields


def read_entry(fields: Mapping[str, str]) -> Record | None:
    """One YAML entry of either library."""
    is_lt = fields.get("function") == "matmul"
    return hipblaslt.read_entry(fields) if is_lt else rocblas.read_entry(fields)


_SEPARATOR = r'[ "]*[,;\t][ "]*'
_FUNCTION_KEY = rf"function[\"']? *:[ \"'{{[]*(?:{FUNCTION}|matmul)\b"
_FORMS: tuple[tuple[str, Callable[[str], Record | None]], ...] = (
    (
        rf"(?:\{{[^{{}}]*?)?rocblas_function\W+{SYMBOL}\b"
        rf"|(?:\{{[^{{}}]*?\b|^[\s-]*){_FUNCTION_KEY}",
        lambda text: read_entry(entry_fields(text)),
    ),
    # Any bench command ends the record before it, though only those of a GEMM are read. ROCm 6.3
    # logs gemmt's with the name of a macro for the program's.
    (r"rocblas(?:-bench(?:\.exe)?|_api_bench)\"?\s+-", rocblas.read_bench),
    (rf"{SYMBOL}(?:,(?! )|{_SEPARATOR}(?:[ntculr]|1[124][123]){_SEPARATOR})", rocblas.read_trace),
    (r"hipblaslt-bench(?:\.exe)?\"?\s+--?[a-z]", hipblaslt.read_bench),
    (r"(?:\[hipblaslt\]\[\d+\])?\[trace\]\[rocblaslt_matmul\]", hipblaslt.read_trace),
    (
        r"(?:scaled)?gemm[a-z]{0,20}tunableop_[\w:<>]{0,99}[ \"]*(?:[,;\t]|$)"
        r"(?:[^{}]{0,200}blas_params[^{}]{0,9}\{)?",
        tunableop.read_row,
    ),
)
"""How each form starts, and its reader."""
# Looking ahead for a form's first characters halves the time that a large log takes.
_START = re.compile(
    rf"(?=[{{\[]|roc|hip|gemm|scaled|^)(?:{'|'.join(f'({start})' for start, _ in _FORMS)})"
)
_WITHOUT_START = {
    re.compile(rf"\s-f {FUNCTION} +-"): "its program is not called rocblas-bench, and no variable "
    "is expanded",
    re.compile(r"[,;\t]\"?[nt]{2}_\d+_\d+_\d+"): "it has the sizes of a TunableOp row, and no name",
}
"""Signs of a GEMM record in a line in which none starts."""
_NUMBER_BEFORE = re.compile(r"( *\d+)( +|[ \"]*[\t,;][ \"]*)(?:- |\S*/)?")
_UNIQ_WIDTH = 7
_MISNAMED_TRSM = re.compile(r"rocblas_((?:strided_)?batched)_([sdcz]trsm)")
"""rocBLAS logs `rocblas_strsm_batched` as `rocblas_batched_strsm`."""
_COMMENTED_OUT = re.compile(r"\s*#\s*(?:\S*/|- )?")


def find_records(line: str) -> Iterator[Record | Unreadable]:
    """The GEMM records of a line, which may follow other output or each other."""
    line = as_typed(line).lower()
    if "batched_" in line:
        line = _MISNAMED_TRSM.sub(r"rocblas_\2_\1", line)
    starts = list(_START.finditer(line))
    if not starts:
        if not line.lstrip().startswith("#"):
            yield from (
                Unreadable(why) for sign, why in _WITHOUT_START.items() if sign.search(line)
            )
        return
    if _COMMENTED_OUT.fullmatch(before := line[: starts[0].start()]):
        return
    number = _NUMBER_BEFORE.fullmatch(before)
    for start, end in zip(starts, [*(s.start() for s in starts[1:]), len(line)], strict=True):
        try:
            record = _read((start.lastindex or 1) - 1, line[start.start() : end].strip())
            if record and number:
                record = _repeated(record, *number.groups())
        except Unreadable as problem:
            yield problem
        else:
            if record:
                yield record


def _repeated(record: Record, number: str, gap: str) -> Record:
    """Only GNU `uniq -c`'s width tells a count for certain from a number that was printed.

    Other counts are common before bench lines, but lines with addresses are seldom counted.
    """
    is_certain = len(number) >= _UNIQ_WIDTH
    if gap.strip(" ") or (record.layer == Layer.TRACE and not is_certain):
        return record._replace(
            doubt="the number before a record was not taken for a count of calls. A count is "
            "right-aligned in 7 columns and followed by a space, as GNU `uniq -c` writes it"
        )
    return record._replace(
        calls=call_count(number.strip()) * (record.calls or 1),
        addresses=(0, 0, 0, 0),  # without its place in the order, an address says nothing
        doubt="" if is_certain else "the number before a record was taken for a count of calls",
    )


@lru_cache(maxsize=1 << 16)
def _read(form: int, text: str) -> Record | None:
    record = _FORMS[form][1](text)
    return None if record and record.gemm.is_query else record
