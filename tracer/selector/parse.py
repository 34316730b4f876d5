"""Reads a selector from a pipeline's YAML, or from the text of `--select`."""

import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from yaml import Node, ScalarNode

from tracer.errors import GemmtraceError, unknown
from tracer.selector.globs import Glob, ModuleGlob
from tracer.selector.model import EVERY_CALL, MAX_NUMBER, Selector, Source, Span
from tracer.selector.within import Within
from tracer.specs.abi import DType, Operation
from tracer.support import yaml_nodes, yaml_text

# No leading zeros: YAML reads them as octal, and `[4,096]` is more likely a slip than 4 and 96.
_NUMBER = "(0|[1-9][0-9]{0,18})"
_RANGE = re.compile(rf"{_NUMBER}? *\.\. *{_NUMBER}?(?::{_NUMBER})?")

_DTYPE_SPELLINGS = {
    DType.FP16: ("f16", "float16", "half"),
    DType.BF16: ("bfloat16",),
    DType.FP32: ("f32", "float32", "float", "single"),
    DType.FP64: ("f64", "float64", "double"),
    DType.COMPLEX64: ("cfloat",),
    DType.COMPLEX128: ("cdouble",),
    DType.INT8: ("i8",),
    DType.INT32: ("i32",),
}


def parse_selector(text: str | None) -> Selector:
    """Reads a YAML flow mapping, in which the braces are optional and `=` may stand for `: `.

    None, for an option that was not given, selects every call.
    """
    if text is None:
        return EVERY_CALL
    flow = text.strip()
    if not flow:
        raise GemmtraceError(f"the selector is empty. Valid keys: {', '.join(_KEYS)}")
    if not flow.startswith("{"):
        flow = "{" + flow + "}"
    quoted_or_key = r"""("(?:[^"\\]|\\.)*"|'[^']*')|([{,]\s*[\w-]+)\s*="""
    flow = re.sub(quoted_or_key, lambda found: found[1] or f"{found[2]}: ", flow)
    try:
        node = yaml_text.compose(flow, "selector")
        assert node is not None
        return read_selector(node)
    except yaml_text.YamlError as error:
        raise GemmtraceError(f"in the selector {text!r}: {error.cause}") from error


def read_selector(node: Node) -> Selector:
    """The selector in a YAML mapping."""
    given = yaml_nodes.mapping(node, "selector key", _KEYS)
    return Selector(**{key: _read_key(key, value) for key, value in given.items()})


def _read_key(key: str, node: Node) -> Any:
    if key in ("upstream_of", "downstream_of"):
        return read_selector(node)
    values = []
    for member in yaml_nodes.items(node):
        written = yaml_nodes.text(member, key)
        try:
            _check_single(member, key, written)
            values.append(_PARSERS.get(key, _parse_span)(written))
        except ValueError as error:
            raise yaml_nodes.error(member, f"{key}: {error}") from error
    if not values:
        raise yaml_nodes.error(node, f"{key}: an empty list selects nothing")
    return tuple(values)


def _check_single(node: Node, key: str, written: str) -> None:
    """Refuses a list without its brackets or dashes: as one name it would select nothing."""
    assert isinstance(node, ScalarNode)
    lines = node.end_mark.line - node.start_mark.line + 1
    is_list = re.fullmatch(r"[^\s,]+(, [^\s,]+)+", written) or 1 < lines == len(written.split())
    # A label may well hold commas and spaces, so there only dashes that lack their space tell.
    if is_list and node.style is None and (key != "label" or written.startswith("-")):
        raise ValueError(
            f"{written!r} reads as one value. Put several in brackets, as in [a, b], and one in "
            "quotes"
        )


def _parse_span(text: str) -> Span:
    text = text.strip()
    found = _RANGE.fullmatch(text)
    if re.fullmatch(_NUMBER, text):
        span = Span(int(text), int(text))
    elif found and (found[1] or found[2]):
        span = Span(int(found[1] or 0), int(found[2]) if found[2] else None, int(found[3] or 1))
    else:
        raise ValueError(
            f"{text!r} is not a whole number or a range. Valid: 7, 3..9, 4096.., ..128, 2..50:12"
        )
    if max(span.low, span.high or 0, span.step) > MAX_NUMBER:
        raise ValueError(f"{text!r} is too large: the limit is {MAX_NUMBER}")
    if span.high is not None and span.high < span.low:
        raise ValueError(f"the range {text!r} ends before it starts")
    if span.step == 0:
        raise ValueError(f"the range {text!r} has a step of 0")
    return span


def _parse_site(text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{12}", text):
        raise ValueError(f"{text!r} is not the 12 hexadecimal digits that `tracer show` prints")
    return text.lower()


def _parse_source(text: str) -> Source:
    if re.search(r"\+0x[0-9a-f]+( \(|$)", text):  # a C++ function's name has colons of its own
        return Source(text)
    text = re.sub(r"(:\d+) \([^/]+\)$", r"\1", text)  # the function that `tracer show` adds
    folder, slash, name = re.sub(r"^(\./+)+", "", text).rpartition("/")
    name, colon, lines = name.partition(":")
    if not name:
        raise ValueError(f"{text!r} names no file. Valid: mlp.py, mlp.py:42, models/mlp.py:40..50")
    return Source(folder + slash + name, _parse_span(lines) if colon else None)


def parse_dtype(text: str) -> DType:
    name = text.lower()
    for dtype, spellings in _DTYPE_SPELLINGS.items():
        if name == dtype.name.lower() or name in spellings:
            return dtype
    raise ValueError(unknown("type", text, (dtype.name.lower() for dtype in _DTYPE_SPELLINGS)))


def _parse_operation(text: str) -> Operation:
    if text.upper() not in Operation.__members__:
        raise ValueError(unknown("operation", text, (each.name.lower() for each in Operation)))
    return Operation[text.upper()]


_KEYS = tuple(field.name for field in fields(Selector))
_PARSERS: dict[str, Callable[[str], object]] = {
    "site": _parse_site,
    "source": _parse_source,
    "within": Within.parse,
    "label": Glob,
    "module": ModuleGlob,
    "dtype": parse_dtype,
    "operation": _parse_operation,
}
