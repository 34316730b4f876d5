"""Reads the input of `rocblas-bench --yaml`, whose tests stand for products of lists and ranges.

Files that it includes are not opened. The names that rocblas_common.yaml gives to the precisions
of GEMMs, and to a scanned argument, are known.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from tracer.errors import GemmtraceError
from tracer.logs.gemm import TYPE_FIELDS, Unreadable
from tracer.logs.model import Record
from tracer.logs.records import read_entry
from tracer.logs.rocblas import is_gemm
from tracer.logs.syntax import field_name
from tracer.support import yaml_text
from tracer.support.text import shorten

MAX_PROBLEMS = 100_000
"""How many one file's tests may stand for."""

# The types of A and B, of C and D, and of the arithmetic.
_PRECISIONS = {
    "half_precision": "f16_r f16_r f16_r",
    "hpa_half_precision": "f16_r f16_r f32_r",
    "hpa_half_in_single_out_precision": "f16_r f32_r f32_r",
    "bf16_precision": "bf16_r bf16_r bf16_r",
    "hpa_bf16_precision": "bf16_r bf16_r f32_r",
    "hpa_bf16_in_single_out_precision": "bf16_r f32_r f32_r",
    "single_precision": "f32_r f32_r f32_r",
    "double_precision": "f64_r f64_r f64_r",
    "int8_precision": "i8_r i32_r i32_r",
    "single_precision_complex": "f32_c f32_c f32_c",
    "double_precision_complex": "f64_c f64_c f64_c",
}
_HALF, _HPA, _HPA_SINGLE_OUT, *_ = _PRECISIONS
_SINGLE, _DOUBLE = "single_precision", "double_precision"
_COMPLEX = (f"{_SINGLE}_complex", f"{_DOUBLE}_complex")
_REAL_LISTS = {
    "single_double_precisions": (_SINGLE, _DOUBLE),
    "half_single_double_precisions": (_HALF, _SINGLE, _DOUBLE),
    "hpa_half_single_double_precisions": (_HPA, _HPA_SINGLE_OUT, _HALF, _SINGLE, _DOUBLE),
}
_SINGLE_LISTS = {
    "half_single_precisions": (_HALF, _SINGLE),
    "int8_half_single_precisions": ("int8_precision", _HALF, _SINGLE),
    "hpa_half_single_precisions": (_HPA, _HPA_SINGLE_OUT, _HALF, _SINGLE),
}
_PRECISION_LISTS = {
    **_REAL_LISTS,
    **_SINGLE_LISTS,
    **{f"{name}_complex_real": (*real, *_COMPLEX) for name, real in _REAL_LISTS.items()},
    **{f"{name}_complex_real": (*real, _COMPLEX[0]) for name, real in _SINGLE_LISTS.items()},
    "single_double_precisions_complex": _COMPLEX,
    "single_precision_complex_real": (_SINGLE, _COMPLEX[0]),
    "double_precision_complex_real": (_DOUBLE, _COMPLEX[1]),
}
_GROUPS = (
    *("arguments", "transa_transb", "alpha_beta", "alphai_betai", "matrix_size", "precision"),
    "function",
)
"""The keys that may hold mappings of arguments, in the order in which they are merged in."""
_ARGUMENT = re.compile(
    r"(rocblas_)?function|[mnk]|trans[ab]|uplo|side|diag|(ld|stride_)[a-d]|(alpha|beta)i?"
    r"|\w+_type|api|flags"
    r"|(batch|call)_count|algo(_method)?|solution_index|math_mode|(any|bias)_stride|bias_vector"
    r"|(amax|scale|swizzle)\w+|gradient|use_e|grouped_gemm|batch_mode|scan|<<"
)
"""The keys that bear on a call. Lists under any other, such as `iters`, only repeat it."""
_FUNCTION_KEY = re.compile(r"function[\"']? *:", re.IGNORECASE)
_PLAIN_ENTRY = re.compile(r"- *\{(?=.*\bK[\"']? *:)(?!.*\.\.)[^][{}*&]*\}\s*(#.*\s*)?")
_ALIAS = re.compile(r"(?<=[\s,\[])\*(\w+)")
_RANGE = re.compile(r"(-?\d{1,18}) *\.\. *(-?\d{1,18})(?: *\.\. *(-?[1-9]\d{0,17}))?")
_UNDEFINED = "undefined alias "
_SCANNED = "-999"
"""An argument with this value, `*c_scan_value`, takes each value of the key `scan`."""


def needs_parser(lines: Sequence[str]) -> bool:
    """Whether a file is such input, and is more than one whole entry on each line."""
    lines = [line for line in lines if line.strip() and not line.lstrip().startswith(("#", "---"))]
    entries = [line for line in lines if _FUNCTION_KEY.search(line)]
    if entries and any(line.startswith("Tests:") for line in lines):
        return True
    is_list = bool(entries) and lines[0].lstrip().startswith("- ")
    return is_list and not all(
        ("call_count" in line and "{" in line) or _PLAIN_ENTRY.fullmatch(line.lstrip())
        for line in entries
    )


