"""Reads what a callable returns as an observed result."""

import copy
import dataclasses
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from replay.observe.files import plain
from replay.observe.members import MAX_DEPTH, Unread, chosen, leaves
from replay.observe.results import RESULT, Result, snapshot
from tracer.errors import GemmtraceError
from tracer.trace.schema import Array


def check_name(name: str) -> None:
    if name.partition(":")[0] != RESULT:
        raise GemmtraceError(
            f"cannot observe {name}: a callable's result is what it returns, which is named "
            f"`{RESULT}`, or `{RESULT}:KEY` for a part of it"
        )


def returned_result(value: object, name: str, keep: Path) -> Result:
    """Large arrays are mapped from new files in `keep`. Small ones may share `value`'s memory."""
    try:
        if value is None:
            raise GemmtraceError("the callable returns None. Return the arrays that matter")
        found = leaves(_tree(value, 0))
        names = chosen(list(found), name.partition(":")[2] or None, ".")
        arrays = plain((each, found[each].array(each)) for each in names)
        return Result({each: snapshot(array, keep) for each, array in arrays}, source=RESULT)
    except GemmtraceError as error:
        raise GemmtraceError(f"cannot observe {name}: {error}") from error


def copied(value: object) -> object:
    """Its containers and arrays are new, so that a later call cannot overwrite them."""
    memo: dict[int, object] = {}

    def visit(node: Any, depth: int) -> None:
        if (parts := _parts(node, depth)) is not None:
            for each in parts.values() if isinstance(parts, dict) else parts:
                visit(each, depth + 1)
        elif _is_tensor(node):
            memo[id(node)] = node.detach().clone()
        elif not _is_array(node):
            memo[id(node)] = node

    visit(value, 0)
    return copy.deepcopy(value, memo)


def _parts(node: Any, depth: int) -> dict[Any, Any] | list[Any] | None:
    """None if it is no container."""
    if depth > MAX_DEPTH:
        raise GemmtraceError(f"it nests more than {MAX_DEPTH} deep")
    if isinstance(node, Mapping):
        return dict(node)
    if dataclasses.is_dataclass(node):
        return {each.name: getattr(node, each.name) for each in dataclasses.fields(node)}
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return dict(zip(node._fields, node, strict=True))
    return list(node) if isinstance(node, list | tuple) else None


def _tree(node: object, depth: int) -> object:
    """As `leaves` takes it. A tuple's items are results of their own, and a list's one array."""
    parts = _parts(node, depth)
    if isinstance(node, tuple) and isinstance(parts, list):
        parts = dict(enumerate(parts))
    if isinstance(parts, dict):
        return {key: _tree(each, depth + 1) for key, each in parts.items()}
    if parts is not None:
        return [_tree(each, depth + 1) for each in parts]
    if node is None or isinstance(node, str | int | float | complex):
        return node
    return Unread(partial(_array, node))


def _is_tensor(node: object) -> bool:
    return "torch" in sys.modules and isinstance(node, sys.modules["torch"].Tensor)


def _is_array(node: object) -> bool:
    return hasattr(node, "__array__") or hasattr(node, "__cuda_array_interface__")


def _array(node: Any, name: str) -> Array:
    if _is_tensor(node):
        is_narrow = node.is_floating_point() and node.element_size() < 4
        node = (node.float() if is_narrow else node).to_dense().numpy(force=True)
    elif hasattr(node, "__cuda_array_interface__") and hasattr(node, "get"):  # CuPy's
        node = node.get()
    elif not _is_array(node):
        choice = f", or observe other members, as in `{RESULT}:KEY`" if name else ""
        raise GemmtraceError(
            f"{f'its member {name}' if name else 'it'} is of type {type(node).__name__}. Return "
            f"arrays, tensors or numbers, or a dict, list or tuple of them{choice}"
        )
    return np.asarray(node)
