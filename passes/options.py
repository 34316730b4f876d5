"""Reads a pass's YAML options by the types of its fields."""

from enum import StrEnum
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from yaml import Node

from passes.registry import Pass
from tracer import yamltext
from tracer.selector import Selector, read_selector

_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}


def read_options(cls: type[Pass], node: Node) -> dict[str, Any]:
    """The arguments for `cls` in a mapping of options.

    A field may be a Selector, a bool, a StrEnum, a Literal of strings or `Annotated[int, range]`.
    """
    types = get_type_hints(cls, include_extras=True)
    given = yamltext.mapping(node, "option", types)
    return {name: _read(value, name, types[name]) for name, value in given.items()}


def _read(node: Node, name: str, kind: Any) -> object:
    if kind is Selector:
        return read_selector(node)
    if kind in (bool, bool | None):
        return yamltext.choice(node, f"{name} setting", _BOOLEANS)
    if get_origin(kind) is Annotated:
        valid = get_args(kind)[1]
        written = yamltext.text(node, name)
        if written not in map(str, valid):
            cause = f"{name} must be a whole number from {valid[0]} to {valid[-1]}, not {written!r}"
            raise yamltext.error(node, cause)
        return int(written)
    if get_origin(kind) is Literal or issubclass(kind, StrEnum):
        return yamltext.choice(node, name, {str(value): value for value in get_args(kind) or kind})
    raise TypeError(f"the option {name} has the type {kind}, which cannot be read from YAML")