def read_tests(text: str, name: str) -> list[tuple[int, Record | Unreadable]]:
    """Each distinct problem of each test, with the test's line. Raises YamlError."""
    found: list[tuple[int, Record | Unreadable]] = []
    budget = _Budget(name)
    for line, test in _tests(text, name):
        budget.line = line
        distinct: dict[object, Record | Unreadable] = {}
        for fields in _cases(test, budget):
            if each := _read(fields):
                distinct[str(each) if isinstance(each, Unreadable) else each.gemm] = each
        found += [(line, each) for each in distinct.values()]
    return found


def _read(fields: dict[str, str]) -> Record | Unreadable | None:
    function = fields.get("rocblas_function") or fields.get("function", "")
    if not function or not function.isascii():
        return Unreadable(
            f"its function is {shorten(function)!r}" if function else "it has no function"
        )
    if function != "matmul" and not is_gemm(function) and not function.startswith(_UNDEFINED):
        return None
    for value in fields.values():
        if value.startswith(_UNDEFINED):
            alias = shorten(value.removeprefix(_UNDEFINED))
            return Unreadable(f"*{alias} is not defined in this file, and includes are not read")
    scanned = {key: fields.get("scan", x) for key, x in fields.items() if x == _SCANNED}
    try:
        return read_entry(dict.fromkeys("mnk", "128") | fields | scanned)
    except Unreadable as problem:
        return problem


def _tests(text: str, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each test of each document, over the document's defaults."""
    defined, before = set(re.findall(r"&(\w+)", text)), 0
    text = _ALIAS.sub(lambda alias: alias[0] if alias[1] in defined else _known(alias[1]), text)
    for document in re.split(r"(?m)^(?=---)", text):
        try:
            root = yaml_text.compose(document, name)
        except yaml_text.YamlError as error:
            raise yaml_text.YamlError(name, before + error.line, error.cause) from error
        parts = {"Tests": root}
        if isinstance(root, MappingNode):
            parts = {key.value: value for key, value in root.value if isinstance(key, ScalarNode)}
        defaults, tests = _plain(parts.get("Defaults")), parts.get("Tests")
        for node in tests.value if isinstance(tests, SequenceNode) else ():
            if isinstance(test := _plain(node), dict):
                line = before + node.start_mark.line + 1
                yield line, (defaults if isinstance(defaults, dict) else {}) | test
        before += document.count("\n")


def _known(alias: str) -> str:
    """What an alias of rocblas_common.yaml stands for, on one line."""
    if alias == "c_scan_value":
        return _SCANNED
    if alias in _PRECISION_LISTS:
        return f"[{', '.join(map(_known, _PRECISION_LISTS[alias]))}]"
    if alias not in _PRECISIONS:
        return _UNDEFINED + alias
    inputs, outputs, compute = _PRECISIONS[alias].split()
    types = zip(TYPE_FIELDS, (inputs, inputs, outputs, outputs, compute), strict=True)
    return f"{{{', '.join(f'{key}: {value}' for key, value in types)}}}"


def _plain(node: Node | None) -> Any:
    """A node as dicts, lists and lower-case text, with the merge key `<<` applied."""
    if node is None or isinstance(node, ScalarNode):
        return node.value.lower() if node else ""
    if not isinstance(node, MappingNode):
        return [_plain(each) for each in node.value]
    own = {field_name(str(_plain(key))): _plain(value) for key, value in node.value}
    merged = own.pop("<<", [])
    for other in _flat(merged):
        own = (other if isinstance(other, dict) else {"<<": other}) | own
    return own


def _flat(value: Any) -> list[Any]:
    return [x for each in value for x in _flat(each)] if isinstance(value, list) else [value]


class _Budget:
    """Counts the cases that a file's tests have stood for."""

    def __init__(self, name: str) -> None:
        self.name, self.line, self._spent = name, 0, 0

    def spend(self, cases: int) -> None:
        self._spent += cases
        if self._spent > MAX_PROBLEMS:
            raise GemmtraceError(
                f"{self.name}:{self.line}: the lists and ranges up to here stand for more than "
                f"{MAX_PROBLEMS:,} problems, the limit for one file"
            )


def _cases(test: dict[str, Any], budget: _Budget) -> Iterator[dict[str, str]]:
    """A mapping, or each of a list of them, is merged in. Other lists and ranges multiply."""
    for key in _GROUPS:
        items = _flat(value := test.get(key))
        if any(isinstance(item, dict) for item in items):
            rest = {name: each for name, each in test.items() if name != key}
            if key == "function" and isinstance(value, dict):  # each with its own precisions
                items = [{key: name, "precision": each} for name, each in value.items()]
            for item in items:
                yield from _cases(rest | (item if isinstance(item, dict) else {key: item}), budget)
            return
    choices = {
        key: [_values(str(item)) for item in _flat(value)]
        for key, value in test.items()
        if _ARGUMENT.fullmatch(key) or key in _GROUPS
    }
    budget.spend(max(1, prod(sum(map(len, parts)) for parts in choices.values())))
    if all(any(parts) for parts in choices.values()):
        for case in product(*([x for part in parts for x in part] for parts in choices.values())):
            yield dict(zip(choices, map(str, case), strict=True))


def _values(text: str) -> Sequence[object]:
    """`FIRST..LAST` and `FIRST..LAST..STEP` are ranges."""
    if not (bounds := _RANGE.fullmatch(text)):
        return [text]
    return range(int(bounds[1]), int(bounds[2]) + 1, int(bounds[3] or 1))
