"""Reads the arguments that name a program, which may be a command or a Python callable."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from gemmtrace._arguments import Words, words_of
from replay.observe.results import RESULT
from replay.rerun.calling import Repeated
from tracer.errors import GemmtraceError
from tracer.record.callee import Named

Function = Callable[[], object]
Program = Words | Function
Programs = str | Function | Sequence[Program]
Check = Words | Callable[[Any, Any], object]


def program_of(command: Program | None, required: bool = False) -> tuple[str, ...]:
    """A callable becomes one word that holds it."""
    if callable(command):
        return (_repeated(command),)
    if hasattr(command, "shape"):
        raise GemmtraceError(
            f"`command` is a result, of type {type(command).__name__}. Give the function that "
            "computes it: `lambda: model(x)`, and not `model(x)`"
        )
    return words_of(() if required and command is None else command)


def take_callables(given: dict[str, Any], program: tuple[str, ...]) -> dict[str, Any]:
    """Takes from a function's arguments those that hold callables, and returns them as options.

    It gives `observe` its default for a callable, and refuses what only a command can have.
    """
    also, check = given.get("also") or (), given.get("check")
    also = [*also] if isinstance(also, list | tuple) else [also]
    if not (program and isinstance(program[0], Repeated)):
        if any(map(callable, (check, *also))):
            raise GemmtraceError("`check` and `also` can be callables only if `command` is one")
        return {}
    for name, why in (("timeout", "be stopped"), ("scheduler", "leave this process")):
        if given.get(name) is not None:
            raise GemmtraceError(f"`{name}` needs a command: a callable cannot {why}")
    if "check" not in given:
        return {}
    if not all(map(callable, also)) or not (check is None or callable(check)):
        raise GemmtraceError("`check` and `also` must be callables if `command` is one")
    if check:
        _check_signature(check, "`check` is given the native result and the plan's", 2)
    if not (
        given["observe"] or given.get("sinks") or (given["require"] and not given.get("budget"))
    ):
        given["observe"] = RESULT
    given |= {"check": None, "also": ()}
    others = tuple(_repeated(each, f"#{number}") for number, each in enumerate(also, 2))
    return {"check": Named(check) if check else None, "also": others}


def is_lazy(function: object) -> bool:
    """Whether calling it only makes a coroutine or a generator, whose body runs later."""
    tests = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    return any(test(function) for test in tests)


def _repeated(function: Function, suffix: str = "") -> Repeated:
    if is_lazy(function):
        raise GemmtraceError(
            f"`{Named(function)}` is a coroutine or a generator, so calling it runs nothing. Give "
            "a function that runs it to its end"
        )
    _check_signature(function, "It is called with no arguments, as `lambda: model(x)` is", 0)
    return Repeated(function, suffix)


def _check_signature(function: Callable[..., object], usage: str, count: int) -> None:
    try:
        # A PyTorch module takes any arguments, and passes them to its `forward`.
        inspect.signature(getattr(function, "forward", function)).bind(*range(count))
    except TypeError as error:
        raise GemmtraceError(f"cannot call `{Named(function)}`: {error}. {usage}") from None
    except ValueError:  # a built-in function may have no signature
        pass
