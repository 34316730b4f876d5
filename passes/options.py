"""Reads a pass's YAML options by the types of its fields."""

import re
from dataclasses import fields, is_dataclass
from enum import EnumType, StrEnum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from yaml import Node

from passes.registry import Pass
from tracer.selector import Selector, read_selector
from tracer.support import yaml_nodes

_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}


def read_options(cls: type[Pass], node: Node) -> dict[str, Any]:
    """The arguments for `cls` in a mapping of options.

    A field may be a Selector, a bool, int, float or str, a StrEnum, a Literal of strings or
    `Annotated[int, range]`, or the last two together; or one of these or None, where None is the
    default alone.
    """
    assert is_dataclass(cls)
    types = get_type_hints(cls, include_extras=True)
    given = yaml_nodes.mapping(node, "option", (field.name for field in fields(cls) if field.init))
    return {name: _read(value, name, types[name]) for name, value in given.items()}


def _read(node: Node, name: str, kind: Any) -> object:
    if get_origin(kind) in (Union, UnionType) and get_args(kind)[1:] == (NoneType,):
        kind = get_args(kind)[0]
    if kind is Selector:
        return read_selector(node)
    if kind is bool:
        return yaml_nodes.choice(node, f"{name} setting", _BOOLEANS)
    if kind in (int, float, str):
        written = yaml_nodes.text(node, name)
        try:
            return kind(written)
        except ValueError as error:
            cause = (
                f"{name} must be a {'whole number' if kind is int else 'number'}, not {written!r}"
            )
            raise yaml_nodes.error(node, cause) from error
    numbers, words = kind, ()
    if get_origin(kind) is Union and get_origin(get_args(kind)[-1]) is Literal:
        numbers, words = get_args(kind)[0], get_args(get_args(kind)[-1])
    if get_origin(numbers) is Annotated and isinstance(valid := get_args(numbers)[1], range):
        if (written := yaml_nodes.text(node, name)) in words:
            return written
        if not (re.fullmatch("-?[0-9]{1,30}", written) and int(written) in valid):
            choices = " or ".join([*words, f"a whole number from {valid[0]} to {valid[-1]}"])
            raise yaml_nodes.error(node, f"{name} must be {choices}, not {written!r}")
        return int(written)
    if get_origin(kind) is Literal or (isinstance(kind, EnumType) and issubclass(kind, StrEnum)):
        return yaml_nodes.choice(
            node, name, {str(value): value for value in get_args(kind) or kind}
        )
    raise yaml_nodes.error(node, f"the option {name} has the type {kind}, which YAML cannot give")
