"""Reads the API's arguments, by the rules of the commands' own options."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import click

from passes.require import Require, parse_require
from tracer.errors import GemmtraceError

File = str | os.PathLike[str]
Words = str | Sequence[File]
Texts = str | Sequence[str]
Requirement = Mapping[str, Any] | tuple[str, str]
"""`{"of": "out.npy", "abs": 1e-6}` as in a pipeline, or `("out.npy", "abs=1e-6")`."""
Requirements = Requirement | Sequence[Requirement]


def options_of(command: click.Command, **given: Any) -> dict[str, Any]:
    """What the command would receive for these values, where `max_runs` stands for --max-runs."""
    context, read = click.Context(command), {}
    if "require" in given:
        also = [given["also"]] if isinstance(given["also"], str) else given["also"] or ()
        given |= {
            "require": [_what_and_rule(each) for each in _listed(given["require"])],
            "check": None if given["check"] is None else _shell_text(given["check"]),
            "also": [_shell_text(each) for each in also],
        }
    for name, value in given.items():
        option = next(x for x in command.params if f"--{name.replace('_', '-')}" in x.opts)
        if option.multiple and isinstance(value, str | os.PathLike):
            value = (value,)
        if name == "select":
            value = selector_of(value)
        try:
            read[str(option.name)] = option.process_value(context, value)
        except click.BadParameter as error:
            raise GemmtraceError(f"{name}: {error.message or 'it needs a value'}") from None
    return read


def requirements_of(require: Requirements) -> list[Require]:
    return [parse_require(*_what_and_rule(each)) for each in _listed(require)]


def _listed(require: Requirements | None) -> list[Any]:
    """One requirement, or several."""
    if isinstance(require, Mapping | str):
        return [require]
    given = list(require or ())
    return [given] if given and isinstance(given[0], str | os.PathLike) else given


def _what_and_rule(requirement: Any) -> tuple[str, str]:
    if isinstance(requirement, Mapping) and "of" in requirement:
        rules = (f"{name}={value}" for name, value in requirement.items() if name != "of")
        return str(requirement["of"]), ",".join(rules)
    if isinstance(requirement, list | tuple) and len(requirement) == 2:
        return str(requirement[0]), str(requirement[1])
    raise GemmtraceError(
        "a requirement is written {'of': 'out.npy', 'abs': 1e-6} or ('out.npy', 'abs=1e-6'), and "
        f"{requirement!r} is not"
    )


def _shell_text(command: Words) -> str:
    return command if isinstance(command, str) else shlex.join(words_of(command))


def selector_of(select: object) -> str | None:
    """Refuses a mapping, which a pipeline's `where` would take."""
    if not isinstance(select, str | None):
        raise GemmtraceError(f"a selector is text, such as 'k: 512..', and {select!r} is not")
    return select


def words_of(command: Words | None) -> tuple[str, ...]:
    """A program and its arguments, or none for None. A string is split as a shell would."""
    if command is None:
        return ()
    try:
        words = (
            shlex.split(command) if isinstance(command, str) else [os.fsdecode(x) for x in command]
        )
    except (TypeError, ValueError) as error:
        raise GemmtraceError(
            f"a command is a string, or a list of strings and paths, and {command!r} is not: "
            f"{error}"
        ) from None
    if not words or any("\0" in word for word in words):
        raise GemmtraceError(f"the command {command!r} is empty, or has a NUL character")
    return tuple(words)
